"""Draft checks."""
