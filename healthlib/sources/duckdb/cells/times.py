"""Read a DuckDB column of text or numbers as dates or times, from the forms that its values take."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum

from healthlib import phrases
from healthlib.config import Table, match_name
from healthlib.errors import ConfigError, QueryError, SourceError
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, Row
from healthlib.sources.dialect import text_of

Run = Callable[[str], list[Row]]

MAX_SHAPES = 500

_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_MONTH = f"(?:{_MONTHS}|{'|'.join(name[:3] for name in _MONTHS.split('|'))})"
_ISO_LOCAL = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_ISO_ZONED = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)"
_UTC = r"(?:z|utc|gmt)"
_FORM = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?|(?P<either>\d\d?(?P<sep>[-/.])\d\d?(?P=sep)(?:\d{4}|\d\d))"
    rf"|\d\d?\.?[- /]?{_MONTH}[- /]?(?:\d{{4}}|\d\d)|{_MONTH}\.? \d\d?,? \d{{4}})"
    rf"(?:(?P<gap>T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)(?P<half> ?[ap]m)?"
    rf"(?P<zone> ?(?:{_UTC}|[+-]\d\d(?::?\d\d)?))?)?",
    re.IGNORECASE | re.ASCII,
)
_YEAR = r"(?:1[7-9]|20)\d\d"
_ISO_WEEK = rf"{_YEAR}[-/ ]?w\d\d?"
_QUARTER = rf"{_YEAR}[-/ ]?q[1-4]|q[1-4][-/ ]?{_YEAR}"
_ZONE_NAME = r"([+-]\d{4}) (?:[A-Z]{2,5}|[+-]\d\d)(?: m=[+-][\d.]+)?$"  # after the offset, as Go writes it
_VERSION = re.compile(r"(\d\.\d\d?|\d\d\.\d)\.\d\d")  # 1.2.10 is a release more often than a day
# Seconds since 1970 from 1990 to 2100, and a spreadsheet's day numbers from 1982 to 2064.
_EPOCH, _SERIAL = (631_152_000, 4_102_444_800), (30_000, 60_000)
_TYPES = {Kind.DATE: "DATE", Kind.DATETIME: "TIMESTAMP", Kind.INSTANT: "TIMESTAMPTZ"}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class DayOrder(Enum):
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"


class AmbiguousDatesError(SourceError):
    """The values are dates, but they do not tell which is meant."""


@dataclass(frozen=True)
class Times:
    """A way to read a column. `sql` is NULL for a value that cannot be read."""

    sql: str
    kind: Kind
    order: DayOrder | None = None  # where the values themselves showed it
    note: str | None = None
    format: str = ""  # of its commonest values, where the order of day and month had to be found


def looks_like_time(value: str) -> bool:
    plain = re.sub(_ZONE_NAME, r"\1", value.replace("\u202f", " "))
    return bool(_FORM.fullmatch(plain)) and not _VERSION.fullmatch(value)


def looks_like_period(value: str) -> bool:
    """A week, a month or a quarter, with its year."""
    month = rf"{_MONTH}[-/ ]?(?:{_YEAR}|\d\d)|{_YEAR}[-/m](?:0[1-9]|1[0-2])"
    return bool(re.fullmatch(f"(?i){_ISO_WEEK}|{month}|{_QUARTER}", value))


def compact_dates(run: Run, rows: str, columns: Sequence[Column]) -> tuple[str, ...]:
    """The columns that spell a date or a period, as 20260310 and 2026-Q1 do, going by their first rows."""
    names = [each for each in columns if each.kind in (Kind.INTEGER, Kind.TEXT)][:100]
    texts = ", ".join(f"CAST({each.sql} AS VARCHAR) AS c{number}" for number, each in enumerate(names))
    with suppress(QueryError):
        found = run(f"SELECT {texts} FROM {rows} LIMIT 200") if names else []
        return tuple(x.name for x, values in zip(names, zip(*found, strict=True), strict=False) if _are_compact(values))
    return ()


def _are_compact(values: Sequence[str | None]) -> bool:
    if 2 * sum(bool(re.fullmatch(f"(?i){_ISO_WEEK}|{_QUARTER}", each or "")) for each in values) > len(values):
        return True
    numbers = {each for each in values if each and each.isdigit()} - {"0", "99991231"}
    dates = [each for each in values if each in numbers]
    is_date = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])").fullmatch
    return 2 * len(dates) > len(values) and all(map(is_date, numbers))


def time_column(
    run: Run, rows: str, value: str, name: str, table: Table, order: DayOrder | None = None, is_known: bool = False
) -> Times:
    """The column that gives rows their day. `value` is trimmed text, and NULL where empty.

    It may also hold numbers: 20260225, seconds since 1970 or a spreadsheet's day numbers.
    If it `is_known` to hold times from other files, these may all be unreadable.
    """
    [(filled, numeric)] = run(
        rf"SELECT count(*), count(*) FILTER (regexp_full_match(v, '\d+(\.\d+)?')) "
        f"FROM (SELECT {value} AS v FROM {rows} WHERE {value} IS NOT NULL LIMIT 1000)"
    )
    if not filled:
        return Times("CAST(NULL AS DATE)", Kind.DATE)
    numbers = numeric * 2 > filled
    times = written_times(run, rows, value, name, table, order) if table.date_format or not numbers else None
    if not times and numbers:
        times = _numbers(run, rows, value, name)
    times = times or _periods(run, rows, value, name)
    [(filled, read)] = run(f"SELECT count({value}), count({times.sql}) FROM {rows}")
    if read < filled:
        _refuse_foreign_months(run, rows, value, times, name, filled)
    if read * 2 <= filled and not is_known:
        setting = "time_column" if match_name(table.time_column or "", [name]) else "freshness_column"
        remedy = (
            f"date_format is '{table.date_format}': correct it"
            if table.date_format
            else 'Set date_format to how they are written, such as "%d/%m/%Y"'
        )
        raise QueryError(
            f"In '{name}', {read:,} of {phrases.plural(filled, 'value')} can be read as dates or times. {remedy}, "
            f"or choose another {setting}."
        )
    return times


def _refuse_foreign_months(run: Run, rows: str, value: str, times: Times, name: str, filled: int) -> None:
    """Some months of another language are spelt as in English, and reading those alone would lose the others."""
    dated = text_of(r"^(\d\d?\.?[- /])?(\pL{3,9})\.?[- /](\d\d?,? )?(?:\d{4}|\d\d)\b")
    parts = (
        f"SELECT {value} AS v, {times.sql} AS t, regexp_extract({value}, {dated}, ['a', 'word', 'b']) AS p FROM {rows}"
    )
    is_foreign = f"t IS NULL AND p.word <> '' AND NOT regexp_full_match(p.word, '(?i){_MONTH}')"
    [(count, words, days, has_others)] = run(
        f"SELECT count(*) FILTER ({is_foreign}), count(DISTINCT p.word) FILTER ({is_foreign}), "
        f"count(DISTINCT v) FILTER ({is_foreign} AND p.a || p.b <> ''), "
        f"count(t) > 0 AND count(t) FILTER (p.word <> '') = 0 FROM ({parts})"
    )
    # A few odd dates are slips of the pen, and "Year 2025" is a total.
    is_common = count > max(1, filled // 100)
    if not has_others and (days > 2 * words or (is_common and (words > 1 or days))):
        raise AmbiguousDatesError(
            f"In '{name}', {phrases.plural(count, 'date has', 'dates have')} a month whose name is not English. "
            "Export the dates with numbers, such as 2026-02-26."
        )


def written_times(
    run: Run, rows: str, value: str, name: str, table: Table, order: DayOrder | None = None
) -> Times | None:
    """None if no value has the form of a date. `order` is that of the table's other columns."""
    shapes, iso_kinds = _shapes(run, rows, value)
    if any("\u202f" in shape or re.search(_ZONE_NAME, shape) for shape in shapes) and "%Z" not in (
        table.date_format or ""
    ):
        value = f"regexp_replace(replace({value}, chr(8239), ' '), '{_ZONE_NAME}', '\\1')"
        shapes, iso_kinds = _shapes(run, rows, value)
    given = _checked_format(run, table)
    if given and not run(f"SELECT 1 FROM {rows} WHERE {_parsed(value, [given])} IS NOT NULL LIMIT 1"):
        given = None
    forms = [form for shape in shapes if (form := _FORM.fullmatch(shape))]
    kinds = iso_kinds | {Kind.INSTANT if f["zone"] else Kind.DATETIME if f["clock"] else Kind.DATE for f in forms}
    if given:
        kinds.add(Kind.INSTANT if _has_zone(given) else Kind.DATETIME if re.search("%-?[HIT]", given) else Kind.DATE)
    if not kinds:
        return None
    kind = max(kinds, key=list(_TYPES).index)
    mixed = kind is Kind.INSTANT and len(kinds) > 1
    if not (shapes or given or mixed):
        return Times(f"TRY_CAST({value} AS {_TYPES[kind]})", kind)
    reader = _Reader(value, forms, given, kind, table.zone.key)
    note = f"Times in {name} that have no offset are read in {table.zone.key}." if mixed else None
    if not any(form["either"] for form in forms):
        return Times(reader.sql(DayOrder.DAY_FIRST), kind, note=note)
    return replace(_in_order(run, rows, reader, name, table, order), note=note)


