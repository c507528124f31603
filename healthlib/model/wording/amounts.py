"""A metric's figures in human units: as they are, or roughly, so that they give no row's value away."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation

from healthlib import phrases
from healthlib.model.catalogue import METRICS, Unit, metric_of
from healthlib.model.days import DAY
from healthlib.privacy.figures import DIGITS

_MOST_DIGITS_OF_A_TIME = 3


def amount(metric: str, value: float, digits: int | None = None) -> str:
    unit, digits = metric_of(metric).unit, digits or usual_digits(metric)
    if unit is Unit.SHARE:
        return phrases.percent(value, digits)
    if unit is Unit.DAYS:
        digits = min(digits, _MOST_DIGITS_OF_A_TIME)
        return _after_midnight(value, digits) if METRICS[metric].clock else _length_of_time(value, digits)
    return phrases.number(round(value) if unit is Unit.COUNT else value, digits)


def usual_digits(metric: str) -> int:
    return 2 if metric_of(metric).unit in (Unit.SHARE, Unit.DAYS) else 4


def rough_amount(metric: str, value: float) -> str:
    """Two digits, or the hour of a time of day."""
    unit = metric_of(metric).unit
    if unit is Unit.NUMBER:
        return phrases.rough(value, DIGITS)
    if unit is not Unit.DAYS:
        return amount(metric, value)  # counts and shares are no row's value
    if METRICS[metric].clock:
        return f"{round(value * 24):02}:00" if 0 <= value < 1 else _after_midnight(_rounded(value), DIGITS)
    hours = value * 24
    if hours < 1.5:  # told in seconds or minutes, which have two digits
        return amount(metric, value)
    return amount(metric, _rounded(hours) / 24 if hours < 48 else _rounded(value))


def rough_text(exact: str, day: date) -> str:
    """Of a number, a percentage or a time that is given to the digit. It says "about" where it has rounded."""
    try:
        number = Decimal(exact.removesuffix("%").replace(",", ""))
    except InvalidOperation:
        return _distance(exact, day)
    rough = phrases.rough(float(number), DIGITS)
    if Decimal(rough.replace(",", "")) == number:
        return exact
    return f"about {rough}%" if exact.endswith("%") else f"about {rough}"


def _distance(moment: str, day: date) -> str:
    """A time has no digits to round, and its distance from the finding's day has."""
    try:
        days = (datetime.fromisoformat(moment).replace(tzinfo=None) - datetime.combine(day, time.min)) / DAY
    except ValueError:  # before the year 1 or after 9999
        return f"thousands of years from {day}"
    if 0 <= days < 1:
        return f"on {day}"
    size, unit = (abs(days), "day") if abs(days) < 730 else (abs(days) / 365.25, "year")
    return f"about {phrases.plural(_rounded(size), unit)} {'before' if days < 0 else 'after'} {day} began"


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


def _after_midnight(days: float, digits: int) -> str:
    """A time on the row's own day as on a clock, and any other by its distance from the start of that day."""
    if 0 <= days < 1:
        return "{:02}:{:02}".format(*divmod(int(days * 1440 + 1e-6), 60))
    return f"{_length_of_time(abs(days), digits)} {'earlier' if days < 0 else 'later'}"


def _length_of_time(days: float, digits: int) -> str:
    if days == 1:  # as between two dates
        return "1 day"
    if days >= 730:
        return f"{phrases.number(days / 365.25, digits)} years"
    return phrases.duration(timedelta(days), digits)
