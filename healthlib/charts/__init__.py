"""Frames in, Altair charts out. The pages and notebooks use the same ones.

Encodings are given as channels, such as `alt.Y("value:Q")`. For each bare string, Altair hashes its whole schema.
"""
