"""Bytes, as an editor or a spreadsheet saved them, to text."""

import re
from itertools import islice

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

# Almost any bytes are valid Windows-1252. But no Western language has a whole word of different accented letters, as
# Cyrillic, Greek or Hebrew turn into, or a sign such as ³ within a word, as Polish does.
_ACCENTED = re.compile(r"[A-Za-z]?[^\x00-\x7f]+[A-Za-z]?")
_GARBLED = re.compile(r"(?=.*([À-ÿ])(?!\1)([À-ÿ])(?!\1|\2)[À-ÿ])[^\x00-\x7f]+|[A-Za-z][à-ÿ]?[³¹¼¾¿][à-ÿ]?[a-z]")


def decode(raw: bytes) -> str | None:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, or None if it is none of these."""
    # With one character to sample, its guesses from the look of prose play no part: the first that fits is taken.
    found = from_bytes(raw, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    best = found.best()
    return None if best is None or (best.encoding == "cp1252" and _is_garbled(str(best))) else str(best)


def _is_garbled(text: str) -> bool:
    """A few odd words among many are not held against a file."""
    words = [found[0] for found in islice(_ACCENTED.finditer(text), 1000)]
    return sum(bool(_GARBLED.fullmatch(word[:40])) for word in words) * 10 > len(words)
