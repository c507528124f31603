"""Try a metric or a row rule on the stored days before it is in the config, by asking the source."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.tuning.settings import Setting
from healthlib.checks.tuning.trials import Trial
from healthlib.config import Config, fold, match_name
from healthlib.config.checks import ROW_RULES
from healthlib.config.editing import Edit, propose, put_entry
from healthlib.config.values import parse_number
from healthlib.errors import ConfigError, HealthlibError
from healthlib.profiling.custom.errors import failure
from healthlib.profiling.profiler import Profiler
from healthlib.tasks import tuning
from healthlib.tasks.asking import asking
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.custom import fill_in, lacking
from healthlib.tasks.profile import custom
from healthlib.tasks.rows.sample import Sample, sample

Section = Literal["metrics", "checks"]
_KEYS = {"metrics": ("sql", "where", "by"), "checks": ("column", *ROW_RULES, "where", "alert_if")}


@dataclass(frozen=True)
class Draft:
    edit: Edit
    trial: Trial
    failing: Sample | None  # a rule's rows, of the latest day that broke it


def as_typed(fields: Mapping[str, Any], kind: str = "sql") -> dict[str, Any]:
    """The keys of an entry from the fields of a form. Only the one of its `kind` is kept when it is empty."""
    keys = {key: value.strip() if isinstance(value, str) else value for key, value in fields.items()}
    if kind == "values":
        keys[kind] = list(dict.fromkeys(filter(None, map(str.strip, keys[kind]))))
    if kind == "between":
        keys[kind] = [
            _bound(text.strip(), open_end) for text, open_end in zip(keys[kind], (-math.inf, math.inf), strict=True)
        ]
    return {key: value for key, value in keys.items() if value or key == kind}


def _bound(text: str, open_end: float) -> float | str:
    if (number := parse_number(text)) is None:
        return text or open_end
    return int(number) if number == int(number) and abs(number) < 2**63 else float(number)


def drafted(monitor: Monitor, inputs: CheckInputs, section: Section, keys: Mapping[str, Any]) -> Draft:
    """`keys` are those of its entry. One with the name of an entry of this table takes that one's place."""
    config, name = monitor.config, inputs.table.name
    index = _index(config, section, name, keys.get("name"))
    entry = {"name": None, "table": name} | dict.fromkeys(_KEYS[section]) | dict(keys)
    edit = propose(config.path, config.text, put_entry(section, entry, index))
    edited = edit.config.table(name)
    table = inputs.table.model_copy(update={"metrics": edited.metrics, "checks": edited.checks})
    if section == "metrics":
        definition: Any = edit.config.settings.metrics[-1 if index is None else index]
        setting = Setting(None, definition.name)
    else:
        written = edit.config.settings.checks[-1 if index is None else index]
        alike = [at for at, check in enumerate(table.checks) if check.key == written.key]
        place = next((at for at in alike if table.checks[at].title == written.title), alike[0])  # or it is numbered
        definition, column = table.checks[place], written.column and match_name(written.column, inputs.panel.columns)
        setting = Setting.of(table, place, column or written.column)
    inputs = with_figures(monitor, replace(inputs, table=table), [definition.key])
    errors = inputs.panel.custom(definition.key).errors
    if errors and max(errors) == max(
        at for at, day in enumerate(inputs.panel.profiles) if day and definition.key in day.custom
    ):
        raise ConfigError(failure(definition, errors[max(errors)]))
    trial = tuning.trial(inputs, setting, config.settings.slack.remind_after)
    broken = trial.findings[-1:] if section == "checks" else []
    return Draft(edit, trial, sample(Monitor.open(edit.config, monitor.fixed_time), broken))


def save(monitor: Monitor, draft: Draft) -> dict[str, str | None]:
    """Write it to the config, and measure the stored days for it. Returns the link parameters of its backtest."""
    saved, name = Monitor.open(draft.edit.save(), monitor.fixed_time), draft.trial.evaluation.inputs.table.name
    with suppress(HealthlibError):  # the next run measures it
        for table in custom.waiting_tables(saved, [name]):
            custom.measure_new(saved, table)
    setting = draft.trial.outcome.setting
    checks = tuning.written(saved.config.table(name), setting.column, setting.metric, setting.rule)
    written = next((title for title, other in checks.items() if other == setting), "")
    return {"column": setting.column or "", "metric": setting.metric, "rule": setting.rule, "written": written or None}


def with_figures(monitor: Monitor, inputs: CheckInputs, keys: list[str]) -> CheckInputs:
    """With these custom figures of its table measured on the days that are judged, and on their warm-up."""
    table, panel = inputs.table, inputs.panel
    first = min(inputs.days.first, schedule.usual_window(table, monitor.now(), inputs.days.last).first)
    stored = [profile for profile in panel.profiles if profile]
    wanted = [profile for profile in stored if profile.day >= first] if table.time_column else stored[-1:]
    if not (wanted := lacking(table, wanted, keys)):
        return replace(inputs, panel=Panel(table, stored, panel.days))
    with asking(monitor, table, "draft") as source:
        filled = fill_in(Profiler(source), wanted, keys)
    if filled.problem:
        raise filled.problem
    return replace(inputs, panel=Panel(table, [*stored, *filled.profiles], panel.days))


def _index(config: Config, section: Section, table: str, name: str | None) -> int | None:
    for index, entry in enumerate(getattr(config.settings, section)):
        if name and entry.table == table and fold(entry.name or "") == fold(name):
            if section == "checks" and not entry.row_rule:
                raise ConfigError(f"Another check of this table is named '{name}'. Choose another name.")
            return index
    return None