def _shapes(run: Run, rows: str, value: str) -> tuple[list[str], set[Kind]]:
    """The commonest values with each digit made a 9, and apart from them the kinds of ISO time, which need no more."""
    found = run(
        f"SELECT CASE WHEN regexp_full_match(v, '{_ISO_LOCAL}') THEN if(strlen(v) = 10, '1', '2') "
        f"WHEN regexp_full_match(v, '{_ISO_ZONED}') THEN '3' ELSE translate(v[:60], '012345678', '999999999') END "
        f"FROM (SELECT {value} AS v FROM {rows}) WHERE v IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 "
        f"LIMIT {MAX_SHAPES}"
    )
    iso = dict(zip("123", _TYPES, strict=True))
    return [shape for (shape,) in found if shape not in iso], {iso[shape] for (shape,) in found if shape in iso}


def _checked_format(run: Run, table: Table) -> str | None:
    if not (given := table.date_format):
        return None
    try:
        run(f"SELECT try_strptime('', {text_of(given)})")
        is_date = re.search("%G.*%V|%V.*%G", given) or (re.search("%-?[Yy]", given) and re.search("%-?[djmbB]", given))
    except QueryError:
        is_date = None
    if not is_date:
        raise ConfigError(
            f"date_format = '{given}' does not spell a date. Write it with %d, %m and %Y, such as \"%d/%m/%Y %H:%M\"."
        )
    return given


