"""Which days of a table a run reads. It follows from what is stored and from the days' versions, with no I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from healthlib.config import Table
from healthlib.model.days import DayRange, local_day
from healthlib.model.profiles import DayProfile, Kind, Reading, Schema
from healthlib.model.tables import Inventory, TableCounts, TableState
from healthlib.profiling.custom.errors import errors_of
from healthlib.profiling.privacy import MAX_CATEGORIES, MAX_CODES

# A rebuild may touch every day on every night, so each run takes a share of them, and later runs take the rest.
RECHECKED_ROWS, RECHECKED_DAYS, METERED_DAYS = 2_000_000, 14, 3

_MOST_VALUES = {Kind.TEXT: MAX_CATEGORIES, Kind.INTEGER: MAX_CODES}


@dataclass(frozen=True)
class Known:
    """What the history says of a table before a run."""

    table: Table  # bound
    now: datetime
    state: TableState  # a new one if the table or its definition is
    wanted: set[date]  # the days that are asked for, or else missing or recent
    asked: DayRange | None = None
    inventory: Inventory | None = None
    earlier: Sequence[DayProfile] = ()  # its latest days, which show categories and may be replaced
    readings: Sequence[Reading] = ()
    last_run: datetime | None = None
    bad_days: Collection[date] = ()
    suspect_days: Collection[date] = ()  # those of them that people may be repairing
    damaged_days: Collection[date] = ()

    @property
    def latest(self) -> date:
        return self.table.last_whole_day(self.now)

    @property
    def due(self) -> date:
        return self.table.last_due_day(self.now)

    @property
    def today(self) -> date:
        return local_day(self.now, self.table.zone)

    @property
    def backlog(self) -> set[date]:
        return {day for days in self.state.backlog for day in days}


@dataclass(frozen=True)
class Plan:
    to_read: list[date] = field(default_factory=list)  # the most urgent first
    spared: dict[date, DayProfile] = field(default_factory=dict)  # wanted days, as reading them would give them
    stale_days: set[date] = field(default_factory=set)  # stored ones whose rows are not those that were profiled
    blind_days: set[date] = field(default_factory=set)  # wanted ones of which only reading shows every change
    is_still: bool = False  # the whole table is as it was at the last run


def plan(known: Known, counts: TableCounts, schema: Schema, withheld: Schema) -> Plan:
    """`schema` has the columns that are measured, and `withheld` those that may not be read."""
    if not known.table.time_column:
        return Plan([] if _has_its_day(known) else sorted(known.wanted))
    inventory = known.inventory
    draft = Plan(
        stale_days=stale_days(known, counts),
        blind_days={day for day in known.wanted if not (counts.is_exact and day in counts.checksums)},
        is_still=bool(counts.version and inventory and counts.version == inventory.version),
    )
    spared = _as_if_measured(known, _unchanged_days(known, counts, draft), schema, withheld)
    coming = [day for day in known.wanted - spared.keys() - known.backlog if not counts.is_empty(day)]
    if coming and _may_gain_a_category(known.earlier):
        spared = {}
    to_read = sorted(known.wanted - spared.keys(), reverse=True)
    if not known.asked:
        older = _older_days(known, counts, draft.stale_days)
        if draft.is_still and inventory and not inventory.has_moved:
            older &= draft.stale_days
        to_read += sorted(older, reverse=True)
    return replace(draft, to_read=to_read, spared=spared)


def stale_days(known: Known, counts: TableCounts) -> set[date]:
    if not (inventory := known.inventory):
        return set()

    def is_stale(day: date) -> bool:
        checksum = inventory.checksums.get(day)
        has_other_rows = counts.rows.get(day) not in (None, inventory.rows.get(day))
        return (
            has_other_rows
            or day in inventory.stale_days
            or bool(checksum and counts.checksums.get(day, checksum) != checksum)
        )

    first, last = known.state.first_day or date.max, min(inventory.latest, known.latest)
    seen = {*counts.rows, *(counts.checksums.keys() & inventory.rows)}
    return {day for day in seen if first <= day <= last and is_stale(day)}


def _has_its_day(known: Known) -> bool:
    """A whole table's present must not replace what it was on an earlier day. It is paid for once a day."""
    table, state, day = known.table, known.state, max(known.wanted)
    if (state.last_day or date.min) > day:
        return True
    is_measured = state.last_day == day and state.scope == table.scope and not state.error
    return is_measured and table.engine.metered and not known.asked


