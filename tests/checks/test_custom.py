"""What a table's people hear of their own metrics and rules."""

import re
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from healthlib.model.profiles import DayProfile
from healthlib.tasks import drafting, tuning
from tests.support.project import day, morning_after, orders

LAST = 39
REVENUE = """
[[metrics]]
name = "Revenue"
table = "orders"
sql = "sum(amount)"
by = "channel"
"""
SHARE = """
[[metrics]]
name = "large_share"
table = "orders"
sql = "sum(case when amount > 20 then amount end) / sum(amount)"
by = "channel"
"""
ONLY_METRICS = 'ignore = ["day", "channel", "amount", "row_count"]\n'


def sales(days=LAST + 1, rows=300, seed=0):
    counts = np.random.default_rng(seed).poisson(rows, days)
    return orders(list(counts), seed)[["day", "channel", "amount"]]


def on(rows, number, channel=None):
    return (rows.day == day(number)) & (rows.channel == channel if channel else True)


def check(**keys):
    return "\n".join(["[[checks]]", 'table = "orders"', *(f"{key} = {value}" for key, value in keys.items()), ""])


def backtest(project, number=LAST):
    return project.run("backtest", "--json", "--now", morning_after(number)).json


def test_a_group_that_falls_leads_the_message_until_it_is_repaired(project, webhook):
    rows = sales(LAST + 2)
    broken = rows.assign(amount=rows.amount.mask(on(rows, LAST, "ios"), np.nan))
    project.watch(broken, REVENUE)
    assert project.alert(LAST - 1).code == 0
    assert project.alert(LAST).code == 1
    lead, second = re.findall("• (.*)", webhook.texts[0])[:2]
    assert lead.startswith("Revenue for channel = 'ios' was 0, against a usual")
    assert "amount" in second
    assert "Why: 100% of the new nulls have channel = ios" in webhook.texts[0]
    project.save(rows)
    assert project.alert(LAST + 1).code == 0
    assert webhook.titles[-1] == "orders has recovered"


def test_all_groups_moving_together_are_one_finding_and_its_figure_is_rounded(project, webhook):
    rows = sales().assign(channel=lambda rows: "c" + (rows.index % 6).astype(str))
    rows.loc[on(rows, LAST), "amount"] /= 3
    project.watch(rows, ONLY_METRICS + REVENUE)
    [finding] = project.alert(LAST, "--json").json["findings"]
    total = rows.amount[on(rows, LAST)].sum()
    assert (finding["metric"], finding["segment"], finding["value"]) == ("Revenue", None, pytest.approx(total))
    assert f"Revenue was about {round(total, -2):,.0f}, against" in webhook.texts[0]


def test_a_ratio_that_has_no_value_any_more_is_a_finding(project, webhook):
    rows = sales(LAST + 2)
    rows.loc[(rows.day >= day(LAST)) & (rows.channel == "ios"), "amount"] = 19.0
    project.watch(rows, ONLY_METRICS + SHARE)
    assert [project.alert(number).code for number in (LAST - 1, LAST, LAST + 1)] == [0, 1, 1]
    assert len(webhook.texts) == 1 and "large_share for channel = 'ios' had no value, against" in webhook.texts[0]


@pytest.mark.parametrize("seed", range(3))
def test_many_small_groups_are_quiet(project, seed):
    rows, weights = sales(90, 400, seed), 1 / np.arange(1, 41) ** 1.5
    rows["channel"] = np.random.default_rng(seed).choice(
        [f"c{at}" for at in range(40)], len(rows), p=weights / weights.sum()
    )
    counted = '[[metrics]]\nname = "orders"\ntable = "orders"\nsql = "count(*)"\nby = "channel"\n'
    project.watch(rows, ONLY_METRICS + REVENUE + SHARE + counted)
    project.run("profile", "--now", morning_after(89))
    assert len({finding["day"] for finding in backtest(project, 89)["findings"]}) <= 1


