"""What people do about findings: label days and mute tables."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from healthlib.config import Table
from healthlib.errors import ConfigError, nearest
from healthlib.incidents.accepting import accepting
from healthlib.incidents.records import AlertState, Mute
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DayRange, local_day
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label, LabelKind
from healthlib.tasks import judging, status
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import within_limit

MAX_NOTE = 2000


def label(monitor: Monitor, table: str, days: DayRange, kind: str, note: str = "", author: str = "") -> list[Label]:
    """Label each of the days. A new normal is one day: the first."""
    name, days = monitor.config.table(table).name, replace(days, period=monitor.config.table(table).step)
    if (word := kind.strip().lower().replace("-", "_").replace(" ", "_")) not in tuple(LabelKind):
        raise ConfigError(f"'{kind}' is not a label. {nearest(kind, LabelKind)}")
    if len(note) > MAX_NOTE:
        raise ConfigError(f"The note is over {MAX_NOTE:,} characters. Shorten it.")
    marked = [days.first] if word == LabelKind.NEW_NORMAL else within_limit(days)
    known = monitor.history.read([AlertState, TableState, Label], [name])
    earlier = {each.day: each for each in known.of(Label)}
    alert_state, state = known.one(AlertState, name), known.one(TableState, name)
    labels = [
        accepting(Label(name, day, LabelKind(word), note, author), alert_state, state, earlier.get(day))
        for day in marked
    ]
    monitor.history.write(labels)
    status.refresh(monitor, [name])
    return labels


def unlabel(monitor: Monitor, table: str, days: DayRange) -> list[Label]:
    """Returns the labels that were removed."""
    watched = monitor.config.table(table)
    found = monitor.history.get(Label, watched.name, replace(days, period=watched.step))
    monitor.history.write(delete=found)
    status.refresh(monitor, [table])
    return found


def labels(monitor: Monitor, names: Sequence[str] | None = None) -> list[Label]:
    return monitor.history.read([Label], [table.name for table in monitor.config.select(names)]).of(Label)


def mute(monitor: Monitor, table: str, until: date, check: str | None = None, note: str = "") -> Mute:
    """Keep Slack quiet about a table, or about one of its checks, columns or metrics, through `until`."""
    watched = monitor.config.table(table)
    if until < local_day(monitor.now(), watched.zone):
        raise ConfigError(f"{until} has passed. Give the last day of the silence.")
    columns = _columns(monitor, table) if check else []
    if check and check.removeprefix("*.") not in (known := _mutable(watched, columns)):
        raise ConfigError(f"{table} has no check, column or metric '{check}'. {nearest(check, known)}")
    record = Mute(table, until, check or None, note[:MAX_NOTE], is_column=check in columns)
    monitor.history.write([record])
    return record


def mutable(monitor: Monitor, table: str) -> list[str]:
    """What a mute can name."""
    return _mutable(monitor.config.table(table), _columns(monitor, table))


def _columns(monitor: Monitor, table: str) -> list[str]:
    last = judging.window(monitor, [monitor.config.table(table)])[table].last
    return list(next(judging.gather(monitor, {table: DayRange(last, last)})).panel.columns)


def _mutable(watched: Table, columns: list[str]) -> list[str]:
    kinds = ["auto", "schema", "table", "key", "freshness", "compare", "source"]
    metrics = [name for name, metric in METRICS.items() if metric.public or metric.watch]
    return list(dict.fromkeys([*(check.title for check in watched.checks), *kinds, *columns, *metrics]))


def unmute(monitor: Monitor, table: str, check: str | None = None) -> list[Mute]:
    """Lift one mute of a table, or all. Returns those that were lifted."""
    found = [
        each for each in monitor.history.get(Mute, monitor.config.table(table).name) if check in (None, each.check)
    ]
    monitor.history.write(delete=found)
    return found


def mutes(monitor: Monitor) -> list[Mute]:
    """Those in force."""
    tables, now = monitor.config.tables, monitor.now()
    stored = [each for each in monitor.history.get(Mute) if each.table in tables]
    return [each for each in stored if each.until >= local_day(now, tables[each.table].zone)]
