"""Days and longer periods, ranges of them, and where they begin in a time zone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from healthlib.errors import ConfigError

DAY = timedelta(days=1)
EPOCH = date(1970, 1, 1)

_NAMES = {
    ("day", 1): "day",
    ("week", 1): "week",
    ("week", 2): "fortnight",
    ("month", 1): "month",
    ("month", 3): "quarter",
    ("month", 12): "year",
}
_SIZES = [("day", 1), *(("week", n) for n in range(1, 53)), *(("month", n) for n in (1, 2, 3, 4, 6, 12))]
# The unit and the length of every period, by what a sentence calls it.
PERIODS = {_NAMES.get((unit, length), f"{length}-{unit} period"): (unit, length) for unit, length in _SIZES}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 365 / 12}
_LAST_ORDINAL = date.max.toordinal()


@dataclass(frozen=True)
class Period:
    """A day, or some weeks or months, known by its first day. `day + period * 3` steps three of them on.

    A step of weeks or months stops at the ends of the calendar.
    """

    name: str = "day"
    weekday: int = 0  # on which a week begins; 0 is Monday
    count: int = 1
    phase: int = 0  # which of its weeks or months begins it: 1 for quarters from February

    @classmethod
    def of(cls, unit: str, length: int) -> "Period":
        return cls(next(name for name, size in PERIODS.items() if size == (unit, length)))

    @classmethod
    def parse(cls, text: str) -> "Period":
        """From its name, or a number of weeks or months."""
        wanted = " ".join(text.lower().split())
        for name, (unit, length) in PERIODS.items():
            if wanted in (name, f"{length} {unit}", f"{length} {unit}s"):
                return cls(name)
        raise ValueError(
            f"'{text}' is not a period. Write day, week, month, quarter or year; up to 52 weeks, such as "
            '"2 weeks"; or 2, 4 or 6 months'
        )

    @property
    def unit(self) -> str:
        return PERIODS[self.name][0]

    @property
    def length(self) -> int:
        """In its unit."""
        return PERIODS[self.name][1]

    @property
    def days(self) -> int:
        """About how many it has."""
        return int(self.length * _UNIT_DAYS[self.unit])

    @property
    def setting(self) -> str:
        """As the config writes it."""
        return self.name if self.name in ("quarter", "year") or self.length == 1 else f"{self.length} {self.unit}s"

    def beginning(self, day: date) -> "Period":
        """Periods of this length, one of which begins on a day; or with its month, if they are made of months."""
        weekday = day.weekday() if self.unit == "week" else 0
        return Period(self.name, weekday, phase=Period(self.name, weekday)._units(day) % self.length)

    def start(self, day: date) -> date:
        return day if self.name == "day" else self._first_day(self._number(day))

    def end(self, day: date) -> date:
        """The last day of a day's period."""
        return day + self - DAY

    def between(self, first: date, last: date) -> int:
        """The steps from the period of one day to that of another."""
        return (last - first).days if self.name == "day" else self._number(last) - self._number(first)

    def title(self, day: date) -> str:
        """A period in a sentence."""
        if self.unit != "month":
            return f"{day}" if self.name == "day" else f"the {self.name} of {day}"
        titles = {"month": f"{day:%B %Y}", "quarter": f"Q{(day.month + 2) // 3} {day.year}", "year": f"{day.year}"}
        if self.name in titles and not self.phase:
            return titles[self.name]
        return f"the {self.name} ending {self.end(day):%B %Y}"

    def heading(self, day: date) -> str:
        """A period at the start of a sentence."""
        title = self.title(day)
        return title[0].upper() + title[1:]

    def reword(self, sentence: str) -> str:
        """One of healthlib's own sentences about days, for this period."""
        return re.sub(r"\bday(?=s?\b)", self.name, sentence)

    def __mul__(self, count: int) -> "Period":
        return Period(self.name, self.weekday, self.count * count, self.phase)

    def __radd__(self, day: date) -> date:
        if self.name == "day":  # by far the commonest step, so it is spared the counting
            return day + DAY * self.count
        return self._first_day(self._number(day) + self.count)

    def __rsub__(self, day: date) -> date:
        return day + self * -1

    def _units(self, day: date) -> int:
        """The days, weeks or months before a day's own. The calendar begins on a Monday."""
        if self.unit == "month":
            return 12 * day.year + day.month - 1
        return (day.toordinal() - 1 - self.weekday) // int(_UNIT_DAYS[self.unit])

    def _number(self, day: date) -> int:
        return (self._units(day) - self.phase) // self.length

    def _first_day(self, number: int) -> date:
        units = number * self.length + self.phase
        if self.unit == "week":
            return date.fromordinal(min(max(7 * units + self.weekday + 1, 1), _LAST_ORDINAL))
        year, month = divmod(units, 12)
        return date.min if year < MINYEAR else date.max if year > MAXYEAR else date(year, month + 1, 1)


