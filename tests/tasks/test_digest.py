"""The digest. Its channels are mocks on loopback."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from healthlib.model.days import DayRange
from healthlib.model.findings import Ending
from healthlib.notify import slack, teams
from healthlib.tasks.digest.gathering import Closed, Open, TableNews
from healthlib.tasks.digest.wording import message_of
from tests.support.channels import sections
from tests.support.project import day, morning_after, orders

NOW = datetime(2026, 3, 25, 10, tzinfo=UTC)


def digest(project, number, *arguments):
    return project.run("digest", "--now", morning_after(number), *arguments)


def text(project, number, *arguments):
    [message] = digest(project, number, "--dry-run", "--json", *arguments).json["messages"]
    return message["text"]


def test_it_follows_an_incident_from_open_to_mended(project, webhook):
    whole = orders([100] * 24).drop(columns="channel")  # whose mix has a notice by chance
    project.watch(whole[~whole.day.isin([day(20), day(21)])])
    assert "The monitor has never run" in text(project, 20)
    project.alert(20)
    project.alert(21)
    assert f"Still open\n• orders: open for 24 h, bad since {day(20)}." in text(project, 21)
    assert "The monitor has not run for 3 days" in text(project, 24)
    project.run("mute", "--table", "orders", "--until", day(22), "--now", morning_after(21))
    assert f"Muted\n• orders: open for 24 h, bad since {day(20)}, muted through {day(22)}" in text(project, 21)
    project.alert(22)
    assert digest(project, 22, "--json", "--dry-run").json["tables"][0]["unrepaired"] == [str(day(20)), str(day(21))]
    assert text(project, 22).startswith("healthlib digest: 1 not repaired\n")
    project.save(whole)
    project.alert(23)
    assert "Mended\n• orders: its bad days were repaired" in text(project, 23)
    assert "Mended" not in text(project, 23, "--days", 1)
    assert not any("digest" in title for title in webhook.titles)


def test_each_channel_gets_its_own_tables_and_nobody_is_paged(project, webhook, plain, pager):
    frame = orders([100] * 29)
    refunds = '[tables.refunds]\nfile = "refunds.parquet"\ntime_column = "day"\nnotify = ["plain", "pager"]'
    project.watch(orders([100] * 28 + [0]), refunds + sections("plain", "pager"))
    project.save(
        frame.assign(channel=frame.channel.mask((frame.day == day(28)) & (frame.id % 30 == 0), "tv")), "refunds"
    )
    [notice] = project.alert(28, "--json").json["notices"]
    for path in project.folder.glob("*.parquet"):
        path.unlink()  # it reads the history alone
    before, pages = (project.folder / "data/history.duckdb").read_bytes(), len(pager.requests)
    assert digest(project, 28).code == 0
    assert ("orders: open" in webhook.texts[-1], "refunds" in webhook.texts[-1]) == (True, False)
    assert f"Notices\n• refunds: {notice['message']}" in plain.accepted[-1]["message"]
    assert "orders" not in plain.accepted[-1]["message"]
    assert (len(pager.requests), (project.folder / "data/history.duckdb").read_bytes()) == (pages, before)

    webhook.otherwise = (404, {}, "no_service")
    failed = digest(project, 28, "--json")
    assert (failed.code, [each["sent"] for each in failed.json["messages"]]) == (2, [False, True])
    assert digest(project, 28, "--table", "refunds").code == 0


def test_with_no_channel_it_prints(project):
    project.watch(orders([5]))
    outcome = digest(project, 0)
    assert (outcome.code, "Not checked" in outcome.out, "nothing was sent" in outcome.err) == (0, True, True)
    assert digest(project, 0, "--days", 0).code == 2
    project.alert(0)
    assert text(project, 0) == "healthlib digest: nothing is open\n1 table, over the last 7 days."


def broken(name, cause=None, age=1, message="No rows."):
    return TableNews(name, Open(day(20), NOW - timedelta(age), message, cause, None), [], [], None, None, ())


def test_tables_are_listed_under_their_cause():
    tables = [broken("mart", "staging"), broken("raw", age=3), broken("staging", "raw"), broken("report", "theirs")]
    assert message_of(tables, None, 7, NOW, None).notes[0].split("\n") == [
        "Still open",
        f"• raw: open for 3 days, bad since {day(20)}. No rows.",
        "   It affects 2 tables: mart, staging",
        f"• theirs: upstream; open for 24 h, bad since {day(20)}.",
        "   It affects 1 table: report",
    ]


def test_200_tables_with_every_kind_of_news_fit_each_channel_and_are_all_counted():
    long, closed = "a long sentence " * 40, [Closed(day(1), day(2), Ending.RECOVERED)]
    more = {"closed": closed, "unrepaired": [DayRange(day(3), day(4))], "unchecked": long, "warning": long}
    tables = [replace(broken(f"warehouse_table_{n:03}", message=long), **more, notices=[long]) for n in range(200)]
    tables[100:] = [replace(each, open=replace(each.open, muted_until=day(30))) for each in tables[100:]]
    draft = message_of(tables, None, 7, NOW, "https://health.example.com")
    counted = [note.count("•") + int(note.split("\nand ")[1].split()[0]) for note in draft.notes]
    assert counted == [100, 100, 200, 200, 200, 200, 200]
    assert len(draft.preview) < slack.MAX_TEXT
    assert max(map(len, draft.notes)) < slack.MAX_SECTION
    assert len(json.dumps(teams.card(draft))) < 28_000
