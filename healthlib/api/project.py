"""The API for notebooks: a project's history, verdicts and charts, from the same code as the pages'."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import altair as alt
import pandas as pd

from healthlib.api.arguments import Day, as_choices, as_config, as_day, in_python_terms, with_choices
from healthlib.api.frames import Data, is_frame, saved
from healthlib.api.team import Team
from healthlib.api.trials import Knobs, Trial, rule_of
from healthlib.charts import look
from healthlib.charts.grids import heat_map_chart, mix_chart
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.charts.radar import radar_chart
from healthlib.checks.evaluation import Evaluation
from healthlib.errors import ConfigError, SourceError, nearest
from healthlib.frames import radar as frames_radar
from healthlib.frames import series as frames
from healthlib.tasks import audit, judging, status, trust, tuning
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring
from healthlib.tasks.report import reporting
from healthlib.tasks.report.scratch import Scratch, look_at


class Project(Team):
    """Tables and their history. `table` may be left out where there is only one. Days are inclusive.

    `table` may be a pattern or `tag:NAME`. For a series or a chart, that must match one table.
    Unless `first` and `last` say otherwise, whatever judges looks at the last 90 days that are stored.
    """

    def __init__(self, monitor: Monitor, scratch: Scratch | None = None) -> None:
        self.monitor, self._scratch = monitor, scratch

    def _repr_html_(self) -> str | None:
        return self.report().fragment if self.tables else None

    def __repr__(self) -> str:
        return f"<healthlib project of {', '.join(self.tables) or 'no tables'}>"

    @property
    def tables(self) -> list[str]:
        return list(self.monitor.config.tables)

    def profile(self, table: str | None = None, *, first: Day | None = None, last: Day | None = None) -> pd.DataFrame:
        """Measure days into the history; by default the missing and the recent ones."""
        names = [table] if table else None
        results = measuring.profile(self.monitor, names, as_day(first), as_day(last))
        status.refresh(self.monitor, names)
        if errors := [f"{each.table}: {error}" for each in results for error in each.errors]:
            raise SourceError("\n".join([*errors, "All that could be measured is stored."]))
        return pd.DataFrame({"table": each.table, "days": each.day_count, "rows": each.rows} for each in results)

    def status(self, table: str | None = None, *, first: Day | None = None, last: Day | None = None) -> pd.DataFrame:
        """Each table's `health` now, and its `trust` (yes, no or unknown) now or on some days, with the `reason`."""
        answer = trust.answer(self.monitor, [table] if table else None, as_day(first), as_day(last))
        return pd.DataFrame(
            {
                "table": found.status.table.name,
                "health": str(found.status.health),
                "reason": found.reason if answer.days else found.status.reason,
                "trust": str(found.trust),
            }
            for found in answer.tables
        )

    def report(
        self, table: str | None = None, *, first: Day | None = None, last: Day | None = None
    ) -> reporting.Report:
        """What `healthlib report` writes. A notebook displays it, and `.save(path)` writes the file."""
        names = [table] if table else None
        if self._scratch:
            return reporting.of_scratch(self._scratch, names, as_day(first), as_day(last))
        return reporting.of_project(self.monitor, names, as_day(first), as_day(last))

    def history(self, table: str | None = None, *, first: Day | None = None, last: Day | None = None) -> pd.DataFrame:
        """The rows of the `table_health` view, for all stored days."""
        return audit.audit_frame(self.monitor, [table] if table else None, as_day(first), as_day(last))

    def backtest(self, table: str | None = None, *, first: Day | None = None, last: Day | None = None) -> pd.DataFrame:
        """Every finding that the checks would have had, and the errors of the last day."""
        replays = judging.backtest(self.monitor, [table] if table else None, as_day(first), as_day(last))
        if problems := [f"{each.table}: {each.problem}" for each in replays if each.problem]:
            raise ConfigError("\n".join(problems))
        return frames.verdicts(verdict for each in replays for verdict in (*each.findings, *each.errors))

    def series(
        self,
        table: str | None = None,
        column: str | None = None,
        metric: str | None = None,
        *,
        check: str | None = None,
        first: Day | None = None,
        last: Day | None = None,
    ) -> pd.DataFrame:
        """A metric by day, with a check's range and verdicts. By default the null rate, or the row count."""
        evaluation = self._judge(table, first, last)
        if column and not any(result.column == column for result in evaluation.results):
            column = frames.column_named(evaluation.inputs.panel, column).name
        metric = _metric(column, metric)
        results = frames.results_of(evaluation, column, metric)
        if check and check not in results:
            raise ConfigError(f"No check '{check}' watches {metric} here. {nearest(check, results)}")
        return frames.series(evaluation.inputs, column, metric, results.get(check or next(iter(results), "")))

    def trial(
        self,
        table: str | None = None,
        column: str | None = None,
        metric: str | None = None,
        *,
        rule: tuning.Rule | None = None,
        first: Day | None = None,
        last: Day | None = None,
        **knobs: Unpack[Knobs],
    ) -> Trial:
        """Try a rule on one series, as the backtest page does. Nothing is saved."""
        if unknown := [name for name in knobs if name not in Knobs.__annotations__]:
            raise ConfigError(f"A rule has no setting '{unknown[0]}'. {nearest(unknown[0], Knobs.__annotations__)}")
        inputs = tuning.load(self.monitor, self._name(table), as_day(first), as_day(last))
        setting = tuning.chosen_setting(inputs, column, metric, rule or rule_of(knobs))
        setting = replace(setting, **knobs)
        setting, slack = replace(setting, drop=str(setting.drop)), self.monitor.config.settings.slack
        return Trial(tuning.trial(inputs, setting, slack.remind_after))

    def chart(
        self,
        table: str | None = None,
        column: str | None = None,
        metric: str | None = None,
        *,
        check: str | None = None,
        first: Day | None = None,
        last: Day | None = None,
    ) -> alt.LayerChart:
        """`series`, drawn."""
        found, metric = self.series(table, column, metric, check=check, first=first, last=last), _metric(column, metric)
        title = f"{frames.metric_title(metric)} of {column or self._name(table)}"
        return look.standalone(series_chart(found, metric, title=title))

    def heat_map(
        self, table: str | None = None, *, first: Day | None = None, last: Day | None = None
    ) -> alt.LayerChart:
        return look.standalone(heat_map_chart(frames.heat_map(self._judge(table, first, last))))

    def mix(
        self, table: str | None, column: str, *, first: Day | None = None, last: Day | None = None
    ) -> alt.LayerChart:
        """The share of each of a category's values by day."""
        if (found := frames.mix(self._judge(table, first, last).inputs, column)).empty:
            raise ConfigError(f"The values of '{column}' are not kept, as it is no category. List it in keep_values.")
        return look.standalone(mix_chart(found))

    def radar(self, *tables: str, day: Day | None = None) -> alt.LayerChart:
        """One table over its healthy shape, or several over each other; by default on the latest day."""
        return look.standalone(radar_chart(self.shape(*tables, day=day)))

    def shape(self, *tables: str, day: Day | None = None) -> pd.DataFrame:
        """The radar's scores."""
        shapes = []
        for table in self.monitor.config.select(tables or [self._name(None)]):
            latest = judging.window(self.monitor, [table])[table.name].last
            chosen = as_day(day) or min(latest, table.last_due_day(self.monitor.now()))
            evaluation = judging.judge(self.monitor, table.name, frames_radar.radar_days(chosen, table.step))
            [now] = status.overview(self.monitor, [table.name]).tables
            shapes.append(frames_radar.radar(evaluation, chosen, now.lead_on(table.step.start(chosen))))
        return pd.concat(shapes, ignore_index=True)

    def compare(
        self,
        source: str,
        target: str,
        column: str | None = None,
        metric: str | None = None,
        *,
        first: Day | None = None,
        last: Day | None = None,
    ) -> alt.LayerChart:
        """A metric of both tables of a `[[compare]]`. `column` is the name in the target."""
        inputs, metric = self._judge(target, first, last).inputs, _metric(column, metric)
        found = frames.compared(inputs, source, column, metric)
        return look.standalone(sides_chart(found, metric, title=frames.metric_title(metric)))

    def _name(self, table: str | None) -> str:
        tables = self.monitor.config.select([table] if table else None)
        if len(tables) > 1:
            raise ConfigError(f"Say which table. {nearest('', self.tables)}")
        return tables[0].name

    def _judge(self, table: str | None, first: Day | None, last: Day | None) -> Evaluation:
        watched = self.monitor.config.table(self._name(table))
        days = judging.window(self.monitor, [watched], as_day(first), as_day(last))[watched.name]
        return judging.judge(self.monitor, watched.name, days)


