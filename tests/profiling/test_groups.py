"""The groups of a mart, against pandas."""

import numpy as np
import pandas as pd
import pytest

from healthlib.model.days import DayRange
from healthlib.privacy.names import may_name_people
from healthlib.profiling.groups.query import GroupsQuery
from healthlib.profiling.profiler import Profiler
from tests.support.engines import NOW, open_source
from tests.support.marts import revenue
from tests.support.project import day, orders

DAYS = DayRange(day(0), day(4))


def groups_of(project, rows, settings=""):
    project.watch(rows.drop(columns="n", errors="ignore"), settings)
    with open_source(project) as source:
        latest = Profiler(source).measure(DAYS, NOW).profiles[-1]
    return latest.details and latest.details.groups


def test_sums_of_each_group(engine):
    rows = revenue(4, 3, ("l'eau", "thé")).assign(shelf=lambda rows: rows.index % 2 + 1)[
        ["day", "store", "shelf", "revenue"]
    ]
    rows.loc[7, "revenue"] = np.nan
    cells = rows.astype(object).where(rows.notna(), None)
    engine.create(
        {"day": "date", "store": "text", "shelf": "int", "revenue": "float"}, cells.itertuples(index=False, name=None)
    )
    for profile in engine.measure("", DAYS).profiles:
        own, groups = rows[rows.day == profile.day], profile.details.groups
        assert (groups.by, groups.names) == (
            ("store", "shelf"),
            list(zip(own.store, own.shelf.astype(str), strict=True)),
        )
        assert np.array(groups.sums["revenue"], float) == pytest.approx(own.revenue.to_numpy(), rel=1e-3, nan_ok=True)


def test_the_fewest_columns_tell_the_rows_apart_and_only_measures_are_summed(project):
    rows = revenue(4, 12, ("tea", "coffee"))
    number = rows.store.str[6:].astype(int)
    rows = rows.assign(
        region=np.where(number < 5, "north", "south"), latitude=number * 1.5, id=rows.index, weekday=rows.n
    )
    groups = groups_of(project, rows)
    assert (groups.by, list(groups.sums)) == (("store", "product"), ["revenue"])


def test_whole_numbers_name_groups_too(project):
    rows = revenue(4, 150)
    assert groups_of(project, rows.assign(store=1000 + rows.store.str[6:].astype(int))).by == ("store",)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (orders([50] * 5), ""),
        (orders([50] * 5).assign(id=lambda rows: "order " + rows.id.astype(str)), ""),
        (revenue(4, 24).assign(store=lambda rows: rows.index % 24).rename(columns={"store": "hr"}), ""),
        (revenue(4).rename(columns={"store": "emp_id"}), ""),
        (revenue(4).assign(store=lambda rows: rows.store.str.replace(" ", "") + "@example.com"), ""),
        (revenue(4), 'private = ["store"]'),
        (revenue(4), "segments = []"),
        (revenue(4, 2001), ""),
    ],
    ids=["a log", "text ids", "hours", "people", "addresses", "private", "no segments", "too many"],
)
def test_tables_that_have_none(project, rows, settings):
    assert not groups_of(project, rows, settings)


def test_a_day_that_is_measured_alone_keeps_the_groups_of_earlier_ones_though_it_is_doubled(project):
    rows = revenue(4).drop(columns="n")
    project.watch(pd.concat([rows, rows[rows.day == day(4)]]))
    with open_source(project) as source:
        earlier = Profiler(source).measure(DayRange(day(0), day(3)), NOW).profiles
        [profile] = Profiler(source).measure(DayRange(day(4), day(4)), NOW, earlier).profiles
        planned = [len(Profiler(source, known).queries(DAYS)) for known in ((), earlier)]
    assert profile.details.groups.sums["revenue"] == pytest.approx(2 * rows.revenue.tail(6).to_numpy(), rel=1e-3)
    assert planned[1] == planned[0] + 1


def test_an_id_stands_for_people_unless_it_is_a_thing_s():
    people = "customer_id staff_id uid id customerId user_pseudo_id customer_hash rider_fk worker patient_code custid"
    people += " customercode emp_code device_id user_device_id host_id"
    things = "store_id StoreID product_key sku country customer_type customer_segment_id branch_no region_code paid"
    things += " device iso_code restaurant_id"
    assert [name for name in f"{people} {things}".split() if may_name_people(name)] == people.split()


@pytest.mark.parametrize("is_mart", [True, False])
def test_a_week_shows_whether_the_other_days_are_worth_reading(project, monkeypatch, is_mart):
    rows = revenue(29)
    project.watch(rows.assign(store=rows.store if is_mart else "order " + rows.index.astype(str)).drop(columns="n"))
    read, spans = GroupsQuery.read, []
    monkeypatch.setattr(GroupsQuery, "read", lambda query, found: spans.append(query.base.days) or read(query, found))
    with open_source(project) as source:
        profiles = Profiler(source).measure(DayRange(day(0), day(29)), NOW).profiles
    assert spans == [DayRange(day(23), day(29)), DayRange(day(0), day(22))][: 1 + is_mart]
    assert {bool(profile.details and profile.details.groups) for profile in profiles} == {is_mart}


def test_a_mart_that_is_added_while_its_days_are_doubled(project):
    rows = revenue(29)
    project.watch(pd.concat([rows, rows[rows.n > 24]]).drop(columns="n"))
    with open_source(project) as source:
        profiles = Profiler(source).measure(DayRange(day(0), day(29)), NOW).profiles
    assert [len(profile.details.groups.names) for profile in profiles] == [6] * 30
