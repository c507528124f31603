"""Tables with no lineage between them that move the same way on the same day are one message."""

import re
import shlex

import pandas as pd
import pytest

from healthlib.notify import together
from tests.support.channels import sections
from tests.support.project import day
from tests.support.shop import rows_of

NAMES = ("orders", "payments", "emails", "parcels")


def sale(rows, number=40, times=3):
    busy = rows[rows.n == number]
    return pd.concat([rows, *(busy.assign(id=busy.id + 10**7 * copy) for copy in range(1, times))], ignore_index=True)


def holiday(rows):
    return rows[(rows.n != 40) | (rows.id % 3 == 0)]


def not_loaded(rows):
    return rows[rows.n < 40]


class Tables:
    def __init__(self, project, webhook):
        self.project, self.webhook = project, webhook
        self.configure()

    def configure(self, more="", **keys):
        table = '[tables.{0}]\nfile = "{0}.parquet"\ntime_column = "day"\nignore = ["id"]\n{1}\n'
        self.project.configure("".join(table.format(name, keys.get(name, "")) for name in NAMES) + more)

    def morning(self, last, usual=lambda rows: rows, **changes):
        """Returns the new messages."""
        for seed, name in enumerate(NAMES):
            self.project.save(changes.get(name, usual)(rows_of(0, last, seed)).drop(columns="n"), name)
        before = len(self.webhook.texts)
        self.code = self.project.alert(last).code
        return self.webhook.texts[before:]

    def run(self, message, start):
        return self.project.run(*shlex.split(re.search(f"healthlib ({start} .*)", message)[1])).code


@pytest.fixture
def tables(project, webhook):
    tables = Tables(project, webhook)
    assert tables.morning(39) == []
    return tables


def titles(messages):
    return sorted(message.partition("\n")[0] for message in messages)


@pytest.mark.parametrize(("event", "verb"), [(sale, "rose"), (holiday, "fell"), (not_loaded, "had no load")])
def test_one_event_is_one_message_whose_command_marks_the_day_for_all(tables, event, verb):
    [message] = tables.morning(40, event)
    assert message.startswith(f"4 tables {verb} on {day(40)}\n") and tables.code == 1
    assert re.findall(r"• (\w+): ", message) == list(NAMES)
    assert tables.run(message, "label expected") == 0
    [closing] = tables.morning(40, event)
    assert closing.startswith(f"4 tables have no open incident now\nThey {verb} on {day(40)}.") and tables.code == 0


def test_its_reminders_and_its_end_are_one_message_each(tables):
    tables.configure('[slack]\nremind_after = "1d"')

    def two_days(rows):
        return sale(sale(rows), 41)

    assert len(tables.morning(40, sale)) == 1
    assert titles(tables.morning(41, two_days)) == [f"Still open: 4 tables rose from {day(40)} to {day(41)}"]
    assert titles(tables.morning(42, two_days)) == ["4 incidents have ended, but 4 tables have something still wrong"]


def test_a_day_that_no_run_saw_is_one_message_too(tables):
    [message] = tables.morning(42, sale)
    assert message.startswith(f"4 tables rose on {day(40)}\n") and f"--day {day(40)}" in message


def test_a_table_that_is_also_harmed_or_moves_otherwise_is_told_by_itself_and_not_marked(tables):
    def harmed(rows):
        return sale(rows.assign(coupon=rows.coupon.mask(rows.n == 40)))

    messages = tables.morning(40, sale, payments=harmed, parcels=holiday)
    assert titles(messages) == [f"2 tables rose on {day(40)}", "parcels is unwell", "payments is unwell"]
    tables.run(min(messages), "label expected")
    assert {label["table"] for label in tables.project.run("label", "--json").json["labels"]} == {"orders", "emails"}


def test_a_table_that_breaks_a_written_rule_of_another_kind_is_told_by_itself(tables):
    tables.configure('[[checks]]\ntable = "emails"\ncolumn = "coupon"\nmetric = "null_count"\nalert_if = "> 17"')
    assert titles(tables.morning(40, lambda rows: sale(rows, times=9))) == [
        f"3 tables rose on {day(40)}",
        "emails is unwell",
    ]


def test_each_channel_hears_of_its_own_tables_and_each_owner_is_named(tables, monkeypatch):
    monkeypatch.setenv("OTHER", tables.webhook.url + "2")
    tables.configure(orders='owner = "shop"', payments='owner = "finance"', parcels='webhook_env = "OTHER"')
    shared, alone = sorted(tables.morning(40, sale))
    assert shared.startswith("3 tables rose") and "shop  finance" in shared and "parcels" not in shared
    assert alone.startswith("parcels is unwell")


def test_a_table_downstream_is_told_with_its_cause_and_marked_with_it(tables):
    tables.configure(payments='upstream = ["orders"]')
    [message] = tables.morning(40, sale)
    assert message.startswith("3 tables rose") and "orders: Tables affected: payments." in message
    tables.run(message, "label expected")
    assert len(tables.morning(40, sale)) == 1 and tables.code == 0