def open_project(config: str | Path | None = None, *, now: datetime | str | None = None) -> Project:
    """By default `$HEALTHLIB_CONFIG`, then ./healthlib.toml. A folder stands for the healthlib.toml in it."""
    return Project(Monitor.open(as_config(config), now))


@with_choices
def profile(
    data: Data,
    time_column: str | None = None,
    *,
    first: Day | None = None,
    now: datetime | str | None = None,
    **choices: Any,
) -> Project:
    """Profile a pandas or Arrow frame, or whatever `healthlib add` takes. The history lasts as long as the result.

    A DataFrame is measured on all of its days, and any other table on those that a backtest needs, or from `first`.
    """
    with in_python_terms():
        where = partial(saved, data, seconds=True) if is_frame(data) else str(data)
        scratch = look_at(where, as_choices(choices | {"time_column": time_column}), as_day(first), now)
    return Project(scratch.monitor, scratch)


@with_choices
def report(
    data: Data,
    out: str | Path | None = None,
    *,
    first: Day | None = None,
    last: Day | None = None,
    now: datetime | str | None = None,
    **choices: Any,
) -> reporting.Report:
    """A one-off profile of whatever `profile` takes, as `healthlib report WHERE` makes it. `out` is a file to write."""
    with in_python_terms():
        where = partial(saved, data, seconds=True) if is_frame(data) else str(data)
        made = reporting.one_off(where, as_choices(choices), as_day(first), as_day(last), now)
    if out:
        made.save(out)
    return made


def _metric(column: str | None, metric: str | None) -> str:
    return metric or ("null_rate" if column else "row_count")
