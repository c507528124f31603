"""Days, ranges of days, and where they begin in a time zone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from healthlib.errors import ConfigError

DAY = timedelta(days=1)
EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class DayRange:
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise ConfigError(f"The first day, {self.first}, is after the last, {self.last}. Check --from and --to.")

    @classmethod
    def ending(cls, last: date, count: int) -> "DayRange":
        return cls(last - DAY * (count - 1), last)

    def __iter__(self) -> Iterator[date]:
        return (self.first + DAY * offset for offset in range(len(self)))

    def __len__(self) -> int:
        return (self.last - self.first).days + 1

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def runs(days: Iterable[date]) -> list[DayRange]:
    """The fewest ranges that hold exactly these days."""
    found: list[DayRange] = []
    for day in sorted(set(days)):
        if found and found[-1].last + DAY == day:
            found[-1] = DayRange(found[-1].first, day)
        else:
            found.append(DayRange(day, day))
    return found


def listed(ranges: Sequence[DayRange], most: int = 3) -> str:
    """Ranges of days in a sentence."""
    rest = sum(map(len, ranges[most:]))
    return ", ".join(map(str, ranges[:most])) + (f" and {rest} more {'day' if rest == 1 else 'days'}" if rest else "")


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