def test_each_row_of_a_mart_counts(project):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame([(day(n), c, 1000 * rng.normal(1, 0.02)) for n in range(LAST + 1) for c in "abcde"])
    rows.columns = ["day", "channel", "amount"]
    rows.loc[on(rows, LAST, "b"), "amount"] *= 0.6
    project.watch(rows, ONLY_METRICS + REVENUE)
    assert [finding["segment"] for finding in project.alert(LAST, "--json").json["findings"]][:1] == [{"channel": "b"}]


def test_a_few_cases_where_there_were_none_are_no_alert(project):
    cases = {"a": 5000, "b": 9000, "c": 7000, "d": 0}
    rows = pd.DataFrame([(day(n), c, x) for n in range(LAST + 1) for c, x in cases.items()])
    rows.columns = ["day", "channel", "amount"]
    for amount, code in ((3, 0), (3000, 1)):
        rows.loc[on(rows, LAST, "d"), "amount"] = amount
        project.watch(rows, ONLY_METRICS + REVENUE)
        findings = project.alert(LAST, "--json").json["findings"]
        assert [finding["segment"] for finding in findings].count({"channel": "d"}) == code


def test_a_count_that_is_usually_nothing(project):
    rows = sales(LAST + 2)
    rows.loc[rows.index[on(rows, LAST)][:1], "amount"] = -5.0
    rows.loc[rows.index[on(rows, LAST + 1)][:40], "amount"] = -5.0
    metric = '[[metrics]]\nname = "refunds"\ntable = "orders"\nsql = "count(*)"\nwhere = "amount < 0"\n'
    project.watch(rows, ONLY_METRICS + metric)
    assert [project.alert(number).code for number in (LAST, LAST + 1)] == [0, 1]


def test_a_floor_holds_a_group_that_has_gone_until_that_is_accepted(project, webhook):
    rows = sales(LAST + 25)
    rows = rows[(rows.day < day(LAST)) | (rows.channel != "android")]
    project.watch(rows, "auto = false\n" + REVENUE + check(metric='"revenue"', alert_if='"< 500"'))
    assert [project.alert(number).code for number in (LAST - 1, LAST, LAST + 20)] == [0, 1, 1]
    assert "Revenue for channel = 'android' was 0; the check alerts if it is &lt; 500." in webhook.texts[0]
    project.run("label", "new_normal", "--table", "orders", "--day", day(LAST), "--now", morning_after(LAST + 20))
    assert [project.alert(number).code for number in (LAST + 21, LAST + 22)] == [0, 0]


def test_a_drop_and_a_ceiling_are_for_each_group_and_not_for_all_rows(project):
    rows = sales()
    rows.loc[on(rows, LAST, "android"), "amount"] /= 4
    by_channel = rows.groupby(["day", "channel"]).amount.sum()
    ceiling = check(metric='"Revenue"', alert_if=f'"> {by_channel.max() + 1:.0f}"')
    project.watch(rows, "auto = false\n" + REVENUE + ceiling + check(metric='"Revenue"', drop='"60%"'))
    [finding] = project.alert(LAST, "--json").json["findings"]
    figures = by_channel[day(LAST), "android"], by_channel[day(LAST - 1), "android"]
    assert (finding["check"], finding["segment"]) == ("drop", {"channel": "android"})
    assert (finding["value"], finding["expected"]) == pytest.approx(figures)


def test_a_group_that_few_rows_have_is_not_named(project, webhook):
    rows = sales()
    rows.loc[rows.index[-1], ["channel", "amount"]] = "one of a kind", 98_765.0
    project.watch(rows, "auto = false\n" + REVENUE + check(metric='"Revenue"', alert_if='"> 50000"'))
    assert project.alert(LAST).code == 1
    assert "Revenue for channel = '(rare, not shown)' was about 99,000" in webhook.texts[0]


