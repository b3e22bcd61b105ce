"""Corpora, their splits, and the blocks that training reads."""
