"""Custom metrics and row rules as series."""
