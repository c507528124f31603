"""The backtest page: try a rule on the stored history, and save it."""

from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import cast

import streamlit as st

from healthlib import phrases
from healthlib.checks.inputs import CheckInputs
from healthlib.config import EVERY
from healthlib.config.editing import Edit
from healthlib.errors import ConfigError
from healthlib.frames import series as frames
from healthlib.frames import sweep as frames_tuning
from healthlib.model.days import DayRange, parse_day
from healthlib.model.verdicts import LabelKind
from healthlib.notify.wording import names
from healthlib.tasks import tuning
from healthlib.tasks.tuning import Rule, Setting, Trial
from healthlib.ui import frame
from healthlib.ui.cache import Known
from healthlib.ui.frame import Visit
from healthlib.ui.parts import links, pickers, rows, text, trials, writing
from healthlib.ui.parts.text import Html, tag

_NEW = {"": "A stored series", "metric": "A new metric", "rule": "A new row rule"}
_RULES = {"auto": "Automatic", "jump": "Jump", "drop": "Drop", "limit": "Limit"}
_FORMULAS = {
    "auto": "Fires outside the range learnt from earlier days. A higher sensitivity narrows it.",
    "jump": "Fires when the rate is above multiplier times baseline, plus margin.",
    "drop": "Fires on a fall since the last ordinary day.",
    "limit": "Fires when the condition holds.",
}
_KNOBS = {"sensitivity": "Sensitivity", "multiplier": "Multiplier", "drop": "Drop", "alert_if": "Alert if"}
_SHOWN = "edit that was shown"
_VALUES = [each for each in pickers.SETTINGS if each not in ("rule", "written")]


def render(visit: Visit) -> None:
    bar = pickers.bar()
    with bar:
        text.heading("Backtest", 1)
        table = pickers.table(visit)
        days = pickers.window(visit, table)
        new = links.choice(
            "Try", "new", list(_NEW), "", _NEW.__getitem__, ["column", "day", *pickers.SERIES], width=210
        )
    if not table.profile:
        text.notice(f"{table.name} has only freshness or custom queries. See them on the Table page, or pick another.")
        return
    inputs = visit.known.inputs(table.name, days)
    if not any(inputs.panel.profiles[inputs.judged]):
        text.notice(f"Nothing is stored for {days}. Choose other dates, or run `healthlib profile`.")
        return
    if new:
        writing.render(visit, inputs, "metrics" if new == "metric" else "checks")
        return
    left, right = st.columns([1, 3])
    with left.container(border=True, height="stretch"):
        setting = _knobs(inputs, _pick_rule(inputs))
    with right:
        tried = _trial(visit.known, table.name, days, inputs.due, setting)
        with st.container(border=True):
            day = trials.replay(visit, tried)
        _advice(tried)
    rest, sweep = st.columns(2)
    with sweep.container(border=True, height="stretch"):
        _sweep(tried)
    with rest.container(border=True):
        _save(visit, inputs, setting)
    with rest.container(border=True):
        trials.preview(visit, tried, day)
    with rest.container(border=True, height="stretch"):
        trials.fired(tried)
    broken = [finding for finding in tried.findings if setting.row_rule and day in (None, finding.day)][-1:]
    if broken and visit.button("Show the failing rows", "show rows"):
        with st.container(border=True):
            rows.show(visit, broken)
    with bar:
        links.share()


def _pick_rule(inputs: CheckInputs) -> Setting:
    """The saved setting of the series and rule that are chosen. By default, the table's first written rule."""
    columns = inputs.panel.columns
    written = [each for each in tuning.written_settings(inputs) if each.column in (None, EVERY, *columns)]
    first = next((each.column for each in written if each.column != EVERY), None)
    column = pickers.column(list(columns), None if links.get("metric") else first, partial(tuning.choices, inputs))
    options = tuning.choices(inputs, column)
    own = [each for each in written if each.column in (column, column and EVERY) and each.metric in options]
    usual = own[0].metric if own else next(iter(options))
    metric = links.choice("Metric", "metric", list(options), usual, frames.metric_title, pickers.SETTINGS)
    rules = [*(each.rule for each in own if each.metric == metric), *options[metric]]
    rule = cast(
        "Rule", links.choice("Rule", "rule", options[metric], rules[0], _RULES.__getitem__, ["written", *_VALUES])
    )
    if not (checks := tuning.written(inputs.table, column, metric, rule)):
        return tuning.new_setting(inputs, column, metric, rule)
    name = links.choice("Check", "written", [*checks, ""], next(iter(checks)), lambda x: x or "A new check", _VALUES)
    return checks[name] if name else tuning.new_setting(inputs, column, metric, rule)


def _knobs(inputs: CheckInputs, saved: Setting) -> Setting:
    period = inputs.table.step
    formula = "Fires when so many rows break the rule." if saved.row_rule else period.reword(_FORMULAS[saved.rule])
    text.caption(formula + " It only warns, and sends no message." * saved.warn_only)
    if saved.rule == "auto":
        return replace(saved, sensitivity=links.slider("Sensitivity", "sensitivity", saved.sensitivity, 0.25, 3, 0.05))
    if saved.rule == "jump":
        setting = replace(
            saved,
            multiplier=links.slider("Multiplier", "multiplier", saved.multiplier, 1, 20, 0.25, format="%g"),
            margin=links.slider("Margin", "margin", saved.margin, 0, 0.25, 0.005, format="percent"),
            days=links.count(f"Baseline {period.name}s", "days", saved.days),
        )
    elif saved.rule == "drop":
        setting = replace(
            saved, drop=links.words("Drop", "drop", saved.drop, help="A share such as 30%, or an amount.")
        )
    else:
        hint = "One of `> >= < <= = !=` and a number, such as `< 4` or `> 5%`."
        setting = saved.with_limit(inputs.table.name, links.words("Alert if", "alert_if", saved.alert_if, help=hint))
        setting = replace(setting, since=_since(inputs, setting.since))
    return replace(setting, min_rows=links.count("Minimum rows", "min_rows", saved.min_rows))


