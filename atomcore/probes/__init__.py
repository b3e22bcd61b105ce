"""Probes: instruments that measure frozen weights and change nothing."""
