"""Bytes, as an editor or a spreadsheet saved them, to text."""

from charset_normalizer import from_bytes


def decode(raw: bytes) -> str | None:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, or None if it is none of these."""
    # The threshold is off because identifiers and numbers look like noise to a detector of prose.
    matches = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100, preemptive_behaviour=False)
    # Its ranking can prefer mojibake to rare characters, but valid UTF-8 is never an accident.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    return None if match is None else str(match)
