"""If a table breaks its people hear once, and they hear when it recovers."""

import json

import pandas as pd
import pytest

from healthlib.tasks import incident_views, status
from tests.support.project import Webhook, day, morning_after, orders, volumes

NORMAL = [100] * 20
FIFTY_A_DAY = "SELECT DATE '2026-03-02' + (i // 50)::INT AS day, i FROM range(1500) t(i)"


def with_nulls(frame, shares, columns=("amount",)):
    for number, share in shares.items():
        frame.loc[frame.index[frame.day == day(number)][: round(100 * share)], list(columns)] = None
    return frame


def titles(webhook):
    return [text.partition("\n")[0] for text in webhook.texts]


def test_three_runs_on_the_same_data_send_one_message(project, webhook):
    project.watch(orders([*NORMAL, 40]))
    assert [project.alert(20).code for _ in range(3)] == [1, 1, 1]
    assert titles(webhook) == ["orders is unwell"]


def test_thirty_broken_columns_on_two_days_are_one_opening_and_one_closing(project, webhook):
    names = [f"c{number}" for number in range(30)]
    project.watch(with_nulls(orders([100] * 24).assign(**dict.fromkeys(names, 1.5)), {20: 0.6, 21: 0.7}, names))
    assert [project.alert(number).code for number in range(19, 24)] == [0, 1, 1, 0, 0]
    assert titles(webhook) == ["orders is unwell", "orders has good new days, but its bad ones are not repaired"]
    assert f"Still wrong: {day(20)} to {day(21)}." in webhook.texts[1]
    [view] = incident_views.incidents(project.monitor())
    assert (view.incident.day, view.incident.last_day, len(view.deliveries)) == (day(20), day(21), 2)


def test_a_first_run_announces_nothing_old(project, webhook):
    project.watch(orders([*NORMAL, 0, 100, 10, 100]))
    assert [project.alert(23).code for _ in range(2)] == [0, 0]
    assert webhook.requests == []


def test_a_first_run_says_since_when(project, webhook):
    project.watch(volumes([*NORMAL, 0, 0, 0]))
    project.alert(22)
    assert f"since {day(20)} (3 days)" in webhook.texts[0]


def test_only_a_material_worsening_is_told(project, webhook):
    frame = with_nulls(orders([100] * 24), {20: 0.15, 21: 0.18, 22: 0.9, 23: 0.9})
    project.watch(with_nulls(frame, {23: 0.8}, ["email"]))
    for number in range(20, 24):
        project.alert(number)
    assert titles(webhook) == ["orders is unwell", "orders got worse", "orders got worse"]
    assert "email was 80% empty" in webhook.texts[2]


def test_a_reminder_is_optional(project, webhook):
    project.watch(volumes([*NORMAL, 0, 0, 0]), '[slack]\nremind_after = "2d"')
    for number in (20, 21, 22, 22):
        project.alert(number)
    assert titles(webhook) == ["orders is late", "Still open: orders is late"]


def test_late_rows_recover_an_incident(project, webhook):
    project.watch(volumes([*NORMAL, 30]))
    project.alert(20)
    project.save(volumes([*NORMAL, 100]))
    assert project.alert(20).code == 0
    assert titles(webhook) == ["orders is unwell", "orders has recovered"]


def test_days_missed_while_the_job_was_down_are_judged(project, webhook):
    project.watch(volumes([*NORMAL, 100, 10, *[100] * 9]))
    project.alert(19)
    assert [each["day"] for each in project.alert(30, "--json").json["findings"]][:1] == [str(day(21))]
    project.alert(30)
    assert titles(webhook) == [f"orders was unwell on {day(21)}"]


def test_a_recent_day_that_goes_bad_later_is_told(project, webhook):
    project.watch(orders([*NORMAL, 100]))
    project.alert(20)
    project.save(orders([*NORMAL, 10, 100]))
    assert project.alert(21).code == 1
    assert titles(webhook) == ["orders is unwell"]
    assert f"Rows were lost from 1 past day ({day(20)}): 10 are left of 100." in webhook.texts[0]


