"""What becomes of a stored day that is measured again."""

from dataclasses import replace
from datetime import timedelta

from healthlib.model.custom import CustomFigure
from healthlib.model.profiles import ColumnProfile, DayProfile, Schema, column_differs
from healthlib.model.tables import AFRESH
from healthlib.tasks.measure.plan import Known
from healthlib.tasks.profile.habits import is_frequent

GROWTH = 1.02  # a day that gains this between two runs was still being loaded
KEPT_VERSIONS = 12  # of a day, beside its last and those before damage
TICK = timedelta(microseconds=1)


def as_last_seen(known: Known, stored: DayProfile) -> DayProfile:
    """A day is not measured again while its checksum stays the same, so it looked like this at the last run."""
    last_run, inventory = known.last_run, known.inventory
    is_watched = inventory and stored.day in inventory.checksums and stored.day not in inventory.stale_days
    if last_run and stored.measured_at < last_run <= known.now and is_watched:
        return replace(stored, measured_at=last_run, seen_at=stored.since)
    return stored


def differs(old: DayProfile, new: DayProfile, is_stale: bool) -> bool:
    """In a day whose checksum has changed, values may have moved between rows and left the totals alike."""
    if is_stale and (old.details, old.hours) != (new.details, new.hours):
        return True
    both = ((old.custom[key], new.custom[key]) for key in old.custom.keys() & new.custom)
    if any(not (was.error or now.error) and was.differs(now) for was, now in both):
        return True
    was = {column.name: column for column in old.columns}
    shared = (column for column in new.columns if column.name in was)
    return old.row_count != new.row_count or any(column_differs(was[column.name], column) for column in shared)


def carried_over(known: Known, old: DayProfile, new: DayProfile) -> DayProfile:
    """With what the new measurement lacks. A source shows only its present columns, whichever day is read."""
    was = {column.name: column for column in old.columns if known.table.measures(column.name)}
    columns = [_column(was.pop(column.name, None), column) for column in new.columns]
    kept = replace(new, columns=(*columns, *(replace(column, error=None) for column in was.values())), schemas=None)
    kept = replace(kept, custom={key: _figure(old.custom.get(key), figure) for key, figure in new.custom.items()})
    first, last = _schemas(known, old, new)
    kept = replace(kept, schemas=None if first == last == kept.schema else (first, last))
    if old.scope == new.scope and "reused_keys" in old.metrics:
        return replace(kept, metrics={"reused_keys": old.metrics["reused_keys"]} | new.metrics)
    return kept


def following(known: Known, old: DayProfile, new: DayProfile, has_changed: bool, keeps_old: bool) -> DayProfile:
    """The day with its earlier versions. With `keeps_old`, the last of them stays whole, as damage is told by it."""
    if not known.table.time_column:
        return new
    if not has_changed or (old.scope != new.scope and not keeps_old):
        seen_at = old.since if old.since < new.measured_at else None
        return replace(new, previous=old.previous, seen_at=seen_at, short_at=old.short_at)
    is_young, short_at = known.table.age(old.day, old.since) == 0, old.short_at
    if is_young and new.row_count > GROWTH * old.row_count and (is_frequent(known) or not old.row_count):
        short_at = old.measured_at
    previous = old if keeps_old else _worth_keeping(known, old)
    return replace(new, measured_at=max(new.measured_at, old.since + TICK), previous=previous, short_at=short_at)


def _worth_keeping(known: Known, old: DayProfile) -> DayProfile | None:
    """Of several versions at one age, the first stands for all. It needs no details."""
    if (earlier := old.previous) and (earlier.row_count or not old.row_count):  # when its rows came is kept too
        ages = (known.table.age(old.day, version.measured_at) for version in (earlier, old))
        if len(set(ages)) == 1 or len(old.versions) > KEPT_VERSIONS:
            return earlier
    return replace(old, details=None, hours=None)


def _column(was: ColumnProfile | None, new: ColumnProfile) -> ColumnProfile:
    if not was:
        return new
    if new.error:
        return replace(was, error=new.error)
    is_same = (was.type, was.kind, was.error, was.metrics.keys()) == (new.type, new.kind, None, new.metrics.keys())
    return was if is_same and not column_differs(was, new) else new


def _figure(was: CustomFigure | None, new: CustomFigure) -> CustomFigure:
    if not was:
        return new
    return replace(was, error=new.error) if new.error else new if was.error or was.differs(new) else was


def _schemas(known: Known, old: DayProfile, new: DayProfile) -> tuple[Schema, Schema]:
    """The table's when the day was first measured, and when it was last the latest."""
    if known.state.scope == AFRESH:
        return new.schema, new.schema
    first, last = old.first_schema, new.schema if new.day == known.latest else old.schema
    if old.scope != new.scope:  # the types are those of the new way of reading it
        return first | new.schema, last
    return first, last
