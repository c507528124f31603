"""The parts that many sentences share: what was seen, and what is usual."""

import math
from dataclasses import dataclass

from healthlib import phrases
from healthlib.model.catalogue import METRICS, Unit, metric_of
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.amounts import amount, rough_amount, rough_text

RESCALED = 1.8  # from this factor on, a change of size is told as one
STUCK = 0.9  # of the values


@dataclass(frozen=True)
class Telling:
    """A verdict as one reader gets it. Every figure of its metric enters a sentence through these methods."""

    verdict: Verdict
    is_rough: bool = False

    def amount(self, value: float, digits: int | None = None) -> str:
        metric = self.verdict.metric
        return rough_amount(metric, value) if self.is_rough else amount(metric, value, digits)

    def exact(self, text: str) -> str:
        """A number or a time that is known to the digit."""
        return rough_text(text, self.verdict.day) if self.is_rough else text

    def subject(self) -> str:
        """What a figure is of: "In amount, the maximum"."""
        verdict = self.verdict
        if verdict.metric not in METRICS:  # a custom query
            return f"{verdict.check}: {verdict.column or 'the value'}"
        label = METRICS[verdict.metric].label
        return f"The {label}" if verdict.column is None else f"In {verdict.column}, the {label}"

    def observed(self) -> str:
        """What was seen, as the start of a sentence: "dep_time was 51% empty"."""
        verdict = self.verdict
        column, metric = verdict.column, metric_of(verdict.metric)
        if verdict.value is None:
            return f"{column or 'The table'} had no {metric.label}"
        digits = _digits(verdict)
        value = self.amount(verdict.value, digits)
        if fault := plain_fault(verdict):
            return f"{column} {fault.format(value=value)}"
        if sentence := (None if verdict.value else metric.when_zero) or metric.sentence:
            return sentence.format(column=column, item=phrases.shorten(verdict.item or "", 60), value=value)
        if metric.unit is Unit.COUNT:
            label = _singular(metric.label) if verdict.value == 1 else metric.label
            return f"{column or 'The table'} had {value} {label}"
        is_rounded = value != amount(metric.name, verdict.value, digits)
        return f"{self.subject()} was {'about ' if is_rounded else ''}{value}"

    def usual(self) -> str:
        """What was expected, as the end of a sentence: ", against a usual 2.1% (expected up to 6.2%)."."""
        if self.verdict.expected is None:
            return "."
        return f", against a usual {self.amount(self.verdict.expected, _digits(self.verdict))}{self.bounds()}."

    def bounds(self) -> str:
        """The range in brackets, after a space, if there is one."""
        verdict, digits = self.verdict, _digits(self.verdict)
        low, high = (None if end is None else self.amount(end, digits) for end in (verdict.low, verdict.high))
        if low and high:
            return f" (expected {low} to {high})"
        if low:
            return f" (expected at least {low})"
        return f" (expected up to {high})" if high else ""


def plain_fault(verdict: Verdict) -> str | None:
    """What a person would call it, where the figure shows that: a change of scale or sign, or a stuck value."""
    value, expected = verdict.value, verdict.expected
    if not verdict.kind.has_learnt_range or verdict.status is not Status.ALERT or value is None or expected is None:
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


def _digits(verdict: Verdict) -> int | None:
    """More digits than usual, where the usual ones would make a value look equal to the bound that it broke."""
    value, metric = verdict.value, verdict.metric
    ends = [end for end in (verdict.low, verdict.high) if end is not None and end != value]
    if value is None or metric_of(metric).unit in (Unit.COUNT, Unit.DAYS):
        return None
    for digits in (None, 5, 8, 12):
        if all(amount(metric, end, digits) != amount(metric, value, digits) for end in ends):
            return digits
    return 17


def _singular(label: str) -> str:
    for many, one in (("values", "value"), ("keys", "key"), ("rows", "row"), ("zeros", "zero"), ("-ins", "-in")):
        label = label.replace(many, one)
    return label.replace(" occur ", " occurs ").replace(" repeat ", " repeats ").replace(" start ", " starts ")