def test_a_run_for_another_time_neither_ends_an_incident_nor_silences_later_ones(project, webhook):
    project.watch(volumes([*NORMAL, 0]))
    project.alert(40_000)
    assert [project.alert(number).code for number in (20, 18, 20)] == [1, 0, 1]
    assert titles(webhook) == ["orders could not be checked", "orders is late, for a new reason"]


def test_a_closed_day_is_no_recovery(project, webhook):
    project.watch(with_nulls(orders(([100] * 5 + [0, 100]) * 5), {32: 0.7, 34: 0.7}))
    assert [project.alert(number).code for number in (32, 33, 34)] == [1, 1, 1]
    assert titles(webhook) == ["orders is unwell"]


def test_a_lasting_change_is_one_incident_and_is_not_called_a_recovery(project, webhook):
    project.watch(volumes([100] * 28 + [200] * 12))
    for number in range(27, 40):
        project.alert(number)
    assert titles(webhook) == ["orders is unwell", "orders has settled at a new normal"]


def test_a_label_closes_an_incident_and_can_be_undone(project, webhook):
    project.watch(orders([*NORMAL, 300]))
    project.alert(20)
    days = "--table", "orders", "--day", day(20), "--now", morning_after(20)
    assert project.run("label", "expected", *days, "--note", "a sale").code == 0
    assert "a sale" in project.run("label").out
    assert project.alert(20).code == 0
    assert titles(webhook)[1] == "orders is fine again"
    project.run("label", "--undo", *days)
    assert project.alert(20).code == 1


def test_yesterday_is_pending_until_it_is_due(project, webhook):
    project.watch(volumes(NORMAL), 'due = "09:00"\ntimezone = "Europe/Berlin"')
    assert project.run("alert", "--now", f"{day(21)}T07:00:00+01:00").code == 0
    assert project.run("alert", "--now", f"{day(21)}T09:01:00+01:00").code == 1
    assert len(webhook.texts) == 1


def test_a_dropped_table_alerts_and_the_others_still_run(project, webhook):
    project.sql(f"CREATE TABLE a AS {FIFTY_A_DAY}; CREATE TABLE b AS FROM a")
    tables = "".join(f'[tables.{name}]\nsource = "shop"\ntable = "{name}"\ntime_column = "day"\n' for name in "ab")
    project.configure(f'[sources.shop]\nduckdb = "shop.duckdb"\n{tables}')
    project.alert(20)
    project.sql("DROP TABLE a")
    outcome = project.alert(21, "--json")
    assert outcome.code == 2
    assert {each["table"]: each["status"] for each in outcome.json["tables"]} == {"a": "error", "b": "ok"}
    assert titles(webhook) == ["a could not be checked"]
    assert "has no table 'a'" in webhook.texts[0]
    assert [each.health for each in status.overview(project.monitor(morning_after(21))).tables] == ["error", "ok"]


def test_a_source_that_is_down_is_one_message_and_its_days_are_judged_afterwards(project, webhook):
    project.sql(f"CREATE TABLE t AS {FIFTY_A_DAY} WHERE i // 50 != 22")
    tables = "".join(f'[tables.t{n}]\nsource = "shop"\ntable = "t"\ntime_column = "day"\n' for n in range(3))
    project.configure(f'[sources.shop]\nduckdb = "shop.duckdb"\n{tables}')
    project.alert(20)
    (project.folder / "shop.duckdb").rename(project.folder / "away")
    assert [project.alert(number).code for number in (21, 27)] == [2, 2]
    assert titles(webhook) == ["3 tables could not be checked"]
    (project.folder / "away").rename(project.folder / "shop.duckdb")
    assert project.alert(28).code == 0
    assert sum(f"On {day(22)}: The table had no rows" in text for text in webhook.texts) == 3