def test_revenue_goes_along_with_a_sale_but_a_rate_or_a_change_of_scale_does_not(tables):
    metric = '[[metrics]]\nname = "{}"\ntable = "{}"\nsql = "{}"\n'
    rate = "avg(CASE WHEN coupon = 'spring' THEN 1 ELSE 0 END)"
    revenue = metric.format("revenue", "orders", "sum(amount)") + 'by = ["channel"]\n'
    tables.configure(revenue + metric.format("spring", "emails", rate))
    assert tables.morning(39) == []

    def with_spring(rows):
        return sale(
            rows.assign(coupon=rows.coupon.mask((rows.n == 40) & (rows.id % 5 < 3) & rows.coupon.notna(), "spring"))
        )

    messages = tables.morning(40, sale, emails=with_spring, parcels=lambda rows: sale(rows, times=40))
    assert titles(messages) == [f"2 tables rose on {day(40)}", "emails is unwell", "parcels is unwell"]
    assert "--table orders --table payments --day" in min(messages)


def test_a_message_with_no_room_for_all_lines_still_shows_all_that_its_command_accepts(tables, monkeypatch):
    monkeypatch.setattr(together, "MAX_LINES", 3)

    def on_android(rows):
        return sale(rows.assign(channel=rows.channel.mask((rows.n == 40) & (rows.id % 2 == 0), "android")))

    [message] = tables.morning(40, sale, parcels=on_android)
    assert re.findall(r"(\w+) [23](?:\.\d)? times usual", message) == list(NAMES)
    assert re.findall(r"• (\w+): channel", message) == ["parcels"]


def test_a_new_normal_is_not_offered_for_a_table_whose_limit_would_go_on_firing(tables):
    tables.configure('[[checks]]\ntable = "emails"\nmetric = "row_count"\nalert_if = "> 600"')
    [message] = tables.morning(40, sale)
    assert (
        "needs a new limit in emails." in message
        and "new_normal --table orders --table payments --table parcels" in message
    )


def test_a_shared_page_takes_the_reminders_of_those_that_nobody_has_and_is_resolved_with_the_last(tables, pager):
    tables.configure(f'[slack]\nremind_after = "1d"\n{sections("pager")}', **dict.fromkeys(NAMES, 'notify = ["pager"]'))
    tables.morning(40, sale)
    assert tables.project.run("ack", "--table", "orders", "--by", "me").code == 0
    for last in (41, 42):
        tables.morning(last, lambda rows: sale(sale(rows), 41))
    assert [event["event_action"] for event in pager.accepted] == ["trigger", "trigger", "resolve"]
    assert len({event["dedup_key"] for event in pager.accepted}) == 1


def test_a_new_fault_in_one_table_of_a_shared_page_has_a_page_of_its_own(tables, pager):
    tables.configure(sections("pager"), **dict.fromkeys(NAMES, 'notify = ["pager"]'))
    tables.morning(40, sale)
    tables.morning(41, sale, payments=lambda rows: sale(rows.assign(coupon=rows.coupon.mask(rows.n == 41))))
    assert len({event["dedup_key"] for event in pager.accepted if event["event_action"] == "trigger"}) == 2


@pytest.mark.parametrize(("times", "title"), [(2, "4 tables rose"), (7, "3 tables rose")])
def test_a_total_that_moves_further_than_the_rows_is_shown_or_told_by_itself(tables, times, title):
    tables.configure('[[metrics]]\nname = "large"\ntable = "orders"\nsql = "count(*)"\nwhere = "id % 10 = 0"')
    assert tables.morning(39) == []

    def with_large(rows):
        return sale(rows.assign(id=rows.id.mask((rows.n == 40) & (rows.id % 10 < times), rows.id * 10)))

    messages = tables.morning(40, sale, orders=with_large)
    assert min(messages).startswith(title) and "large was" in "".join(messages)


def test_a_table_with_a_muted_fault_is_left_out_of_the_command(tables):
    assert tables.project.run("mute", "--table", "payments", "--check", "coupon", "--until", "2999-01-01").code == 0
    messages = tables.morning(40, sale, payments=lambda rows: sale(rows.assign(coupon=rows.coupon.mask(rows.n == 40))))
    assert titles(messages) == [f"3 tables rose on {day(40)}", "payments is unwell"]


def test_like_changes_of_the_mix_share_a_line(tables, monkeypatch):
    monkeypatch.setattr(together, "MAX_LINES", 2)

    def on_android(rows):
        return sale(rows.assign(channel=rows.channel.mask((rows.n == 40) & (rows.id % 2 == 0), "android")))

    [message] = tables.morning(40, on_android)
    assert re.search("• orders: channel.* The same goes for payments, emails and parcels", message)


def test_no_command_is_cut_short(tables, monkeypatch):
    monkeypatch.setattr(together, "MAX_MOVED", 2)
    messages = tables.morning(40, sale)
    assert [tables.run(message, "label expected") for message in messages] == [0, 0]
    tables.morning(40, sale)
    assert tables.code == 0
