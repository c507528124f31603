"""A judged table as DataFrames: what the charts draw, and what notebooks get."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import ColumnDays, Panel
from healthlib.checks.results import ALERT, ERROR, LEARNING, OK, STATUSES, UNKNOWN, CheckResult
from healthlib.checks.rules.compare import Pairing, pairings
from healthlib.checks.rules.pairing import column_pairs
from healthlib.config import Compare, match_name
from healthlib.errors import ConfigError, nearest
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import EXACT, METRICS, PUBLIC, Unit, metric_of
from healthlib.model.days import DayRange
from healthlib.model.profiles import NUMBERS, TIMES
from healthlib.model.verdicts import PUBLIC_FIELDS, Verdict
from healthlib.model.wording.amounts import amount

WHOLE_TABLE = "(whole table)"
OTHER_VALUES, EMPTY_VALUES = "(all others)", "(empty)"
NOT_MEASURED = "not measured"
NOTICE = "notice"
MIX_VALUES = 10

_STATUS_NAMES = np.array([*map(str, STATUSES), NOT_MEASURED])


def calendar(days: DayRange) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(list(days), dtype="datetime64[us]")


def column_named(panel: Panel, name: str) -> ColumnDays:
    if (found := name if name in panel.columns else match_name(name, panel.columns)) is None:
        raise ConfigError(f"No column '{name}' is stored for these days. {nearest(name, panel.columns)}")
    return panel.columns[found]


def metrics_of(evaluation: Evaluation, column: str | None) -> list[str]:
    """What there is to look at for a column, or for the whole table: all that is checked, and all that is stored."""
    inputs = evaluation.inputs
    checked = [result.metric for result in evaluation.results if result.column == column]
    if not inputs.table.profile or (column is not None and column not in inputs.panel.columns):
        return list(dict.fromkeys(checked))
    figures = inputs.panel.figures_of(column)
    fitting = [name for name, metric in PUBLIC.items() if bool(metric.kinds) == (column is not None)]
    stored = [name for name in fitting if not np.isnan(figures.series(name)[inputs.judged]).all()]
    first = ["null_rate"] if column else ["row_count", *(metric.name for metric in inputs.table.metrics)]
    return list(dict.fromkeys([*first, *stored, *checked]))


def results_of(
    evaluation: Evaluation, column: str | None, metric: str, day: date | None = None
) -> dict[str, CheckResult]:
    """The checks of a series, by name. Those that fired on `day` come first, in the order of the alert."""
    named: dict[str, CheckResult] = {}
    for result in evaluation.find(column, metric):
        name = ": ".join(filter(None, [result.check, series_name(result)]))
        while name in named:  # two limits on one series, say
            name += "+"
        named[name] = result
    fired = problems(evaluation, day) if day else []

    def order(name: str) -> tuple[int, bool, bool, bool]:
        result = named[name]
        verdict = result.verdict(day) if day else None
        place = fired.index(verdict) if verdict in fired else len(fired)
        return place, result.segment is not None, result.check != "auto", result.expected is None

    return {name: named[name] for name in sorted(named, key=order)}


def series_name(result: CheckResult) -> str:
    """What tells a series from the others of its column and metric."""
    return ", ".join(map(" = ".join, result.segment)) if result.segment else result.item or ""


def own_result(evaluation: Evaluation, column: str | None, metric: str, day: date | None = None) -> CheckResult | None:
    """The check of all rows to draw where there is room for one."""
    return next((each for each in results_of(evaluation, column, metric, day).values() if not each.segment), None)


def problems(evaluation: Evaluation, day: date) -> list[Verdict]:
    """A day's findings, the likeliest cause first, and then its errors."""
    return [*evaluation.findings(day), *evaluation.errors(day)]


