"""The sentences of the checks that a user writes. Each takes its reason's facts by name."""

from datetime import timedelta

from healthlib import phrases
from healthlib.model.wording.amounts import amount
from healthlib.model.wording.telling import Telling


def limit(telling: Telling, condition: str, exact: str | None = None) -> str:
    """`exact` is the value as text, where a float would not do: a large id, a time, or the answer of a query."""
    seen = telling.observed() if exact is None else f"{telling.subject()} was {telling.exact(exact)}"
    return f"{seen}; the check alerts if it is {condition}."


def drop(telling: Telling, size: float, is_relative: bool, period: str, is_next: bool) -> str:
    verdict = telling.verdict
    if verdict.expected is None:
        return f"Learning: the {period} before has no value."
    was = telling.amount(verdict.expected)
    when = f"the {period} before" if is_next else f"on the last ordinary {period}"
    fall = phrases.percent(size, 4) if is_relative else amount(verdict.metric, size)  # the user's, so never rough
    return f"{telling.observed()}, against {was} {when}; the check alerts on a drop of {fall}."


def row_rule(
    telling: Telling,
    rule: str,
    rows: int,
    name: str | None = None,
    where: str | None = None,
    condition: str | None = None,
    seen: str | None = None,
) -> str:
    count = telling.verdict.value or 0
    among = phrases.plural(rows, "row")
    if where:
        among += f" where {phrases.shorten(' '.join(where.split()), 120)}"
    broken = f"{phrases.number(count, 15) if count else 'None'} of {among}"
    if count and condition and condition.endswith("%"):
        broken += f" ({phrases.percent(count / rows, 3)})"
    sentence = f"{f'{name}: ' if name else ''}{broken} broke the rule that {rule}"
    sentence += f", with {seen}" if seen else ""
    return f"{sentence}; the check alerts if {condition} do." if condition else f"{sentence}."


def key(telling: Telling, columns: str) -> str:
    return f"{telling.observed()} (key: {columns})."


def current_rows(telling: Telling, of: str, flag: str | None, end: str | None) -> str:
    sign = f"with {flag} set" if flag else f"with no {end} yet"
    return f"{_values_of(telling, of)} had more than one current row, {sign}."


def overlap(telling: Telling, of: str, start: str, end: str) -> str:
    return f"{_values_of(telling, of)} had versions that overlap: one's {start} is before an earlier one's {end}."


def _values_of(telling: Telling, columns: str) -> str:
    count = telling.verdict.value
    named = f"({columns})" if ", " in columns else columns
    return f"{phrases.plural(count, 'value') if count else 'No value'} of {named}"


def few_rows(telling: Telling, rows: int, period: str) -> str:
    lack = f"only {phrases.plural(rows, 'row')}, under min_rows" if rows else "no rows"
    return f"Skipped: the {period} has {lack}."


def query_rows(telling: Telling, is_capped: bool) -> str:
    count = telling.verdict.value
    rows = phrases.plural(count, "row") if count else "no rows"
    return f"{telling.verdict.check}: the query returned {'at least ' if is_capped else ''}{rows}."


def compared(telling: Telling, source_value: float, tolerance: float | None = None) -> str:
    verdict = telling.verdict
    if verdict.expected is None:
        return f"Learning its usual relation to {verdict.item}."
    seen = f"{telling.observed()}, against {telling.amount(source_value)} in {verdict.item}"
    if tolerance is not None:
        return f"{seen}; the tolerance is {phrases.percent(tolerance, 4)}."
    if amount(verdict.metric, verdict.expected) == amount(verdict.metric, source_value):
        return f"{seen}."
    return f"{seen}, for which {telling.amount(verdict.expected)} would be usual."


def lost_keys(telling: Telling, share: float, of_day: str) -> str:
    verdict, rows = telling.verdict, f"{phrases.percent(share)} of the rows of {of_day}"
    return f"{verdict.item} has lost keys: in {rows}, {verdict.column} had a match there and has none now."


def age(
    telling: Telling,
    read_by: str,
    of: str | None,
    newest: str,
    age_seconds: float,
    max_age_seconds: float | None = None,
    due: str | None = None,
    period: str = "day",
) -> str:
    """`of` is the column that was read, or the kind of thing that has a time of its last change."""
    if read_by == "column":
        seen = f"The newest {of} is {newest}"
    elif read_by == "query":
        seen = f"By its freshness rule in dbt, it was last loaded {newest}"
    else:
        seen = f"The {of} last changed {newest}"
    if age_seconds > 0:
        seen += f", {phrases.duration(timedelta(seconds=age_seconds))} ago"
    if max_age_seconds:
        return f"{seen}; the limit is {phrases.duration(timedelta(seconds=max_age_seconds))}."
    if due:
        return f"{seen}; new data is due by {due} each {period}."
    return f"{seen}."
