"""Tune a rule on the stored history, preview its message, and save it. Nothing here touches a source."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import compress
from typing import get_args

from healthlib.checks.auto.series import mart_days
from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import CheckResult
from healthlib.checks.rules.metrics import same_rule
from healthlib.checks.tuning import trials
from healthlib.checks.tuning.settings import Rule, Setting
from healthlib.checks.tuning.trials import Trial
from healthlib.checks.within import Within
from healthlib.config import EVERY, Config, Table, fold, match_name
from healthlib.config.editing import Change, Edit, propose, put_check, set_keys
from healthlib.config.windows import NEW_COLUMN_DAYS
from healthlib.errors import ConfigError, nearest
from healthlib.incidents import replay
from healthlib.model.catalogue import EXACT, FAILING_ROWS, METRICS, Unit, metric_of
from healthlib.model.incidents import MessageKind
from healthlib.model.profiles import TIMES
from healthlib.model.watches import Harm
from healthlib.notify.messages import Message
from healthlib.notify.wording import message_of
from healthlib.tasks import judging
from healthlib.tasks.context import Monitor

__all__ = ["Rule", "Setting", "Trial"]

MAX_JUMP_DAYS = 365
_LESS_IS_HARM = ("density", "selectivity", "sum", "max_offset")  # beside those that the catalogue says so of

_latest: deque[Evaluation] = deque(maxlen=2)


def load(monitor: Monitor, table: str, first: date | None = None, last: date | None = None) -> CheckInputs:
    """All that any trial on these days needs; by default on the last 90 that are stored."""
    spans = judging.window(monitor, [monitor.config.table(table)], first, last)
    return next(judging.gather(monitor, spans, MAX_JUMP_DAYS + NEW_COLUMN_DAYS))


def trial(inputs: CheckInputs, setting: Setting, remind_after: timedelta | None = None) -> Trial:
    return trials.trial(_judged(inputs), setting, lambda evaluation: len(replay.events(evaluation, remind_after)))


def _judged(inputs: CheckInputs) -> Evaluation:
    """One trial follows another on the same inputs, as a slider moves."""
    found = next((each for each in list(_latest) if each.inputs is inputs), None)
    if not found:
        _latest.append(found := Evaluation(inputs, evaluate(inputs).results))
    return found


def with_all_checks(inputs: CheckInputs, config: Config) -> tuple[list[date], int]:
    """The days with a finding, and the messages, of the whole table under a config in which a setting is changed."""
    table = config.table(inputs.table.name)
    tuned = inputs.table.model_copy(
        update={key: getattr(table, key) for key in ("metrics", "checks", "sensitivity", "ignore")}
    )
    evaluation = _judged(inputs) if tuned == inputs.table else evaluate(replace(inputs, table=tuned))
    messages = replay.events(evaluation, config.settings.slack.remind_after)
    return list(compress(inputs.days, trials.fired_on(evaluation))), len(messages)


def choices(inputs: CheckInputs, column: str | None) -> dict[str, list[Rule]]:
    """The metrics of a column, or of whole rows, each with the rules that fit it."""
    if column is not None and column not in inputs.panel.columns:
        raise ConfigError(f"{inputs.table.name} has no column '{column}'. {nearest(column, inputs.panel.columns)}")
    days = None if column is None else inputs.panel.columns[column]
    found: dict[str, list[Rule]] = {}
    within = {key.metric for key in Within(inputs).series(column)}
    for name, metric in METRICS.items():
        if metric.within:
            found |= {name: ["auto"]} if name in within else {}
            continue
        fits = bool(metric.kinds & days.kinds) if days else not metric.kinds
        if not fits or not inputs.table.has(metric.name):
            continue
        if days and ((name in EXACT and days.kinds & TIMES) or not (metric.public or days.values[0])):
            continue
        is_watched = metric.watch and (not metric.watch.is_sum or mart_days(inputs.panel).any())
        rules: list[Rule] = ["auto"] if is_watched else []
        if metric.public:
            rules += ["jump", "drop", "limit"] if metric.unit is Unit.SHARE else ["drop", "limit"]
        if rules:
            found[name] = rules
    own: dict[str, list[Rule]] = {
        metric.name: ["auto", "drop", "limit"] for metric in inputs.table.metrics if not column
    }
    if written(inputs.table, column, FAILING_ROWS.name, "limit"):
        own[FAILING_ROWS.name] = ["limit"]
    return dict(sorted((own | found).items(), key=lambda item: item[0] not in ("row_count", "null_rate")))


def written(table: Table, column: str | None, metric: str, rule: Rule) -> dict[str, Setting]:
    """The checks of one rule that apply to a series, by their names. Those that have none are numbered."""
    alike = {at: each for at, each in enumerate(table.checks) if (each.rule, each.metric) == (rule, metric)}
    own = {at: each for at, each in alike.items() if fold(each.column or "") == fold(column or "")}
    found: dict[str, Setting] = {}
    for place, check in alike.items():
        if place in own or (check.column == EVERY and not any(same_rule(check, each) for each in own.values())):
            name = check.title if check.title not in found else f"{check.title} {len(found) + 1}"
            found[name] = Setting.of(table, place, column)
    return found


def written_settings(inputs: CheckInputs) -> Iterator[Setting]:
    """Each limit, drop and jump that the config holds for the table."""
    for place, check in enumerate(inputs.table.checks):
        if check.metric:
            column = check.column and (match_name(check.column, inputs.panel.columns) or check.column)
            yield Setting.of(inputs.table, place, column)


def saved_setting(inputs: CheckInputs, column: str | None, metric: str, rule: Rule) -> Setting:
    """The first setting that is in force, or else a sensible start."""
    found = written(inputs.table, column, metric, rule)
    return next(iter(found.values())) if found else new_setting(inputs, column, metric, rule)


def new_setting(inputs: CheckInputs, column: str | None, metric: str, rule: Rule) -> Setting:
    """A limit points the way that is harm, and starts at the value that would be recommended."""
    start = Setting(column, metric, rule)
    if rule != "limit":
        return replace(start, sensitivity=inputs.table.sensitivity_of(column, metric)) if rule == "auto" else start
    entry = metric_of(metric)
    watch = METRICS.get(metric.replace("_count", "_rate"), entry).watch
    if metric in _LESS_IS_HARM or entry.is_custom or (watch and watch.harm is Harm.FALL):
        start = replace(start, alert_if="< 100%" if entry.unit is Unit.SHARE else "< 1")
    return trials.trial(_judged(inputs), start, lambda _: 0).recommendation.setting or start


def chosen_setting(inputs: CheckInputs, column: str | None, metric: str | None, rule: str | None) -> Setting:
    """The saved setting of a series as a user names it. Left out, the metric is the null rate or the row count."""
    column = column and (match_name(column, inputs.panel.columns) or column)
    options = choices(inputs, column)
    metric = match_name(metric, options) or metric if metric else next(iter(options))
    if metric not in options:
        raise ConfigError(f"{column or 'A whole table'} has no metric '{metric}'. {nearest(metric, options)}")
    if not (fitting := [each for each in options[metric] if rule in (None, each)]):
        raise ConfigError(f"'{rule}' is no rule for {metric}. Choose from: {', '.join(options[metric])}.")
    return saved_setting(inputs, column, metric, fitting[0])


def view_of(evaluation: Evaluation, column: str | None, metric: str, result: CheckResult | None) -> dict[str, str]:
    """The link parameters that open the backtest on the very check that gave a result."""
    table, days = evaluation.inputs.table, evaluation.inputs.days
    view = {
        "table": table.name,
        "column": column or "",
        "metric": metric,
        "from": str(days.first),
        "to": str(days.last),
    }
    if result:
        # Checks with no name share a title, and their results are in the order of the config.
        results = (each for each in evaluation.find(column, metric) if each.check == result.check)
        checks = (
            {"rule": rule, "written": name}
            for rule in get_args(Rule)
            for name, each in written(table, column, metric, rule).items()
            if table.checks[each.place or 0].title == result.check
        )
        for each, check in zip(results, checks, strict=False):
            if each is result:
                return view | check
    return view | ({"rule": "auto"} if metric_of(metric).watch else {})


def preview(config: Config, tried: Trial, day: date | None = None) -> Message | None:
    """The last message about a finding up to a day; by default the latest opening. None if there is none."""
    events = replay.events(tried.evaluation, config.settings.slack.remind_after)
    sent = [x for x in events if x.findings and (x.findings[0].day <= day if day else x.news is MessageKind.OPENED)]
    return message_of(sent[-1], config) if sent else None


def also_automatic(table: Table, setting: Setting) -> bool:
    """Whether the automatic monitoring would go on watching the series beside a written rule."""
    watched = table.auto and metric_of(setting.metric).watch and not table.ignores(setting.column, setting.metric)
    return setting.rule != "auto" and bool(watched)


def shared_with(config: Config, table: str, setting: Setting) -> list[str]:
    """The other tables that saving would change, as their check is one entry."""
    if (entry := _entry(config, config.table(table), setting)) is None:
        return []
    return [each.name for each in config.select([config.settings.checks[entry].table or ""]) if each.name != table]


def propose_setting(config: Config, table: str, setting: Setting, replace_automatic: bool = False) -> Edit:
    """The change that puts a setting in force. Its `diff` shows it, and its `save` writes it.

    A written rule changes the check that it tunes, or is a new one. With `replace_automatic`, it alone watches it.
    """
    watched = config.table(table)
    if setting.rule == "auto":
        change = _sensitivity_change(config, watched, setting)
        series = setting.column, setting.metric
        is_in_force = watched.sensitivity_of(*series) == setting.sensitivity and not watched.ignores(*series)
        return propose(config.path, config.text, *([] if is_in_force else [change]))
    changes = _check_changes(config, watched, setting)
    if replace_automatic and also_automatic(watched, setting):
        changes.append(set_keys("tables", table, {"ignore": [*watched.ignore, setting.selector]}))
    return propose(config.path, config.text, *changes)


def _check_changes(config: Config, table: Table, setting: Setting) -> list[Change]:
    check, keys = setting.check(table.name), setting.keys(table.name)
    before = {} if setting.place is None else Setting.of(table, setting.place, setting.column).keys(table.name)
    if keys == before:
        return []
    if (entry := _entry(config, table, setting)) is not None:
        return [put_check({key: value for key, value in keys.items() if value != before[key]}, entry)]
    # A column's own check takes the place of every "*" check of its rule, so the others become its own too.
    others = [
        each.keys(table.name)
        for each in written(table, setting.column, setting.metric, setting.rule).values()
        if each.place != setting.place
        and (other := table.checks[each.place or 0]).column == EVERY
        and same_rule(other, check)
    ]
    return [put_check(each) for each in (keys, *others)]


def _entry(config: Config, table: Table, setting: Setting) -> int | None:
    """The place in the file of the check that a setting changes. One column of a "*" check has none yet."""
    if setting.place is None or fold(table.checks[setting.place].column or "") != fold(setting.column or ""):
        return None
    entries = [
        at
        for at, each in enumerate(config.settings.checks)
        if each.table and table.name in (one.name for one in config.select([each.table]))
        if each.sql or each.metric in METRICS or table.custom_metric(each.metric or "")
    ]
    return entries[setting.place] if setting.place < len(entries) else None  # the others are dbt's tests


def _sensitivity_change(config: Config, table: Table, setting: Setting) -> Change:
    selector = setting.selector
    if not table.auto:
        raise ConfigError(f"tables.{table.name} has auto = false, so a sensitivity would do nothing. Remove that line.")
    ignore = _without(table.ignore, selector)
    if table.model_copy(update={"ignore": tuple(ignore)}).ignores(setting.column, setting.metric):
        raise ConfigError(
            f"tables.{table.name} ignores {selector}, so a sensitivity would do nothing. Edit its ignore."
        )
    levels = {name: table.sensitivity[name] for name in _without(list(table.sensitivity), selector)}
    inherits = table.ignore and (table.from_dbt or config.settings.defaults.ignore)
    kept = ignore if ignore or inherits else None
    return set_keys("tables", table.name, {"sensitivity": levels | {selector: setting.sensitivity}, "ignore": kept})


def _without(selectors: Sequence[str], selector: str) -> list[str]:
    return [each for each in selectors if fold(each) != fold(selector)]
