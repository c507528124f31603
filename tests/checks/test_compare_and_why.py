"""A target against its source, and the segment that holds a change."""

import numpy as np
import pytest

from healthlib.model.days import DayRange
from healthlib.tasks import judging
from healthlib.tasks.why import why
from tests.support.project import day, morning_after, orders

UNEVEN = np.random.default_rng(3).integers(600, 1400, 31).tolist()


def compared(project, source, target, extra="", number=30):
    project.save(source, "raw")
    raw = '[tables.raw]\nfile = "raw.parquet"\ntime_column = "day"'
    project.watch(target, f'{raw}\n[[compare]]\nsource = "raw"\ntarget = "orders"\n{extra}')
    project.run("profile", "--now", morning_after(number))
    return project.run("backtest", "--json")


def test_a_loss_that_each_table_hides_shows_between_them(project):
    source = orders(UNEVEN)
    lost = (source.id % 50 == 0) | ((source.day == day(30)) & (source.id % 10 == 1))
    findings = compared(project, source, source[~lost]).json["findings"]
    assert {(each["table"], each["day"], each["check"]) for each in findings} == {("orders", str(day(30)), "compare")}
    assert findings[0]["metric"] == "row_count"
    assert f"against {UNEVEN[30]:,} in raw" in findings[0]["message"]
    assert findings[0]["expected"] == pytest.approx(0.98 * UNEVEN[30], rel=0.005)
    roles = {each["table_full_name"]: each["table_type"] for each in project.run("history", "--json").json}
    assert roles == {"raw.parquet": "source", "orders.parquet": "target"}


def test_an_aggregation_is_held_to_its_usual_relation_through_a_mapping(project):
    source = orders(UNEVEN)
    target = source.groupby(["day", "channel"], as_index=False).agg(revenue=("amount", "sum"))
    mapping = 'columns = { amount = "revenue" }'
    assert compared(project, source, target, mapping).json["findings"] == []
    target.loc[target.day == day(30), "revenue"] *= 0.9
    [finding] = compared(project, source, target, mapping).json["findings"]
    assert (finding["column"], finding["metric"], finding["check"]) == ("revenue", "sum", "compare")


@pytest.mark.parametrize(("tolerance", "fires"), [("2%", False), ("0.5%", True)])
def test_a_stated_tolerance_applies_from_the_first_day(project, tolerance, fires):
    source = orders([1000])[["day", "id"]]
    assert bool(compared(project, source, source[10:], f'tolerance = "{tolerance}"', 0).json["findings"]) is fires


def test_a_wrong_mapping_is_an_error(project):
    outcome = compared(project, orders([9]), orders([9]), 'columns = { amont = "amount" }', 0)
    assert outcome.code == 2
    assert "Did you mean 'amount'?" in outcome.err


def test_the_segment_of_new_nulls_is_named_on_every_engine(engine, webhook):
    frame = orders([120] * 16)[["day", "channel", "amount"]]
    today = frame.day == day(15)
    in_ios, stray = today & (frame.channel == "ios"), today & (frame.channel == "web")
    frame.loc[[*frame.index[in_ios], *frame.index[stray][:2]], "amount"] = None
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    engine.create({"day": "date", "channel": "text", "amount": "float"}, rows)
    engine.configure()
    assert engine.project.alert(15).code == 1
    assert f"Why: {in_ios.sum() / (in_ios.sum() + 2):.0%} of the new nulls have channel = ios" in webhook.texts[0]


def explained(project, frame):
    project.watch(frame)
    project.run("profile", "--now", morning_after(21))
    monitor = project.monitor(morning_after(21))
    return why(monitor, judging.judge(monitor, "orders", DayRange(day(21), day(21))).findings()[0]).headline


def test_missing_rows_and_changed_amounts_are_traced_to_their_segment(project):
    frame = orders([1000] * 22)
    android = (frame.day == day(21)) & (frame.channel == "android")
    assert "missing rows have channel = android" in explained(project, frame[~android])
    frame.loc[android, "amount"] *= 100
    assert "of the change is in rows with channel = android" in explained(project, frame)


def test_it_says_so_when_no_segment_stands_out(project):
    frame = orders([1000] * 22)
    frame.loc[(frame.day == day(21)) & (frame.id % 2 == 0), "amount"] = None
    assert explained(project, frame).startswith("No segment stands out")


def test_a_failed_join_blames_no_bystander(project):
    frame = orders([400] * 22)
    product = frame.id * 7 % 200
    frame = frame.assign(category=(product % 5).astype(str) + "c", brand=(product % 3).astype(str) + "b")
    frame = frame.assign(quantity=np.where((product < 100) & (frame.id % 3 > 0) | (frame.id % 4 == 0), 1, 2))
    frame.loc[(frame.day == day(21)) & (product < 100), ["category", "brand"]] = None
    assert explained(project, frame) == "No segment stands out."


def test_what_a_target_lacks_is_traced_against_its_source(project):
    source = orders(UNEVEN)
    compared(project, source, source[(source.day < day(30)) | (source.channel != "android")])
    monitor = project.monitor(morning_after(30))
    findings = judging.judge(monitor, "orders", DayRange(day(30), day(30))).findings()
    [finding] = (each for each in findings if (each.check, each.metric) == ("compare", "row_count"))
    assert why(monitor, finding).headline.startswith("100% of the missing rows have channel = android")