def _since(inputs: CheckInputs, saved: date | None) -> date | None:
    """A limit may begin with a new normal."""
    starts = {saved, links.get_day("since"), *(each.day for each in inputs.labels if each.kind is LabelKind.NEW_NORMAL)}
    if not (options := sorted(str(each) for each in starts if each)):
        return None
    chosen = links.choice("Applies since", "since", ["", *options], str(saved or ""), lambda each: each or "The start")
    return parse_day(chosen) if chosen else None


@lru_cache(maxsize=8)
def _trial(known: Known, table: str, days: DayRange, _due: date, setting: Setting) -> Trial:
    return tuning.trial(known.inputs(table, days), setting, known.monitor.config.settings.slack.remind_after)


def _sweep(tried: Trial) -> None:
    values = frames_tuning.sweep(tried).to_dict("records")
    most = max(1, *(max(row["alert_days"], row["messages"]) for row in values))
    labelled = bool(tried.outcome.caught + tried.outcome.missed)
    knob = _KNOBS[tried.outcome.setting.knob]

    def bar(count: int) -> Html:
        return tag("div", "hl-bar", tag("span", "", str(count)), tag("i", style=f"width:{70 * count / most:.0f}%"))

    cells = []
    for row in values:
        value = _shown(row["value"]) + " ★" * row["recommended"]
        scores = (str(row["caught"]), tag("span", "hl-late" * bool(row["missed"]), str(row["missed"]))) * labelled
        name = tag("b", "hl-current", value) if row["current"] else value
        cells.append((name, bar(row["alert_days"]), bar(row["messages"]), str(row["false_alarms"]), *scores))
    moved = tried.moved_on and tried.evaluation.inputs.table.step.title(tried.moved_on)
    text.heading(f"Other values, at the level since {moved}" if moved else "Other values")
    fine = f"On fine {tried.evaluation.inputs.table.period}s"
    text.grid(
        (knob, trials.days_title(tried), "Slack messages", fine, *("Caught", "Missed") * labelled), cells, "hl-sweep"
    )
    since = {each.setting.since for each in tried.sweep} - {tried.outcome.setting.since}
    text.caption(
        "★ Recommended. "
        + "".join(f"The other values follow the new normal, and apply since {each}. " for each in since)
        + (
            "Caught and missed count all labelled incidents, also those in other columns."
            if labelled
            else "Label past incidents to see which each value catches."
        )
    )


def _advice(tried: Trial) -> None:
    setting, best = tried.outcome.setting, tried.recommendation.setting
    knob, value = _KNOBS[setting.knob].lower(), _shown(best.value) if best else ""
    recommendation, power = st.columns([3, 2], border=True)
    with recommendation:
        text.heading(f"★ Recommended: {knob} {value}" if best else "No value can be recommended")
        text.line(tried.recommendation.reason)
        if best and best != setting:
            view = {setting.knob: value} | ({"since": str(best.since)} if best.since else {})
            st.button("Use it", key="use", on_click=lambda: links.go((), **view))
    with power:
        text.heading(f"Power of {knob} {_shown(tried.outcome.value)}")
        text.line(tried.power.sentence)
        text.caption("Found by planting faults of growing size in the stored figures.")


def _save(visit: Visit, inputs: CheckInputs, setting: Setting) -> None:
    """What is saved is the change that was on the screen when the button was pressed, or nothing."""
    table, shown = inputs.table.name, cast("Edit | None", st.session_state.pop(_SHOWN, None))
    header = st.container(horizontal=True, vertical_alignment="center")
    with header:
        text.heading("Save")
    alone = tuning.also_automatic(visit.config.table(table), setting) and links.toggle(
        "Stop the automatic check of this metric, so that this rule alone decides", "alone"
    )
    try:
        edit = st.session_state[_SHOWN] = tuning.propose_setting(visit.config, table, setting, alone)
    except ConfigError as error:
        text.notice(str(error), "warning")
        return
    if not visit.can_edit:
        text.caption("Only editors can save. Send one the link to this view.")
    else:
        with header:
            pressed = visit.button("Save to the config", "save", primary=True, disabled=not edit.diff)
        if pressed:
            _commit(edit, shown, table, setting)
        if edit.diff:
            st.code(edit.diff, language="diff", wrap_lines=True)
        else:
            text.caption(f"This is what {visit.config.path.name} holds, and what the alert command enforces.")
    if edit.diff and (others := tuning.shared_with(visit.config, table, setting)):
        text.notice(f"This check is shared, so saving changes it for {names(others)} too.", "warning")
    days, messages = tuning.with_all_checks(inputs, edit.config)
    text.line(
        f"With its other checks, {table} would have had findings on {phrases.plural(len(days), inputs.table.period)}, "
        f"and {phrases.plural(messages, 'message')}."
    )


def _commit(edit: Edit, shown: Edit | None, table: str, setting: Setting) -> None:
    if shown and shown.before != edit.before:
        text.notice("The config was changed meanwhile, so nothing was saved. Check the change again.", "warning")
    elif not shown or shown.diff != edit.diff:
        text.notice("The setting moved as you pressed Save, so nothing was saved. Check the change again.", "warning")
    else:
        checks = tuning.written(edit.save().table(table), setting.column, setting.metric, setting.rule)
        saved = (name for name, each in checks.items() if each.check(table) == setting.check(table))
        links.go((), written=next(saved, None))
        frame.redraw("Saved. The next alert run enforces it.")


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