@dataclass(frozen=True)
class _Reader:
    value: str
    forms: list[re.Match[str]]
    given: str | None
    kind: Kind
    zone: str

    def sql(self, order: DayOrder) -> str:
        """The first of these that fits: `date_format`, the forms with an offset, and those without; ISO first."""
        readings = []
        if self.given:
            readings.append(self._typed(_parsed(self.value, [self.given]), _has_zone(self.given)))
        for zoned, iso, type_ in ((True, _ISO_ZONED, "TIMESTAMPTZ"), (False, _ISO_LOCAL, "TIMESTAMP")):
            cast = f"CASE WHEN regexp_full_match({self.value}, '{iso}') THEN TRY_CAST({self.value} AS {type_}) END"
            readings.append(self._typed(cast, zoned))
            formats = {_format(form, order) for form in self.forms if bool(form["zone"]) is zoned}
            value = f"regexp_replace({self.value}, '(?i){_UTC}$', '+00')" if zoned else self.value
            if formats:  # %Y would take 26 for the year 26, so it comes after %y, and last of all in front
                ordered = sorted(formats, key=lambda each: (each.startswith("%Y"), "%Y" in each, each))
                readings.append(self._typed(_parsed(value, ordered), zoned))
        return f"COALESCE({', '.join(readings)})"

    def _typed(self, sql: str, zoned: bool) -> str:
        if self.kind is Kind.INSTANT and not zoned:
            return f"timezone({text_of(self.zone)}, {sql})"
        return f"CAST({sql} AS {_TYPES[self.kind]})"


def _parsed(value: str, formats: list[str]) -> str:
    """DuckDB's strptime takes words such as 'epoch' for times, and two digits for a year of the first century."""
    if any("%f" in each for each in formats):
        value = rf"regexp_replace({value}, '(:\d\d[.,]\d{{6}})\d+', '\1')"
    digits = r"\d{4}" if all("%Y" in each for each in formats) else r"\d"
    parsed = f"try_strptime({value}, [{', '.join(map(text_of, formats))}])"
    return f"CASE WHEN regexp_matches({value}, '{digits}') THEN {parsed} END"


