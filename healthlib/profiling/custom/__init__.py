"""Measure custom metrics and row rules."""
