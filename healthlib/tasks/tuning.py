"""Tune a rule on the stored history, preview its message, and save it. Nothing here touches a source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from healthlib.checks.inputs import NEW_COLUMN_DAYS, CheckInputs
from healthlib.checks.tuning.trials import Rule, Setting, Trial, trial
from healthlib.checks.within import Within
from healthlib.config import EVERY, Check, Config, Table, fold, match_name
from healthlib.config.editing import Change, Edit, propose, put_check, set_keys
from healthlib.errors import ConfigError, nearest
from healthlib.incidents.transitions import advance
from healthlib.model.catalogue import EXACT, METRICS, ROWS, Unit
from healthlib.model.profiles import TIMES
from healthlib.notify.messages import Message
from healthlib.notify.wording import message_of
from healthlib.tasks import judging
from healthlib.tasks.context import Monitor

__all__ = ["Rule", "Setting", "Trial", "trial"]

MAX_JUMP_DAYS = 365


def load(monitor: Monitor, table: str, first: date | None = None, last: date | None = None) -> CheckInputs:
    """All that any trial on these days needs; by default on the last 90 that are stored."""
    spans = judging.window(monitor, [monitor.config.table(table)], first, last)
    return next(judging.gather(monitor, spans, MAX_JUMP_DAYS + NEW_COLUMN_DAYS))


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
        if not fits or (metric.of_key and not inputs.table.key):
            continue
        if days and ((name in EXACT and days.kinds & TIMES) or not (metric.public or days.values[0])):
            continue
        rules: list[Rule] = ["auto"] if metric.watch else []
        if metric.public:
            rules += ["jump", "drop", "limit"] if metric.unit is Unit.SHARE else ["drop", "limit"]
        if rules:
            found[name] = rules
    return dict(sorted(found.items(), key=lambda item: item[0] not in ("row_count", "null_rate")))


def saved_setting(inputs: CheckInputs, column: str | None, metric: str, rule: Rule) -> Setting:
    """The setting that is in force, or else a sensible start."""
    table = inputs.table
    start = Setting(column, metric, rule, alert_if="", sensitivity=table.sensitivity_of(column, metric))
    written = [each for each in table.checks if _is_about(each, start)]
    everywhere = [each for each in table.checks if _is_about(each, replace(start, column=EVERY))]
    if check := next(iter(written or everywhere), None):
        return setting_of(check, replace(start, alert_if=Setting.alert_if))
    rises = METRICS[metric].unit is Unit.SHARE or (not METRICS[metric].kinds and metric != ROWS.name)
    start = replace(start, alert_if="> 0" if rises else "< 1")
    if rule == "limit":
        return trial(inputs, start).recommendation.setting or start
    return start


def setting_of(check: Check, start: Setting) -> Setting:
    found = replace(start, min_rows=check.min_rows)
    if check.jump:
        return replace(found, multiplier=check.jump.multiplier, margin=check.jump.margin, days=check.jump.days)
    return replace(found, alert_if=check.alert_if.text) if check.alert_if else replace(found, drop=str(check.drop))


def written_settings(inputs: CheckInputs) -> Iterator[Setting]:
    """Each limit, drop and jump that the config holds for the table."""
    for check in inputs.table.checks:
        if check.metric:
            column = check.column and (match_name(check.column, inputs.panel.columns) or check.column)
            rule: Rule = "jump" if check.jump else "limit" if check.alert_if else "drop"
            yield setting_of(check, Setting(column, check.metric, rule))


def chosen_setting(inputs: CheckInputs, column: str | None, metric: str | None, rule: str | None) -> Setting:
    """The saved setting of a series as a user names it. Left out, the metric is the null rate or the row count."""
    column = column and (match_name(column, inputs.panel.columns) or column)
    options = choices(inputs, column)
    metric = metric or next(iter(options))
    if metric not in options:
        raise ConfigError(f"{column or 'A whole table'} has no metric '{metric}'. {nearest(metric, options)}")
    if not (fitting := [each for each in options[metric] if rule in (None, each)]):
        raise ConfigError(f"'{rule}' is no rule for {metric}. Choose from: {', '.join(options[metric])}.")
    return saved_setting(inputs, column, metric, fitting[0])


def preview(config: Config, tried: Trial, day: date | None = None) -> Message | None:
    """The message that a day's finding would open with; by default the latest. None if nothing fired."""
    days = [finding.day for finding in tried.findings if day in (None, finding.day)]
    if not days:
        return None
    inputs = replace(tried.evaluation.inputs, due=days[-1], state=None, open_findings=())
    step = advance(None, replace(tried.evaluation, inputs=inputs), (), inputs.table.due_at(days[-1]))
    return message_of(step.event, config) if step.event else None


def also_automatic(table: Table, setting: Setting) -> bool:
    """Whether the automatic monitoring would go on watching the series beside a written rule."""
    watched = table.auto and METRICS[setting.metric].watch and not table.ignores(setting.column, setting.metric)
    return setting.rule != "auto" and bool(watched)


def propose_setting(config: Config, table: str, setting: Setting, replace_automatic: bool = False) -> Edit:
    """The change that puts a setting in force. Its `diff` shows it, and its `save` writes it.

    A written rule replaces the one of its kind on the same series. With `replace_automatic`, it alone watches it.
    """
    watched = config.table(table)
    selector = f"{setting.column}.{setting.metric}" if setting.column else setting.metric
    if setting.rule == "auto":
        return propose(config.path, config.text, _sensitivity_change(config, watched, setting, selector))
    setting.check(table)
    checks = config.settings.checks
    index = next((at for at, each in enumerate(checks) if each.table == table and _is_about(each, setting)), None)
    changes = [put_check(setting.keys(table), index)]
    if replace_automatic and also_automatic(watched, setting):
        changes.append(set_keys("tables", table, {"ignore": [*watched.ignore, selector]}))
    return propose(config.path, config.text, *changes)


def _sensitivity_change(config: Config, table: Table, setting: Setting, selector: str) -> Change:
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


def _is_about(check: Check, setting: Setting) -> bool:
    """Whether a check is the same kind of rule on the same series. A floor and a ceiling are two kinds."""
    if check.sql or (check.rule, check.metric, fold(check.column or "")) != (
        setting.rule,
        setting.metric,
        fold(setting.column or ""),
    ):
        return False
    return not check.alert_if or not setting.alert_if or check.alert_if.op[0] == setting.alert_if.strip()[:1]