@pytest.mark.parametrize(("allowance", "days"), [("any rows", [10, 20, 30]), ("> 2", [20, 30]), (">= 10%", [30])])
def test_the_allowance_of_a_rule(project, allowance, days):
    rows = orders([100] * (LAST + 1))[["day", "channel", "amount"]].assign(
        channel=lambda x: np.where(x.index % 2, "web", "ios")
    )
    for number, count in ((10, 2), (20, 4), (30, 5)):
        rows.loc[rows.index[on(rows, number, "web")][:count], "amount"] = -1.0
        rows.loc[on(rows, number + 1, "ios"), "amount"] = -1.0
    rule = check(column='"amount"', between="[0, inf]", where="\"channel = 'web'\"", alert_if=f'"{allowance}"')
    project.watch(rows, "auto = false\n" + rule)
    assert project.alert(LAST).code == 0
    assert [finding["day"] for finding in backtest(project)["findings"]] == [str(day(number)) for number in days]


def test_two_rules_are_told_apart_and_each_has_its_rows(project, webhook):
    rows = sales(LAST + 2)
    rows.loc[rows.index[rows.day >= day(LAST)][::25], "channel"] = "fax"
    rows.loc[rows.index[-2:], "amount"] = 5000.0
    rules = check(column='"channel"', values='["web", "ios", "android"]') + check(require='"amount > 0"')
    project.watch(rows, "auto = false\n" + rules + check(require='"amount < 2000"', name='"sane"'))
    assert [project.alert(number).code for number in (LAST, LAST + 1)] == [1, 1]
    faxes, count = on(rows, LAST, "fax").sum(), on(rows, LAST).sum()
    assert (
        f"{faxes} of {count} rows broke the rule that channel is one of its 3 accepted values, with 'fax'."
        in webhook.texts[0]
    )
    assert webhook.titles[1] == "orders got worse" and "sane: 2 of" in webhook.texts[1]
    shown = project.run("rows", "--table", "orders", "--check", "sane", "--csv", "--now", morning_after(LAST + 1))
    assert list(pd.read_csv(StringIO(shown.out)).amount) == [5000.0, 5000.0]
    [finding] = [each for each in backtest(project)["findings"] if each["day"] == str(day(LAST))]
    assert len(project.sql(finding["sql"], "scratch.duckdb")) == faxes


def test_a_second_rule_of_a_column_is_news(project, webhook):
    rows = sales(LAST + 2)
    rows.loc[rows.index[rows.day >= day(LAST)][::25], "amount"] = -1.0
    rows.loc[rows.index[-2:], "amount"] = 5e9
    floor, cap = (check(column='"amount"', between=ends) for ends in ("[0, inf]", "[-inf, 1e9]"))
    project.watch(rows, f"auto = false\n{floor}{cap}")
    assert [project.alert(number).code for number in (LAST, LAST + 1)] == [1, 1]
    assert "between 2: 2 of" in webhook.texts[-1] and "amount is at most 1,000,000,000." in webhook.texts[-1]
    shown = project.run("rows", "--table", "orders", "--check", "between 2", "--csv", "--now", morning_after(LAST + 1))
    assert list(pd.read_csv(StringIO(shown.out)).amount) == [5e9, 5e9]


def test_the_days_that_broke_a_rule_are_no_reason_to_loosen_it(project):
    rows = sales()
    rows.loc[rows.index[on(rows, 20)][::2], "amount"] = -1.0
    project.watch(rows, "auto = false\n" + check(require='"amount > 0"'))
    project.run("profile", "--now", morning_after(LAST))
    assert [sweep["recommended"] for sweep in backtest(project)["sweeps"]] == ["> 0"]


def test_a_value_that_an_expression_fails_on_costs_its_day_and_is_said(project):
    rows = sales().assign(code="7")
    rows.loc[rows.index[on(rows, 3)][0], "code"] = "seven"
    project.watch(rows, "auto = false\n" + check(require='"code::int > 0"'))
    assert "could not be measured" in project.run("profile", "--now", morning_after(LAST)).text
    said = project.run("backtest", "--now", morning_after(LAST)).out
    assert f"1 earlier day could not be checked in full, up to {day(3)}" in said
    assert "It could not be measured on 1 day." in said
    project.save(rows.assign(code="7"))
    assert project.run("profile", "--now", morning_after(LAST)).code == 0
    assert "could not" not in project.run("backtest", "--now", morning_after(LAST)).out


