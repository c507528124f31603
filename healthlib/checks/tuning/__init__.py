"""Trying thresholds on the history, and drafting checks from it."""