def series(inputs: CheckInputs, column: str | None, metric: str, result: CheckResult | None = None) -> pd.DataFrame:
    """One row a day. Without the `result` of a check, it has the stored values and no range."""
    nothing = np.full(len(inputs.days), np.nan)
    if result:
        verdicts = [result.verdict(day) for day in inputs.days]
        value, status = result.value, _STATUS_NAMES[result.status]
        if result.notices is not None:
            status = np.where(result.notices & (result.status == OK), NOTICE, status)
        if result.series_key.kind.is_of_the_past:  # its figure is of the damaged days, and not of each day
            value = np.where(result.status == ALERT, value, np.nan)
            if metric in PUBLIC and not result.segment:
                value = inputs.panel.figures_of(column).series(metric)[inputs.judged]
        messages = [verdict.message if verdict else "Not measured." for verdict in verdicts]
        low, high, expected = (
            nothing if each is None else np.where(result.status == LEARNING, np.nan, each)
            for each in (result.low, result.high, result.expected)
        )
    else:
        value, low, high, expected = stored(inputs.panel, column, metric)[inputs.judged], nothing, nothing, nothing
        status = np.where(np.isnan(value), NOT_MEASURED, "not checked")
        messages = _texts(metric, value)
    if metric == "row_count":  # a day that is still awaited has not fallen to 0
        value = np.where((value == 0) & np.array([day > inputs.due for day in inputs.days]), np.nan, value)
    labels = {label.day: str(label.kind) for label in inputs.labels}
    figures = {"value": value, "low": low, "high": high, "expected": expected}
    return pd.DataFrame(
        {
            "day": calendar(inputs.days),
            **{name: np.where(np.isfinite(each), each, np.nan) for name, each in figures.items()},
            "status": status,
            "message": messages,
            "label": [labels.get(day, "") for day in inputs.days],
            "changing": (inputs.still_changing(column) | inputs.still_changing(None))[inputs.judged],
        }
    )


def still_changing(inputs: CheckInputs, day: date) -> str | None:
    """What to know of a day that has not settled."""
    young = [name for name in inputs.settling if inputs.still_changing(name)[inputs.panel.position(day)]]
    if not young:
        return None
    what = "its rows" if "" in young else phrases.shorten(", ".join(young), 120)
    period, age = inputs.table.period, max(map(inputs.settling.__getitem__, young))
    return (
        f"Still changing, for up to {phrases.plural(age, period)}: {what}. "
        f"It is compared with earlier {period}s as they were at the same age."
    )


def profile_day(inputs: CheckInputs, day: date) -> date | None:
    """The latest of the judged days, up to this one, on which the table's columns were measured."""
    measured = inputs.panel.profiles[inputs.judged.start : inputs.panel.position(day) + 1]
    return next((each.day for each in reversed(measured) if each and each.columns), None)


def stored(panel: Panel, column: str | None, metric: str) -> Array:
    if column is None and (custom := panel.table.custom_metric(metric)):
        value: Array = panel.custom(custom.key).value[0]
        return value
    if metric not in PUBLIC:
        known = [*(custom.name for custom in panel.table.metrics), *PUBLIC]
        raise ConfigError(f"There is no stored metric '{metric}'. {nearest(metric, known)}")
    if bool(PUBLIC[metric].kinds) != (column is not None) and metric != "row_count":
        raise ConfigError(f"{metric} {'needs a column' if column is None else 'is for whole rows: give no column'}.")
    return (panel.figures if column is None else column_named(panel, column).figures).series(metric)


def value_text(inputs: CheckInputs, column: str | None, metric: str, day: date) -> str:
    return _texts(metric, stored(inputs.panel, column, metric)[[inputs.panel.position(day)]])[0]


def side(panel: Panel, days: DayRange, column: str | None, metric: str, name: str) -> pd.DataFrame:
    """One of several lines that share a chart. A minimum or maximum comes with its exact text, and may be a time."""
    judged = slice(panel.position(days.first), panel.position(days.last) + 1)
    value = stored(panel, column, metric)[judged]
    frame = _line(days, name, metric, value)
    if column is not None and metric in EXACT:
        found = column_named(panel, column)
        frame["text"] = [(day and getattr(day, metric)) or "none" for day in found.days[judged]]
        if found.kinds & TIMES and not found.kinds & NUMBERS:
            times = pd.to_datetime(frame["text"], format="ISO8601", errors="coerce", utc=True)
            frame["value"] = times.dt.tz_localize(None)
    return frame


def _line(days: DayRange, name: str, metric: str, value: Array) -> pd.DataFrame:
    return pd.DataFrame({"day": calendar(days), "side": name, "value": value, "text": _texts(metric, value)})


def extremes(inputs: CheckInputs, column: str) -> pd.DataFrame:
    ends = [side(inputs.panel, inputs.days, column, end, METRICS[end].label) for end in ("max", "min")]
    return pd.concat(ends, ignore_index=True)


