"""The automatic monitoring."""
