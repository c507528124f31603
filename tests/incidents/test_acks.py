"""Someone takes an incident."""

import pytest

from healthlib.tasks import incident_views
from healthlib.tasks.timeline import timeline
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

BAD = range(40, 99)


@pytest.fixture
def broken(shop):
    shop.configure('[slack]\nremind_after = "1d"')
    assert [shop.morning(39), shop.morning(40, nulls=BAD)] == [0, 1]
    return shop


def ack(shop, number, *arguments, table="orders"):
    return shop.project.run("ack", "--table", table, *arguments, "--now", morning_after(number))


def test_reminders_stop_while_someone_has_it_and_got_worse_still_comes(broken):
    assert ack(broken, 40, "--by", "payments team", "--note", "ticket 4711").code == 0
    assert [broken.morning(last, nulls=BAD) for last in (41, 42)] == [1, 1]
    assert broken.titles == ["is unwell"]
    broken.morning(43, nulls=BAD, cents=[43])
    assert broken.titles[1:] == ["got worse"] and "Taken by payments team: ticket 4711" in broken.webhook.texts[1]
    assert "Gave back 1 incident" in ack(broken, 43, "--undo").out
    broken.morning(44, nulls=BAD, cents=[43, 44])
    assert broken.titles[2:] == ["Still open: orders is unwell"] and "Taken" not in broken.webhook.texts[2]


def test_a_new_fault_in_place_of_the_one_that_was_taken_is_nobodys(broken):
    ack(broken, 40, "--by", "me")
    for last in (41, 42):
        broken.morning(last, cents=range(41, 99))
    assert broken.titles[1:] == ["is unwell, for a new reason", "Still open: orders is unwell"]
    assert "Taken" not in "".join(broken.webhook.texts)
    ack(broken, 42, "--by", "me")
    assert broken.morning(43, cents=range(41, 99)) == 1 and len(broken.titles) == 3


def test_an_ack_that_has_ended_does_not_come_back_with_its_fault(broken):
    ack(broken, 40, "--by", "me")
    for number in (41, 42, 43):
        broken.morning(number, nulls=[40, 43], cents=range(41, 44))
    assert broken.project.run("ack", "--json").json["acks"] == []


def test_an_ack_of_a_muted_fault_does_not_cover_the_next(shop):
    shop.morning(39)
    shop.project.run("mute", "--table", "orders", "--check", "amount", "--until", "2999-01-01")
    shop.morning(40, cents=[40])
    ack(shop, 40, "--by", "me")
    assert [each["by"] for each in shop.project.run("ack", "--json").json["acks"]] == ["me"]
    shop.morning(41, nulls=[41], cents=[40])
    assert shop.project.run("ack", "--json").json["acks"] == []


def test_a_fault_that_joined_later_is_nobodys_once_the_one_that_was_taken_is_over(broken):
    ack(broken, 40, "--by", "me")
    broken.morning(41, nulls=[40, 41], cents=[41])
    broken.morning(42, nulls=[40, 41], cents=[41, 42])
    assert broken.titles[1:] == ["got worse", "Still open: orders is unwell"]
    assert broken.project.run("ack", "--json").json["acks"] == []


def test_a_reminder_that_waited_for_its_channel_is_dropped_once_someone_has_the_incident(broken):
    broken.webhook.otherwise = (500, {}, "down")
    assert broken.morning(41, nulls=BAD) == 2
    broken.webhook.otherwise = (200, {}, "ok")
    ack(broken, 41, "--by", "me")
    assert broken.morning(42, nulls=BAD) == 1 and broken.titles == ["is unwell"]


