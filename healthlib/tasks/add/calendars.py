"""Tell whose public holidays a daily table keeps, from the figures that its backfill has stored."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from math import comb
from statistics import fmean

import numpy as np

from healthlib import phrases
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Inventory, TableState
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import TABLES_PER_READ

YEARS = 2  # of the past are looked at: each holiday twice, and each further year makes the calendars slower to build
NEAR_WEEKS = 4  # on each side give a weekday's level, so that Christmas or a long outage does not move their median
FAR = 4.5  # times the median deviation is odd: three standard deviations, where the noise is normal
STEADY = 0.01  # a smaller median deviation counts as this one, and rows that stray so little say too little
CHANCE = 0.005  # of so good a fit, times the calendars tried. They share many days, so accidents are rarer than this
ALIKE = 20  # a calendar whose chance is within this factor of the best fits as well: one odd day more or less
LEAST_KEPT = 1 / 3  # of a calendar's holidays must be odd, as each of the others is a day that is watched less
LEAST_BREAKS = 3  # must be odd. Two are matched by some calendar, whichever days they are

HEADING = "Holidays:"
ROWS = "its row count"
SHOWN = 6  # days or calendars, in a sentence

Figures = Mapping[date, float]  # a day that is not among them is empty


@dataclass(frozen=True)
class Days:
    """What one figure did. Days that say nothing of holidays, such as a closed weekday, are in neither set."""

    odd: frozenset[date]
    ordinary: frozenset[date]

    @cached_property
    def telling(self) -> "Days":
        """Without the turn of the year, when tables everywhere are odd."""
        years = {day.year for day in self.odd | self.ordinary}
        turns = {day for year in years for day in DayRange(date(year, 12, 24), date(year, 12, 31))}
        turns |= {date(year, 1, number) for year in years for number in (1, 2)}
        return Days(self.odd - turns, self.ordinary - turns)

    @cached_property
    def by_weekday(self) -> tuple[Counter[int], Counter[int]]:
        """How many were odd, and how many ordinary."""
        return Counter(map(date.weekday, self.odd)), Counter(map(date.weekday, self.ordinary))

    @property
    def odd_share(self) -> float:
        return len(self.odd) / (len(self.odd) + len(self.ordinary))

    def among(self, days: frozenset[date]) -> "Days":
        return Days(self.odd & days, self.ordinary & days)


@dataclass(frozen=True)
class Fit:
    """How one calendar fits one figure."""

    code: str
    figure: str
    holidays: Days
    chance: float  # of so good a fit where holidays are days like any other, times the calendars tried

    @property
    def country(self) -> str:
        return self.code.partition("-")[0]


@dataclass(frozen=True)
class Guess:
    code: str | None  # None where several calendars fit alike
    reason: str


def guess_all(monitor: Monitor, names: Sequence[str]) -> dict[str, Guess]:
    """For those of the tables that are daily, have no `holidays` yet, and follow a calendar. No source is asked."""
    tables = [table for table in map(monitor.config.table, names) if table.period == "day" and not table.holidays]
    known = monitor.history.read([Inventory, TableState], [table.name for table in tables])
    series: dict[str, dict[str, Figures]] = {}
    for table in tables:
        inventory = known.one(Inventory, table.name, known.bound(table).definition)
        if inventory and inventory.rows:  # it has the days that were measured, even where the source counts none
            series[table.name] = {ROWS: inventory.rows}
    marts = [name for name in series if is_steady(series[name][ROWS])]
    for start in range(0, len(marts), TABLES_PER_READ):
        batch = marts[start : start + TABLES_PER_READ]
        stored = monitor.history.read([DayProfile, TableState], batch)
        for name in batch:
            series[name] |= _sums(stored.profiles(monitor.config.table(name)))
    guesses = {name: guess(series[name], monitor.config.table(name).zone.key) for name in series}
    return {name: table_guess for name, table_guess in guesses.items() if table_guess}


def guess(series: Mapping[str, Figures], zone: str) -> Guess | None:
    """`series` are a table's figures, by what a sentence calls them."""
    judged = {figure: odd_days(figures) for figure, figures in series.items()}
    tested = {figure: days for figure, days in judged.items() if len(_breaks(days.telling.odd)) >= LEAST_BREAKS}
    if not tested:
        return None  # before any calendar is built
    calendars, home = _calendars(max(map(max, series.values())).year), _country_of(zone)
    fits = [fit for figure, days in tested.items() for fit in _fits(figure, days, calendars, home)]
    likeliest = _likeliest(fits, home) if fits else []
    if not likeliest or max(fit.chance for fit in likeliest) * len(tested) > CHANCE:
        return None
    first = likeliest[0]
    if any(calendars[fit.code] != calendars[first.code] for fit in likeliest):
        doubt = f"{_listed([fit.code for fit in likeliest])} fit alike, so none is set."
        advice = "If one of them is right, set holidays to it."
        return Guess(None, f"{HEADING} {doubt} {_evidence(first, f'holidays of {first.code}')} {advice}")
    effect = "The table may now be far smaller or larger on a holiday."
    return Guess(first.code, f"{HEADING} {first.code}. {_evidence(first, 'holidays')} {effect}")


