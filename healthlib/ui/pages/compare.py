"""The compare page: a source table against the target that is built from it."""

from datetime import date

import streamlit as st

from healthlib import phrases
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.charts.look import RATIO
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.results import ALERT, CheckResult
from healthlib.checks.rules.compare import CHECK
from healthlib.config import Compare
from healthlib.frames import series as frames
from healthlib.markup import tag
from healthlib.model.catalogue import METRICS, Unit, metric_of
from healthlib.model.days import runs
from healthlib.model.verdicts import Status
from healthlib.tasks import captions
from healthlib.ui.frame import Visit
from healthlib.ui.pages import radar
from healthlib.ui.pages.table_details import in_grid
from healthlib.ui.parts import badges, findings, links, pickers, text

_METRICS = ("null_rate", "cardinality", "selectivity", "density", "sum", "mean", "min", "max")
_EXAMPLE = """[[compare]]
source = "orders_raw"
target = "orders"
# columns = { order_total = "amount" }  # where names differ
# only = ["amount.sum"]                 # left out, rows and all shared columns
# tolerance = "1%"                      # left out, their usual relation is learnt"""


def render(visit: Visit) -> None:
    text.heading("Compare", 1)
    if not (pairs := visit.config.settings.compare):
        text.notice("No tables are compared yet. Watch a staging table and the table built from it, then add:")
        st.code(_EXAMPLE, language="toml")
        return
    bar = pickers.bar()
    with bar:
        sources = list(dict.fromkeys(each.source for each in pairs))
        wanted = next((each for each in pairs if each.target == links.get("target")), pairs[0])
        clears = ["column", "day", "from", "to"]
        source = links.choice("Source", "source", sources, wanted.source, clears=["target", *clears])
        targets = {each.target: each for each in pairs if each.source == source}
        pair = targets[links.choice("Target", "target", list(targets), next(iter(targets)), clears=clears)]
        table = visit.config.table(pair.target)
        days = pickers.window(visit, table)
        day = pickers.day_in(days, pickers.latest_day(visit, table))
    evaluation = visit.known.evaluation(table.name, days)
    statuses = [visit.known.status(name) for name in (pair.source, pair.target)]
    for status in statuses:
        if status.health.needs_attention:
            badges.reason(status, named=True)
    # Two tables that are both late, or could not be read, agree.
    is_trusted = not any(each.stands_for_the_table(day) for each in statuses)
    if not any(evaluation.inputs.partners[source].profiles) or not any(map(evaluation.status, days)):
        text.notice(f"Both tables must be measured for {days}. Run `healthlib profile`, or choose other dates.")
        return
    results = [each for each in evaluation.results if each.check == CHECK and each.item in (source, None)]
    _verdict(evaluation, pair, results, day, is_trusted)
    text.heading("Rows", 2)
    _metrics(evaluation, pair, results, None, ["row_count"], day)
    _totals(evaluation, pair, results, day)
    _columns(evaluation, pair, results, day)
    text.heading(f"Shapes {'on' if table.period == 'day' else 'in'} {table.step.title(day)}", 2)
    with st.container(border=True):
        radar.together([radar.shape(visit, name, day) for name in (pair.target, pair.source)])
    with bar:
        links.share()


def _verdict(evaluation: Evaluation, pair: Compare, results: list[CheckResult], day: date, is_trusted: bool) -> None:
    verdicts = [verdict for result in results if (verdict := result.verdict(day))]
    problems = [each for each in frames.problems(evaluation, day) if each in verdicts]
    worst, period = (
        min((each.status for each in verdicts), key=list(Status).index, default=None),
        evaluation.inputs.days.period,
    )
    relation = "its usual relation to" if pair.tolerance is None else f"within {phrases.percent(pair.tolerance, 4)} of"
    pill = badges.verdict(worst) if is_trusted or worst is not Status.OK else None
    with st.container(border=True):
        st.html(tag("div", "hl-title", tag("h3", "hl-heading", captions.long(day, period)), pill))
        if problems:
            findings.show(evaluation, problems, remark=lambda _: "")
        elif worst is Status.OK:
            text.line(f"{pair.target} kept {relation} {pair.source}{'' if is_trusted else ', as last measured'}.")
        else:
            text.line(verdicts[0].message if verdicts else f"It is not measured. Choose another {period.name}.")
        if parted := runs((each for result in results for each in result.days_with(ALERT)), period):
            count, view = phrases.plural(sum(map(len, parted)), period.name), links.view()
            found = (
                tag("a", "hl-link", captions.span(x), href=links.url("Compare", **view | {"day": str(x.last)}))
                for x in parted
            )
            st.html(tag("p", "hl-line hl-quiet hl-taps", f"They parted on {count}:", *found))


