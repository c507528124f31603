"""Look at data that is not watched, in a temporary project."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import tomlkit

from healthlib.config import EVERY, Config, Table, fold
from healthlib.config.editing import propose, set_keys
from healthlib.config.reading import parse_toml
from healthlib.config.values import expand
from healthlib.errors import HealthlibError, LimitError, SourceDownError, SourceError
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Inventory, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.progress import Progress
from healthlib.sources import connect
from healthlib.tasks import status
from healthlib.tasks.add import adding
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.add.places import locate, with_password
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import MAX_DAYS
from healthlib.tasks.profile import measuring

_WHOLE = {"time_column": None, "period": "day", "week_start": "monday", "period_start": None, "until": None}


class NoRowsError(SourceError):
    """There is nothing to watch, which is still an answer to what the data holds."""

    profiles: Sequence[DayProfile] = ()


@dataclass(frozen=True)
class Scratch:
    """Its folder is removed once nothing uses its history, or when Python ends."""

    monitor: Monitor
    notes: tuple[str, ...] = ()  # why it is not looked at by day

    @cached_property
    def all_rows(self) -> dict[str, DayProfile]:
        """Distinct values cannot be added up from days. Where reading all rows costs money or fails, days must do."""
        found, now = {}, self.monitor.now()
        for table in self.monitor.config.select():
            if table.time_column and not table.engine.metered:
                whole = table.model_copy(update=_WHOLE)
                with suppress(SourceError, LimitError), connect(whole, self.monitor.budget()) as source:
                    today = whole.last_whole_day(now)
                    [found[table.name]] = Profiler(source).measure(DayRange(today, today), now).profiles
        return found

    def remove(self) -> None:
        shutil.rmtree(self.monitor.config.folder, ignore_errors=True)


def look_at(
    where: str | Callable[[Path], Path],
    choices: Choices,
    first: date | None = None,
    now: datetime | str | None = None,
    one_off: bool = False,
    project: Config | None = None,
    progress: Progress | None = None,
) -> Scratch:
    """`where` is what `add` takes, or saves a DataFrame in a folder. `project` lends its sources and private columns.

    A DataFrame is a snapshot, and is measured on all of its days. So is the file of a `one_off` profile, which also
    makes do without days where they cannot be worked out, and shows a column that cannot be measured as such.
    """
    folder = Path(tempfile.mkdtemp(prefix="healthlib-"))
    try:
        path, address = folder / "healthlib.toml", where if isinstance(where, str) else str(where(folder))
        path.write_text(tomlkit.dumps(_lent(project, address)) if project else "", encoding="utf-8")
        try:
            report, notes = _add(address, choices, path, now, one_off, progress)
        except SourceError as error:
            if not one_off or not (empty := _without_rows(path)):
                raise
            refusal = NoRowsError(str(error))
            refusal.profiles = empty
            raise refusal from None
        config, monitor = report.config, Monitor.open(report.config, now)
        results, starts = [each.profiled for each in report.added], dict[str, date]()
        for table in config.select():
            is_snapshot = bool(table.time_column and table.file) and (one_off or callable(where)) and not choices.live
            keys, start = _second_look(monitor, table, first, is_snapshot, project)
            config = propose(path, config.text, set_keys("tables", table.name, keys)).save() if keys else config
            starts |= {table.name: start} if start else {}
        monitor = Monitor.open(with_password(config, locate(address, config, {})), now)
        for name, start in starts.items():
            results += measuring.profile(monitor, [name], start, progress=progress)
        errors = [x for each in results for x in ([each.state.error] if one_off else each.errors) if x]
        if errors := [*report.failed.values(), *errors]:
            raise SourceError("\n".join(errors))
        status.refresh(monitor)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(monitor.history, shutil.rmtree, folder, ignore_errors=True)
    return Scratch(monitor, notes)


def _add(
    where: str,
    choices: Choices,
    path: Path,
    now: datetime | str | None,
    one_off: bool,
    progress: Progress | None,
) -> tuple[adding.AddReport, tuple[str, ...]]:
    try:
        return adding.add(where, choices, path, now, progress), ()
    except SourceDownError:
        raise
    except HealthlibError as error:
        if not one_off or choices.whole or choices.time_column or choices.period or choices.until:
            raise
        # Whatever is wrong with more than its days is raised again.
        return adding.add(where, replace(choices, whole=True), path, now, progress), (f"Not shown by day. {error}",)


def _without_rows(path: Path) -> list[DayProfile]:
    """What `add` measured before it gave up, if every table that it tried could be read, and was empty."""
    history = Monitor.open(path).history
    empty = {each.table: each for each in history.get(DayProfile) if not each.row_count}
    return list(empty.values()) if all(each.table in empty for each in history.get(TableState)) else []


def _second_look(
    monitor: Monitor, table: Table, first: date | None, is_snapshot: bool, project: Config | None
) -> tuple[dict[str, Any], date | None]:
    """The keys that could not be set before its days and columns were known, and the day to measure again from."""
    stored, keys = monitor.history.profiles(table), dict[str, Any]()
    if is_snapshot:  # the days after its last row are not a load that has stopped
        keys["until"] = last = max((each.day for each in stored if each.row_count), default=None)
        monitor.history.write(delete=[each for each in stored if last and each.day > last])
        first = first or _earlier_day(monitor, table, stored)
    if project and stored and (hidden := _private(project, table, stored[-1])):
        keys["private"], first = [*table.private, *hidden], first or stored[0].day
    return keys, first


def _lent(project: Config, where: str) -> dict[str, Any]:
    written = parse_toml(project.text, project.path)
    lent: dict[str, Any] = {key: written[key] for key in ("timezone", "max_bytes") if key in written}
    if source := project.settings.sources.get(where):
        keys = dict(written["sources"][where])
        if source.engine.local:
            keys[source.engine.name] = str(project.folder / Path(expand(source.address, where)).expanduser())
        lent["sources"] = {where: keys}
    return lent


def _private(project: Config, table: Table, profile: DayProfile) -> list[str]:
    """A name that is private anywhere in the project is private here. A `*` counts for its own table."""
    names = set(project.settings.defaults.private)
    for each in project.tables.values():
        is_same = Path(each.address).name == Path(table.address).name
        names.update(name for name in each.private if name != EVERY or is_same)
    columns = {EVERY, *(fold(column.name) for column in profile.columns)}
    return sorted(name for name in names if fold(name) in columns)


def _earlier_day(monitor: Monitor, table: Table, stored: list[DayProfile]) -> date | None:
    """The first day with rows that one run can reach, if that is earlier than what is stored."""
    days = [day for each in monitor.history.get(Inventory, table.name) for day in each.rows] if stored else []
    return min((day for day in days if stored[-1].day - DAY * MAX_DAYS < day < stored[0].day), default=None)