@pytest.mark.parametrize("sql", ["sum(amount)", "avg(amount)"])
def test_a_stray_group_that_is_repaired_closes_its_incident(project, webhook, sql):
    rows = sales(LAST + 2)
    stray = pd.DataFrame({"day": [day(LAST)], "channel": "fax", "amount": 1.0})
    metric = REVENUE.replace("sum(amount)", sql) + check(metric='"revenue"', alert_if='"< 5"')
    project.watch(pd.concat([rows, stray]), f"auto = false\n{metric}")
    assert project.alert(LAST).code == 1
    project.save(rows)
    assert (project.alert(LAST + 1).code, webhook.titles[-1]) == (0, "orders has recovered")


def test_each_of_several_groups_that_have_gone_is_named_and_a_limit_names_ten(project):
    rows = sales(rows=1500)
    rows["channel"] = np.resize([f"c{number:02}" for number in range(20)], len(rows))
    gone = ["c01", "c05", "c09", "c13"]
    kept = rows[~(on(rows, LAST) & rows.channel.isin(gone))]
    project.watch(kept, ONLY_METRICS + REVENUE + check(metric='"revenue"', alert_if='"> 1"'))
    project.run("profile", "--now", morning_after(LAST))
    found = [x for x in backtest(project)["findings"] if x["day"] == str(day(LAST)) and x["segment"]]
    by_check = {
        name: sorted(x["segment"]["channel"] for x in found if x["check"] == name) for name in ("auto", "limit")
    }
    largest = kept[on(kept, LAST)].groupby("channel").amount.sum().nlargest(10)
    assert by_check == {"auto": gone, "limit": sorted(largest.index)}


def test_a_query_that_counts_a_rare_thing_is_quiet_until_there_are_many(project):
    rows = sales(LAST + 2)
    for number, count in ((30, 1), (LAST, 1), (LAST + 1, 60)):
        rows.loc[rows.index[on(rows, number)][:count], "amount"] = -1.0
    query = check(name='"refunds"', sql='"select count(*) from orders where day = :day and amount < 0"')
    project.watch(rows, "auto = false\n" + query)
    assert [project.alert(number).code for number in (LAST, LAST + 1)] == [0, 1]


def test_a_steady_small_number_that_falls_is_a_finding(project):
    rows = sales()
    query = check(name='"channels"', sql='"select count(distinct channel) from orders where day = :day"')
    project.watch(rows[~on(rows, LAST, "ios")], "auto = false\n" + query)
    assert [project.alert(number).code for number in (LAST - 1, LAST)] == [0, 1]


def test_a_group_that_breaks_a_limit_is_told_though_many_did_before(project, webhook):
    rows = pd.DataFrame([(day(n), f"c{c:02}", 3 if c < 12 else 300) for n in range(LAST + 1) for c in range(30)])
    rows.columns = ["day", "channel", "amount"]
    rows.loc[on(rows, LAST, "c20"), "amount"] = 30
    project.watch(rows, "auto = false\n" + REVENUE + check(metric='"revenue"', alert_if='"< 100"'))
    assert [project.alert(number).code for number in (LAST - 1, LAST)] == [1, 1]
    assert ["c20" in text for text in webhook.texts] == [False, True]


def test_a_group_that_rests_for_some_days_keeps_its_incident(project, webhook):
    rows = sales(LAST + 7)
    rows = rows[(rows.channel != "ios") | rows.day.isin([day(number) for number in range(LAST % 7, LAST + 1, 7)])]
    rows.loc[on(rows, LAST, "ios"), "amount"] = 1.0
    metric = REVENUE.replace("sum", "avg") + check(metric='"revenue"', alert_if='"< 5"')
    project.watch(rows, f"auto = false\n{metric}")
    assert [project.alert(number).code for number in (LAST, LAST + 6)] == [1, 1]


@pytest.mark.real_history
def test_spaces_and_letter_case_make_no_new_metric(project):
    rows = sales()
    project.watch(rows, REVENUE)
    project.run("profile", "--now", morning_after(LAST))
    project.watch(rows[rows.day > day(20)], REVENUE.replace("sum(amount)", "SUM( Amount )"))
    project.run("profile", "--now", morning_after(LAST))
    stored = "SELECT count(*) FROM table_metrics WHERE metric = 'Revenue'"
    assert project.sql(stored, "data/history.duckdb") == [(LAST + 1,)]


