"""Rename and remove tables, with the config, the history and the incidents kept in step."""

from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.checks.whole_table.inventory import is_same_table
from healthlib.config import Config, Table, renaming
from healthlib.config.editing import Edit
from healthlib.config.values import composed
from healthlib.errors import ConfigError, HealthlibError
from healthlib.history.definitions import bound
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import TableState
from healthlib.notify import outbox
from healthlib.tasks.alert.incidents import Judged, leave
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.succession import hand_over


@dataclass(frozen=True)
class Changed:
    tables: list[str]  # as they were named
    diff: str  # of the config
    notes: list[str]


def rename(monitor: Monitor, old: str, new: str) -> Changed:
    """If the config has the new name already, as after a rename in dbt, only the history moves.

    The job may have run since then, whether or not it saw that the table was the same.
    """
    config, old, new = monitor.config, composed(old), composed(new)
    if not new.strip() or not new.isprintable() or "*" in new or "?" in new or new.startswith("tag:"):
        raise ConfigError(f"'{new}' cannot be a table's name. Choose one that is not empty and is no pattern or tag.")
    was_known = new in config.tables and (_is_measured(monitor, old) or _has_followed(monitor, old, new))
    if old not in config.tables and not was_known:
        old = config.table(old).name
    listed = [config.tables[name] for name in (old, new) if name in config.tables]
    if old == new or sum(not table.is_absent for table in listed) == 2:
        raise ConfigError(f"{config.path.name} already has a table '{new}'. Choose another name.")
    edit = renaming.renamed(config, old, new)
    # The store that writes must hold the lock itself: on BigQuery it would wait for that of another.
    after = Monitor.open(edit.config)
    with after.history.exclusive():
        has_followed = _has_followed(after, old, new)
        if not has_followed and _is_measured(after, new):
            _require_one_table(after, old, new, is_listed=new in config.tables)
        if edit.diff:
            edit.save()
        try:
            if not has_followed:
                hand_over(after.history, old, new, monitor.now())
        except HealthlibError:
            Edit(edit.config.text, config).save()
            raise
    notes = ["Its history had followed it already."] if has_followed else []
    return Changed([old], edit.diff, [*notes, *_unmatched(config, edit.config, old, new)])


def remove(monitor: Monitor, names: Sequence[str]) -> Changed:
    """Their measurements and labels stay. An open incident is closed, and the next alert run says so."""
    history, gone, now = monitor.history, [table.name for table in monitor.config.select(names)], monitor.now()
    edit = renaming.removed(monitor.config, gone)
    with history.exclusive():
        known, closing = history.read(FACTS, gone), Judged()
        states = [state_of(known, monitor.config.tables[name]) for name in gone]
        for state in states:
            leave(state, now, closing)
        edit.save()  # should the rest fail, the next alert run does it
        history.write([*closing.put, *outbox.queued(history, now, closing.events)], closing.delete)
    return Changed(
        gone, edit.diff, [f"The open incident of {state.table} is closed." for state in states if state.incident]
    )


def _is_measured(monitor: Monitor, name: str) -> bool:
    return bool(monitor.history.outlines([name]).of(DayProfile) or monitor.history.get(Reading, name))


def _has_followed(monitor: Monitor, old: str, new: str) -> bool:
    states = monitor.history.get(TableState, new)
    return any(state.former_name == old for state in states) and not _is_measured(monitor, old)


def _require_one_table(monitor: Monitor, old: str, new: str, is_listed: bool) -> None:
    """What is stored under the new name must be of the same table, from runs since the config got that name."""
    if not (is_listed and _is_measured(monitor, old)):
        raise ConfigError(f"The history has measurements of '{new}', which would be lost. Choose another name.")
    known = monitor.history.read([DayProfile, TableState], [old, new])
    table, before = monitor.config.tables[new], known.one(TableState, old)
    earlier = [profile for profile in known.of(DayProfile, old) if profile.key == bound(table, before).definition]
    later, refusal = known.profiles(table), f"'{old}' and '{new}' are two tables, and their histories are not mixed"
    times = [[profile.measured_at for profile in known.of(DayProfile, name)] for name in (old, new)]
    if all(times) and min(times[1]) < max(times[0]):
        raise ConfigError(f"{refusal}: they were watched side by side. Check the names.")
    rows = [{profile.day: profile.row_count for profile in days if profile.row_count} for days in (earlier, later)]
    if is_same_table(*rows) is False:
        raise ConfigError(f"{refusal}: most of their days have other numbers of rows. Check the names.")


def _unmatched(before: Config, after: Config, old: str, new: str) -> list[str]:
    """A pattern is not rewritten, so it may cover the one name and not the other."""

    def covered(config: Config, table: Table) -> dict[str, int]:
        readers = sum(table.name in each.upstream for each in config.tables.values())
        return {"checks": len(table.checks), "channels": len(table.notify), "downstream tables": readers}

    if old not in before.tables or before.tables[old].is_absent:
        return []
    was, now = covered(before, before.tables[old]), covered(after, after.tables[new])
    return [
        f"A pattern matches only one of the two names, so its {what} went from {was[what]} to {now[what]}."
        for what in was
        if was[what] != now[what]
    ]