def is_steady(rows: Figures) -> bool:
    """Whether most days have their weekday's rows, as in a mart. Its holidays show in its sums."""
    _, deviations = _deviations(rows)
    judged = deviations[~np.isnan(deviations)]
    return bool(judged.size) and bool(np.median(judged) < STEADY)


def odd_days(figures: Figures) -> Days:
    """A day is odd if it is empty, or far from its weekday's level, going by how far that weekday usually strays."""
    days, deviations = _deviations(figures)
    if not days:
        return Days(frozenset(), frozenset())
    is_judged = ~np.isnan(deviations)
    usual = np.median(np.where(is_judged, deviations, np.inf), axis=0)
    is_odd = np.isinf(deviations) | (deviations > FAR * np.maximum(usual, STEADY))
    odd = {days[position] for position in np.flatnonzero(is_odd).tolist()}
    judged = {days[position] for position in np.flatnonzero(is_judged).tolist()}
    judged -= _monthly(odd, judged)
    return Days(frozenset(judged & odd), frozenset(judged - odd))


def _deviations(figures: Figures) -> tuple[list[date], Array]:
    """The latest whole weeks, and how far each day lies from its level, as the log of a ratio, in a row for each week.

    That is infinite for an empty day, and NaN where the level is empty too: closed days, or ones that were not counted.
    """
    last = max(figures)
    weeks = min(((last - min(figures)).days + 1) // 7, 52 * YEARS)
    if weeks <= NEAR_WEEKS:
        return [], np.empty((0, 7))
    days = _days_until(last, 7 * weeks)
    values = np.array([figures.get(day, 0) for day in days], float).reshape(weeks, 7)
    padded = np.pad(values, ((NEAR_WEEKS, NEAR_WEEKS), (0, 0)), mode="reflect")
    near = [padded[start : start + weeks] for start in range(2 * NEAR_WEEKS + 1) if start != NEAR_WEEKS]
    with np.errstate(all="ignore"):
        level = np.median(near, axis=0)
        ratios = np.where(level == 0, np.nan, values / level)
        return days, np.abs(np.log(np.maximum(ratios, 0)))


@lru_cache(maxsize=16)
def _days_until(last: date, count: int) -> list[date]:
    return list(DayRange.ending(last, count))


def _monthly(odd: set[date], judged: set[date]) -> set[date]:
    """The days that are odd in most months. A run on the 1st is no May Day, and one on first Mondays is not Irish."""
    monthly: set[date] = set()
    for place in (_date_in_month, _weekday_in_month):
        if repeated := {where: times for where, times in Counter(map(place, odd)).items() if times > 1}:
            places = {day: place(day) for day in judged}
            usual = {where for where, times in Counter(places.values()).items() if repeated.get(where, 0) > times / 2}
            monthly |= {day for day, where in places.items() if where in usual}
    return monthly


def _date_in_month(day: date) -> Hashable:
    return (day + DAY).day  # the same for every month's last day


def _weekday_in_month(day: date) -> Hashable:
    return day.weekday(), (day.day - 1) // 7


def _sums(profiles: Iterable[DayProfile]) -> dict[str, Figures]:
    sums: dict[str, dict[date, float]] = {}
    for profile in profiles:
        for column in profile.columns:
            if total := column.metrics.get("sum"):
                sums.setdefault(f"the sum of {column.name}", {})[profile.day] = total
    return dict(sums)


def _fits(figure: str, days: Days, calendars: Mapping[str, frozenset[date]], home: str | None) -> list[Fit]:
    """The calendars that may be the best, or about as good."""
    fits, telling, least = [], days.telling, CHANCE
    counts = Counter({code: len(telling.odd & holidays) for code, holidays in calendars.items()})
    chances: dict[Days, float] = {}  # many calendars have the same days
    for code, count in counts.most_common():
        if count < LEAST_BREAKS:
            break
        tries = _tries(code, home)
        if telling.odd_share**count * tries > ALIKE * least:
            continue  # not even with no ordinary holiday could it come near the best
        own = telling.among(calendars[code])
        if own.odd_share < LEAST_KEPT:
            continue
        if own not in chances:
            chances[own] = _chance(own, telling)
        fits.append(Fit(code, figure, days.among(calendars[code]), chances[own] * tries))
        least = min(least, fits[-1].chance)
    return fits


def _tries(code: str, home: str | None) -> int:
    """Among how many a calendar was picked: all countries, unless it is the time zone's, and then their regions."""
    country, _, region = code.partition("-")
    countries = 1 if country == home else len(_regions())
    return countries * len(_regions()[country]) if region else countries


def _breaks(days: Iterable[date]) -> list[list[date]]:
    """The days, in groups that begin at least a week apart. One outage can cover all of Easter, so it counts once."""
    breaks: list[list[date]] = []
    for day in sorted(days):
        if breaks and day - breaks[-1][0] < 7 * DAY:
            breaks[-1].append(day)
        else:
            breaks.append([day])
    return breaks


def _chance(holidays: Days, days: Days) -> float:
    """That so many of the breaks would hold an odd day, if holidays were odd as often as other days."""
    breaks = _breaks(holidays.odd | holidays.ordinary)
    kept = sum(not holidays.odd.isdisjoint(days_off) for days_off in breaks)
    if kept < LEAST_BREAKS:
        return 1.0
    odd, ordinary = days.by_weekday
    own_odd, own_ordinary = holidays.by_weekday

    def rate_on(weekday: int) -> float:
        """A job that often fails on Mondays must not be taken for a country whose holidays are Mondays."""
        others_odd, others_ordinary = odd[weekday] - own_odd[weekday], ordinary[weekday] - own_ordinary[weekday]
        return max(days.odd_share, others_odd / max(others_odd + others_ordinary, 1))

    rates = [rate_on(weekday) for weekday in range(7)]
    of_a_break = fmean([min(sum(rates[day.weekday()] for day in days_off), 1) for days_off in breaks])
    count = len(breaks)
    return sum(comb(count, n) * of_a_break**n * (1 - of_a_break) ** (count - n) for n in range(kept, count + 1))


def _likeliest(fits: list[Fit], home: str | None) -> list[Fit]:
    """Of the fits that are about as good as any, and the time zone's if it has one: the best, and the least blind.

    Each country has only its best calendar in this, or some region would win by lacking one minor holiday.
    """
    fits = sorted(fits, key=lambda fit: (fit.chance, len(fit.holidays.ordinary), fit.code))
    alike = [fit for fit in fits if fit.figure == fits[0].figure and fit.chance <= ALIKE * fits[0].chance]
    alike = [fit for fit in alike if fit.country == home] or alike
    least_chance = {fit.country: fit.chance for fit in reversed(alike)}
    alike = [fit for fit in alike if fit.chance == least_chance[fit.country]]
    fewest = min(len(fit.holidays.ordinary) for fit in alike)
    return [fit for fit in alike if fit is alike[0] or len(fit.holidays.ordinary) == fewest]


def _evidence(fit: Fit, noun: str) -> str:
    odd, count = fit.holidays.odd, len(fit.holidays.odd) + len(fit.holidays.ordinary)
    days = _listed([str(day) for day in sorted(odd, reverse=True)])
    return f"On {len(odd)} of {count} {noun}, {fit.figure} was far from usual: {days}."


def _listed(words: list[str]) -> str:
    if len(words) > SHOWN:
        words = [*words[:SHOWN], f"{phrases.number(len(words) - SHOWN)} more"]
    return phrases.joined(words)


@cache
def _regions() -> dict[str, list[str]]:
    """Of each country. A territory, such as PR, is tried as a region of its country. The config takes no city."""
    import holidays  # slow to import, and a table with no odd days does not need it

    return {
        country: [region for region in regions if region == region.upper()]
        for country, regions in holidays.list_supported_countries(include_aliases=False).items()
        if not getattr(getattr(holidays, country), "parent_entity", None)
    }


@lru_cache(maxsize=4)
def _calendars(last_year: int) -> dict[str, frozenset[date]]:
    """The holidays of each country and region. The tables of one `add` nearly always share them."""
    import holidays

    years, calendars = range(last_year - YEARS, last_year + 1), {}
    with warnings.catch_warnings(action="ignore"):  # India's warns of years that it has no dates for
        for country, regions in _regions().items():
            for region in (None, *regions):
                code = f"{country}-{region}" if region else country
                calendars[code] = frozenset(holidays.country_holidays(country, subdiv=region, years=years))
    return calendars


@cache
def _country_of(zone: str) -> str | None:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text(encoding="utf-8").splitlines()
    places = (line.split("\t") for line in lines if not line.startswith("#"))
    return next((country for country, _, name, *_ in places if name == zone), None)
