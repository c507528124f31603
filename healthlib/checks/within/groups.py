"""The sums of each of a mart's groups. Where several columns tell them apart, each column's values are groups too."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from healthlib.checks.auto.series import of_sums
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.checks.within.signals import MOST_NAMED, Faults, Stray
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS
from healthlib.model.groups import Groups, Name
from healthlib.model.profiles import Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.watches import Harm

SUM = METRICS["sum"]
_OF_A_GROUP = replace(SUM.watched, floor=2 * SUM.watched.floor, sharp=Harm.FALL)
FEWEST_OTHERS = 3  # groups, of which the middle one shows what the day did


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    panel = inputs.panel
    if not (latest := next(filter(None, reversed(panel.groups)), None)):
        return
    days = [groups if groups and groups.by == latest.by else None for groups in panel.groups]
    names = sorted({name for groups in days if groups for name in groups.names})
    for column in dict.fromkeys(column for groups in days if groups for column in groups.sums):
        if column not in panel.columns:
            continue
        sums, is_whole = _sums(days, names, column), np.array(Kind.INTEGER in panel.columns[column].kinds)
        yield _block(column, latest.by, names, sums, is_whole)
        for at, by in enumerate(latest.by if len(latest.by) > 1 else ()):
            values, places = np.unique([name[at] for name in names], return_inverse=True)
            totals = np.zeros((len(values), len(days)))
            np.add.at(totals, places, np.nan_to_num(sums))
            is_known = np.logical_or.accumulate(totals != 0, axis=-1) & ~np.isnan(sums).all(axis=0)
            yield _block(
                column, (by,), [(value,) for value in values.tolist()], np.where(is_known, totals, np.nan), is_whole
            )


def _sums(days: Sequence[Groups | None], names: Sequence[Name], column: str) -> Array:
    """(group, day). A group that has no row, or no value, has a sum of 0 once it has had one."""
    places, sums = {name: at for at, name in enumerate(names)}, np.full((len(names), len(days)), np.nan)
    for day, groups in enumerate(days):
        if groups and column in groups.sums:
            sums[[places[name] for name in groups.names], day] = np.array(groups.sums[column], float)
    has_begun, is_measured = np.logical_or.accumulate(~np.isnan(sums), axis=-1), ~np.isnan(sums).all(axis=0)
    return np.where(has_begun & is_measured, np.nan_to_num(sums), np.nan)


def _block(column: str, by: tuple[str, ...], names: Sequence[Name], sums: Array, is_whole: np.ndarray) -> Block:
    keys = [SeriesKey(AUTO, column, SUM.name, None, tuple(zip(by, name, strict=True))) for name in names]
    tests = (count_before(np.abs(sums) > 0, LEVEL_DAYS) > 0).sum(axis=0).astype(float)
    moves = np.log(sums / middle(before(sums, LEVEL_DAYS)))
    moves = np.where(np.isfinite(moves), moves, np.nan).T
    together = np.where((~np.isnan(moves)).sum(axis=-1) >= FEWEST_OTHERS, middle(moves), 0)
    others = np.broadcast_to(together, sums.shape)
    block = Block(_OF_A_GROUP, keys, sums, np.ones_like(sums), tests, others=others, siblings=[0] * len(keys))
    return of_sums(block, sums, is_whole)


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    """The clearest few of each column. Where many have moved and the column's total tells of it, none."""
    by_column: dict[str | None, list[Stray]] = {}
    for stray in sorted(outside, key=lambda stray: -abs(stray.change(day))):
        by_column.setdefault(stray.key.column, []).append(stray)
    told, faulty = list[Stray](), {key.column for key in faults()}
    for column, strays in by_column.items():
        strays = _without_echoes(strays, day)
        if len(strays) <= MOST_NAMED or faulty.isdisjoint([column, None]):
            told += strays[:MOST_NAMED]
    # A group that has no row lacks it in every column.
    groups = inputs.panel.groups[inputs.judged.start + day]
    first = {stray.key.segment: stray for stray in reversed(told)}
    return [x for x in told if first[x.key.segment] is x or not groups or groups.has(dict(x.key.segment or ()))]


def _without_echoes(strays: Sequence[Stray], day: int) -> list[Stray]:
    """Of a store and its products, the store is told, unless one product holds most of its change. Largest first."""
    kept: list[Stray] = []
    for stray in strays:
        own = set(stray.key.segment or ())
        parts = [other for other in strays if set(other.key.segment or ()) > own]
        is_explained = bool(parts) and parts[0].change(day) / stray.change(day) > 0.6 and len(parts) <= MOST_NAMED
        is_covered = any(set(other.key.segment or ()) < own for other in kept)
        crosses = len(own) == 1 and any(
            len(x.key.segment or ()) == 1 and dict(x.key.segment or ()).keys() != dict(own).keys() for x in kept
        )
        if not (is_explained or is_covered or crosses):
            kept.append(stray)
    return kept


def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    groups = inputs.panel.groups[inputs.panel.position(verdict.day)]
    if verdict.status is Status.ALERT and groups and not groups.has(verdict.segment or {}):
        return Reason.of("group_missing")
    return Reason.of("usual")
