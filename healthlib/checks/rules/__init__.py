"""The checks that a user writes."""