def compared(inputs: CheckInputs, source: str, column: str | None, metric: str) -> pd.DataFrame:
    """A target's metric beside that of its source. `column` is the name in the target."""
    names = {new: old for old, new in paired_columns(inputs, source).items()}
    is_plain = column in names if column else metric in PUBLIC
    if not is_plain and (pairing := _pairing(inputs, source, column, metric)):
        lines = {inputs.table.name: pairing.target[0, inputs.judged], source: pairing.source[0, inputs.judged]}
        return pd.concat([_line(inputs.days, name, metric, value) for name, value in lines.items()], ignore_index=True)
    if column is not None and column not in names:
        raise ConfigError(f"'{column}' has no counterpart in {source}. {nearest(column, names)}")
    ours = side(inputs.panel, inputs.days, column, metric, inputs.table.name)
    theirs = side(inputs.partners[source], inputs.days, column and names[column], metric, source)
    return pd.concat([ours, theirs], ignore_index=True)


def relation(inputs: CheckInputs, result: CheckResult) -> pd.DataFrame:
    """A comparison's `series` as the target over its source or, for a rate, the target less its source."""
    frame = series(inputs, result.column, result.metric, result)
    pairing = _pairing(inputs, result.item or "", result.column, result.metric)
    assert pairing
    source = pairing.source[pairing.segments.index(result.segment), inputs.judged]
    figures = frame[["value", "low", "high", "expected"]]
    related = (
        figures.sub(source, axis=0) if pairing.is_rate else figures.div(np.where(source == 0, np.nan, source), axis=0)
    )
    return frame.assign(**{str(name): each for name, each in related.items()})


def _pairing(inputs: CheckInputs, source: str, column: str | None, metric: str) -> Pairing | None:
    found = pairings(inputs, _pair(inputs, source))
    return next((pairing for pairing in found if (pairing.column, pairing.metric) == (column, metric)), None)


def _pair(inputs: CheckInputs, source: str) -> Compare:
    pairs = {pair.source: pair for pair in inputs.table.compares}
    if source not in pairs:
        raise ConfigError(f"No [[compare]] has {inputs.table.name} as the target of '{source}'. Add one.")
    return pairs[source]


def paired_columns(inputs: CheckInputs, source: str) -> dict[str, str]:
    return column_pairs(_pair(inputs, source), inputs.partners[source].columns, inputs.panel.columns)


def mix(inputs: CheckInputs, column: str) -> pd.DataFrame:
    """Each day's share of rows with each common value, and with none. Empty if the column's values are not kept."""
    found = column_named(inputs.panel, column)
    names, counts = found.values
    counts, filled = counts[:, inputs.judged], found.figures.basis(METRICS["value_rate"])[inputs.judged]
    totals = np.nansum(counts, axis=1)
    top = [index for index in np.argsort(-totals, kind="stable")[:MIX_VALUES] if totals[index]]
    lanes = [(names[index], counts[index]) for index in top]
    rest = np.where(np.isnan(counts[top]).all(axis=0), np.nan, filled - np.nansum(counts[top], axis=0))
    if lanes and np.nansum(rest):
        lanes.append((OTHER_VALUES, rest))
    everything = inputs.panel.rows[inputs.judged]
    if lanes and np.nansum(empty := found.figures["null_count"][inputs.judged]):
        lanes.append((EMPTY_VALUES, empty))
    rows = np.array([each for _, each in lanes]).reshape(-1, len(filled))
    frame = pd.DataFrame(
        {
            "day": np.tile(calendar(inputs.days), len(lanes)),
            "value": pd.array([name for name, _ in lanes for _ in filled], "str"),
            "rows": rows.ravel(),
            "share": (rows / np.where(everything > 0, everything, np.nan)).ravel(),
        }
    )
    return frame.dropna(ignore_index=True)


def heat_map(evaluation: Evaluation, metric: str | None = None, limit: int | None = None) -> pd.DataFrame:
    """A cell for each column and day, with its worst verdict and the metric behind it.

    `level` runs from 0 to 1. It is the rate that `metric` names or else, of the column's metric that strayed most,
    how far it went from its usual value towards the edge of its range. `limit` keeps the columns with most findings.
    """
    inputs = evaluation.inputs
    results: dict[str | None, list[CheckResult]] = {None: [], **{name: [] for name in inputs.panel.columns}}
    for result in evaluation.results:
        results[result.column if result.column in results else None].append(result)
    by_trouble = sorted(results, key=lambda name: -sum(int((each.status <= ERROR).sum()) for each in results[name]))
    kept = {None, *[name for name in by_trouble if name is not None][:limit]}
    leads: dict[tuple[str | None, date], Verdict] = {}
    for verdict in (*evaluation.findings(), *evaluation.errors()):
        leads.setdefault((verdict.column if verdict.column in results else None, verdict.day), verdict)
    lanes = [_lane(inputs, name, found, metric, leads) for name, found in results.items() if name in kept]
    cells = {name: np.concatenate([lane[name] for lane in lanes]) for name in lanes[0]}
    return pd.DataFrame({"day": np.tile(calendar(inputs.days), len(lanes)), **cells})


