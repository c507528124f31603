"""The daily or weekly summary."""
