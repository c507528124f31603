"""The demo shop's healthy tables, one of each shape. Each function gives a table as it stood at a moment."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from healthlib.model.days import DAY
from healthlib.tasks.demo.shop import ORDERS_BY_HOUR

HOUR = timedelta(hours=1)
COUNTRIES = {"DE": 0.38, "FR": 0.22, "NL": 0.16, "ES": 0.13, "IT": 0.11}
DAYS = 35  # of the logs, which is enough to judge them and quick to measure


@dataclass(frozen=True)
class Generated:
    rows: Callable[["Clock"], pd.DataFrame]
    runs: tuple[timedelta, ...] = ()  # how long ago the earlier runs were, where they saw what the rows no longer show


@dataclass(frozen=True)
class Clock:
    """Local times. Rows are drawn up to `end` and cut at `now`, so every run sees the same ones."""

    now: datetime
    end: datetime

    @property
    def midnight(self) -> pd.Timestamp:
        return pd.Timestamp(self.now.date())

    def arrivals(self, random: np.random.Generator, days: int, a_day: float) -> pd.DatetimeIndex:
        size = round(a_day * (days + 1))
        hours = random.choice(24, size, p=ORDERS_BY_HOUR / ORDERS_BY_HOUR.sum())
        seconds = random.integers(-days, 1, size) * 86400 + hours * 3600 + random.integers(0, 3600, size)
        return pd.DatetimeIndex(pd.Timestamp(self.end.date()) + pd.to_timedelta(np.sort(seconds), unit="s"))


def _pick(random: np.random.Generator, shares: dict[str, float], size: int) -> np.ndarray:
    return random.choice(list(shares), size, p=list(shares.values()))


def _revenue(clock: Clock, frequency: str, column: str, count: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    periods = pd.period_range(end=pd.Period(clock.now, frequency) - 1, periods=count)
    index = pd.MultiIndex.from_product([periods.start_time.date, COUNTRIES], names=[column, "country"])
    days = (periods.end_time - periods.start_time).days + 1
    orders = random.poisson(np.outer(1000 * days * np.linspace(0.9, 1, count), list(COUNTRIES.values())).ravel())
    revenue = (orders * random.normal(45, 0.6, len(orders))).round(2)
    return pd.DataFrame({"orders": orders, "revenue": revenue}, index).reset_index()


def _customers(clock: Clock) -> pd.DataFrame:
    random = np.random.default_rng(2)
    created = clock.arrivals(random, 800, 15)
    columns = {
        "customer_id": 10_000 + np.arange(len(created)),
        "created_at": created,
        "country": _pick(random, COUNTRIES, len(created)),
        "tier": _pick(random, {"basic": 0.85, "plus": 0.15}, len(created)),
    }
    return pd.DataFrame(columns)[created < clock.midnight]


def _stock(clock: Clock) -> pd.DataFrame:
    random = np.random.default_rng(3)
    days = pd.date_range(end=clock.midnight - DAY, periods=DAYS).date
    index = pd.MultiIndex.from_product([days, range(100, 400)], names=["snapshot_date", "product_id"])
    return pd.DataFrame({"on_hand": random.poisson(np.tile(random.uniform(20, 200, 300), DAYS))}, index).reset_index()


def _page_views(clock: Clock) -> pd.DataFrame:
    random = np.random.default_rng(4)
    times = clock.arrivals(random, DAYS, 4000)
    pages = _pick(random, {"home": 0.4, "product": 0.45, "basket": 0.15}, len(times))
    return pd.DataFrame({"viewed_at": times, "page": pages})[times <= pd.Timestamp(clock.now)]


def _refunds(clock: Clock) -> pd.DataFrame:
    random = np.random.default_rng(5)
    times = clock.arrivals(random, 2 * DAYS, 3)
    amounts = random.lognormal(3.5, 0.5, len(times)).round(2)
    columns = {"refund_id": 500 + np.arange(len(times)), "created_at": times, "amount": amounts}
    return pd.DataFrame(columns)[times < clock.midnight]


def _shipments(clock: Clock) -> pd.DataFrame:
    random = np.random.default_rng(6)
    created = clock.arrivals(random, DAYS + 10, 600)
    shipped = created + pd.to_timedelta(random.integers(4, 48, len(created)), unit="h")
    delivered = shipped + pd.to_timedelta(random.integers(20, 72, len(created)), unit="h")
    columns = {
        "shipment_id": 70_000 + np.arange(len(created)),
        "created_at": created,
        "status": np.select([delivered < clock.midnight, shipped < clock.midnight], ["delivered", "shipped"], "placed"),
        "delivered_at": delivered.where(delivered < clock.midnight),
    }
    return pd.DataFrame(columns)[created < clock.midnight]


TABLES = {
    "weekly_revenue": Generated(lambda clock: _revenue(clock, "W", "week_start", 52)),
    "monthly_revenue": Generated(lambda clock: _revenue(clock, "M", "month", 24)),
    "customers": Generated(_customers, tuple(DAY * back for back in range(1, 15))),
    "stock": Generated(_stock),
    "page_views": Generated(_page_views, (HOUR, 2 * HOUR, 3 * HOUR)),
    "refunds": Generated(_refunds),
    "shipments": Generated(_shipments, (DAY, 2 * DAY)),
}
