"""Living with a table of weeks or longer periods: measuring, judging, labels, checks and wording."""

import re
from datetime import date, timedelta

import pandas as pd
import pytest

import healthlib
from tests.support.shapes import mart

pytestmark = pytest.mark.full

TODAY = date(2026, 6, 10)
DAYS = re.compile(r".*(?<![-\w=/])(?:days?|daily|yesterday)\b.*", re.IGNORECASE)
KINDS = {"weeks": ("W-SUN", "start"), "weeks to Friday": ("W-FRI", "end"), "months": ("M", "end")}
LONG_KINDS = {"quarters": ("Q", "start"), "fiscal quarters": ("Q-JAN", "end"), "years": ("Y", "start")}
NOUNS = {"W": "week", "M": "month", "Q": "quarter", "Y": "year"}


def at(day):
    return "--now", f"{day}T06:00:00Z"


class Mart:
    """Period 0 is the one in progress on TODAY."""

    def __init__(self, project, frequency, dated):
        self.project, self.frequency, self.dated = project, frequency, dated
        self.noun = NOUNS[frequency[0]]

    def first(self, number):
        return (pd.Period(TODAY, self.frequency) + number).start_time.date()

    def load(self, last, past=20, name="sales", **changes):
        """The periods up to `last`. Each change is a function of a column, applied to period `last`."""
        frame = mart(self.frequency, self.first(last + 1), past + last + 1, self.dated)
        for column, change in changes.items():
            frame[column] = frame[column].mask(frame.period == frame.period.max(), change(frame[column]))
        self.project.save(frame, name)
        return frame

    def add(self, extra="", past=20):
        self.load(-1, past)
        outcome = self.project.run("add", self.project.folder / "sales.parquet", *at(TODAY))
        assert outcome.code == 0, outcome.text
        self.project.configure(self.project.path.read_text() + extra)
        return outcome

    def alert(self, last, later=0):
        return self.project.run("alert", "--json", *at(self.first(last + 1) + timedelta(later)))


@pytest.fixture(params=KINDS)
def sales(request, project, webhook):
    return Mart(project, *(KINDS | LONG_KINDS)[request.param])


@pytest.fixture
def monthly(project, webhook):
    return Mart(project, "M", "start")


def found(outcome):
    return {(each["day"], each["check"], each["column"]) for each in outcome.json["findings"]}


@pytest.mark.parametrize(
    ("frequency", "dated", "kind"),
    [("W-SAT", "end", "date"), ("Q-JAN", "end", "date"), ("Y", "start", "instant")],
)
def test_every_engine_measures_and_judges_periods(engine, project, frequency, dated, kind):
    frame = mart(frequency, TODAY, 10, dated, groups=3, in_progress=True)
    starts = pd.to_datetime(frame.period).dt.to_period(frequency).dt.start_time.dt.date
    last = sorted(set(starts))[-2]
    frame["revenue"] = frame.revenue.mask(starts == last, frame.revenue * 100).mask(frame.index == 4)
    times = frame.period if kind == "date" else pd.to_datetime(frame.period).dt.tz_localize("Europe/Berlin")
    rows = frame.assign(period=times).astype(object).where(frame.notna(), None).itertuples(index=False)
    engine.create({"period": kind, "country": "text", "sold": "int", "revenue": "float"}, list(rows), "sales")
    added = engine.add("sales", "--json", *at(TODAY), top='timezone = "Europe/Berlin"')
    assert (added.code, added.json["tables"][0]["period"]) == (0, NOUNS[frequency[0]]), added.text
    stored = [row for row in project.run("history", "--json").json if row["column_name"] == "revenue"]
    expected = frame[starts <= last].groupby(starts).revenue.agg(["size", "count", "max"])
    assert {row["partition_date"]: (row["num_rows"], float(row["max_value"])) for row in stored} == {
        str(day): (each["size"], pytest.approx(each["max"])) for day, each in expected.iterrows()
    }
    assert (str(last), "auto", "revenue") in found(project.run("alert", "--json", *at(TODAY)))
    engine.replace(
        [row for row, start in zip(engine.rows["sales"], starts, strict=True) if start == max(starts)], "sales"
    )
    assert project.run("alert", *at(TODAY + timedelta(1))).code == 1