def test_config_check_knows_a_column_that_its_stored_values_showed_private(project):
    rows = orders([40] * 2).assign(origin=np.resize([4111111111111111, 5555555555554444], 80))
    project.watch(rows)
    project.run("profile", "--now", morning_after(1))
    project.watch(rows, REVENUE.replace("sum(amount)", "max(origin)"))
    assert "origin, which is private" in project.run("config", "check", "--now", morning_after(1)).out


def test_a_batch_that_breaks_a_rule_is_stopped(project):
    rows = sales()
    project.watch(rows[rows.day < day(LAST)], REVENUE + check(column='"channel"', pattern='"[a-z]+"'))
    project.alert(LAST - 1)
    batch = rows[on(rows, LAST)].copy()

    def outcome(*options):
        batch.to_csv(project.folder / "batch.csv", index=False)
        return project.run(
            "check", project.folder / "batch.csv", "--like", "orders", "--now", morning_after(LAST), *options
        )

    assert outcome().code == 0
    batch.loc[batch.index[0], "channel"] = "Web"
    assert "1 of" in outcome().out and outcome().code == 1
    batch = batch.head(20)
    assert outcome("--partial").code == 1 and "Revenue" not in outcome("--partial").out


def test_a_wrong_metric_is_an_error_and_the_rest_is_still_judged(project, webhook):
    rows = sales(LAST + 2)
    rows.loc[on(rows, LAST), "amount"] = np.nan
    project.watch(rows, REVENUE.replace("sum(amount)", "sum(amuont)"))
    said = "The metric 'Revenue' could not be measured: There is no column 'amuont'. Did you mean 'amount'?"
    assert said in project.run("config", "check", "--now", morning_after(LAST)).out
    assert project.alert(LAST).code == 2
    assert said in webhook.texts[0] and "amount was 100% empty" in webhook.texts[0]
    project.watch(rows, REVENUE)
    assert project.alert(LAST + 1).code == 0


def test_a_removed_metric_closes_its_incident(project, webhook):
    rows = sales()
    rows.loc[on(rows, LAST, "ios"), "amount"] /= 10
    project.watch(rows, ONLY_METRICS + REVENUE)
    assert project.alert(LAST).code == 1
    project.watch(rows, ONLY_METRICS)
    assert project.alert(LAST).code == 0 and len(webhook.texts) == 2


def test_a_new_metric_is_measured_alone_and_hides_no_stored_day(project, monkeypatch):
    rows = sales()
    project.watch(rows)
    project.alert(LAST)
    before = project.monitor().history.get(DayProfile, "orders")
    monkeypatch.setattr("healthlib.profiling.profiler.Profiler.measure", None)
    config = project.path.read_text()
    for sql, expected in (("sum(amount)", rows.groupby("day").amount.sum()), ("count(*)", rows.groupby("day").size())):
        project.configure(config + REVENUE.replace("sum(amount)", sql))
        assert project.alert(LAST).code == 0
        after = project.monitor().history.get(DayProfile, "orders")
        assert [(x.day, x.columns, x.since) for x in after] == [(x.day, x.columns, x.since) for x in before]
        assert [figure.value for x in after for figure in x.custom.values()] == pytest.approx(list(expected))


def test_backtest_measures_a_new_rule_but_not_on_days_that_the_source_has_dropped(project):
    rows = sales()
    rows.loc[rows.index[on(rows, 30)][:3], "amount"] = -1.0
    project.watch(rows, "auto = false")
    project.alert(LAST)
    project.watch(rows[rows.day >= day(10)], "auto = false\n" + check(require='"amount >= 0"'))
    assert [(finding["day"], finding["value"]) for finding in backtest(project)["findings"]] == [(str(day(30)), 3)]
    stored = project.monitor().history.get(DayProfile, "orders")
    assert [bool(profile.custom) for profile in stored] == [False] * 10 + [True] * (LAST - 9)