def test_a_mute_holds_the_message_until_it_ends(project, webhook):
    project.watch(volumes([*NORMAL, 0, 0]))
    assert project.run("mute", "--table", "orders", "--until", day(21), "--now", morning_after(19)).code == 0
    muted = project.alert(20)
    assert (muted.code, webhook.texts) == (0, [])
    assert "[muted]" in muted.out
    assert project.alert(21).code == 1
    assert titles(webhook) == ["orders is late"]


def test_muting_one_column_leaves_the_rest_loud(project, webhook):
    project.watch(with_nulls(with_nulls(orders([100] * 22), {20: 0.9, 21: 0.9}), {21: 0.9}, ["email"]))
    project.alert(19)
    mute = "mute", "--table", "orders", "--until", day(30), "--now", morning_after(19), "--check"
    assert "Did you mean 'amount'?" in project.run(*mute, "amont").err
    project.run(*mute, "amount")
    assert [project.alert(number).code for number in (20, 21)] == [0, 1]
    assert "amount" not in webhook.texts[0].partition("Why")[0]


def test_a_warn_only_check_is_shown_and_tells_nobody(project, webhook):
    project.watch(
        orders(NORMAL), '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 500"\nwarn_only = true'
    )
    outcome = project.alert(19)
    assert (outcome.code, webhook.texts) == (0, [])
    assert outcome.out.startswith("WARNING")


def test_a_table_can_have_its_own_webhook_and_owner(project, webhook, monkeypatch):
    project.watch(volumes([*NORMAL, 0]), 'webhook_env = "TEAM_HOOK"\nowner = "U012ABCDEF"')
    unset = project.alert(20)
    assert unset.code == 2
    assert "$TEAM_HOOK is not set" in unset.err
    with Webhook() as team:
        monkeypatch.setenv("TEAM_HOOK", team.url)
        assert project.alert(20).code == 1
        assert project.run("alert", "--test").code == 0
    assert "<@U012ABCDEF>" in team.texts[0]
    assert (titles(team)[1], webhook.texts) == ("A test from healthlib", [])


def test_a_dry_run_shows_the_message_and_changes_no_incident(project, webhook):
    project.watch(volumes([*NORMAL, 0]))
    assert "orders is late" in project.alert(20, "--dry-run").out
    assert (webhook.requests, incident_views.incidents(project.monitor())) == ([], [])
    project.alert(20)
    assert len(webhook.texts) == 1


def test_old_knowledge_is_never_shown_as_healthy(project):
    project.watch(orders(NORMAL))

    def health(number):
        return status.overview(project.monitor(morning_after(number))).tables[0].health

    assert health(19) == "stale"
    project.alert(19)
    assert (health(19), health(20)) == ("ok", "stale")
    project.watch(orders(NORMAL), '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 500"')
    assert health(19) == "alert"
    project.watch(orders(NORMAL), 'where = "amount > 5"')
    assert health(19) == "stale"


