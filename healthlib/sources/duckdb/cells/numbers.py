"""Read a DuckDB column of text as numbers, whichever way its decimals and thousands are marked."""

import re
from collections import Counter
from dataclasses import dataclass, field

from healthlib.errors import SourceError
from healthlib.model.profiles import Kind
from healthlib.sources.dialect import text_of
from healthlib.sources.duckdb.cells.times import Run

MAX_DIGITS = 38  # DuckDB's widest exact number
_FLOAT_DIGITS = 13  # before the point; with more, a double would lose the cents
_SPACERS = " \u00a0\u202f\u2019'"


def _pattern(mark: str, thousands: str) -> str:
    """In the syntax that Python and DuckDB share."""
    grouped = "|".join(f"[1-9][0-9]{{0,2}}(?:[{each}][0-9]{{3}})+" for each in (thousands, _SPACERS))
    grouped += f"|[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}" if thousands == "," else ""  # lakhs
    digits = f"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"[-+\u2212]?(?:(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|(?i:nan|inf|infinity))"


_WRITTEN = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_ANY = re.compile("|".join(_WRITTEN.values()))
_BLANKS = " \u00a0\u202f"
_UNIT = re.compile(r"(?:R|US|[ACS])?\$|[€£¥₹₩₽₺₪%]|\b(?:(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)(?= |$)|zł|Kč|kr\b\.?)")
_FORMS = {
    # Postcodes and phone numbers: as numbers they would lose their first character.
    "padded": r"0[0-9]+|\+[0-9]{7,}",
    "plain": r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})|-?(?:0|[0-9]{4,})\.[0-9]{3}|-?[0-9]\.[0-9]+e[-+][0-9]{2}",
    "power": r"-?[0-9]e[-+][0-9]{2}",
    "either .": r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}",
    "either ,": r"[-+]?[1-9][0-9]{0,2},[0-9]{3}",
}


@dataclass(frozen=True)
class Census:
    """How many of a column's values take each form."""

    counts: dict[str, int]
    longest: int
    files: dict[int, "Census"] = field(default_factory=dict)  # the same of each file, by its number

    def __getitem__(self, form: str) -> int:
        return self.counts.get(form, 0)

    @property
    def mark(self) -> str | None:
        """The decimal mark, where the values show it."""
        points, commas = self["plain"] + self["."], self[","]
        return None if not points and not commas else "." if points >= commas else ","

    def strays(self, mark: str) -> int:
        return self["other"] + (self[","] if mark == "." else self["plain"] + self["."])


def looks_like_number(value: str) -> bool:
    return bool(_ANY.fullmatch(value))


def without_unit(value: str, samples: list[str]) -> tuple[str, str, list[str]] | None:
    """The currency or percent sign that most values have, SQL for the bare numbers, and the samples as such."""
    units = Counter(found[0] for each in samples if (found := _UNIT.search(each)))
    if not units or 2 * max(units.values()) <= len(samples):
        return None
    [(unit, _)] = units.most_common(1)
    around = f"^([-+(\u2212]?)[{_BLANKS}]?{re.escape(unit)}[{_BLANKS}]?|[{_BLANKS}]?{re.escape(unit)}(\\)?)$"
    negative = r"^\((.*)\)$"  # as accountants write it
    bare = f"regexp_replace(regexp_replace({value}, {text_of(around)}, '\\1\\2'), '{negative}', '-\\1')"
    return unit, bare, [re.sub(negative, r"-\1", re.sub(around, r"\1\2", each, count=1)) for each in samples]


