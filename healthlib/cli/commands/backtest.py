"""`healthlib backtest`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    First,
    Json,
    Last,
    Now,
    Tables,
    option,
)
from healthlib.cli.output import say, say_json, warn

if TYPE_CHECKING:
    from healthlib.checks.tuning.trials import Trial
    from healthlib.tasks.judging import Replay

_OF_A_NOTICE = ("table", "day", "column", "metric", "item", "segment", "message", "value", "low", "high", "expected")


def backtest(
    config: ConfigFile = None,
    tables: Tables = None,
    first: First = None,
    last: Last = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Show what other values of each written check would do.")
    ] = False,
    column: Annotated[str | None, option("--column", "NAME", "Sweep a rule on this column.")] = None,
    metric: Annotated[str | None, option("--metric", "NAME", "Sweep a rule on this metric.")] = None,
    rule: Annotated[str | None, option("--rule", "RULE", "auto, jump, drop or limit.")] = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Replay every check over the stored history; 90 days by default.

    Each written check comes with a recommended value, and the smallest fault that it would catch.

    Example: healthlib backtest --table orders --column coupon --rule jump
    """
    from healthlib.tasks import judging, tuning
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.profile import custom
    from healthlib.tasks.rows.statements import with_sql

    monitor = Monitor.open(config, now)
    for problem in custom.catch_up(monitor, tables):
        warn(problem)
    replays = judging.backtest(monitor, tables, first, last)
    chosen = bool(column or metric or rule)
    trials: list[Trial] = []
    for replay in replays:
        if not replay.problem and (chosen or monitor.config.table(replay.table).checks):
            inputs = tuning.load(monitor, replay.table, first, last)
            settings = (
                [tuning.chosen_setting(inputs, column, metric, rule)] if chosen else tuning.written_settings(inputs)
            )
            trials += [
                tuning.trial(inputs, setting, monitor.config.settings.slack.remind_after) for setting in settings
            ]
    errors = [each for replay in replays for each in replay.errors]
    if as_json:
        findings, unreached = with_sql(monitor, [each for replay in replays for each in replay.findings])
        for problem in unreached:
            warn(problem)
        notices = [{name: getattr(x, name) for name in _OF_A_NOTICE} for replay in replays for x in replay.notices]
        sweeps = [_as_json(tried) for tried in trials]
        say_json({"findings": findings, "notices": notices, "errors": errors, "sweeps": sweeps})
    else:
        for replay in replays:
            _print_replay(replay)
            for tried in trials:
                if tried.evaluation.inputs.table.name == replay.table:
                    _print_trial(tried, sweep or chosen)
    problems = [f"{each.table}: {each.problem}" for each in replays if each.problem]
    problems += [f"{each.table}: {each.message}" for each in errors]
    for problem in problems:
        warn(problem)
    raise typer.Exit(2 if problems else 0)


def _print_replay(replay: "Replay") -> None:
    if replay.problem:
        return
    learning = f" ({replay.learning_days} of them still learning)" if replay.learning_days else ""
    judged = phrases.plural(replay.judged_days, replay.days.period.name)
    noticed = len({notice.day for notice in replay.notices})
    notices = f" Notices, which send no message, on {noticed}." if noticed else ""
    say(f"{replay.table}, {replay.days}: findings on {len(replay.alert_days)} of {judged}{learning}.{notices}")
    for day, findings in groupby(replay.findings, key=lambda finding: finding.day):
        lead, *rest = findings
        say(
            f"  {replay.days.period.heading(day)}  {lead.message} [{lead.check}]"
            + (f" And {len(rest)} more." if rest else "")
        )
    if failed := {error.day: error for error in replay.earlier_errors}:
        days, last = phrases.plural(len(failed), f"earlier {replay.days.period.name}"), max(failed)
        say(f"  {days} could not be checked in full, up to {replay.days.period.title(last)}: {failed[last].message}")


def _print_trial(tried: "Trial", with_sweep: bool) -> None:
    setting, best, outcome = tried.outcome.setting, tried.recommendation.setting, tried.outcome
    period = tried.evaluation.inputs.table.period
    about = f"{setting.name or setting.rule} on {setting.selector}"
    if setting.row_rule:
        about = setting.check("table").title + f" on {setting.column}" * bool(setting.column)
    say(f"\n  {about}, {setting.knob} {outcome.value}: {outcome.counts(period)}.")
    for caveat in filter(None, (tried.unmeasured, tried.unwatched)):
        say(f"    {caveat}")
    say(f"    {tried.power.sentence}")
    advice = f"{best.knob} {best.value}" if best else "none"
    say(f"    Recommended: {advice}. {tried.recommendation.reason}")
    if with_sweep:
        say(f"    {setting.knob:>12}  {f'alert {period}s':>12}  messages  incidents caught  missed")
        for each in tried.sweep:
            figures = f"{len(each.alert_days):12}  {each.messages:8}  {each.caught:16}  {each.missed:6}"
            say(f"    {each.value!s:>12}  {figures}" + ("  <- recommended" if each.setting == best else ""))
    say()


def _as_json(tried: "Trial") -> dict[str, object]:
    setting, best = tried.outcome.setting, tried.recommendation.setting
    return {
        "table": tried.evaluation.inputs.table.name,
        "column": setting.column,
        "metric": setting.metric,
        "rule": setting.rule,
        "setting": setting.knob,
        "value": tried.outcome.value,
        "name": setting.name,
        "recommended": best.value if best else None,
        "recommended_since": best.since if best else None,
        "reason": tried.recommendation.reason,
        "power": tried.power,
        "sweep": [
            {
                "value": each.value,
                "alert_days": len(each.alert_days),
                "messages": each.messages,
                "caught": each.caught,
                "missed": each.missed,
                "false_alarms": each.false_alarms,
            }
            for each in tried.sweep
        ],
    }
