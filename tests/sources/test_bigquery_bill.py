"""What runs are billed and how they share the cap, on a mock that bills as Google documents it."""

import pytest

from healthlib.incidents.state import FACTS, state_of
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Spend
from healthlib.model.verdicts import Status
from healthlib.sources.bigquery.versions import Address, version_of
from healthlib.tasks import judging, status
from healthlib.tasks.profile import measuring, pricing
from tests.support.mock_bigquery import MockBigQuery, millis
from tests.support.mock_warehouse import EVERYTHING, SIZE, Estate, orders_of
from tests.support.project import START, day

pytestmark = pytest.mark.full

HOURS = 0, 1, 6, 7  # at the others, a run finds what it does at 1 or at 7
CHECK = EVERYTHING[EVERYTHING.index("[[checks]]") :]


@pytest.fixture
def mock(monkeypatch):
    """Without zetasql, which would take longer than all else here."""
    with MockBigQuery() as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        yield server


def watched(mock, tmp_path, count=1, days=3, **options):
    estate = Estate(mock, tmp_path, count, START, **options)
    estate.load(days)
    estate.catch_up()
    estate.warehouse.forget()
    return estate


def stored(estate, name="t0"):
    return [(each.day - START).days for each in estate.monitor().history.get(DayProfile, name) if each.row_count]


def test_hourly_runs_with_every_check_pay_little_more_than_what_arrives(mock, tmp_path):
    estate = watched(mock, tmp_path, days=6)
    month, warehouse = estate.month(), estate.warehouse
    for _ in range(2):
        idle = estate.live(HOURS)[-1]
    assert [each.bytes_billed for each in (*idle, *estate.profile(23))] == [0] * 4
    assert set(warehouse.billed_by_kind()) == {"metadata", "profiles", "keys", "references", "freshness", "sql checks"}
    assert warehouse.arrived < warehouse.billed < 1.5 * warehouse.arrived
    spent = estate.monitor().history.get(Spend, days=DayRange(day(7), day(8)))
    assert sum(each.bytes_billed for each in spent) == warehouse.billed
    assert month.daily == month.hourly == pytest.approx(15 * warehouse.billed, rel=0.25)


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"settings": 'where = "amount > 1"'}, 1.1),
        ({"settings": 'key = "id"', "by": "_PARTITIONTIME", "time_column": "at"}, 1.5),
        ({"settings": "", "time_column": "at", "by": "at", "top": 'timezone = "Asia/Tokyo"'}, 3.1),
    ],
)
def test_other_layouts_pay_only_after_a_load(mock, tmp_path, options, most):
    estate = watched(mock, tmp_path, **options)
    estate.live(HOURS)
    estate.warehouse.forget()
    assert estate.live(HOURS)[-1][0].bytes_billed == 0
    assert SIZE <= estate.warehouse.billed < most * SIZE
    assert stored(estate)[:5] == list(range(5))


def test_a_view_is_read_when_its_table_has_changed_and_its_older_days_once_a_day(mock, tmp_path):
    estate = Estate(mock, tmp_path, 1, START, "")
    estate.warehouse.create_view("v", "t0")
    estate.path.write_text(estate.path.read_text().replace("shop.t0", "shop.v"))
    estate.load(4)
    estate.catch_up()
    assert [round(each.bytes_billed / SIZE) for [each] in estate.live((0, 6, 7))] == [3, 0]
    estate.warehouse.load("t0", day(3), orders_of(day(3), 0, size=200), SIZE, estate.at(8))
    assert [round(estate.profile(*at)[0].bytes_billed / SIZE) for at in ((8, 0), (0, 1), (1, 1))] == [0, 2, 0]
    assert estate.monitor().history.get(DayProfile)[3].row_count < 250


def test_a_partition_is_read_again_if_it_changed_or_is_streamed_into(mock, tmp_path):
    estate = watched(mock, tmp_path, days=6, settings=CHECK)
    for number in (0, 4):
        rows = orders_of(day(number), 0).assign(amount=-1.0)
        estate.warehouse.load("t0", day(number), rows, SIZE, estate.at(8))
    assert round(estate.profile(8)[0].bytes_billed / SIZE) == 2
    findings = judging.judge(estate.monitor(8), "t0", DayRange(day(3), day(5))).findings()
    assert [each.day for each in findings if each.check == "refunds"] == [day(4)]
    mock.tables["p.shop.t0"]["streamingBuffer"] = {"oldestEntryTime": millis(estate.at(23, -1))}
    assert [round(estate.profile(hour)[0].bytes_billed / SIZE) for hour in (9, 10)] == [1, 1]
    mock.tables["p.shop.t0"]["streamingBuffer"] = {"oldestEntryTime": millis(estate.at(10))}
    assert [round(estate.profile(hour)[0].bytes_billed / SIZE) for hour in (11, 12)] == [1, 0]


