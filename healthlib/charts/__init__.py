"""Frames in, Altair charts out. The pages and notebooks use the same ones."""
