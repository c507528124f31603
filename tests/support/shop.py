"""A table that is lived with: it grows by a day, breaks and is mended between runs."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support import prebuilt
from tests.support.project import day

WEEK = (1, 1, 1.05, 1, 0.95, 0.7, 0.6)


@cache
def _day_of_orders(number, seed):
    rng = np.random.default_rng([seed, number])
    size = round(400 * WEEK[number % 7] * rng.normal(1, 0.02))
    return pd.DataFrame(
        {
            "day": day(number),
            "n": number,
            "id": 10**6 + 1000 * number + np.arange(size),
            "channel": rng.choice(["web", "ios", "android"], size, p=[0.5, 0.3, 0.2]),
            "coupon": pd.Series(rng.choice(["spring", "friend"], size)).mask(rng.random(size) < 0.02),
            "amount": rng.lognormal(3, 0.4, size).round(2),
        }
    )


@cache
def _first_days(count, seed):
    return pd.concat([_day_of_orders(number, seed) for number in range(count)], ignore_index=True)


HARMS = {
    "nulls": lambda rows, hit: rows.assign(coupon=rows.coupon.mask(hit & (rows.id % 5 < 2))),
    "empty column": lambda rows, hit: rows.assign(coupon=rows.coupon.mask(hit)),
    "placeholders": lambda rows, hit: rows.assign(coupon=rows.coupon.mask(hit & (rows.id % 3 == 0), "N/A")),
    "lost rows": lambda rows, hit: rows[~hit | (rows.id % 2 == 0)],
    "lost value": lambda rows, hit: rows.assign(channel=rows.channel.mask(hit & (rows.channel == "android"), "web")),
    "zeros": lambda rows, hit: rows.assign(amount=rows.amount.mask(hit & (rows.id % 3 == 0), 0)),
    "cents": lambda rows, hit: rows.assign(amount=rows.amount.mask(hit, rows.amount * 100)),
    "sign": lambda rows, hit: rows.assign(amount=rows.amount.mask(hit, -rows.amount)),
    "repeats": lambda rows, hit: pd.concat([rows, rows[hit]], ignore_index=True),
}


def rows_of(first, last, seed=0, **harms):
    """The orders of some days. Each further argument names one of HARMS, and gives the days that it hits."""
    rows = _first_days((last // 100 + 1) * 100, seed)
    rows = rows[rows.n.between(first, last)].reset_index(drop=True)
    for name, days in harms.items():
        rows = HARMS[name.replace("_", " ")](rows, rows.n.isin(days))
    return rows


class Shop:
    def __init__(self, project, webhook):
        self.project, self.webhook = project, webhook
        self.configure()

    def configure(self, extra="", file="orders.parquet", name="orders"):
        self.project.configure(f'[tables.{name}]\nfile = "{file}"\ntime_column = "day"\n{extra}')

    def morning(self, last, rows=None, first=0, **harms):
        """Load the table as it is after day `last`, and run the job. Returns its exit code."""
        rows = rows_of(first, last, **harms) if rows is None else rows
        self.project.save(rows.drop(columns="n"))
        self.last = prebuilt.alert(self.project, self.webhook, last, "--json")
        return self.last.code

    def label(self, kind, number):
        assert self.project.run("label", kind, "--table", "orders", "--day", day(number)).code == 0

    @property
    def findings(self):
        return self.last.json["findings"]

    @property
    def status(self):
        return self.last.json["tables"][0]["status"]

    @property
    def titles(self):
        return [text.partition("\n")[0].removeprefix("orders ") for text in self.webhook.texts]

    def stored(self):
        return {row["partition_date"]: row["num_rows"] for row in self.project.run("history", "--json").json}
