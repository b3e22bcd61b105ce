"""Runs on disk: starting, resuming and reopening them."""
