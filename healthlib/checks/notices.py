"""Changes that are worth knowing of, and are no fault on any one day. They are shown, and never wake anyone."""

import math
from collections.abc import Iterator

import numpy as np

from healthlib import phrases
from healthlib.checks.auto.excuses import of_totals
from healthlib.checks.auto.schema import schema_changes
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.windows import middle
from healthlib.checks.rarity import is_common
from healthlib.config.windows import LEARNING_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.constants import SIZE_FLOOR
from healthlib.model.days import DAY
from healthlib.model.profiles import Kind
from healthlib.model.wording.amounts import amount
from healthlib.privacy.figures import DIGITS, RARE

RECENT = 7  # days for which something new is mentioned
DRIFT = math.log(1.25)
MOST = 10


@np.errstate(all="ignore")
def notices(inputs: CheckInputs) -> list[str]:
    if not (inputs.table.auto and inputs.table.profile and inputs.due in inputs.panel.days) or inputs.table.until:
        return []
    kinds = _drift, _changed_days, _new_columns, _first_values, _steps, _new_values
    return [notice for kind in kinds for notice in kind(inputs)][:MOST]


def _drift(inputs: CheckInputs) -> Iterator[str]:
    panel, table, end = inputs.panel, inputs.table, inputs.panel.position(inputs.due) + 1
    start = max(end - WINDOW, int(inputs.marks.restart[end - 1]), int(np.argmax(inputs.born)))
    series = {None: panel.rows} | {
        name: column.figures.series("magnitude")
        for name, column in panel.columns.items()
        if not _counts_up(column.figures["min"], column.figures["max"])
    }
    for name, values in series.items():
        metric, usable = "magnitude" if name else "row_count", inputs.marks.usable & ~inputs.still_changing(name)
        logs = np.log(np.where(usable & (values > 0), values, np.nan))[start:end]
        if table.ignores(name, metric) or np.count_nonzero(~np.isnan(logs)) < 2 * LEARNING_DAYS:
            continue
        # Whole weeks against whole weeks. Both halves of the way must have moved, or it was a step.
        halves = (len(logs) - 14) // 14 * 7
        first, second = (
            float(middle((logs[-at - 14 :][:14] - logs[-at - 14 - halves :][:14])[None])[0]) for at in (halves, 0)
        )
        scatter = float(middle(np.abs(logs[7:] - logs[:-7])[None])[0])
        if abs(change := first + second) > max(DRIFT, 3 * scatter) and 0.2 < first / change < 0.8:
            size = math.exp(middle(logs[None, -7:])[0])
            level = phrases.rough(size, DIGITS) if name else amount(metric, size)
            what, since = (
                f"The typical size of {name} has" if name else "Rows have",
                panel.days.at(end - 2 * halves - 7),
            )
            way = f"{'risen' if change > 0 else 'fallen'} by {phrases.percent(abs(math.expm1(change)))}"
            yield f"{what} slowly {way} since {table.step.title(since)}, to about {level}."


def _counts_up(low: Array, high: Array) -> bool:
    """An id, or a part of the date: one day's values are not the next one's."""
    return bool(np.count_nonzero(low[1:] >= high[:-1]) > np.count_nonzero(low[1:] < high[:-1]))


def _changed_days(inputs: CheckInputs) -> Iterator[str]:
    state = inputs.state
    for profile in filter(None, inputs.panel.profiles if state else ()):
        *earlier, _ = profile.versions
        was = earlier[-1] if earlier else profile
        is_settled = inputs.table.age(profile.day, was.measured_at) > max(1, inputs.settling.get("", 0))
        if (
            state
            and is_settled
            and state.profiled_at - profile.since < DAY * RECENT
            and profile.row_count > 1.05 * was.row_count + 2
        ):
            title = inputs.table.step.heading(profile.day)
            yield f"{title} has {profile.row_count:,} rows, changed from {was.row_count:,}."


def _new_columns(inputs: CheckInputs) -> Iterator[str]:
    for change in schema_changes(inputs.panel):
        if change.before is None and inputs.due - change.day < DAY * RECENT:
            yield f"The column {change.column} is new since {change.day}."


def _first_values(inputs: CheckInputs) -> Iterator[str]:
    end = inputs.panel.position(inputs.due) + 1
    for name, column in inputs.panel.columns.items():
        empty = column.figures.series("null_rate")[:end]
        first = int(np.argmax(empty < 1))
        is_news = first >= end - RECENT and np.count_nonzero(empty[:first] == 1) >= RECENT
        if is_news and name not in inputs.settling and not inputs.table.ignores(name, "null_rate"):
            yield f"{name} has values since {inputs.panel.days.at(first)}. It was empty before."


def _steps(inputs: CheckInputs) -> Iterator[str]:
    """A small change to a number that has long been the same in every row. The range tells of a large one."""
    end = inputs.panel.position(inputs.due) + 1
    for name, column in inputs.panel.columns.items():
        days = np.flatnonzero(~np.isnan(column.figures["min"][:end]))
        low, high = column.figures["min"][days], column.figures["max"][days]
        steps = np.flatnonzero(np.diff(low)) + 1
        if len(steps) != 1 or (low != high).any() or steps[0] < LEARNING_DAYS or days[steps[0]] < end - RECENT:
            continue
        change = (low[-1] - low[0]) / abs(low[0])
        is_excused = (
            inputs.table.ignores(name, "magnitude") or of_totals(inputs.panel, "magnitude")[column.index, end - 1]
        )
        if abs(change) < SIZE_FLOOR and not is_excused:
            way = f"{'rose' if change > 0 else 'fell'} by {phrases.percent(abs(change))}"
            yield f"{name} {way} in every row on {inputs.panel.days.at(int(days[steps[0]]))}."


def _new_values(inputs: CheckInputs) -> Iterator[str]:
    end = inputs.panel.position(inputs.due) + 1
    for name, column in inputs.panel.columns.items():
        has_codes = Kind.INTEGER in column.kinds and column.figures["cardinality"][end - 1] > 1
        if (
            not (has_codes or Kind.TEXT in column.kinds)
            or name in inputs.settling
            or inputs.table.ignores(name, "new_rate")
        ):
            continue
        values, counts = column.values
        earlier, recent = counts[:, max(end - WINDOW, 0) : end - RECENT], counts[:, end - RECENT : end]
        if not values or (~np.isnan(earlier[0])).sum() < LEARNING_DAYS:
            continue
        known = np.nansum(earlier, axis=1) > 0
        # Where values come and go anyway, another says nothing.
        if np.count_nonzero(known & ~(np.nansum(earlier[:, :-14], axis=1) > 0)) <= 2 or earlier.shape[1] < 21:
            for index in np.flatnonzero(~known & (np.nansum(recent, axis=1) >= 3))[:3].tolist():
                first = int(np.argmax(recent[index] > 0))
                share = phrases.percent(np.nansum(recent[index]) / np.nansum(recent[:, first:]))
                since = inputs.panel.days.at(end - RECENT + first)
                value = (
                    phrases.shorten(values[index], 60)
                    if is_common(inputs.panel, name, values[index], inputs.due)
                    else RARE
                )
                yield f"{name} has a new value since {since}: '{value}', on {share} of rows."