def test_a_young_day_is_compared_with_days_of_its_age(project):
    """Half of a day's rows come a day late."""
    rows = sales(LAST + 2, 600)
    project.watch(rows, ONLY_METRICS + REVENUE)
    codes = []
    for number in range(LAST - 10, LAST + 2):
        loaded = rows[(rows.day < day(number)) | (on(rows, number) & (rows.index % 2 == 0))].copy()
        loaded.loc[on(loaded, LAST + 1, "ios"), "amount"] /= 20
        project.save(loaded)
        codes.append(project.alert(number).code)
    assert codes[3:] == [0] * 8 + [1]


def test_a_column_made_private_takes_its_metrics_out_of_the_history(project, webhook):
    rows = sales().replace({"ios": "hidden channel"})
    rows.loc[on(rows, LAST, "hidden channel"), "amount"] /= 10
    project.watch(rows, REVENUE)
    assert project.alert(LAST).code == 1
    assert "hidden channel" in project.stored_text()
    project.watch(rows, 'private = ["channel"]')
    assert "hidden channel" not in project.stored_text()


def test_a_query_without_a_limit_has_a_learnt_range(project, webhook):
    rows = sales(LAST + 2)
    rows.loc[on(rows, LAST + 1), "amount"] /= 3
    project.watch(
        rows, "auto = false\n" + check(name='"sales"', sql='"select sum(amount) from orders where day = :day"')
    )
    assert [project.alert(number).code for number in (LAST, LAST + 1)] == [0, 1]
    assert re.search(r"sales: the value was about [\d,]+00, against a usual", webhook.texts[0])
    assert "label new_normal" in webhook.texts[0]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (REVENUE.replace("Revenue", "Row_Count"), "built-in"),
        (REVENUE.replace("Revenue", "a.b"), "no . or *"),
        (check(column='"day"', between='["2026-03-01", "2026-01-01"]'), "lowest value first"),
        (check(column='"day"', between="[2026-03-02T12:00:00, 2026-03-02T08:00:00]"), "lowest value first"),
        (check(column='"day"', between="[inf, 2026-01-01]"), "lowest value first"),
        (REVENUE + REVENUE.lower(), "another metric of this table is named"),
        (REVENUE + check(metric='"revenu"', drop='"5%"'), "Did you mean 'Revenue'?"),
        (REVENUE + check(metric='"revenue"', column='"amount"', drop='"5%"'), "remove column"),
        (check(values='["a"]'), "needs the name of one column"),
        (check(column='"amount"', values="[1]", between="[0, 1]"), "exactly one of"),
        (check(column='"amount"', between="[5, 1]"), "lowest value first"),
        (check(column='"amount"', between="[5]"), "lowest and the highest"),
        (check(require='"amount > 0"', alert_if='"< 5"'), "how many rows may break"),
        (check(require='"amount > 0"', alert_if='"> 0.01"'), 'write "> 1%"'),
        (check(metric='"row_count"', alert_if='"< 5"', where='"amount > 0"'), "where goes with"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(project, entry, said):
    project.watch(sales(2), entry)
    outcome = project.run("config", "check")
    assert outcome.code == 2 and said in outcome.text


def test_renaming_and_removing_a_table_take_its_metrics_along(project):
    project.watch(sales(3), '[tables.other]\nfile = "orders.parquet"\n' + REVENUE)
    project.run("rename", "orders", "sales")
    assert [metric.name for metric in project.monitor().config.table("sales").metrics] == ["Revenue"]
    project.run("remove", "--table", "sales")
    assert "metrics" not in project.path.read_text()


def test_a_second_rule_of_a_column_can_be_drafted(project):
    rows = sales()
    project.watch(rows, "auto = false\n" + check(column='"amount"', between="[0, inf]"))
    project.run("profile", "--now", morning_after(LAST))
    monitor = project.monitor(morning_after(LAST))
    draft = drafting.drafted(
        monitor, tuning.load(monitor, "orders"), "checks", {"column": "amount", "between": [0, 90]}
    )
    assert draft.trial.outcome.alert_days == sorted(set(rows.day[rows.amount > 90])) != []
