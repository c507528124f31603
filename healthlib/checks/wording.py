"""The plain sentence that goes with a verdict."""

import math
from datetime import timedelta

from healthlib import phrases
from healthlib.model.catalogue import METRICS, Unit, metric_of
from healthlib.model.verdicts import Status, Verdict

RESCALED = 1.8  # from this factor on, a change of size is told as one
STUCK = 0.9  # of the values


def amount(metric: str, value: float, digits: int | None = None) -> str:
    """A value of a metric in human units."""
    unit = metric_of(metric).unit
    if unit is Unit.SHARE:
        return phrases.percent(value, digits or 2)
    if unit is Unit.DAYS:
        return _after_midnight(value) if METRICS[metric].clock else phrases.duration(timedelta(min(value, 9e8)))
    return phrases.number(round(value) if unit is Unit.COUNT else value, digits or 4)


def observed(verdict: Verdict) -> str:
    """What was seen, as the start of a sentence: "dep_time was 51% empty"."""
    column, metric = verdict.column, METRICS[verdict.metric]
    if verdict.value is None:
        return f"{column or 'The table'} had no {metric.label}"
    value = amount(metric.name, verdict.value, _digits(verdict))
    if fault := plain_fault(verdict):
        return f"{column} {fault.format(value=value)}"
    if sentence := (None if verdict.value else metric.when_zero) or metric.sentence:
        return sentence.format(column=column, item=phrases.shorten(verdict.item or "", 60), value=value)
    if metric.unit is Unit.COUNT:
        return f"{column or 'The table'} had {value} {metric.label if verdict.value != 1 else _singular(metric.label)}"
    return f"The {metric.label} was {value}" if column is None else f"In {column}, the {metric.label} was {value}"


def plain_fault(verdict: Verdict) -> str | None:
    """What a person would call it, where the figure shows that: a change of scale or sign, or a stuck value."""
    value, expected = verdict.value, verdict.expected
    if verdict.check != "auto" or verdict.status is not Status.ALERT or value is None or expected is None:
        return None
    if verdict.metric == "magnitude" and min(value, expected) > 0:
        factor = max(value / expected, expected / value)
        if RESCALED <= factor < math.inf:
            power = 10.0 ** round(math.log10(factor))  # days differ a little, and units mostly by a power of ten
            times = phrases.number(power if 0.85 < factor / power < 1.18 else float(f"{factor:.2g}"))
            size = f"{times} times" if value > expected else f"1/{times} of"
            return f"was about {size} its usual size, at around {{value}}"
    if verdict.metric == "negative_rate" and abs(value - expected) > 0.5 and abs(value + expected - 1) < 0.1:
        return "had its sign flipped: {value} of its values were negative"
    if verdict.metric == "top_rate" and value >= STUCK:
        return "was stuck on one value, which made up {value} of it"
    return None


def usual(verdict: Verdict) -> str:
    """What was expected, as the end of a sentence: ", against a usual 2.1% (expected up to 6.2%)"."""
    if verdict.expected is None:
        return "."
    digits = _digits(verdict)
    low, high = (None if end is None else amount(verdict.metric, end, digits) for end in (verdict.low, verdict.high))
    bounds = f"{low} to {high}" if low and high else f"at least {low}" if low else f"up to {high}" if high else None
    return f", against a usual {amount(verdict.metric, verdict.expected, digits)}" + (
        f" (expected {bounds})." if bounds else "."
    )


def learning(have: int, need: int, period: str) -> str:
    """`have` counts the earlier days, and a reader counts this one too."""
    return f"Learning, {min(have + 1, need)} of {need} {period}s."


def _after_midnight(days: float) -> str:
    """A time on the row's own day as on a clock, and any other by its distance from the start of that day."""
    if 0 <= days < 1:
        return "{:02}:{:02}".format(*divmod(int(days * 1440 + 1e-6), 60))
    return f"{phrases.number(abs(days), 3)} {'day' if abs(days) == 1 else 'days'} {'earlier' if days < 0 else 'later'}"


def _digits(verdict: Verdict) -> int | None:
    """More digits than usual, where the usual ones would make a value look equal to the bound that it broke."""
    value, metric = verdict.value, verdict.metric
    ends = [end for end in (verdict.low, verdict.high) if end is not None and end != value]
    if value is None or METRICS[metric].unit in (Unit.COUNT, Unit.DAYS):
        return None
    for digits in (None, 5, 8, 12):
        if all(amount(metric, end, digits) != amount(metric, value, digits) for end in ends):
            return digits
    return 17


def _singular(label: str) -> str:
    for many, one in (("values", "value"), ("keys", "key"), ("rows", "row"), ("zeros", "zero"), ("-ins", "-in")):
        label = label.replace(many, one)
    return label.replace(" occur ", " occurs ").replace(" repeat ", " repeats ").replace(" start ", " starts ")
