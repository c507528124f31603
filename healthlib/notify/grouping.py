"""Which findings share a line of a message: columns that went wrong together, and the two sides of a relation."""

import math
from collections.abc import Iterable, Sequence

from healthlib import phrases
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.verdicts import Verdict
from healthlib.notify.messages import MAX_LINE

ALIKE = 0.1  # figures that differ by less than this share are about the same
ROOM_FOR_NAMES = 60  # characters of a line that a long sentence leaves to the other columns

_RELATIONS = {"determines": "determines", "determined_by": "determines", "above_rate": "order", "below_rate": "order"}


def one_way(findings: Iterable[Verdict]) -> list[Verdict]:
    """A broken relation is a finding of both its columns, of which the first speaks."""
    first: dict[object, Verdict] = {}
    for position, finding in enumerate(findings):
        relation = _RELATIONS.get(finding.metric)
        pair = finding.day, relation, frozenset({finding.column, finding.item})
        first.setdefault(pair if relation else position, finding)
    return list(first.values())


def grouped(findings: Iterable[Verdict]) -> list[list[Verdict]]:
    """The findings of each line, in the order of their first."""
    groups: list[list[Verdict]] = []
    by_fault: dict[object, list[list[Verdict]]] = {}
    for finding in findings:
        candidates = by_fault.setdefault(_fault(finding), [])
        if group := next((group for group in candidates if _is_about_as_far(group[0], finding)), None):
            group.append(finding)
        else:
            candidates.append([finding])
            groups.append(candidates[-1])
    return groups


def with_other_columns(sentence: str, group: Sequence[Verdict]) -> str:
    """The sentence of a group's first finding, with as many of the other columns as fit on its line."""
    columns = [finding.column for finding in group[1:] if finding.column]
    if not columns or (group[0].column or "") not in sentence:  # as where one error stops them all
        return sentence
    sentence = phrases.shorten(sentence, MAX_LINE - ROOM_FOR_NAMES)
    line = f"{sentence} The same goes for {phrases.joined(columns)}."
    if len(line) <= MAX_LINE:
        return line
    start = f"{sentence} The same goes for {phrases.plural(len(columns), 'other column')}"
    line = f"{start}."
    for count in range(1, len(columns)):
        longer = f"{start}, such as {phrases.joined(columns[:count])}."
        if len(longer) > MAX_LINE:
            break
        line = longer
    return line


def _fault(finding: Verdict) -> tuple[object, ...]:
    """All that a finding's sentence says, but for its column and its figures."""
    facts = dict(finding.reason.facts)
    if isinstance(text := facts.get("text"), str):
        facts["text"] = text.removeprefix(finding.column or "")
    series_key = finding.series_key._replace(column=None)
    return series_key, bool(finding.column), finding.day, finding.status, finding.reason.code, frozenset(facts.items())


def _is_about_as_far(one: Verdict, other: Verdict) -> bool:
    """Amounts of different sizes are alike if they changed by the same factor."""
    if one.value is None or other.value is None:
        return one.value is other.value
    if one.expected is not None and other.expected is not None:
        if (one.value > one.expected) != (other.value > other.expected):
            return False
        if one.expected and other.expected and metric_of(one.metric).unit in (Unit.NUMBER, Unit.COUNT):
            factors = one.value / one.expected, other.value / other.expected
            # A rise of 2% is not one of 9%, though their factors are close.
            return math.isclose(*factors, rel_tol=ALIKE) and math.isclose(factors[0] - 1, factors[1] - 1, rel_tol=0.5)
    return math.isclose(one.value, other.value, rel_tol=ALIKE)