@pytest.mark.parametrize("sales", [*KINDS, *LONG_KINDS], indirect=True)
def test_healthy_periods_are_quiet_and_a_fault_is_told_labelled_and_replayed(sales, project, webhook):
    said = [sales.add().out.partition("Next:")[0].partition("judged once")[2].partition("\n")[2]]
    for last in (0, 1):
        sales.load(last)
        assert [sales.alert(last, later).code for later in (0, 5)] == [0, 0]
    sales.load(2, revenue=lambda each: each * 100)
    bad, inside = str(sales.first(2)), sales.first(2) + timedelta(3)
    assert found(sales.alert(2)) == {(bad, "auto", "revenue")}
    now = at(sales.first(3))
    assert found(project.run("backtest", "--json", *now)) == {(bad, "auto", "revenue")}
    said += [project.run("backtest", *now).out, project.run("profile", *now).out, project.run("suggest", *now).out]
    said += [project.run("backtest", "--table", "sales", "--metric", "row_count", "--sweep", *now).out]
    said += [project.run("label", "expected", "--table", "sales", "--day", inside, *now).out]
    assert sales.alert(2, 1).code == 0
    assert [title.partition(" ")[2] for title in webhook.titles] == ["is unwell", "is fine again"]
    assert not (lines := DAYS.findall("\n".join([*said, *webhook.texts]))), "\n".join(lines)
    rows = project.run("history", "--json", "--from", inside, "--to", inside + timedelta(1)).json
    assert {row["partition_date"] for row in rows} == {bad}


def test_a_late_period_is_a_finding_until_it_comes(sales, webhook):
    sales.add()
    waited = 14 if sales.noun == "month" else 6  # the month before had come by the 10th
    late = sales.alert(0, waited)
    assert (late.code, found(late)) == (1, {(str(sales.first(0)), "auto", None)})
    sales.load(0)
    assert sales.alert(0, waited).code == 0
    assert webhook.titles[-1] == "sales has recovered"


@pytest.mark.parametrize(("sales", "waited", "late"), [("quarters", 35, 45), ("years", 150, 170)], indirect=["sales"])
def test_a_longer_period_is_waited_for_longer(sales, waited, late):
    sales.add()
    assert [sales.alert(0, later).code for later in (waited, late)] == [0, 1]


def test_fortnights_are_measured_from_the_anchor_that_add_writes(project):
    paydays = pd.date_range(end="2026-05-29", periods=12, freq="14D")
    frame = pd.DataFrame({"period_end": paydays.date, "hours": range(800, 812)})
    project.save(pd.concat([frame.assign(team=team) for team in "abc"]), "shifts")
    assert project.run("add", project.folder / "shifts.parquet", *at(TODAY)).code == 0
    assert 'period = "2 weeks"\nperiod_start = 2026-05-30\n' in project.path.read_text()
    stored = [row for row in project.run("history", "--json").json if row["column_name"] == "hours"]
    assert {row["partition_date"]: int(row["max_value"]) for row in stored} == {
        str(day - timedelta(13)): hours for day, hours in zip(frame.period_end, frame.hours, strict=True)
    }
    assert [project.run("alert", *at(day)).code for day in ("2026-06-12", "2026-06-24", "2026-06-26")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("firsts", "stray"),
    [
        (
            {
                f"{year}-w{week:02}": date.fromisocalendar(year, week, 1)
                for year, week in [(2020, 52), (2020, 53), (2021, 1)]
            },
            "W53",
        ),
        ({"2025Q3": date(2025, 7, 1), "Q4 2025": date(2025, 10, 1), "2026-q1": date(2026, 1, 1)}, "2025"),
        ({str(year): date(year, 1, 1) for year in (2023, 2024, 2025)}, "Total"),
    ],
)
def test_a_named_period_is_stored_under_its_first_day(project, firsts, stray):
    path = project.folder / "sales.csv"
    path.write_text("period,sold\n" + "".join(f"{name},{number}\n" for number, name in enumerate([*firsts, stray])))
    assert project.run("add", path, *at(TODAY)).code == 0
    stored = [row for row in project.run("history", "--json").json if row["column_name"] == "sold"]
    assert {row["partition_date"]: int(row["max_value"]) for row in stored} == {
        str(day): number for number, day in enumerate(firsts.values())
    }


def test_a_month_that_comes_very_late_and_large_has_arrived_and_not_settled(monthly, project, webhook):
    monthly.add()
    assert monthly.alert(0, 14).code == 1
    frame = monthly.load(0)
    more = frame[frame.period == frame.period.max()]
    project.save(pd.concat([frame, more.assign(country=more.country + "2")]), "sales")
    assert monthly.alert(0, 16).code == 0
    assert (webhook.titles[-1], "Its data has arrived." in webhook.texts[-1]) == ("sales has recovered", True)