def test_a_table_that_is_rebuilt_pays_for_a_few_old_days_once_a_day(mock, tmp_path):
    estate = watched(mock, tmp_path, days=12, settings="")
    for number in range(12):
        estate.warehouse.load("t0", day(number), orders_of(day(number), 0), SIZE, estate.at(8))
    billed = [round(estate.profile(*at)[0].bytes_billed / SIZE) for at in ((8, 0), (9, 0), (0, 1), (1, 1))]
    assert billed == [3, 0, 3, 0]


@pytest.mark.parametrize(
    ("condition", "runs"),
    [("amount < 0", 0), ("day = current_date()", 0), ("`at` > current_timestamp()", 1), ("shop.f(id)", 1)],
)
def test_a_sql_check_is_sent_again_unless_its_result_must_be_the_same(mock, tmp_path, condition, runs):
    mock.answer("count(*)", "n INT64", [[0]])
    estate = watched(
        mock, tmp_path, settings="profile = false\n" + CHECK.replace("day = :day and amount < 0", condition)
    )
    estate.profile(8)
    assert len(mock.ran) == runs
    estate.load()
    estate.profile(8)
    assert len(mock.ran) == runs + 1


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("with orders as (select * from orders) select count(*) from orders", ["orders"]),
        ("with a as (select * from b), b as (select * from a) select count(*) from b", ["b"]),
        ("select (with a as (select 1 as x) select x from a) from a", ["a"]),
        ("with a as (select * from shop.b) select count(*) from a where x in (select x from a)", ["b"]),
    ],
)
def test_a_subquery_that_is_named_like_a_table_does_not_hide_it(sql, names):
    asked = []
    assert version_of(sql, Address("p", "shop", "t"), None, None, lambda each: asked.append(each.name) or "same")
    assert asked == names


def test_after_a_weeks_outage_the_newest_days_come_first_and_the_rest_are_judged_as_they_come(mock, tmp_path):
    estate = watched(mock, tmp_path, 2, 16, settings=CHECK, top='max_bytes = "200GB"')
    estate.path.write_text(estate.path.read_text().replace("200GB", "22GB"))
    estate.alert(9)
    estate.load()
    estate.load(broken=["t1"])  # day 17
    estate.load(6)
    first = estate.alert(7)
    assert [stored(estate, name)[-4:] for name in estate.names] == [[15, 21, 22, 23]] * 2
    assert (first.exit_code, [each.health for each in first.judged.summaries]) == (0, [status.Health.WARNING] * 2)
    assert "Not measured yet: 2026-03-18 to 2026-03-22" in first.judged.summaries[0].reason
    assert [first.judged.summaries[0].strip.get(day(number)) for number in (20, 21)] == [None, Status.OK]
    later = [estate.alert(hour) for hour in (8, 9, 10)]
    told = [(x.table, x.day, x.column) for each in later for event in each.judged.events for x in event.missed]
    assert set(told) == {("t1", day(17), "coupon")} and len(told) == len(set(told))
    assert [stored(estate, name)[-9:] for name in estate.names] == [list(range(15, 24))] * 2
    assert later[-1].judged.summaries[0].health is status.Health.OK
    assert all(sum(each.bytes_billed for each in report.profiled) <= 22e9 for report in (first, *later))
    assert estate.warehouse.billed < 1.2 * estate.warehouse.arrived


def test_a_backlog_that_a_daily_job_cannot_end_says_so(mock, tmp_path):
    estate = watched(mock, tmp_path, 1, 16, top='max_bytes = "200GB"')
    estate.alert(9)
    estate.load()
    cost = max(each.bytes_billed for each in estate.alert(9).profiled)
    estate.path.write_text(estate.path.read_text().replace('"200GB"', f'"{int(cost * 1.8 / 1e6)}MB"'))
    estate.load(4)
    assert "a daily job cannot catch up" in str([each.state.notes for each in estate.alert(7).profiled])
    assert "the next runs catch up" in str([each.state.notes for each in estate.alert(8).profiled])


def test_tables_whose_newest_days_do_not_all_fit_take_turns(mock, tmp_path):
    estate = watched(mock, tmp_path, 3, settings="")
    estate.path.write_text('max_bytes = "6GB"' + estate.path.read_text())
    refused = []
    for _ in range(2):
        estate.load()
        [name] = [each.table for each in estate.profile(7) if "max_bytes" in str(each.errors)]
        refused.append(name)
    assert refused[0] != refused[1]


