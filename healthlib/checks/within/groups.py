"""The sums of each of a mart's groups. Where several columns tell them apart, each column's values are groups too."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from healthlib.checks.auto.series import of_sums
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.checks.within.signals import MOST_NAMED, Faults, Stray
from healthlib.config.windows import LEVEL_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS, of_a_group
from healthlib.model.groups import Groups
from healthlib.model.profiles import Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, Segment, SeriesKey
from healthlib.model.verdicts import Status, Verdict

SUM = METRICS["sum"]
FEWEST_OTHERS = 3  # groups, of which the middle one shows what the day did
MANY = 7  # groups, and days of nine weeks
MOST_OF_IT = 0.6  # of a change


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    panel = inputs.panel
    columns = [
        x for x in dict.fromkeys(x for groups in panel.groups if groups for x in groups.sums) if x in panel.columns
    ]
    for column in columns:
        for segments, sums in groupings(panel, column):
            yield _block(column, segments, sums, Kind.INTEGER in panel.columns[column].kinds, len(columns))


def groupings(panel: Panel, column: str) -> Iterator[tuple[list[Segment], Array]]:
    """Groups with their sums as (group, day): by all columns that tell the rows apart, and then by each of several."""
    segments, sums = _sums(panel, column)
    if segments:
        yield segments, sums
    for at in range(len(segments[0])) if segments and len(segments[0]) > 1 else ():
        yield _added_up([segment[at : at + 1] for segment in segments], sums)


def _sums(panel: Panel, column: str) -> tuple[list[Segment], Array]:
    """A group that has had a value has a sum of 0 on a day without any."""
    by = next((groups.by for groups in reversed(panel.groups) if groups), ())
    days = {
        at: groups for at, groups in enumerate(panel.groups) if groups and groups.by == by and column in groups.sums
    }
    places = {name: at for at, name in enumerate(sorted({name for groups in days.values() for name in groups.names}))}
    sums = np.full((len(places), len(panel.days)), np.nan)
    for day, groups in days.items():
        sums[[places[name] for name in groups.names], day] = np.array(groups.sums[column], float)
    has_begun, is_measured = np.logical_or.accumulate(~np.isnan(sums), axis=-1), ~np.isnan(sums).all(axis=0)
    segments = [tuple(zip(by, name, strict=True)) for name in places]
    is_absent = has_begun & is_measured & np.isnan(sums)
    return segments, np.where(is_absent & ~_may_be_absent(sums, is_absent), 0, sums)


def _may_be_absent(sums: Array, is_absent: Mask) -> Mask:
    """Where many groups of about its size often have no row, and then come back, one says nothing for a while."""
    if not is_absent.any() or len(sums) < MANY:
        return np.zeros_like(is_absent)
    sizes, days = np.abs(middle(before(sums, WINDOW))), np.arange(sums.shape[-1], dtype=float)
    away = days - np.maximum.accumulate(np.where(is_absent, 0, days), axis=-1)
    back_after = np.where(np.isnan(sums), 0, np.nan_to_num(before(away, 1)[..., 0]))
    has_come_back = count_before(back_after > 0, WINDOW) > 0
    size = np.sort(np.where(has_come_back, np.nan_to_num(sizes), 0), axis=0)[-MANY]
    longest = np.fmax.reduce(before(back_after.max(axis=0), WINDOW), axis=-1)
    is_habit = count_before(back_after.max(axis=0) > 0, WINDOW) >= MANY
    may_be_absent: Mask = is_habit & (sizes <= 2 * size) & (away <= 2 * longest)
    return may_be_absent


def _added_up(segments: Sequence[Segment], sums: Array) -> tuple[list[Segment], Array]:
    """The series of one segment together."""
    places = {segment: at for at, segment in enumerate(sorted(set(segments)))}
    totals, known = np.zeros((2, len(places), sums.shape[1]))
    np.add.at(totals, [places[segment] for segment in segments], np.nan_to_num(sums))
    np.add.at(known, [places[segment] for segment in segments], ~np.isnan(sums))
    return list(places), np.where(known > 0, totals, np.nan)


def _block(column: str, segments: Sequence[Segment], sums: Array, is_whole: bool, columns: int) -> Block:
    keys = [SeriesKey(AUTO, column, SUM.name, None, segment) for segment in segments]
    tests = columns * (count_before(np.abs(sums) > 0, LEVEL_DAYS) > 0).sum(axis=0).astype(float)
    others = np.broadcast_to(moving_together(sums), sums.shape)
    block = Block(
        of_a_group(SUM.watched), keys, sums, np.ones_like(sums), tests, others=others, siblings=[column] * len(keys)
    )
    return of_sums(block, sums, np.array(is_whole))


def moving_together(sums: Array) -> Array:
    """What each day did to the middle group, on a logarithm."""
    moves = np.log(sums / middle(before(sums, LEVEL_DAYS))).T
    moves = np.where(np.isfinite(moves), moves, np.nan)
    return np.where(np.count_nonzero(~np.isnan(moves), axis=-1) >= FEWEST_OTHERS, middle(moves), 0)


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    """The largest few changes of each column. Where many groups have moved and the totals tell of it, none."""
    by_column: dict[str | None, list[Stray]] = {}
    for stray in sorted(outside, key=lambda stray: -abs(stray.change(day))):
        by_column.setdefault(stray.key.column, []).append(stray)
    told, faulty = list[Stray](), {key.column for key in faults()}
    for column, strays in by_column.items():
        causes = _causes(strays, day)
        if len(causes) <= MOST_NAMED or faulty.isdisjoint([column, None]):
            told += causes[:MOST_NAMED]
    groups = inputs.panel.groups[inputs.judged.start + day]
    return _missing_once(told, groups, faults()) if groups else told


def _missing_once(told: Sequence[Stray], groups: Groups, faults: Sequence[SeriesKey]) -> list[Stray]:
    """A group that has no row lacks it in every column, and may have been told already as a value that is gone."""
    missing: set[Segment | None] = {((key.column, key.item),) for key in faults if key.column and key.item}
    kept = []
    for stray in told:
        if groups.has(dict(stray.key.segment or ())):
            kept.append(stray)
        elif stray.key.segment not in missing:
            missing.add(stray.key.segment)
            kept.append(stray)
    return kept


def _causes(strays: Sequence[Stray], day: int) -> list[Stray]:
    """A store whose products have all fallen is told as the store, and one product of one store as that.

    `strays` are in the order of their change, the largest first.
    """
    values = {stray.key: set(stray.key.segment or ()) for stray in strays}
    parts = [stray for stray in strays if len(values[stray.key]) > 1]
    wholes: list[Stray] = []
    for stray in (stray for stray in strays if len(values[stray.key]) == 1):
        largest = next((part for part in parts if values[part.key] > values[stray.key]), None)
        is_one_part = largest and largest.change(day) / stray.change(day) > MOST_OF_IT
        # Every product falls a little with the store.
        crosses = wholes and dict(values[wholes[0].key]).keys() != dict(values[stray.key]).keys()
        if not is_one_part and not crosses:
            wholes.append(stray)
    named = set().union(*(values[whole.key] for whole in wholes))
    return [*wholes, *(part for part in parts if named.isdisjoint(values[part.key]))]


def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    groups = inputs.panel.groups[inputs.panel.position(verdict.day)]
    if verdict.status is Status.ALERT and groups and not groups.has(verdict.segment or {}):
        return Reason.of("group_missing")
    return Reason.of("usual")