def _format(form: re.Match[str], order: DayOrder) -> str:
    """The strptime format of a shape."""
    day = form["day"]
    year = "%Y" if "9999" in day else "%y"
    if form["mark"]:
        fields = ["%Y", "%m", "%d"]
    elif form["either"]:
        fields = ["%d", "%m", year] if order is DayOrder.DAY_FIRST else ["%m", "%d", year]
    else:
        fields = ["%d", year]
        day = re.sub("[A-Za-z]+", lambda month: "%b" if len(month[0]) == 3 else "%B", day)
    written = re.sub("[A-Za-z]+", lambda name: "%a" if len(name[0]) == 3 else "%A", form["weekday"] or "")
    written += re.sub("9+", lambda _: fields.pop(0), day)
    if form["clock"]:
        parts = ["%I" if form["half"] else "%H", "%M", "%S", "%f"]
        written += form["gap"] + re.sub("9+", lambda _: parts.pop(0), form["clock"])
        written += re.sub(r"\S+", "%p", form["half"] or "") + re.sub(r"\S+", "%z", form["zone"] or "")
    return written


def _has_zone(date_format: str) -> bool:
    return "%z" in date_format.lower() or date_format.endswith(("Z", "UTC", "GMT"))


def stated_order(date_format: str | None) -> DayOrder | None:
    if not (fields := re.findall("%-?([dm])", date_format or "")):
        return None
    return DayOrder.DAY_FIRST if fields[0] == "d" else DayOrder.MONTH_FIRST


def _in_order(run: Run, rows: str, reader: _Reader, name: str, table: Table, others: DayOrder | None) -> Times:
    """Dates such as 01/02/2026 go by their own values, then by date_format, and then by the other columns."""
    either, stated = [form for form in reader.forms if form["either"]], stated_order(table.date_format)
    if stated and (reader.given or "").startswith("%y"):
        return Times(reader.sql(stated), reader.kind)
    unaided = replace(reader, given=None)
    short_years = not stated and any("9999" not in form["day"] for form in either)
    shown = _shown_order(run, rows, unaided, name, short_years)
    if stated and shown and shown is not stated:
        if match_name(table.time_column or "", [name]):
            raise SourceError(f"The dates in '{name}' have the {shown.value}, but date_format does not. Correct it.")
        return Times(unaided.sql(shown), reader.kind)
    if order := shown or stated or others:
        return Times(reader.sql(order), reader.kind, shown, format=_format(either[0], order))
    day_first, month_first = map(reader.sql, DayOrder)
    if not run(f"SELECT 1 FROM {rows} WHERE {day_first} <> {month_first} LIMIT 1"):  # 01/01 and 02/02
        return Times(day_first, reader.kind)
    raise _ambiguous(name, "could have the day or the month first", either[0]["sep"])


def _shown_order(run: Run, rows: str, reader: _Reader, name: str, short_years: bool) -> DayOrder | None:
    """The order that the values allow, or None if they allow both."""
    [(day_first, month_first, years, days)] = run(
        "SELECT count(d) FILTER (m IS NULL), count(m) FILTER (d IS NULL), "
        "count(DISTINCT year(d)), count(DISTINCT day(d)) FROM ("
        f"SELECT {reader.sql(DayOrder.DAY_FIRST)} AS d, {reader.sql(DayOrder.MONTH_FIRST)} AS m FROM {rows})"
    )
    mark = next(form["sep"] for form in reader.forms if form["either"])
    if short_years and years > days and day_first >= month_first:  # 26/02/24, 26/02/25, 26/02/26
        raise _ambiguous(name, "could have the day or the year first", mark, "%y")
    if min(day_first, month_first) * 100 > max(day_first, month_first):
        raise AmbiguousDatesError(
            f"Of the dates in '{name}', {day_first:,} have the day first and {month_first:,} the month. "
            "Export them in one form."
        )
    if day_first or month_first:
        return DayOrder.DAY_FIRST if day_first > month_first else DayOrder.MONTH_FIRST
    return None


def _ambiguous(name: str, why: str, mark: str, year: str = "%Y") -> AmbiguousDatesError:
    options = [("%d", "%m", year), ("%m", "%d", year) if year == "%Y" else (year, "%m", "%d")]
    first, second = map(mark.join, options)
    return AmbiguousDatesError(
        f'The dates in \'{name}\' {why}. Set date_format (--date-format for add) to "{first}" or "{second}".'
    )