def test_a_large_table_is_backfilled_only_as_far_as_learning_takes(mock, tmp_path):
    estate = Estate(mock, tmp_path, 2, START, "", top='max_bytes = "40GB"')
    for number in range(30):
        estate.day = day(number + 1)
        for name, size in (("t0", SIZE), ("t1", 10**8)):
            estate.warehouse.load(name, day(number), orders_of(day(number), 0, size=50), size, estate.at(6))
    large, _ = estate.profile(6)
    assert "history begins on 2026-03-17" in " ".join(large.state.notes) and stored(estate, "t1") == list(range(30))
    assert (estate.catch_up(), stored(estate)) == (1, list(range(15, 30)))
    measuring.profile(estate.monitor(9), ["t0"], day(10), day(14))
    assert stored(estate) == list(range(10, 30)) and estate.profile(10)[0].bytes_billed == 0


def test_a_dry_run_prices_all_that_the_run_sends(mock, tmp_path, project):
    estate = Estate(mock, tmp_path, 1, START)
    estate.load(6)
    planned = list(pricing.plan(estate.monitor()))
    said = project.run("config", "check", "--now", estate.at(7)).out
    assert mock.ran == [] and f"cost: {estate.month()}" in said and "A month will be billed about 1" in said
    estate.profile(7)
    assert sum(each.bytes for each in planned) == pytest.approx(estate.warehouse.billed, rel=0.01)
    assert list(pricing.plan(estate.monitor(8))) == []


def protect_the_note(mock):
    for field in mock.tables["p.shop.t0"]["schema"]["fields"][-2:]:
        field["policyTags"] = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
    denial = 'Access Denied: User does not have permission to access policy tag "a : b" on column p.shop.t0.note.'
    mock.refuse = lambda sql: ("accessDenied", denial) if "`note`" in sql else None


def test_a_column_under_a_policy_tag_is_left_out_with_a_note(mock, tmp_path):
    estate = Estate(mock, tmp_path, 1, START, 'key = "id"')
    protect_the_note(mock)
    estate.warehouse.create_view("v", "t0")
    estate.path.write_text(estate.path.read_text() + '[tables.v]\nsource = "s"\ntable = "shop.v"\ntime_column = "day"')
    estate.load(2)
    for result in estate.profile(7):
        assert result.errors == [] and "policy tag protects them: note." in result.state.notes[0]
        last = estate.monitor().history.get(DayProfile, result.table)[-1]
        assert (last.columns[-1].name, last.metrics["repeated_rows"]) == ("coupon", 0)


def test_a_watched_column_that_gets_a_policy_tag_is_not_gone_and_keeps_its_figures(mock, tmp_path):
    rule = '[[checks]]\ntable = "t0"\nname = "noted"\ncolumn = "note"\nmetric = "null_rate"\nalert_if = "> 0.5"'
    estate = watched(mock, tmp_path, days=2, settings=f'columns = ["id", "note"]\n{rule}')
    protect_the_note(mock)
    estate.warehouse.load("t0", day(1), orders_of(day(1), 0), SIZE, estate.at(8))
    estate.load()
    [result] = estate.profile(7)
    assert result.errors == [] and "policy tag protects them: note." in result.state.notes[0]
    judged = judging.judge(estate.monitor(), "t0", DayRange(day(1), day(2)))
    assert (judged.findings(), [(each.check, each.day) for each in judged.errors()]) == ([], [("noted", day(2))])
    measured = [[column.name for column in each.columns] for each in estate.monitor().history.get(DayProfile)]
    assert measured == [["id", "note"], ["id", "note"], ["id"]]
    assert estate.profile(8)[0].bytes_billed == 0


def test_add_says_what_a_month_will_cost(mock, tmp_path, project, monkeypatch):
    estate = Estate(mock, tmp_path, 1, START, "")
    estate.load(3, size=2**30)
    estate.path.unlink()
    monkeypatch.chdir(tmp_path)
    said = project.run("add", "bigquery://p/shop/t0", "--no-key", "--now", estate.at(7)).out
    # 30 loads of 1 GiB, and 10 MiB of metadata after each: 32.5 GB, or 0.0296 TiB.
    assert "A month will be billed about 32.5 GB ($0.18), whether the job runs daily or hourly." in said


