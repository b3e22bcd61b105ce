"""Levers that take the field to a low loss in seconds."""
