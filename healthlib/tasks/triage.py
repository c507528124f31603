"""What people do about findings: label days and mute tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from healthlib.checks.evaluation import UNMEASURED_METRICS
from healthlib.config import Table
from healthlib.config.values import composed
from healthlib.errors import ConfigError, nearest
from healthlib.incidents.accepting import accepted_damage, accepting, fixed_rules, still_fires
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.catalogue import METRICS
from healthlib.model.checks import BUILT_IN
from healthlib.model.days import DayRange, local_day, runs
from healthlib.model.findings import topic
from healthlib.model.incidents import Mute
from healthlib.model.verdicts import Label, LabelKind
from healthlib.tasks import judging, status
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import within_limit

MAX_NOTE = 2000
AHEAD = timedelta(days=31)  # a label on a later day may be a mistyped year, and would silence the table

Names = str | Sequence[str]  # of tables; each may be a pattern or a tag


@dataclass(frozen=True)
class Relabelling:
    """The labels that some days had before a change, and after it."""

    before: list[Label]
    after: list[Label]


class UnconfirmedError(ConfigError):
    """Labels that lie far ahead were not confirmed."""


def label(
    monitor: Monitor,
    tables: Names,
    days: DayRange,
    kind: str,
    note: str = "",
    author: str = "",
    confirmed: bool = False,
) -> Relabelling:
    """Label each of the days in each of the tables, in one write. A new normal is one day: the first."""
    spans = _spans(monitor, tables, days)
    if (word := kind.strip().lower().replace("-", "_").replace(" ", "_")) not in tuple(LabelKind):
        raise ConfigError(f"'{kind}' is not a label. {nearest(kind, LabelKind)}")
    if len(note) > MAX_NOTE:
        raise ConfigError(f"The note is over {MAX_NOTE:,} characters. Shorten it.")
    if word != LabelKind.NEW_NORMAL:
        within_limit(days)
    last, now = days.first if word == LabelKind.NEW_NORMAL else days.last, monitor.now()
    if not confirmed and last > local_day(now, monitor.config.zone) + AHEAD:
        raise UnconfirmedError(f"{last} is more than a month ahead. Check its year.")
    known, labels = monitor.history.read(FACTS, list(spans)), []
    named = set(map(composed, _listed(tables)))
    if named <= monitor.config.tables.keys():  # no pattern, so those that have joined these were shown too
        named = set(spans)
    for name, own in spans.items():
        earlier = {each.day: each for each in known.of(Label, name)}
        state = state_of(known, monitor.config.table(name))
        expected = {*own, *(day for day in earlier if earlier[day].kind is LabelKind.EXPECTED)}
        due = monitor.config.table(name).last_due_day(now)
        for day in [own.first] if word == LabelKind.NEW_NORMAL else own:
            new = Label(name, day, LabelKind(word), note, author, made_at=now)
            damage = accepted_damage(new, state.all_damage, expected, is_named=name in named)
            labels.append(accepting(replace(new, damage=damage), state, due, earlier.get(day)))
    return _apply(monitor, Relabelling(_on_days_of(labels, known.of(Label)), labels))


def left_firing(monitor: Monitor, saved: Sequence[Label]) -> list[str]:
    """A line on each check that these new normals do not stop."""
    tables = [monitor.config.table(label.table) for label in saved if label.kind is LabelKind.NEW_NORMAL]
    known = monitor.history.read(FACTS, [table.name for table in tables])
    findings = (x for table in tables for x in fixed_rules(table, state_of(known, table).wrong_now) if not x.warn_only)
    return [f"{finding.table}: {still_fires(finding)} Change it, or the data." for finding in findings]


def unlabel(monitor: Monitor, tables: Names, days: DayRange) -> list[Label]:
    """Returns the labels that were removed."""
    spans = _spans(monitor, tables, days)
    found = [each for each in labels(monitor, list(spans)) if each.day in spans[each.table]]
    return _apply(monitor, Relabelling(found, [])).before


def stretch_of(monitor: Monitor, label: Label) -> list[Label]:
    """The labels that say the same on the days around one, as those that were saved for a range do."""
    said, period = (label.kind, label.note, label.author), monitor.config.table(label.table).step
    alike = {each.day: each for each in labels(monitor, [label.table]) if (each.kind, each.note, each.author) == said}
    return [alike[day] for days in runs(alike, period) if label.day in days for day in days]


def remove_labels(monitor: Monitor, shown: Sequence[Label]) -> Relabelling:
    """Remove just these, and their copies in the tables that have joined their incident."""
    spans = _spans(monitor, shown[0].table, DayRange(shown[0].day, shown[-1].day))
    said = {(each.kind, each.note, each.author) for each in shown}
    others = (x for x in labels(monitor, list(spans)) if x.table != shown[0].table and x.day in spans[x.table])
    return _apply(monitor, Relabelling([*shown, *(x for x in others if (x.kind, x.note, x.author) in said)], []))


def undo(monitor: Monitor, change: Relabelling) -> None:
    touched = [*change.before, *change.after]
    found = _on_days_of(touched, monitor.history.read([Label], list({each.table for each in touched})).of(Label))
    if set(found) != set(change.after):
        raise ConfigError("These labels have been changed since, so nothing was undone.")
    _apply(monitor, Relabelling(change.after, change.before))


def _on_days_of(these: Sequence[Label], stored: Sequence[Label]) -> list[Label]:
    places = {(each.table, each.day) for each in these}
    return [each for each in stored if (each.table, each.day) in places]


def _apply(monitor: Monitor, change: Relabelling) -> Relabelling:
    monitor.history.write(change.after, delete=change.before)
    if tables := {each.table for each in (*change.before, *change.after)}:
        status.refresh(monitor, sorted(tables))
    return change


def labels(monitor: Monitor, names: Sequence[str] | None = None) -> list[Label]:
    return monitor.history.read([Label], [table.name for table in monitor.config.select(names)]).of(Label)


def mute(monitor: Monitor, tables: Names, until: date, check: str | None = None, note: str = "") -> list[Mute]:
    """Keep quiet about tables through `until`; or about one check, column or metric, in those that have it."""
    chosen, records = _selected(monitor, tables), []
    if any(until < local_day(monitor.now(), table.zone) for table in chosen.values()):
        raise ConfigError(f"{until} has passed. Give the last day of the silence.")
    columns, known = _columns(monitor, list(chosen.values())) if check else {}, []
    for name, table in chosen.items():
        known += (own := _mutable(table, columns.get(name, [])))
        if not check or check.removeprefix("*.") in own:
            records.append(Mute(name, until, check or None, note[:MAX_NOTE], is_column=check in columns.get(name, ())))
    if check and not records:
        lack = f"{next(iter(chosen))} has no" if len(chosen) == 1 else "None of these tables has a"
        raise ConfigError(f"{lack} check, column or metric '{check}'. {nearest(check, known)}")
    monitor.history.write(records)
    return records


def mutable(monitor: Monitor, table: str) -> list[str]:
    """What a mute can name."""
    watched = monitor.config.table(table)
    return _mutable(watched, _columns(monitor, [watched])[watched.name])


def _spans(monitor: Monitor, tables: Names, days: DayRange) -> dict[str, DayRange]:
    """The days in each table, and in those downstream that have joined its incident on those days."""
    chosen, watched = _selected(monitor, tables), monitor.config.tables
    spans = {name: replace(days, period=table.step) for name, table in chosen.items()}
    known = monitor.history.read(FACTS, list(watched) if any(table.upstream for table in watched.values()) else [])
    incidents = {name: incident for name, table in watched.items() if (incident := state_of(known, table).incident)}
    for name, each in incidents.items():
        cause = incidents.get(each.cause or "")
        is_explained = all(topic(finding) in each.explained for finding in each.findings)  # a muted one may be its own
        if cause and is_explained and cause.table in chosen and days.first <= cause.last_day and cause.day <= days.last:
            first = max(days.first, each.day)
            spans.setdefault(name, DayRange(first, max(first, days.last), watched[name].step))
    return spans


def _selected(monitor: Monitor, tables: Names) -> dict[str, Table]:
    return {table.name: table for table in monitor.config.select(_listed(tables))}


def _listed(tables: Names) -> Sequence[str]:
    return [tables] if isinstance(tables, str) else tables


def _columns(monitor: Monitor, tables: Sequence[Table]) -> dict[str, list[str]]:
    latest = {name: DayRange(days.last, days.last) for name, days in judging.window(monitor, tables).items()}
    return {each.table.name: list(each.panel.columns) for each in judging.gather(monitor, latest)}


def _mutable(watched: Table, columns: list[str]) -> list[str]:
    metrics = [name for name, metric in METRICS.items() if metric.public or metric.watch]
    return list(dict.fromkeys([*watched.titles, *BUILT_IN, *columns, *metrics, *UNMEASURED_METRICS]))


def unmute(monitor: Monitor, tables: Names, check: str | None = None) -> list[Mute]:
    """Lift one mute of each table, or all. Returns those that were lifted."""
    stored = monitor.history.read([Mute], list(_selected(monitor, tables))).of(Mute)
    found = [each for each in stored if check in (None, each.check)]
    monitor.history.write(delete=found)
    return found


def mutes(monitor: Monitor) -> list[Mute]:
    """Those in force."""
    tables, now = monitor.config.tables, monitor.now()
    stored = [each for each in monitor.history.get(Mute) if each.table in tables]
    return [each for each in stored if each.until >= local_day(now, tables[each.table].zone)]