DAILY = Period()


@dataclass(frozen=True)
class DayRange:
    """The days from `first` to `last`, both included; or the periods that hold them, each by its first day."""

    first: date
    last: date
    period: Period = DAILY

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise ConfigError(f"The first day, {self.first}, is after the last, {self.last}. Check --from and --to.")
        if self.period is not DAILY:
            object.__setattr__(self, "first", self.period.start(self.first))
            object.__setattr__(self, "last", self.period.start(self.last))

    @classmethod
    def ending(cls, last: date, count: int, period: Period = DAILY) -> "DayRange":
        return cls(last - period * (count - 1), last, period)

    @property
    def whole_days(self) -> "DayRange":
        """Every day of its periods."""
        return self if self.period == DAILY else DayRange(self.first, self.period.end(self.last))

    @property
    def halves(self) -> tuple["DayRange", "DayRange"]:
        """Of two periods or more."""
        middle = self.at(len(self) // 2)
        return DayRange(self.first, middle - self.period, self.period), DayRange(middle, self.last, self.period)

    def index(self, day: date) -> int:
        """The position of a day's period. It may lie outside."""
        return self.period.between(self.first, day)

    def at(self, position: int) -> date:
        return self.first + self.period * position

    def __iter__(self) -> Iterator[date]:
        if self.period == DAILY:
            return map(date.fromordinal, range(self.first.toordinal(), self.last.toordinal() + 1))
        return map(self.at, range(len(self)))

    def cut(self, length: int) -> "list[DayRange]":
        """Into ranges of so many periods. The last may be shorter."""
        step = self.period * (length - 1)
        return [DayRange(first, min(first + step, self.last), self.period) for first in list(self)[::length]]

    def doubling(self) -> "Iterator[DayRange]":
        """Its last period, the two before that, the four before those, and so on."""
        last, length = self.last, 1
        while last >= self.first:
            first = self.at(max(0, self.index(last) - length + 1))
            yield DayRange(first, last, self.period)
            last, length = first - self.period, 2 * length

    def __len__(self) -> int:
        return self.index(self.last) + 1

    def __contains__(self, day: date) -> bool:
        return self.first <= self.period.start(day) <= self.last

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(map(self.period.title, (self.first, self.last))))


def runs(days: Iterable[date], period: Period = DAILY) -> list[DayRange]:
    """The fewest ranges that hold exactly these days, or their periods."""
    found: list[list[date]] = []
    for day in sorted(set(map(period.start, days))):
        if found and period.between(found[-1][1], day) == 1:
            found[-1][1] = day
        else:
            found.append([day, day])
    return [DayRange(first, last, period) for first, last in found]


def listed(ranges: Sequence[DayRange], most: int = 3) -> str:
    """Ranges of days in a sentence."""
    rest = sum(map(len, ranges[most:]))
    return ", ".join(map(str, ranges[:most])) + (
        f" and {rest} more {ranges[0].period.name}{'s' * (rest > 1)}" if rest else ""
    )


def instant(day: date, zone: ZoneInfo, at: time = time.min) -> datetime:
    """The UTC instant at which clocks in `zone` show `at` on `day`; by default, the start of the day."""
    return datetime.combine(day, at, zone).astimezone(UTC)


def local_day(moment: datetime, zone: ZoneInfo) -> date:
    return moment.astimezone(zone).date()


def parse_day(text: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise ConfigError(f"'{text}' is not a day. Write it as YYYY-MM-DD, such as 2026-02-25.") from None
    if not 1000 <= day.year <= 9000:
        raise ConfigError(f"'{text}' is out of range. Give a day between the years 1000 and 9000.")
    return day


def parse_moment(text: str, zone: ZoneInfo) -> datetime:
    """An ISO time. One without an offset is read in `zone`."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ConfigError(f"'{text}' is not a time. Write it like 2026-02-25T09:00:00+00:00.") from None
    parse_day(moment.date().isoformat())
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