def test_config_check_names_a_missing_grant_and_what_clustering_may_cost(mock, tmp_path, project):
    estate = Estate(mock, tmp_path, 1, START, "")
    estate.load(3)
    project.configure(estate.path.read_text())

    def said():
        text = project.run("config", "check", "--now", estate.at(7)).text
        return "bigquery.tables.list" in text, "A clustered table (t0)" in text

    assert said() == (False, False)
    mock.refuse = lambda sql: ("accessDenied", "Access Denied") if "INFORMATION_SCHEMA.PARTITIONS" in sql else None
    mock.tables["p.shop.t0"]["clustering"] = {"fields": ["id"]}
    assert said() == (True, True)


def test_the_repair_of_a_views_old_day_is_seen_by_an_hourly_job(mock, tmp_path):
    rule = '[[checks]]\ntable = "t0"\nname = "coupons"\ncolumn = "coupon"\nmetric = "null_rate"\nalert_if = "> 0.5"'
    estate = Estate(mock, tmp_path, 1, START, f'columns = ["coupon"]\n{rule}')
    estate.warehouse.create_view("v", "t0")
    estate.path.write_text(estate.path.read_text().replace("shop.t0", "shop.v"))
    estate.load(broken=["t0"])
    assert estate.alert(7).exit_code == 1
    estate.load(4)
    estate.alert(7)
    estate.warehouse.load("t0", day(0), orders_of(day(0), 0), SIZE, estate.at(8))
    for at in ((8, 0), (0, 1)):
        estate.profile(*at)
    assert judging.judge(estate.monitor(0, 1), "t0", DayRange(day(0), day(0))).findings() == []
    assert estate.profile(1, 1)[0].bytes_billed == 0


def damage(estate):
    return state_of(estate.monitor().history.read(FACTS), estate.monitor().config.table("t0")).damage


def test_lost_rows_are_still_told_after_an_edit_whose_first_run_fails(mock, tmp_path):
    estate = watched(mock, tmp_path, days=5, settings='columns = ["id"]')
    estate.warehouse.load("t0", day(1), orders_of(day(1), 0, size=100), SIZE, estate.at(8))
    estate.profile(8)
    [lost] = damage(estate)
    config = estate.path.read_text() + 'timezone = "Africa/Abidjan"\n'
    estate.path.write_text(config)
    spoilt(mock, estate, "invalidQuery", lambda sql, days: bool(days))
    estate.load()
    assert estate.profile(9)[0].errors
    mock.spoil = lambda sql: None
    estate.profile(10)
    assert damage(estate) == [lost]


def spoilt(mock, estate, reason, is_hit):
    """Fail the jobs that read certain days."""

    def spoil(sql):
        days = {(each - START).days for _, each, _ in estate.warehouse.cells(sql)}
        return (reason, "It failed") if is_hit(sql, days) else None

    mock.spoil = spoil


def test_a_range_that_exceeds_resources_is_split_by_days(mock, tmp_path):
    estate = Estate(mock, tmp_path, 1, START, "")
    estate.load(4)
    spoilt(mock, estate, "resourcesExceeded", lambda sql, days: len(days) > 2)
    [result] = estate.profile(7)
    assert (result.errors, result.state.notes, stored(estate)) == ([], (), [0, 1, 2, 3])
    assert estate.warehouse.billed < 1.1 * estate.warehouse.arrived


def test_a_day_or_a_column_of_a_day_that_cannot_be_read_costs_only_itself(mock, tmp_path):
    estate = Estate(mock, tmp_path, 1, START, 'columns = ["amount", "coupon"]')
    estate.load(4)
    spoilt(mock, estate, "invalidQuery", lambda sql, days: 1 in days or (2 in days and "`coupon`" in sql))
    [result] = estate.profile(7)
    profiles = estate.monitor().history.get(DayProfile)
    assert {x.day: [each.name for each in x.columns if each.error] for x in profiles} == {
        day(0): [],
        day(2): ["coupon"],
        day(3): [],
    }
    assert (result.state.error, result.state.backlog) == (None, (DayRange(day(1), day(1)),))
    mock.spoil = lambda sql: None
    estate.load()
    assert (estate.catch_up(), stored(estate)) == (1, [0, 1, 2, 3, 4])


def test_a_look_up_of_a_parents_keys_does_not_spend_the_parents_share(mock, tmp_path):
    estate = Estate(mock, tmp_path, 2, START, "", top='max_bytes = "5900MB"\nconcurrency = 1\n')
    estate.load(1)
    child = '[tables.child]\nfile = "child.csv"\ntime_column = "day"\nreferences = { note = "t1.note" }\n'
    estate.path.write_text(estate.path.read_text().replace("[tables.t0]", f"{child}[tables.t0]"))
    (tmp_path / "child.csv").write_text(f"day,note\n{START},a\n")
    estate.profile(7)
    assert stored(estate, "t0") == stored(estate, "t1") == [0]