def census(run: Run, rows: str, value: str, repeats: bool = False) -> Census:
    """If the column `repeats` its values, each is examined once."""
    point, comma = (_matches("v", pattern) for pattern in _WRITTEN.values())
    cases = [
        "WHEN NOT contains(v, '.') AND CAST(TRY_CAST(v AS BIGINT) AS VARCHAR) = v THEN 'whole'",
        *(
            f"WHEN {_matches('v', _FORMS[form])} THEN '{form}'"
            for form in ("plain", "either .", "padded", "either ,", "power")
        ),
        f"WHEN {point} THEN CASE WHEN {comma} THEN 'both' ELSE '.' END WHEN {comma} THEN ','",
    ]
    counted = f"count(*) AS n FROM {rows} GROUP BY 1, 2" if repeats else f"1 AS n FROM {rows}"
    found = run(
        f"SELECT CASE {' '.join(cases)} ELSE 'other' END, file, sum(n), max(strlen(v)) "
        f"FROM (SELECT file, {value} AS v, {counted}) WHERE v IS NOT NULL GROUP BY 1, 2"
    )
    longest = max((length for form, _, _, length in found if form != "other"), default=0)
    whole = Census({}, longest)
    for form, file, count, _ in found:
        whole.counts[form] = whole[form] + count
        whole.files.setdefault(file, Census({}, longest)).counts[form] = count
    return whole


def decimal_mark(found: Census, name: str, others: set[str], habit: str | None) -> str:
    """`others` are the marks that other columns show, and `habit` is the separator, unless it suggests no mark."""
    if found.mark:
        return found.mark
    if not (found["either ."] or found["either ,"]):
        return "."
    if len(others) == 1:
        return next(iter(others))
    # Programs write 1.234 for a fraction. Beside 950 it may be a thousand, unless commas separate the cells.
    if habit and not found["either ,"] and (habit == "," or not found["whole"]):
        return "."
    example = "1,234" if found["either ,"] else "1.234"
    raise SourceError(
        f"'{name}' has numbers written like {example}, which could be a thousand or a fraction. "
        'Set decimal (--decimal for add) to the file\'s decimal mark, "." or ",".'
    )


def is_number(value: str, mark: str) -> str:
    return _matches(value, _WRITTEN[mark])


def is_either(value: str, mark: str) -> str:
    """Whether the mark could be that of decimals or of thousands."""
    return _matches(value, _FORMS[f"either {mark}"])


def read_numbers(run: Run, rows: str, value: str, found: Census, mark: str) -> tuple[str, Kind] | None:
    """The narrowest type that keeps every digit before the point. None if there is no such type."""
    plain = {"whole", "power", *(("plain", "either .") if mark == "." else ())}
    if not set(found.counts) <= plain:
        # A cast alone would also take 0x10 and 1_000.
        marks = text_of("\u2212" + mark + _SPACERS + ("," if mark == "." else "."))
        value = f"CASE WHEN {is_number(value, mark)} THEN translate({value}, {marks}, '-.') END"
    values = f"(SELECT {value} AS v FROM {rows})"
    fractions = set(found.counts) != {"whole"} and run(
        f"SELECT 1 FROM {values} WHERE CASE WHEN regexp_matches(v, '[a-zA-Z]') "
        "THEN NOT (abs(CAST(v AS DOUBLE)) < 1e15 AND CAST(v AS DOUBLE) % 1 = 0) "
        r"ELSE regexp_matches(v, '\.[0-9]*[1-9]') END LIMIT 1"
    )
    digits, decimals, lettered = _FLOAT_DIGITS, 0, False
    if found.longest > _FLOAT_DIGITS:
        [(digits, decimals, lettered)] = run(
            "SELECT max(strlen(ltrim(split_part(v, '.', 1), '+-'))), max(strlen(split_part(v, '.', 2))), "
            f"bool_or(regexp_matches(v, '[a-zA-Z]')) FROM {values}"
        )
    if not fractions:
        if digits > MAX_DIGITS:
            return None
        return f"CAST({value} AS {'BIGINT' if digits <= 18 else 'HUGEINT'})", Kind.INTEGER
    if digits > _FLOAT_DIGITS and digits + decimals <= MAX_DIGITS and not lettered:
        return f"CAST({value} AS DECIMAL({MAX_DIGITS}, {decimals}))", Kind.DECIMAL
    return f"CAST({value} AS DOUBLE)", Kind.FLOAT


def _matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {text_of(pattern)})"