def test_the_digest_the_report_and_the_list_say_who_has_it_and_for_how_long(broken):
    ack(broken, 40, "--by", "first")
    ack(broken, 41, "--by", "second", "--note", "looking")
    ack(broken, 42, "--by", "second", "--note", "ticket 4711")
    broken.morning(44, nulls=BAD)
    now, said = ["--now", morning_after(44)], "Taken by second for 3 days: ticket 4711"
    assert said in broken.project.run("digest", "--dry-run", *now).out
    assert said in broken.project.run("ack", *now).out
    assert said in broken.project.run("status", *now).out
    assert broken.project.run("report", "--out", broken.project.folder / "r.html", *now).code == 0
    assert said in (broken.project.folder / "r.html").read_text()
    assert broken.project.run("ack", "--json").json == {
        "acks": [{"table": "orders", "by": "second", "note": "ticket 4711", "at": morning_after(41)}]
    }


def test_it_is_of_one_incident_and_follows_a_rename(broken):
    ack(broken, 40, "--by", "payments team")
    assert broken.project.run("rename", "orders", "sales").code == 0
    assert [taken["table"] for taken in broken.project.run("ack", "--json").json["acks"]] == ["sales"]
    assert [broken.morning(41), broken.morning(42, nulls=[42]), broken.morning(43, nulls=[42, 43])] == [0, 1, 1]
    assert broken.webhook.titles[-1] == "Still open: sales is unwell"
    assert broken.project.run("ack", "--json").json["acks"] == []


def test_taking_a_table_downstream_takes_the_incident_that_it_has_joined(shop):
    mart = '[tables.mart]\nfile = "orders.parquet"\ntime_column = "day"\nupstream = ["orders"]\n'
    shop.configure(f'{mart}[slack]\nremind_after = "1d"')
    assert [shop.morning(39), shop.morning(40, nulls=BAD)] == [0, 1]
    assert [taken["table"] for taken in ack(shop, 40, "--by", "me", "--json", table="mart").json["acks"]] == ["orders"]
    shop.morning(41, nulls=BAD)
    assert len(shop.titles) == 1
    assert "Taken by me" in shop.project.run("status", "--table", "mart", "--now", morning_after(41)).out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--by", "me"], "Give --table"),
        (["--table", "orders", "--note", "why"], "either --by WHO or --undo"),
        (["--table", "orders", "--by", " "], "Say who takes it"),
        (["--table", "orders", "--by", "x" * 101], "at most 100 characters"),
        (["--table", "order", "--by", "me"], "Did you mean 'orders'"),
        (["--table", "orders", "--by", "me"], "No incident is open for orders"),
    ],
)
def test_what_cannot_be_taken_is_refused(shop, arguments, said):
    shop.morning(39)
    refused = shop.project.run("ack", *arguments)
    assert refused.code == 2 and said in refused.err


def test_the_timeline_has_what_was_found_sent_and_said_in_order(broken):
    def at(number, hour):
        return f"{day(number + 1)}T{hour}:00:00+00:00"

    run = broken.project.run
    run("ack", "--table", "orders", "--by", "payments team", "--now", at(40, 11))
    run("label", "incident", "--table", "orders", "--day", day(40), "--note", "bad deploy", "--now", at(40, 12))
    run("ack", "--table", "orders", "--by", "payments team", "--note", "backfilling", "--now", at(40, 13))
    assert broken.morning(41, rows_of(0, 41)) == 0
    monitor = broken.project.monitor(morning_after(41))
    [view] = incident_views.incidents(monitor)
    happened = timeline(view, monitor.config)
    assert [(happening.at.isoformat(), happening.title) for happening in happened] == [
        (at(40, 10), f"Found for {day(40)}"),
        (at(40, 10), "Sent to Slack"),
        (at(40, 11), "Taken by payments team"),
        (at(40, 12), "Labelled incident"),
        (at(40, 13), "A note by payments team"),
        (at(41, 10), "Good again"),
        (at(41, 10), "Closed"),
        (at(41, 10), "Sent to Slack"),
    ]
    assert [happening.text for happening in happened[3:6]] == [
        f"{day(40)}: bad deploy",
        "backfilling",
        f"{day(40)}: coupon",
    ]
