"""The days that a batch replaces against what they are now. That takes no history, as each day is its own baseline."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import pairwise

from healthlib.checks.auto.categories import REGULAR_DAYS
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.whole_table.damage import damage_results, lost_days, summed
from healthlib.checks.whole_table.retention import STRAY, typical
from healthlib.checks.whole_table.rewrites import rewrites
from healthlib.checks.whole_table.size import FEW_ROWS, TABLE_LOSS
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Verdict
from healthlib.tasks.batch.joining import Days, Rows


def damage_done(published: Evaluation, batch: Days, had: Rows, rows: Rows, bad_days: Collection[date]) -> list[Verdict]:
    """`batch` has the days that replace published ones. `had` and `rows` count the rows that go, and that come."""
    inputs, table = published.inputs, published.inputs.table
    before = {profile.day: profile for profile in inputs.panel.profiles if profile}
    if not had or (not table.time_column and _shrinks_at_times(inputs)):
        return []
    lost = _lost(published, before, batch, had, rows)
    comparable = [profile for day, profile in batch.items() if day not in lost]
    if not table.time_column:  # a table that has grown holds other rows
        comparable = [day for day in comparable if day.row_count <= (1 + TABLE_LOSS) * had[day.day]]
    bad = {*bad_days, *(finding.day for finding in published.findings() if finding.harm)}
    was_young = partial(_was_young, inputs, before)
    rewritten = rewrites(table, _at_least_a_week(inputs, before), comparable, bad, was_young) if comparable else []
    last = inputs.days.last
    parts = [replace(part, noticed=last) for part in (*lost_days(lost, rows, table.step), *rewritten)]
    results = damage_results(replace(inputs, damage=summed(parts, table.step), due=last))
    return [verdict for result in results if (verdict := result.verdict(last))]


def kept_days(had: Rows, rows: Rows) -> dict[date, int]:
    """The days that a rebuild must hold. A window that moves on drops as many old days as it gains new ones."""
    least = STRAY * typical(had)
    days = sorted(day for day, count in had.items() if count > least)
    gained = sum(day > days[-1] for day in rows) if days else 0
    return {day: had[day] for day in days[gained:]} | {day: had[day] for day in days if rows.get(day, 0) >= had[day]}


def _lost(published: Evaluation, before: Days, batch: Days, had: Rows, rows: Rows) -> dict[date, int]:
    """The rows that each day had, where it loses some. Dropping repeats, or rows that were too many, is a repair."""
    swollen = {
        finding.day
        for finding in published.findings()
        if finding.metric == "row_count" and (finding.value or 0) > (finding.expected or 0) > 0
    }
    missing = {day: count - rows.get(day, 0) for day, count in had.items() if not (day in swollen and day in batch)}
    for day in missing.keys() & batch.keys():
        missing[day] -= max(_repeats(before[day]) - _repeats(batch[day]), 0)
    short = {day: count for day, count in missing.items() if count >= TABLE_LOSS * had[day]}
    if sum(short.values()) < min(FEW_ROWS, typical(had) / 2):
        return {}
    return {day: had[day] for day in short}


def _repeats(profile: DayProfile) -> int:
    return int(max(profile.metrics.get("repeated_rows", 0), profile.metrics.get("duplicate_keys", 0)))


def _shrinks_at_times(inputs: CheckInputs) -> bool:
    """Rows come and go in a table such as that of open tickets, so only its history can judge it."""
    sizes = [profile.row_count for profile in inputs.panel.profiles if profile]
    return sum(after < (1 - TABLE_LOSS) * before for before, after in pairwise(sizes)) >= 2


def _was_young(inputs: CheckInputs, before: Days, day: date, column: str | None) -> bool:
    return day in before and 0 <= inputs.table.age(day, before[day].measured_at) < inputs.settling.get(column or "", 0)


def _at_least_a_week(inputs: CheckInputs, before: Mapping[date, DayProfile]) -> list[DayProfile]:
    """A category's value is followed once a week's days have had it, so a younger table's days are repeated."""
    filled, step = [profile for profile in before.values() if profile.row_count], inputs.table.step
    if len(filled) >= REGULAR_DAYS:
        return list(before.values())
    repeated = (filled * REGULAR_DAYS)[: len(filled) * (REGULAR_DAYS - 1)]
    earlier = [replace(profile, day=min(before) - step * count) for count, profile in enumerate(repeated, 1)]
    return [*earlier, *before.values()]
