"""Measure days into the history."""
