"""What can be learned cheaply about columns of text, so that most are spared the search for every oddity."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from healthlib.sources.duckdb.cells.times import Run

COLUMNS_PER_QUERY = 50  # DuckDB plans many aggregates in quadratic time

# The form of the least and the greatest value, which the statistics cut short, and the lengths of all.
_LIKELY = {
    "BIGINT": (r"-?\d+", 1, 18),
    "DATE": (r"\d{4}-.*", 10, 10),
    "TIMESTAMP": (r"\d{4}-.*", 19, 19),
    "BOOLEAN": ("true|false", 4, 5),
}


@dataclass(frozen=True)
class Survey:
    filled: int
    exact: str | None  # the type, if every value is written just as DuckDB writes it
    padded: int  # values with a space at an end
    unbreakable: int  # values with such a space
    is_ascii: bool
    repeats: bool  # by an estimate, most values occur several times


def survey(run: Run, rows: str, slots: Sequence[str]) -> dict[str, Survey]:
    """Of columns of the table `rows`. DuckDB's statistics suggest a type, and all rows then decide."""
    found = {}
    for some in (slots[start : start + COLUMNS_PER_QUERY] for start in range(0, len(slots), COLUMNS_PER_QUERY)):
        asked = ", ".join(f"CASE WHEN NOT stats({c}).has_unicode THEN stats({c}) END" for c in some)
        [known] = run(f"SELECT {asked} FROM {rows} LIMIT 1") or [(None,) * len(some)]
        stats = {c: each or {} for c, each in zip(some, known, strict=True)}
        likely = {c: _likely_type(stats[c]) for c in some}
        same = (f"count_if(CAST(TRY_CAST({c} AS {x}) AS VARCHAR) = {c})" if x else "0" for c, x in likely.items())
        counts = _counts(run, rows, {c: f"count({c}), {each}" for c, each in zip(some, same, strict=True)})
        exact = {c: likely[c] for c, (filled, fitting) in counts.items() if filled and filled == fitting}
        spaces = _counts(run, rows, {c: _spaces(c, stats[c]) for c in some if c not in exact})
        for c, (filled, _) in counts.items():
            padded, unbreakable = spaces.get(c, (0, 0))
            repeats = 4 * (stats[c].get("approx_unique") or filled) < filled
            found[c] = Survey(filled, exact.get(c), padded or 0, unbreakable or 0, bool(stats[c]), repeats)
    return found


def _likely_type(stats: dict[str, Any]) -> str | None:
    for type_, (form, shortest, longest) in _LIKELY.items():
        fits = all(re.fullmatch(form, stats.get(end) or "") for end in ("min", "max"))
        if fits and stats.get("min_string_length", 0) >= shortest and stats.get("max_string_length", 99) <= longest:
            return type_
    return None


def _spaces(slot: str, stats: dict[str, Any]) -> str:
    ends = ["prefix"] * ((stats.get("min") or "") < "!") + ["suffix"]
    is_padded = " OR ".join(f"{end}({slot}, {blank})" for end in ends for blank in ("' '", "chr(9)"))
    return f"count_if({is_padded}), " + ("0" if stats else f"count_if(contains({slot}, chr(160)))")


def _counts(run: Run, rows: str, asked: dict[str, str]) -> dict[str, list[int]]:
    if not asked:
        return {}
    [found] = run(f"SELECT {', '.join(f'[{each}]' for each in asked.values())} FROM {rows}")
    return dict(zip(asked, found, strict=True))