def _periods(run: Run, rows: str, value: str, name: str) -> Times:
    """2026-W02, 2026-02, 2026-Q1 and 2026 stand for their first day. A column holds one kind of them."""

    def part(pattern: str) -> str:
        return f"TRY_CAST(regexp_extract({value}, '(?i){pattern}', 1) AS INTEGER)"

    # Only its name tells that 202602 is a week.
    week = rf"{_ISO_WEEK}|{_YEAR}[-/]?\d\d" if re.search("(?i)week|woche|wk", name) else _ISO_WEEK
    year, number = part(f"({_YEAR})"), part(rf"{_YEAR}\D*(\d+)$")
    monday = f"CAST(date_trunc('week', make_date({year}, 1, 4)) AS DATE) + 7 * ({number} - 1)"
    is_week = f"regexp_full_match({value}, '(?i){_ISO_WEEK}')"
    if run(f"SELECT 1 FROM {rows} WHERE {is_week} AND isoyear({monday}) <> {year} LIMIT 1"):
        raise QueryError(
            f"'{name}' has a week 0, or one past its year's last, so it does not hold ISO weeks. Give it dates."
        )
    first_days = {
        week: f"CASE WHEN isoyear({monday}) = {year} THEN {monday} END",
        rf"{_YEAR}[-/m]?(0[1-9]|1[0-2])": f"make_date({year}, {number}, 1)",
        rf"{_MONTH}[-/ ]{_YEAR}": f"CAST(try_strptime({value}[:3] || {value}[-4:], '%b%Y') AS DATE)",
        _QUARTER: f"make_date({year}, 3 * {part('q([1-4])')} - 2, 1)",
        rf"{_YEAR}(\.0+)?": f"make_date({year}, 1, 1)",
    }
    # Feb/25 may be a day. It is a month where the values follow one another across the turn of a year.
    short, month = rf"{_MONTH}[-/ ]\d\d", f"CAST(try_strptime({value}[:3] || {value}[-2:], '%b%y') AS DATE)"
    [(are_months,)] = run(
        "SELECT year(min(m)) < year(max(m)) AND count(DISTINCT m) = date_diff('month', min(m), max(m)) + 1 "
        f"FROM (SELECT {month} AS m FROM {rows} WHERE regexp_full_match({value}, '(?i){short}'))"
    )
    if are_months:
        first_days[short] = month
    ways = [
        Times(f"CASE WHEN regexp_full_match({value}, '(?i){form}') THEN {day} END", Kind.DATE)
        for form, day in first_days.items()
    ]
    return _commonest(run, rows, value, ways) or Times("CAST(NULL AS DATE)", Kind.DATE)


def _numbers(run: Run, rows: str, value: str, name: str) -> Times | None:
    """Each way of writing a time as a number has a range of its own, and the one that most values fit is taken."""
    number = f"TRY_CAST({value} AS DECIMAL(38, 9))"
    whole = rf"regexp_replace({value}, '\.0+$', '')"
    ways = []
    for length, written in _COMPACT.items():
        kind = Kind.DATE if length == 8 else Kind.DATETIME
        fits = rf"regexp_full_match({whole}, '(19|20)\d{{{length - 2}}}|9999\d{{{length - 4}}}')"
        ways.append(
            Times(f"CASE WHEN {fits} THEN CAST(try_strptime({whole}, '{written}') AS {_TYPES[kind]}) END", kind)
        )
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        low, high = (end * 1000**power for end in _EPOCH)
        micros = f"CAST(CAST(floor({number} * 1000000) AS HUGEINT) // {1000**power} AS BIGINT)"
        sql = f"CASE WHEN {number} BETWEEN {low} AND {high} THEN make_timestamptz({micros}) END"
        ways.append(Times(sql, Kind.INSTANT, note=f"{name} is read as {unit} since 1970."))
    serial = f"TIMESTAMP '1899-12-30' + to_seconds(CAST(round({number} * 86400) AS BIGINT))"
    sql = f"CASE WHEN {number} BETWEEN {_SERIAL[0]} AND {_SERIAL[1]} THEN {serial} END"
    ways.append(Times(sql, Kind.DATETIME, note=f"{name} is read as a spreadsheet's day numbers, counted from 1900."))
    return _commonest(run, rows, value, ways)


def _commonest(run: Run, rows: str, value: str, ways: Sequence[Times]) -> Times | None:
    """The first of the ways that read the most values."""
    sample = f"(SELECT * FROM {rows} WHERE {value} IS NOT NULL LIMIT 10000)"
    [counts] = run(f"SELECT {', '.join(f'count({way.sql})' for way in ways)} FROM {sample}")
    return ways[counts.index(max(counts))] if max(counts) else None
