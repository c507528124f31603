"""Telling people: the wording of a message, the outbox, and a file for each channel."""