def _totals(evaluation: Evaluation, pair: Compare, results: list[CheckResult], day: date) -> None:
    """Custom metrics, and a column's sum that is held against one."""
    paired = frames.paired_columns(evaluation.inputs, pair.source).values()
    for result in results:
        is_total = result.column not in paired if result.column else metric_of(result.metric).is_custom
        if is_total and not result.segment:
            text.heading(result.column or result.metric, 2)
            _metrics(evaluation, pair, results, result.column, [result.metric], day)


def _columns(evaluation: Evaluation, pair: Compare, results: list[CheckResult], day: date) -> None:
    inputs = evaluation.inputs
    paired = frames.paired_columns(inputs, pair.source)
    if not paired and (pair.only or len(results) > 1):
        return
    if not paired:
        text.notice('The tables share no column name. Pair some with columns = { old = "new" } under [[compare]].')
        return
    titles = {new: new if old == new else f"{old} → {new}" for old, new in paired.items()}
    troubled = [each.column for each in frames.problems(evaluation, day) if each.check == CHECK]
    plain = [name for name in titles if name != inputs.table.time_column]
    checked = [result.column for result in results if result.column in plain]
    default = next(name for name in (*troubled, *checked, *plain, *titles) if name in titles)
    with pickers.bar():
        text.heading("Columns", 2)
        column = links.choice("Column", "column", list(titles), default, lambda each: titles[each], width=300)
    kinds = inputs.panel.columns[column].kinds
    _metrics(evaluation, pair, results, column, [each for each in _METRICS if kinds & METRICS[each].kinds], day)
    for table, names in (
        (pair.source, set(inputs.partners[pair.source].columns) - set(paired)),
        (pair.target, set(inputs.panel.columns) - set(titles)),
    ):
        if names:
            text.caption(f"Only in {table}: {phrases.shorten(', '.join(sorted(names)), 400)}")


def _metrics(
    evaluation: Evaluation, pair: Compare, results: list[CheckResult], column: str | None, metrics: list[str], day: date
) -> None:
    """Each metric of both tables. One that is checked has its check beside it, and comes first."""
    inputs = evaluation.inputs
    checks = {each.metric: each for each in results if each.column == column and not each.segment}
    boxes: list[tuple[str, CheckResult | None]] = []
    fired = {metric for metric, result in checks.items() if day in result.days_with(ALERT)}
    for metric in sorted(metrics, key=lambda each: (each not in fired, each not in checks)):
        boxes += [(metric, None), *([(metric, checks[metric])] if metric in checks else [])]
    for metric, result in in_grid(boxes, 2):
        if result:
            verdict = result.verdict(day)
            how = "less" if metric_of(metric).unit is Unit.SHARE else "over"
            title = tag("h4", "hl-heading", f"{frames.metric_title(metric)}: target {how} source")
            pill = (
                None if verdict and verdict.status is Status.OK else badges.verdict(verdict.status if verdict else None)
            )
            st.html(tag("div", "hl-title", title, pill))
            drawing = series_chart(frames.relation(inputs, result), RATIO, day, 200)
        else:
            text.heading(frames.metric_title(metric), 4)
            drawing = sides_chart(frames.compared(inputs, pair.source, column, metric), metric, day, 200)
        pickers.chart(drawing, f"{column} {metric} {bool(result)}")
