"""The demo's generated shop: a staging table, the table built from it, and the faults that are planted in them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from healthlib.errors import SourceError
from healthlib.model.days import DAY, DayRange
from healthlib.sources.duckdb.errors import first_line

DAYS = 150
ORDERS_BY_WEEKDAY = (1250, 1300, 1280, 1220, 1100, 640, 720)
ORDERS_BY_HOUR = np.array([2, 1, 1, 1, 1, 2, 3, 5, 7, 8, 9, 9, 10, 10, 9, 9, 9, 10, 11, 12, 12, 10, 7, 4])

# What is planted, in days before the last one.
CUT_SHORT = 66  # the load into staging stops at noon
SALE = 52  # twice the orders, and nothing is wrong
LOADED_TWICE = 38  # the build repeats the evening's orders
IN_CENTS = (24, 23)  # the build forgets to turn cents into euros
COUNTRY_LOST = 12  # the build drops France
IOS_UNPAID = (1, 0)  # the build loses the payment method of orders from iOS; still open

_BUILD = """
CREATE OR REPLACE TABLE orders AS
WITH aged AS (SELECT *, $last - CAST(created_at AS DATE) AS age FROM orders_raw)
SELECT order_id, created_at, customer_id, email, channel, country,
    CASE WHEN channel = 'ios' AND age IN $ios_unpaid THEN NULL ELSE payment_method END AS payment_method,
    items, CASE WHEN age IN $in_cents THEN amount * 100 ELSE amount END AS amount, coupon
FROM (FROM aged UNION ALL FROM aged WHERE age = $loaded_twice AND hour(created_at) >= 20)
WHERE NOT (age = $country_lost AND country = 'FR')
ORDER BY created_at, order_id
"""


def write_shop(path: Path, last: date) -> None:
    """Replace `orders_raw` and `orders` in the DuckDB file, so that they end on `last`."""
    planted = {
        "last": last,
        "ios_unpaid": list(IOS_UNPAID),
        "in_cents": list(IN_CENTS),
        "loaded_twice": LOADED_TWICE,
        "country_lost": COUNTRY_LOST,
    }
    with _writing(path) as database:
        database.register("generated", _orders(last))
        database.execute(
            "CREATE OR REPLACE TABLE orders_raw AS SELECT * REPLACE "
            "(CAST(created_at AS TIMESTAMP) AS created_at, CAST(amount AS DECIMAL(12, 2)) AS amount) FROM generated"
        )
        database.execute(_BUILD, planted)


def write_tables(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    with _writing(path) as database:
        for name, rows in tables.items():
            database.register("generated", rows)
            database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM generated")


@contextmanager
def _writing(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with duckdb.connect(path) as database:
            database.begin()
            yield database
            database.commit()
    except duckdb.Error as error:
        raise SourceError(f"Cannot write {path}: {first_line(error)}. Close what has it open, and try again.") from None


def _orders(last: date) -> pd.DataFrame:
    random = np.random.default_rng(2013)
    days = DayRange.ending(last, DAYS)
    usual = [ORDERS_BY_WEEKDAY[day.weekday()] * (2 if day == last - DAY * SALE else 1) for day in days]
    counts = random.poisson(usual * np.linspace(1, 1.08, DAYS) * random.normal(1, 0.02, DAYS))
    size = int(counts.sum())

    def pick(shares: dict[str | None, float]) -> pd.Series:
        return pd.Series(np.array(list(shares))[random.choice(len(shares), size, p=list(shares.values()))], dtype="str")

    hours = random.choice(24, size, p=ORDERS_BY_HOUR / ORDERS_BY_HOUR.sum())
    seconds = np.repeat(np.arange(DAYS), counts) * 86400 + hours * 3600 + random.integers(0, 3600, size)
    customers, items = random.integers(10_000, 50_000, size), random.geometric(0.55, size)
    orders = pd.DataFrame(
        {
            "order_id": 1_000_000 + np.arange(size),
            "created_at": pd.Timestamp(days.first) + pd.to_timedelta(np.sort(seconds), unit="s"),
            "customer_id": customers,
            "email": [f"customer{number}@example.com" for number in customers],
            "channel": pick({"web": 0.52, "ios": 0.27, "android": 0.21}),
            "country": pick({"DE": 0.38, "FR": 0.22, "NL": 0.16, "ES": 0.13, "IT": 0.11}),
            "payment_method": pick({"card": 0.54, "wallet": 0.3, "invoice": 0.15, None: 0.01}),
            "items": items,
            "amount": (items * random.lognormal(3.1, 0.45, size)).round(2),
            "coupon": pick({None: 0.82, "WELCOME10": 0.11, "FREESHIP": 0.07}),
        }
    )
    times = orders["created_at"].dt
    lost = (times.normalize() == pd.Timestamp(last - DAY * CUT_SHORT)) & (times.hour >= 12)
    return orders.drop(orders.index[lost])
