"""A rule that was tried on a project's history."""

from typing import TypedDict

import altair as alt
import pandas as pd

from healthlib.charts import look
from healthlib.charts.lines import series_chart
from healthlib.charts.sweep import sweep_chart
from healthlib.frames import series as frames
from healthlib.frames import sweep
from healthlib.tasks import tuning


class Knobs(TypedDict, total=False):
    """What a trial may change of the setting that is in force."""

    multiplier: float
    margin: float
    days: int
    drop: str
    alert_if: str
    min_rows: int
    sensitivity: float


class Trial:
    """What one setting would have done, and what others would."""

    def __init__(self, tried: tuning.Trial) -> None:
        self._tried = tried
        self.findings: pd.DataFrame = frames.verdicts(tried.findings)
        self.sweep: pd.DataFrame = sweep.sweep(tried)
        self.recommendation: pd.DataFrame = sweep.recommendation(tried)
        self.power: str = tried.power.sentence

    def __repr__(self) -> str:
        outcome = self._tried.outcome
        return f"<{outcome.setting.knob} {outcome.value}: {len(outcome.alert_days)} alert days. {self.power}>"

    def chart(self) -> alt.LayerChart:
        """The series, the threshold, and the days that would have fired."""
        setting, result = self._tried.outcome.setting, next(iter(sweep.by_trouble(self._tried)), None)
        found = frames.series(self._tried.evaluation.inputs, setting.column, setting.metric, result)
        return look.standalone(series_chart(found, setting.metric))

    def sweep_chart(self) -> alt.LayerChart:
        return look.standalone(sweep_chart(self.sweep))


def rule_of(knobs: Knobs) -> str | None:
    """The rule that the given settings belong to."""
    rules = {"multiplier": "jump", "margin": "jump", "days": "jump", "drop": "drop", "alert_if": "limit"}
    return next((rules[name] for name in knobs if name in rules), None)