def _unchanged_days(known: Known, counts: TableCounts, draft: Plan) -> set[date]:
    """The wanted days that are as they were, or have been paid for today."""
    inventory = known.inventory
    if not inventory or known.asked or known.state.scope != known.table.scope:
        return set()
    days = set()
    if counts.is_exact:
        days |= {
            day
            for day in known.wanted & counts.checksums.keys()
            if counts.checksums[day] == inventory.checksums.get(day)
        }
        days |= {day for day in known.wanted if day not in inventory.rows and counts.is_empty(day)}
        days -= inventory.stale_days | draft.stale_days
    is_paid_for = known.table.engine.metered and inventory.read_on == known.today
    if draft.is_still and (is_paid_for or not inventory.has_moved):
        days |= known.wanted - draft.stale_days
    elif is_paid_for:
        days |= draft.blind_days - draft.stale_days - _awaited_days(known, inventory)
    return days - known.backlog


def _awaited_days(known: Known, inventory: Inventory) -> set[date]:
    """Those whose next change people are waiting for: a load, or a repair."""
    if known.state.waiting or known.latest not in inventory.rows:
        return {*known.bad_days, known.latest, *(day for day in known.wanted if day > known.due)}
    return set(known.bad_days)


def _as_if_measured(known: Known, days: set[date], schema: Schema, withheld: Schema) -> dict[date, DayProfile]:
    """What measuring these days would give, so that all that follows, such as how days age, goes as if it had.

    A day is left out where more than its rows has a say: its columns, the settings, or an error that may pass.
    """
    table, spared = known.table, {}
    if not known.inventory or not known.earlier or known.earlier[-1].schema != schema | withheld:
        return {}
    for was in (profile for profile in known.earlier if profile.day in days):
        columns = tuple(column for column in was.columns if schema.get(column.name) == column.type)
        # Where trying again is paid for, once a day is enough.
        is_tried = table.engine.metered and table.age(was.day, was.measured_at) == table.age(was.day, known.now)
        if (
            (was.definition, was.scope) == (table.definition, table.scope)
            and was.row_count == known.inventory.rows.get(was.day, 0)  # else it holds rows that the source has dropped
            and len(columns) == len(schema)
            and (is_tried or not (any(column.error for column in columns) or errors_of(table, was)))
        ):
            fresh = DayProfile(
                table.name, was.day, was.definition, was.scope, known.now, was.row_count, was.metrics, columns
            )
            spared[was.day] = replace(fresh, hours=was.hours, details=was.details, custom=was.custom).beside(withheld)
    return spared


def _may_gain_a_category(earlier: Sequence[DayProfile]) -> bool:
    """Whether a column has lately come to hold few values. Only days that are read together show if they recur."""
    filled = [profile for profile in earlier if profile.row_count]
    days = [(profile.row_count, {column.name: column for column in profile.columns}) for profile in filled]
    for newest in filled[-1].columns if filled else ():
        seen = [(rows, x) for rows, day in days if (x := day.get(newest.name)) and x.metrics.get("cardinality")]
        few = [x.metrics["cardinality"] <= min(_MOST_VALUES.get(x.kind, 0), rows / 2) for rows, x in seen]
        kept = sum(column.values is not None for _, column in seen)
        if few and few[-1] and 2 * kept <= len(few) <= 2 * sum(few) and (kept or not all(few) or len(few) < 7):
            return True
    return False


def _older_days(known: Known, counts: TableCounts, stale: set[date]) -> set[date]:
    """Of the days that are not wanted anyway: bad ones that may be repaired, and a share of other stale ones."""
    bad, stale = {*known.suspect_days, *known.damaged_days} - known.wanted, stale - known.wanted
    # Where the source cannot say whether a bad day has changed, only measuring it shows a repair.
    unknown = _in_turn([day for day in bad if day not in counts.checksums and not counts.is_empty(day)], known.now)
    others = _in_turn(stale - bad, known.now)
    share = METERED_DAYS if known.table.engine.metered else max(_affordable(known, counts, others), RECHECKED_DAYS)
    has_run_today = known.last_run and local_day(known.last_run, known.table.zone) == known.today
    if known.table.engine.metered and has_run_today:  # a share is paid for once a day, however often the job runs
        unknown, share = [], share if len(others) <= share else 0
    return {*(stale & bad), *unknown[:RECHECKED_DAYS], *others[:share]}


def _affordable(known: Known, counts: TableCounts, days: Sequence[date]) -> int:
    """How many of these days, in their order, one run can read."""
    rows, before = 0, known.inventory.rows if known.inventory else {}
    for count, day in enumerate(days):
        rows += counts.rows.get(day) or before[day]
        if rows > RECHECKED_ROWS:
            return count
    return len(days)


def _in_turn(days: Collection[date], now: datetime) -> list[date]:
    """Spread evenly, so that a few of them find a backfill of any month; and others first on each day."""
    turn = now.toordinal()
    return sorted(days, key=lambda day: (day.toordinal() * 0.618034 + turn * 0.414214) % 1)
