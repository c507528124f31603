"""The parts that many sentences share: what was seen, and what is usual."""

import math
from dataclasses import dataclass

from healthlib import phrases
from healthlib.model.catalogue import METRICS, Unit, metric_of
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.amounts import amount, rough_amount, rough_text, usual_digits

# From this factor on, a change of size is told as one. A sum also moves with its rows, so it takes more.
_RESCALED_FROM = {"magnitude": 1.8, "sum": 5.0}
MOST_DIGITS = 17  # that a float has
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
        if metric_of(verdict.metric).is_custom:
            return verdict.metric + self.group()
        if verdict.metric not in METRICS:  # a custom query
            return f"{verdict.check}: {verdict.column or 'the value'}"
        if verdict.metric == "sum" and verdict.column:  # where nobody asked for a sum, the column is the figure
            return verdict.column if verdict.kind.has_learnt_range else f"The sum of {verdict.column}"
        label = METRICS[verdict.metric].label
        return f"The {label}" if verdict.column is None else f"In {verdict.column}, the {label}"

    def segment(self) -> str:
        values = (self.verdict.segment or {}).items()
        return " and ".join(f"{by} = '{phrases.shorten(value, 60)}'" for by, value in values)

    def group(self) -> str:
        """After a custom metric's name."""
        return f" for {self.segment()}" if self.verdict.segment else ""

    def where(self) -> str:
        """The segment, as the end of a clause. A custom metric's `subject` has it already."""
        is_said = not self.verdict.segment or metric_of(self.verdict.metric).is_custom
        return "" if is_said else f" in the rows with {self.segment()}"

    def observed(self) -> str:
        """What was seen, as the start of a sentence: "dep_time was 51% empty"."""
        verdict = self.verdict
        column, metric = verdict.column, metric_of(verdict.metric)
        if verdict.value is None and metric.is_custom:
            return f"{self.subject()} had no value"
        if verdict.value is None:
            return f"{column or 'The table'} had no {metric.label}"
        digits = _digits_of_value(verdict)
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
        return f", against a usual {self._beside_value(self.verdict.expected)}{self.bounds()}."

    def bounds(self) -> str:
        """The range in brackets, after a space, if there is one."""
        low, high = (None if end is None else self._beside_value(end) for end in (self.verdict.low, self.verdict.high))
        if low and "e-" in low and metric_of(self.verdict.metric).unit is Unit.SHARE:
            low = "about 0%"
        if low and high:
            return f" (expected {low} to {high})"
        if low:
            return f" (expected at least {low})"
        return f" (expected up to {high})" if high else ""

    def _beside_value(self, figure: float) -> str:
        return self.amount(figure, _digits_to_tell_apart(self.verdict, figure))


def plain_fault(verdict: Verdict) -> str | None:
    """What a person would call it, where the figure shows that: a change of scale or sign, or a stuck value."""
    value, expected = verdict.value, verdict.expected
    if not verdict.kind.has_learnt_range or verdict.status is not Status.ALERT or value is None or expected is None:
        return None
    if verdict.metric in _RESCALED_FROM and min(value, expected) > 0:
        factor = max(value / expected, expected / value)
        if _RESCALED_FROM[verdict.metric] <= factor < math.inf:
            power = 10.0 ** round(math.log10(factor))  # days differ a little, and units mostly by a power of ten
            times = phrases.number(power if 0.85 < factor / power < 1.18 else float(f"{factor:.2g}"))
            size = f"{times} times" if value > expected else f"1/{times} of"
            return f"was about {size} its usual size, at around {{value}}"
    if verdict.metric == "negative_rate" and abs(value - expected) > 0.5 and abs(value + expected - 1) < 0.1:
        return "had its sign flipped: {value} of its values were negative"
    if verdict.metric == "top_rate" and value >= STUCK:
        return "was stuck on one value, which made up {value} of it"
    return None


def _digits_of_value(verdict: Verdict) -> int:
    """Enough that it reads like none of the figures that it is held against, and like a limit that it is right on."""
    figures = [figure for figure in (verdict.low, verdict.high, verdict.expected) if figure is not None]
    if verdict.expected is None and verdict.value is not None and verdict.value in figures:
        in_full = amount(verdict.metric, verdict.value, 12)
        return next(
            digits for digits in _more_digits(verdict) if amount(verdict.metric, verdict.value, digits) == in_full
        )
    return max((_digits_to_tell_apart(verdict, figure) for figure in figures), default=usual_digits(verdict.metric))


def _digits_to_tell_apart(verdict: Verdict, figure: float) -> int:
    """The fewest with which a figure does not read like the verdict's value. One that is in range may."""
    metric, value = verdict.metric, verdict.value
    if value is not None and (verdict.status is Status.ALERT or verdict.expected is None):
        for digits in _more_digits(verdict):
            if amount(metric, figure, digits) != amount(metric, value, digits):
                return digits
    return usual_digits(metric)


def _more_digits(verdict: Verdict) -> range:
    return range(usual_digits(verdict.metric), MOST_DIGITS + 1)


def _singular(label: str) -> str:
    for many, one in (("values", "value"), ("keys", "key"), ("rows", "row"), ("zeros", "zero"), ("-ins", "-in")):
        label = label.replace(many, one)
    return label.replace(" occur ", " occurs ").replace(" repeat ", " repeats ").replace(" start ", " starts ")
