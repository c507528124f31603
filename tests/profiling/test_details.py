"""Segments and pairs, against pandas."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.model.days import DayRange
from healthlib.model.details import SEGMENT_ROWS
from healthlib.profiling.profiler import Profiler
from tests.support.engines import NOW, open_source
from tests.support.project import day, orders

COLUMNS = {"day": "datetime", "country": "text", "currency": "text", "net": "float", "gross": "float", "salary": "int"}
DAYS = DayRange(day(0), day(1))


def sales():
    rng, size = np.random.default_rng(1), 160
    start = datetime.combine(day(0), datetime.min.time())
    frame = pd.DataFrame({"day": [start + timedelta(minutes=18 * step) for step in range(size)]})
    frame["country"] = ["SE" if step % 40 == 0 else ("DE", "FR", "Åland's")[step % 3] for step in range(size)]
    frame["currency"] = frame["country"].map({"DE": "EUR", "FR": "EUR", "SE": "SEK", "Åland's": "unknown"})
    frame["net"] = np.where(rng.random(size) < 0.2, 0, rng.normal(20, 15, size))
    frame["gross"] = (frame["net"] + rng.normal(5, 6, size)).mask(rng.random(size) < 0.1)
    frame["salary"] = rng.integers(1000, 9000, size)
    return frame


def measured(engine, frame, settings='private = ["salary"]', **options):
    cells = frame.astype(object).where(frame.notna(), None)
    engine.create(COLUMNS, [(at.to_pydatetime(), *rest) for at, *rest in cells.itertuples(index=False)])
    return engine.measure(settings, options.pop("days", DAYS), **options).profiles


def figure(details, metric, column, segment):
    return details.segment_grid[
        1 + details.figure_names.index((metric, column)), 1 + details.segment_names.index(segment)
    ]


def test_figures_of_segments_and_pairs(engine):
    frame = sales()
    for profile in measured(engine, frame):
        details, rows = profile.details, frame[frame["day"].dt.date == profile.day]
        assert details.segments == {"country": ("DE", "FR", "Åland's"), "currency": ("EUR", "unknown")}  # SE is tiny
        for segment in details.segment_names:
            part = rows[rows[segment[0]] == segment[1]]
            expected = {
                ("null_rate", "gross"): part["gross"].isna().sum(),
                ("zero_rate", "net"): (part["net"] == 0).sum(),
                ("negative_rate", "net"): (part["net"] < 0).sum(),
                ("stand_in_rate", "currency"): (part["currency"] == "unknown").sum(),
                ("magnitude", "net"): np.log(part["net"][part["net"] != 0].abs()).mean(),
                ("mean_length", "country"): part["country"].str.len().mean(),
                ("mean_offset", "day"): ((part["day"] - pd.Timestamp(profile.day)) / timedelta(1)).mean(),
            }
            assert {each: figure(details, *each, segment) for each in expected} == pytest.approx(expected, abs=0.002)
        assert figure(details, "value_mix", "currency", ("country", "DE")) == (37 * 69 + 59 * 85 + 17 * 82 + 213) % 101
        correlation, above, determines, repeats = details.pair_grid
        net, gross, country, currency = map(details.paired.index, ("net", "gross", "country", "currency"))
        ranks, both = rows[["net", "gross"]].rank(method="min"), rows.dropna()
        assert correlation[net, gross] == pytest.approx(ranks["net"].corr(ranks["gross"]), abs=0.002)
        assert above[net, gross] == pytest.approx(1000 * (both["net"] > both["gross"]).mean(), abs=0.51)
        assert determines[country, currency] == 1 and determines[country, gross] < 0.5
        alike = ranks["gross"].groupby(rows["net"])  # the rows of no net value, and others that stand alone
        freedom = (alike.count() - 1).clip(lower=0).sum()
        within = ((ranks["gross"] - alike.transform("mean")) ** 2).sum() / freedom
        assert repeats[net, gross] == freedom
        assert determines[net, gross] == pytest.approx(1 - within / ranks["gross"].var(), abs=0.002)
        assert [each for each in details.figure_names if each[1] == "salary"] == [("null_rate", "salary")]
        assert "salary" not in details.paired
    if engine.scans_once:
        [statement] = {sql for sql in engine.server.statements if "healthlib_sample" in sql or "top_values" in sql}
        assert "healthlib_sample" in statement and "top_values" in statement


def test_nothing_explains_a_text_id(engine):
    frame = sales().assign(currency=[f"order-{number}" for number in range(160)], salary=1)
    for profile in measured(engine, frame):
        paired, determines = profile.details.paired, profile.details.pair_grid[2]
        assert "country" in paired
        assert "currency" not in paired or determines[paired.index("country"), paired.index("currency")] < 0.5


def test_values_that_turn_out_to_be_personal_make_no_segments(engine):
    frame = sales().assign(currency=lambda rows: rows["country"].map(lambda each: f"{each[-1]}x@example.com".lower()))
    for profile in measured(engine, frame, 'segments = ["currency", "country"]'):
        assert list(profile.details.segments) == ["country"]
        assert "currency" not in profile.details.paired and "example.com" not in repr(profile)


def test_a_table_without_a_time_column(engine):
    [profile] = measured(engine, sales(), days=DayRange(day(0), day(0)), time_column=None)
    assert profile.details.segment_grid[0, 0] == 160 and profile.hours is None


def test_a_large_day_is_sampled_alike_alone_and_among_others(project):
    project.watch(orders([20_000, 500, 30_000]))
    with open_source(project) as source:
        together = Profiler(source).measure(DayRange(day(0), day(2)), NOW).profiles
        [alone] = Profiler(source).measure(DayRange(day(2), day(2)), NOW, together[:2]).profiles
    assert alone.details == together[2].details
    sizes = [each.details.segment_grid[0, 0] for each in together]
    assert sizes[1] == 500 and sizes[::2] == pytest.approx([SEGMENT_ROWS] * 2, rel=0.1)


def test_named_segments(project):
    def run(segments):
        project.watch(orders([100]), f"segments = {segments}")
        with open_source(project) as source:
            profiler = Profiler(source)
            return profiler.measure(DayRange(day(0), day(0)), NOW).profiles[0].details.segments, profiler.unknown_names

    assert run([]) == ({}, {})
    assert "Did you mean" in run(["chanel"])[1]["chanel"]
    assert "email is private" in run(["email"])[1]["email"]
