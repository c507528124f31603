"""Tables that are no daily log: marts, dimensions and snapshots."""

from datetime import date

import numpy as np
import pandas as pd

TODAY = date(2026, 6, 10)  # a Wednesday
NOW = f"{TODAY}T06:00:00Z"
COUNTRIES = ("DE", "FR", "ES", "IT", "NL", "PT")


def mart(frequency, today, count, dated="start", column="period", groups=6, in_progress=False, seed=0):
    """The last `count` periods that are over on `today`, by a pandas frequency. A period is the same on any day."""
    now = pd.Period(today, frequency)
    frames = []
    for period in pd.period_range(now - count, now - int(not in_progress)):
        rng = np.random.default_rng([seed, period.ordinal])
        days = (min(period.end_time.normalize() + pd.Timedelta(days=1), pd.Timestamp(today)) - period.start_time).days
        sold = rng.poisson(max(days, 0.3) * 40 * (1 + np.arange(groups) % 6))
        columns = {
            column: getattr(period, f"{dated}_time").date(),
            "country": np.resize(COUNTRIES, groups),
            "sold": sold,
            "revenue": (sold * rng.normal(50, 1, groups)).round(2),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def things(today, size=2000, a_day=2.0, key="id", grown=0):
    """`size` rows that came in up to `today`, and those of `grown` more days."""
    ids = np.arange(1, size + int(a_day * grown) + 1)
    draw = np.random.default_rng(0).random((len(ids), 3))
    return pd.DataFrame(
        {
            key: ids,
            "created_at": pd.Timestamp(today) + pd.to_timedelta((ids - size - 0.5) / a_day, "D").round("s"),
            "name": [f"No. {number}" for number in ids],
            "tier": np.where(draw[:, 0] < 0.2, "gold", "basic"),
            "region": pd.Series(np.take(COUNTRIES, (draw[:, 1] * 6).astype(int))).mask(draw[:, 2] < 0.03),
        }
    )


def snapshots(today, count, column, size=200, key="id"):
    """A copy of `things` for each of the days before `today`."""
    first = pd.Timestamp(today) - pd.Timedelta(days=count)
    copies = (
        things(first, size, 1, key, grown).assign(**{column: (first + pd.Timedelta(days=grown)).date()})
        for grown in range(count)
    )
    return pd.concat(copies, ignore_index=True)


def members(size=120, changed=40):
    """A slowly changing dimension. The first members have changed their plan, one a day up to TODAY."""
    rows = pd.DataFrame({"member_id": range(size), "plan": "basic", "valid_from": pd.Timestamp("2024-01-01")})
    change = (pd.Timestamp(TODAY) - pd.to_timedelta(rows.member_id + 1, "D")).where(rows.member_id < changed)
    later = rows.assign(plan="plus", valid_from=change, valid_to=change.mask(change.notna()))[:changed]
    return pd.concat([rows.assign(valid_to=change), later], ignore_index=True)