def verdicts(found: Iterable[Verdict]) -> pd.DataFrame:
    frame = pd.DataFrame(map(Verdict.as_dict, found), columns=list(PUBLIC_FIELDS))
    numbers = dict.fromkeys(("value", "low", "high", "expected", "severity"), "float64")
    return frame.astype({"day": "datetime64[us]", "status": "str", **numbers})


def _lane(
    inputs: CheckInputs,
    column: str | None,
    results: list[CheckResult],
    shade: str | None,
    leads: dict[tuple[str | None, date], Verdict],
) -> dict[str, np.ndarray]:
    count = len(inputs.days)
    worst = np.array([result.status for result in results], np.int8).reshape(-1, count).min(axis=0, initial=UNKNOWN)
    status = _STATUS_NAMES[worst].astype(object)
    metrics = np.full(count, shade if column and shade else "null_rate" if column else "row_count", object)
    level, texts = np.full(count, np.nan), np.full(count, "", object)
    if shade:
        if column is not None:
            level = stored(inputs.panel, column, shade)[inputs.judged]
            texts[:] = [f"{METRICS[shade].label}: {text}" for text in _texts(shade, level)]
            metrics[np.isnan(level)] = "null_rate"  # which every column has
    elif results:
        strayed = np.array([_strayed(result) for result in results])
        # Squared, so that ordinary variation stays pale.
        level = np.where(worst == OK, strayed.max(axis=0) ** 2, np.nan)
        for position in np.flatnonzero(strayed.max(axis=0) > 0).tolist():
            result = results[strayed[:, position].argmax()]
            metrics[position] = result.metric
            value, usual = (each[position] for each in (result.value, result.expected) if each is not None)
            seen, usually = (amount(result.metric, each) for each in (value, usual))
            texts[position] = f"{metric_title(result.metric)}: {seen}, usually {usually}"
    for position, day in enumerate(inputs.days):
        if worst[position] in (ALERT, ERROR) and (lead := leads.get((column, day))):
            metrics[position], texts[position] = lead.metric if lead.column == column else "", lead.message
    status[(worst == UNKNOWN) & ~np.isnan(inputs.panel.rows[inputs.judged])] = "not checked"
    names = {"name": np.full(count, column or WHOLE_TABLE, object), "column": np.full(count, column or "", object)}
    return {**names, "status": status, "level": level, "metric": metrics, "text": texts}


def metric_title(metric: str) -> str:
    if metric_of(metric).is_custom:
        return metric
    titles = {"row_count": "Row count", "null_rate": "Null rate", "cardinality": "Cardinality", "sql": "Custom query"}
    titles |= {
        "value_rate": "Share of one value",
        "profile": "Measuring",
        "newest_row": "Age of the newest row",
        "sql_range": "Custom query",
    }
    label = titles.get(metric) or (METRICS[metric].label if metric in METRICS else metric.replace("_", " "))
    return label[:1].upper() + label[1:]


def _strayed(result: CheckResult) -> Array:
    """0 at the usual value, and 1 from the edge of the expected range on."""
    if result.expected is None:
        return np.zeros(len(result.status))
    way = np.zeros(len(result.status))
    is_share = result.metric in METRICS and METRICS[result.metric].unit is Unit.SHARE
    for end in (result.low, result.high):
        if end is not None:
            with np.errstate(all="ignore"):
                share = (result.value - result.expected) / (end - result.expected)
            # An edge at 0 or 100% is where the scale ends, and not where a finding begins.
            way = np.fmax(way, np.where((end == 0) | (is_share & (end == 1)) | np.isinf(share), 0, share))
    is_off = ~np.isclose(result.value, result.expected)  # a range of one value has edges that only rounding parts
    return np.where((result.status == OK) & is_off, np.minimum(way, 1), 0)


def _texts(metric: str, values: Array) -> list[str]:
    return ["none" if np.isnan(value) else amount(metric, value, 4) for value in values]
