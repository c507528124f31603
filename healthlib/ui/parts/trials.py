"""What a rule would have done: its chart, its days and its message."""

from datetime import date

import streamlit as st

from healthlib.charts.lines import series_chart
from healthlib.frames import series as frames
from healthlib.frames import sweep as frames_tuning
from healthlib.tasks import captions, tuning
from healthlib.tasks.tuning import Trial
from healthlib.ui.frame import Visit
from healthlib.ui.parts import labelling, links, pickers, text
from healthlib.ui.parts.text import tag

LISTED_DAYS = 100


def replay(visit: Visit, tried: Trial) -> date | None:
    """Returns the day that is picked."""
    inputs, outcome, setting = tried.evaluation.inputs, tried.outcome, tried.outcome.setting
    labelled = outcome.caught + outcome.missed
    figures = [
        (days_title(tried), f"{len(outcome.alert_days)} of {len(inputs.days)}"),
        ("Slack messages", str(outcome.messages)),
        (f"On {inputs.table.period}s taken to be fine", str(outcome.false_alarms)),
        ("Labelled incidents caught", f"{outcome.caught} of {labelled}" if labelled else "none labelled"),
    ]
    text.facts(figures, large=True)
    for caveat in filter(None, (tried.at_its_level, tried.unmeasured, tried.unwatched)):
        text.caption(caveat)
    if not (results := {frames.series_name(each) or "All rows": each for each in frames_tuning.by_trouble(tried)}):
        text.notice("There is no series to replay yet. Choose another metric.")
        return None
    item = next(iter(results))
    if len(results) > 1:
        item = links.choice("Series", "check", sorted(results), item)
    day = links.get_day("day")
    day = inputs.days.period.start(day) if day and day in inputs.days else None
    links.hold("day", str(day) if day else None)
    series = frames.series(inputs, setting.column, setting.metric, results[item])
    pickers.chart(series_chart(series, setting.metric, day, 310), "replay")
    if day:
        verdict = results[item].verdict(day)
        text.line(f"{captions.heading(day, inputs.days.period)}: {verdict.message if verdict else 'Not measured.'}")
        labelling.controls(visit, inputs, day)
    else:
        text.caption("Shaded: where it stays quiet. ◆ It would have fired. ⚑ ✓ Labels. Click a point to label it.")
    return day


def preview(visit: Visit, tried: Trial, day: date | None) -> None:
    text.heading("Slack preview")
    if not (draft := tuning.preview(visit.config, tried, day if day in tried.outcome.alert_days else None)):
        why = "only warns" if tried.outcome.setting.warn_only else "never fires on these dates"
        text.caption(f"This setting {why}, so Slack would have heard nothing.")
        return
    title, _, rest = draft.preview.partition("\n")
    st.html(tag("div", "hl-slack", tag("b", "", title), tag("p", "hl-line", rest)))


def fired(tried: Trial) -> None:
    period = tried.evaluation.inputs.days.period
    text.heading(f"{period.name.capitalize()}s that would have fired")
    labels = {each.day: labelling.NAMES[each.kind] for each in tried.evaluation.inputs.labels}
    entries = [
        tag(
            "li",
            "",
            tag("b", "", f"{captions.heading(each.day, period)} "),
            each.message,
            " ",
            tag("small", "", labels.get(each.day)),
        )
        for each in tried.findings[::-1][:LISTED_DAYS]
    ]
    st.html(tag("ul", "hl-list", *entries) if entries else tag("p", "hl-line hl-quiet", "None. See its power above."))


def days_title(tried: Trial) -> str:
    return f"{'Warning' if tried.outcome.setting.warn_only else 'Alert'} {tried.evaluation.inputs.table.period}s"
