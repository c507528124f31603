"""Bytes, as an editor or a spreadsheet saved them, to text."""

import re

from charset_normalizer import from_bytes

WESTERN = "cp1252"

_GUESSED = [WESTERN, "cp932", "gb18030", "cp1251", "cp949", "cp950", "cp1253", "cp1255", "cp1256", "koi8_r", "euc_jp"]


def decode(raw: bytes, encoding: str = WESTERN) -> str | None:
    """The text of bytes in UTF-8, in UTF-16 or else in that encoding. None if they are none of these."""
    # With one character to sample, its guesses from the look of prose play no part: the first that fits is taken.
    allowed = ["utf_8", "utf_16", encoding]
    best = from_bytes(
        raw, steps=1, chunk_size=1, threshold=100, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    return None if best is None else str(best)


def guessed_encoding(raw: bytes) -> str:
    """Of bytes that are not Unicode."""
    lines = b"\n".join(line for line in raw.splitlines() if not line.isascii())  # the library samples only a few places
    # It takes a few accents, or stray UTF-8 like â€™, for any script. Words of other scripts are runs of other bytes.
    if not re.search(r"[\udc80-\udcff]{3}", lines.decode(errors="surrogateescape")):
        return WESTERN
    found = from_bytes(lines, cp_isolation=_GUESSED, preemptive_behaviour=False)
    best = min(found, key=lambda match: (match.chaos, WESTERN not in match.could_be_from_charset), default=None)
    return best.encoding if best else WESTERN