@pytest.mark.parametrize("name", ["c", "<&>😀" * 60])
def test_two_hundred_findings_make_a_valid_message(project, webhook, name):
    names = [f"{name}{number}" for number in range(200)]
    unlike = pd.DataFrame([{name: 1.2**number for number, name in enumerate(names)}]).assign(day=day(0))
    project.watch(unlike, '[[checks]]\ntable = "orders"\ncolumn = "*"\nmetric = "mean"\nalert_if = "> 0"')
    project.alert(0)
    [payload] = webhook.accepted
    sizes = [len(block["text"]["text"].encode("utf-16-le")) // 2 for block in payload["blocks"]]
    assert sizes[0] <= 150
    assert max(sizes) <= 3000
    assert len(json.dumps(payload, ensure_ascii=False)) < 12_000
    assert webhook.texts[0].endswith("and 190 more")


def test_table_text_stays_text(project, webhook):
    frame = orders([100] * 21).replace({"ios": "<!channel>", "android": "![x](http://127.0.0.1/a.png)"})
    frame.loc[frame.day == day(20), "channel"] = "web"
    project.watch(frame)
    project.alert(20)
    [payload] = webhook.accepted
    assert "&lt;!channel&gt;" in webhook.texts[0]
    assert "<" not in json.dumps(payload)
    assert {block["text"]["type"] for block in payload["blocks"]} == {"plain_text"}


def news(project, webhook, numbers):
    for number in numbers:
        project.alert(number)
    return [title.removeprefix("orders ") for title in titles(webhook)]


def test_a_dead_table_does_not_recover_on_its_closed_days(project, webhook):
    project.watch(volumes(([100] * 5 + [0, 0]) * 4 + [100] * 4))
    assert news(project, webhook, range(31, 42)) == ["is late"]


def test_a_duplicate_key_does_not_recover_on_a_day_with_no_rows(project, webhook):
    frame = orders([100, 0, 0, 0, 0, 0, 0] * 6)
    frame.loc[frame.index[-1], "id"] -= 1
    project.watch(frame, 'key = ["id"]')
    assert news(project, webhook, (35, 36, 41)) == ["is unwell"]


def test_a_fault_that_follows_another_is_told(project, webhook):
    project.watch(with_nulls(orders([100] * 21 + [78]), {20: 0.5}))
    assert news(project, webhook, (20, 21)) == ["is unwell", "is unwell, for a new reason"]


def test_a_limit_that_is_passed_by_far_more_and_a_second_check_are_told(project, webhook):
    frame = with_nulls(orders([100] * 4), {0: 0.02, 1: 0.03, 2: 0.95, 3: 0.95})
    frame.loc[frame.index[-1], "amount"] = -1
    check = '[[checks]]\ntable = "orders"\ncolumn = "amount"\nmetric = "{}"\nalert_if = "{}"\n'.format
    project.watch(frame, check("null_rate", "> 1%") + check("min", "< 0"))
    assert news(project, webhook, range(4)) == ["is unwell", "got worse", "got worse"]


def test_a_column_that_stays_empty_is_never_called_a_recovery(project, webhook):
    frame = with_nulls(orders([100] * 42), {30: 0.5})
    project.watch(with_nulls(frame, dict.fromkeys(range(31, 42), 1), ["email"]))
    assert news(project, webhook, range(30, 42)) == ["is unwell", "is unwell, for a new reason"]


@pytest.mark.parametrize("days", [(0, 0, 0), (0, 1, 2), (1, 2, 3), (2, 3, 4), (20, 20, 20), (20, 21, 22)])
@pytest.mark.parametrize("whole", [False, True])
def test_a_renamed_column_is_one_incident_however_short_the_history(project, webhook, days, whole):
    for number, name in zip(days, ("email", "mail", "email"), strict=True):
        project.watch(orders([30] * 23)[["day", "email"]].rename(columns={"email": name}))
        project.path.write_text(project.path.read_text().replace("time_column", "#" if whole else "time_column"))
        project.alert(number)
    assert titles(webhook) == ["orders is unwell", "orders has recovered"]
    assert "the first bad day.\n• The column email is gone, and mail is new." in webhook.texts[0]


def test_the_days_of_an_incident_are_measured_again_after_its_repair(project, webhook):
    project.watch(volumes(NORMAL))
    assert news(project, webhook, range(19, 26)) == ["is late"]
    project.watch(volumes([100] * 27))
    assert project.alert(26).code == 0
    assert {each["num_rows"] for each in project.run("history", "--json").json} == {100}


def test_muting_the_rows_mutes_their_echo_in_distinct_values(project, webhook):
    project.watch(orders([*NORMAL, 40]))
    project.run("mute", "--table", "orders", "--check", "row_count", "--until", day(30), "--now", morning_after(20))
    assert (project.alert(20).code, webhook.texts) == (0, [])


def test_a_mistyped_table_is_not_told_to_slack(project, webhook):
    project.watch(volumes([5]))
    assert (project.alert(0, "--table", "ordres").code, webhook.requests) == (2, [])
