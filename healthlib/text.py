"""Bytes, as an editor or a spreadsheet saved them, to text."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(raw: bytes) -> str | None:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, or None if it is none of these."""
    # With one character to sample, its guesses from the look of prose play no part: the first that fits is taken.
    found = from_bytes(raw, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return str(found.best()) if found else None
