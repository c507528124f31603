"""Measure what lies within a day: its segments, and how its columns go together."""
