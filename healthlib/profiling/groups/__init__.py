"""Measure the groups of a mart."""
