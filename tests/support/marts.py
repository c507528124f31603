"""A mart with a row for each store, perhaps each product, and day."""

import numpy as np
import pandas as pd

from tests.support.project import day

WEEK = np.array([1, 1.05, 1.05, 1, 0.95, 0.6, 0.55])


def revenue(last, stores=6, products=(), stray=0.04, together=0.0, seed=0):
    """Each row strays by itself, and all rows of a day `together`. `n` is the day's number."""
    names = {"n": range(last + 1), "store": [f"store {at}" for at in range(stores)]}
    names |= {"product": products} if products else {}
    rows = pd.MultiIndex.from_product(names.values(), names=list(names)).to_frame(index=False)
    sizes = np.tile(np.geomspace(40_000, 4_000, len(rows) // (last + 1)), last + 1)
    daily = np.random.default_rng([seed, 1]).lognormal(0, together, last + 1)[rows.n]
    chance = np.random.default_rng(seed).lognormal(0, stray, len(rows))
    return rows.assign(day=list(map(day, rows.n)), revenue=(sizes * WEEK[rows.n % 7] * daily * chance).round(2))


def times(rows, factor, where, column="revenue"):
    return rows.assign(**{column: rows[column].mask(rows.eval(where), rows[column] * factor)})
