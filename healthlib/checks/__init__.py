"""Judging: pure functions from stored days and labels to verdicts. Nothing here reads a file or a clock."""
