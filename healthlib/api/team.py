"""What the commands `alert`, `label`, `mute` and `ack` do, for an orchestrator or a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from healthlib.api.arguments import Day, as_day
from healthlib.errors import ConfigError, HealthlibError
from healthlib.frames.series import verdicts
from healthlib.model.days import DayRange
from healthlib.tasks import acking, triage
from healthlib.tasks.alert import alerting
from healthlib.tasks.context import Monitor
from healthlib.tasks.triage import Names


@dataclass(frozen=True)
class AlertRun:
    """What `healthlib alert --json` gives. It is true if all is healthy."""

    exit_code: int  # 0 healthy, 1 a finding is open, 2 the monitor could not do all of its job
    problems: list[str]  # why it is 2
    warnings: list[str]  # such as that there is no history of earlier runs, or no channel
    tables: pd.DataFrame = field(repr=False)
    findings: pd.DataFrame = field(repr=False)
    messages: pd.DataFrame = field(repr=False)

    def __bool__(self) -> bool:
        return self.exit_code == alerting.HEALTHY


class Team:
    """The part of a project that its people hear of. `table` is a name, a pattern, a tag, or a list of them."""

    monitor: Monitor

    def alert(self, table: Names | None = None, *, dry_run: bool = False) -> AlertRun:
        """Profile what is due, judge it, and tell the channels. It raises only if no table could be judged."""
        config = self.monitor.config
        try:
            report = alerting.alert(self.monitor, None if table is None else _listed(table), dry_run)
        except HealthlibError as error:
            if not dry_run:
                alerting.tell_of_failure(error, config, config.path)
            raise
        return AlertRun(
            report.exit_code,
            [*(f"{error.table}: {error.message}" for error in report.judged.errors), *report.problems],
            alerting.warnings(report, self.monitor, dry_run),
            pd.DataFrame(report.table_rows, columns=["table", "day", "status", "reason"]),
            verdicts([*report.judged.findings, *report.judged.errors]),
            pd.DataFrame(report.message_rows, columns=["news", "tables", "channel", "text", "sent"]),
        )

    def label(
        self,
        kind: str | None = None,
        table: Names | None = None,
        day: Day | None = None,
        *,
        first: Day | None = None,
        last: Day | None = None,
        note: str = "",
        undo: bool = False,
        confirmed: bool = False,
    ) -> pd.DataFrame:
        """Mark days as `incident`, `expected` or `new_normal`. Gives those saved or removed; with no kind, all."""
        if not kind and not undo:
            labels = triage.labels(self.monitor, None if table is None else _listed(table))
        elif not (start := as_day(day or first)) or (day and (first or last)):
            raise ConfigError("Say which days: give either day, or first and last.")
        elif kind and not undo:
            days = DayRange(start, as_day(last) or start)
            try:
                labels = triage.label(self.monitor, self._meant(table), days, kind, note, confirmed=confirmed).after
            except triage.UnconfirmedError as error:
                raise ConfigError(f"{error} Nothing was saved. If it is right, pass confirmed=True.") from None
        else:
            labels = triage.unlabel(self.monitor, self._meant(table), DayRange(start, as_day(last) or start))
        return _frame(labels, "table", "day", "kind", "note", "author")

    def mute(
        self,
        table: Names | None = None,
        until: Day | None = None,
        *,
        check: str | None = None,
        note: str = "",
        undo: bool = False,
    ) -> pd.DataFrame:
        """Keep the channels quiet through a day. Gives the mutes saved or lifted; with no arguments, all in force."""
        if undo:
            mutes = triage.unmute(self.monitor, self._meant(table), check)
        elif last := as_day(until):
            mutes = triage.mute(self.monitor, self._meant(table), last, check, note)
        elif table or check or note:
            raise ConfigError("Give until, the last day of silence, or undo=True.")
        else:
            mutes = triage.mutes(self.monitor)
        return _frame(mutes, "table", "check", "until", "note")

    def ack(self, table: Names | None = None, by: str = "", *, note: str = "", undo: bool = False) -> pd.DataFrame:
        """Say who has an open incident, which stops its reminders. With no `by`, it lists who has what."""
        if undo:
            acks = acking.give_back(self.monitor, self._meant(table), by, note)
        elif by or note:
            acks = acking.take(self.monitor, self._meant(table), by, note)
        else:
            acks = acking.taken(self.monitor, None if table is None else _listed(table))
        return _frame(acks, "table", "by", "note", "at")

    def _meant(self, table: Names | None) -> list[str]:
        """Leaving it out never means all of several."""
        if table is not None:
            return _listed(table)
        if len(tables := self.monitor.config.select()) > 1:
            raise ConfigError("Say which table, or '*' for all.")
        return [tables[0].name]


def _listed(table: Names) -> list[str]:
    if not (names := [table] if isinstance(table, str) else list(table)):
        raise ConfigError("The list of tables is empty. Name one, or '*' for all.")
    return names


def _frame(records: Sequence[object], *columns: str) -> pd.DataFrame:
    return pd.DataFrame([[getattr(record, name) for name in columns] for record in records], columns=list(columns))