def test_a_late_month_that_follows_a_busy_one_has_arrived(monthly, project, webhook):
    monthly.add()
    busy = monthly.load(1)
    is_busy = busy.period.astype(str) >= str(monthly.first(0))
    busy.loc[busy[is_busy].groupby("period").tail(1).index, "revenue"] *= 2.5
    project.save(busy[busy.period < busy.period.max()], "sales")
    assert [monthly.alert(0, 5).code, monthly.alert(0, 10).code, monthly.alert(1, 9).code] == [1, 0, 1]
    project.save(busy, "sales")
    assert monthly.alert(1, 12).code == 0
    assert webhook.titles == [
        f"sales {verb}" for verb in ("is unwell", "has only a warning now", "is late", "has recovered")
    ]


def test_a_short_history_is_learning_and_still_guarded(monthly):
    assert "Learning, 3 of 6 months" in monthly.add(past=3).out
    monthly.load(0, past=3, revenue=lambda each: None)
    assert (str(monthly.first(0)), "auto", "revenue") in found(monthly.alert(0))


@pytest.mark.parametrize(("groups", "past"), [(1, 2), (1, 24), (5, 24), (1000, 8)])
def test_a_mart_of_any_size_is_guarded(project, groups, past):
    frame = mart("M", TODAY, past, groups=groups)
    last, revenue = frame.period == frame.period.max(), frame.revenue
    faults = {"cents": revenue * 100, "thousands": revenue / 1000, "empty": revenue * float("nan"), "zero": revenue * 0}
    project.save(frame.assign(**{name: revenue.mask(last, each) for name, each in faults.items()}), "sales")
    outcome = project.run("add", project.folder / "sales.parquet", "--json", *at(TODAY))
    assert found(outcome) == {("2026-05-01", "auto", name) for name in faults}


def test_a_mart_of_one_row_a_week_is_late_too(project):
    project.save(mart("W-SUN", TODAY, 30, groups=1), "sales")
    assert project.run("add", project.folder / "sales.parquet", *at(TODAY)).code == 0
    assert found(project.run("alert", "--json", *at(TODAY + timedelta(10)))) == {("2026-06-08", "auto", None)}


def test_a_mart_that_lacks_one_of_its_few_rows(monthly, project):
    monthly.add()
    project.save(monthly.load(0)[:-1], "sales")
    assert "There was no row with country = 'PT'." in [each["message"] for each in monthly.alert(0).json["findings"]]


def test_a_query_is_asked_about_each_period(sales, project):
    query = "select sum(sold) from sales where period >= cast(:day_start as date) and period < cast(:day_end as date)"
    sales.add(f'\n[[checks]]\nname = "sold"\ntable = "sales"\nsql = "{query}"\nalert_if = "< 0"\n', past=8)
    frame = sales.load(0, past=8, sold=lambda each: -each)
    assert (str(sales.first(0)), "sold", None) in found(sales.alert(0))
    with_clock = healthlib.open_project(project.path, now=at(sales.first(1))[1])
    series = with_clock.series("sales", metric="sql", check="sold", first=sales.first(-8)).dropna(subset="value")
    assert list(series.value) == list(frame.groupby("period").sold.sum())
    assert list(series.day.dt.date) == [sales.first(number) for number in range(-8, 1)]


def test_two_marts_are_compared_by_period(monthly, project):
    monthly.load(0, name="raw")
    raw = '[tables.raw]\nfile = "raw.parquet"\ntime_column = "period"\nperiod = "month"\n'
    monthly.add(f'auto = false\n{raw}[[compare]]\nsource = "raw"\ntarget = "sales"\n')
    frame = monthly.load(0)
    assert monthly.alert(0).code == 0
    project.save(frame[:-2], "sales")
    assert {each["day"] for each in monthly.alert(0, 1).json["findings"]} == {str(monthly.first(0))}


def test_a_due_time_asks_for_the_last_period_and_not_for_yesterday(sales):
    sales.add('due = "05:00"\n')
    sales.load(0)
    assert [sales.alert(0, later).code for later in (0, 3, 6)] == [0, 0, 0]
    assert sales.alert(1, 6).code == 1


def test_an_age_is_counted_from_the_end_of_the_newest_period(sales):
    sales.add(f'max_age = "{35 if sales.noun == "month" else 9}d"\nauto = false\n')
    sales.load(0)
    assert [sales.alert(*when).code for when in ((0, 0), (0, 6), (1, 0), (1, 6))] == [0, 0, 0, 1]
