"""An incident's card, and the labels and mutes that are made on the pages."""

import html
import re
from datetime import date

import pytest

import healthlib
from healthlib.model.incidents import Incident, Mute
from healthlib.model.verdicts import Label
from healthlib.privacy.shapes import HIDDEN
from healthlib.tasks import status
from tests.support import pages
from tests.support.pages import LAST, SHOP, SHORT, Page, set_clock, shop_frames
from tests.support.project import day, morning_after, orders
from tests.support.shapes import mart

shop = pages.shop


def labels_of(project):
    return [(each.day, each.kind, each.note) for each in project.monitor().history.get(Label, "orders")]


def health_of(project):
    return status.overview(project.monitor(), ["orders"]).tables[0].health


def fill(page, key, value):
    page.widget("text_input", key).set_value(str(value))
    return page


@pytest.fixture
def growing(project, monkeypatch, webhook):
    """Its rows went from 500 a day to 950 two days ago, and the job has said so."""
    project.watch(orders([500] * 40 + [950] * 2))
    assert [project.alert(number).code for number in (39, 40, 41)] == [0, 1, 1]
    set_clock(monkeypatch, morning_after(41))
    return project


def test_a_viewer_gets_the_why_that_was_sent_without_the_source(shop, webhook):
    shop.configure(SHOP + "[dashboard]\npublic = true")
    shop.alert(LAST)
    [why] = re.findall(r"^Why: (.*)", webhook.texts[0], re.MULTILINE)
    assert "channel = ios" in why
    (shop.folder / "orders.parquet").unlink()
    page = Page(shop, "Incidents", address="0.0.0.0")
    for said in (
        "amount was",
        f"Since {day(LAST):%a} {day(LAST)} (1 day)",
        why,
        f"Still bad {day(LAST)}",
        "Sent Slack",
    ):
        assert said in page.text
    assert page.buttons == []


def test_a_stored_why_loses_the_value_of_a_column_that_becomes_private(shop, webhook):
    shop.alert(LAST)
    shop.configure(SHOP.replace('key = ["id"]', 'key = ["id"]\nprivate = ["channel"]'))
    shop.alert(LAST)
    text = Page(shop, "Incidents").text
    assert f"of the new nulls have channel = {HIDDEN}." in text
    assert not re.search(r"\bios\b", text)


def test_the_card_says_what_slack_really_took(shop, webhook):
    webhook.answers = [(400, {}, "invalid_blocks")]
    shop.alert(LAST, "--table", "orders")
    page = Page(shop, "Incidents")
    assert "only the headline was taken" in page.text
    assert re.findall(r'Sent to Slack</b>.*?<p class="hl-line">(.*?)</p>', page.markup, re.DOTALL) == [
        webhook.accepted[0]["text"]
    ]


def test_open_and_past_incidents_and_a_message_that_waits(shop, webhook):
    assert "There are no incidents" in Page(shop, "Incidents").text
    for number in (SHORT, SHORT + 1):
        shop.alert(number, "--table", "orders")
    webhook.otherwise = (500, {}, "down")
    shop.alert(LAST, "--table", "orders")
    page = Page(shop, "Incidents")
    assert re.search(
        r"Open \(1\).*Nothing yet.*waiting to be sent.*Past \(1\).*bad days left(.*Sent to Slack){2}", page.text
    )
    assert f"Still bad {day(SHORT)}" in page.text
    shop.run("label", "expected", "--table", "orders", "--day", day(SHORT))
    assert not re.search(f"bad days left|Still bad {day(SHORT)}", page.run().text)


def test_a_past_incident_has_no_bad_days_once_they_are_repaired(project, monkeypatch):
    project.watch(orders([400] * 30 + [60] + [400] * 2))
    for number in (29, 30, 31):
        project.alert(number)
    set_clock(monkeypatch, morning_after(32))
    assert f"Still bad {day(30)}" in Page(project, "Incidents").text
    project.save(orders([400] * 33))
    project.alert(32)
    assert "Still bad" not in Page(project, "Incidents").text


def test_a_mute_shows_on_the_card_and_the_job_obeys(shop, webhook):
    shop.alert(LAST, "--table", "orders")
    page = Page(shop, "Incidents")
    for wrong, said in ((day(LAST - 3), "has passed"), ("2026-02-31", "is not a day"), ("", "is not a day")):
        assert re.search(f"Nothing was saved.*{said}", fill(page, "until", wrong).press("Save mute").text)
        assert shop.monitor().history.get(Mute) == []
    page.widget("selectbox", "what").set_value("amount")
    text = fill(page, "until", day(LAST + 8)).press("Save mute").text
    assert "◆ Open Muted" in text and f"Muted amount, through {day(LAST + 8)}" in text
    assert shop.alert(LAST, "--table", "orders").code == 0
    assert "Muted" not in page.press("Unmute").text
    assert shop.alert(LAST, "--table", "orders").code == 1


@pytest.mark.parametrize(
    ("button", "labelled"),
    [("Accept", [(40, "new_normal")]), ("Save as expected", [(40, "expected"), (41, "expected")])],
)
def test_accepting_shows_at_once_can_be_undone_and_is_what_the_job_then_does(growing, webhook, button, labelled):
    page = Page(growing, "Incidents")
    assert f"(2 days) Still bad {day(40)} to {day(41)}" in re.sub("Why .*? Still", "Still", page.text)
    text = page.press(button).text
    assert "Accepted by a label" in text and "closes it" in text and not re.search("◆ Open|Still bad", text)
    assert (labels_of(growing), health_of(growing)) == ([(day(n), kind, "") for n, kind in labelled], "ok")
    assert "◆ Open" in page.press(next(each for each in page.buttons if each.startswith("Undo"))).text
    assert (labels_of(growing), health_of(growing)) == ([], "alert")
    page.press(button)
    assert growing.alert(41).code == 0
    assert webhook.titles == ["orders is unwell", "orders is fine again"]


def test_a_fixed_limit_and_an_error_cannot_be_accepted(project, monkeypatch):
    limit = 'auto = false\n[[checks]]\nname = "floor"\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 100"'
    project.watch(orders([50] * 3), limit)
    project.alert(2)
    set_clock(monkeypatch, morning_after(2))
    assert {"Accept", "Save as expected"} & set(Page(project, "Incidents").buttons) == {"Save as expected"}
    project.configure('[tables.gone]\nfile = "gone.parquet"')
    project.alert(2)
    page = Page(project, "Incidents", table="gone")
    assert "Could not be checked" in page.text
    assert {"Accept", "Save as expected", "Save mute"} & set(page.buttons) == {"Save mute"}


def test_an_editor_sees_the_rows(shop):
    shop.alert(LAST)
    built = shop_frames()[1]
    empty = set(built["id"][(built["day"] == day(LAST)) & built["amount"].isna()])
    shown = {
        int(each) for each in re.findall(r"<td>(\d{6})</td>", Page(shop, "Incidents").press("Show the rows").markup)
    }
    assert len(shown) == 20 and shown <= empty


def chain(project):
    for name, last in (("raw", 60), ("orders", 60), ("mart", 60), ("stock", 400)):
        project.save(orders([400] * 30 + [last]), name)
    section = '[tables.{0}]\nfile = "{0}.parquet"\ntime_column = "day"\nupstream = {1}\n'.format
    project.configure(
        section("raw", []) + section("orders", ["raw"]) + section("mart", ["orders"]) + section("stock", ["raw"])
    )


def test_the_card_names_the_tables_downstream(project, monkeypatch, webhook):
    chain(project)
    project.alert(30)
    set_clock(monkeypatch, morning_after(30))
    assert (
        "Downstream It has reached orders , mart . Built from it: stock (its rows)." in Page(project, "Incidents").text
    )
    assert re.search(
        "It comes from raw . Downstream It has reached mart .*With the incident of raw",
        Page(project, "Incidents", table="orders").text,
    )
    page = Page(project, "Incidents").press("Save as expected")
    assert labels_of(project) == [(day(30), "expected", "")]
    page.press("Undo 3 labels")
    assert project.monitor().history.get(Label) == []


def test_a_table_downstream_that_joined_no_incident_is_not_called_spared(project, monkeypatch, webhook):
    chain(project)
    project.monitor().history.write([Mute("raw", day(40))])
    project.alert(30)
    set_clock(monkeypatch, morning_after(30))
    text = Page(project, "Incidents", table="raw").text
    assert "Downstream Built from it: stock (its rows). There are findings or errors too in orders , mart ." in text


@pytest.mark.parametrize(("seconds", "asked"), [(600, ["less", "more"]), (0, ["more"])])
def test_a_run_with_much_news_stores_the_why_of_the_worst_first(project, monkeypatch, webhook, seconds, asked):
    monkeypatch.setattr("healthlib.tasks.alert.incidents.MAX_SEPARATE", 1)
    monkeypatch.setattr("healthlib.tasks.alert.incidents.WHY_SECONDS", seconds)
    for name, last in (("less", 200), ("more", 40)):
        project.save(orders([400] * 30 + [last]), name)
    section = '[tables.{0}]\nfile = "{0}.parquet"\ntime_column = "day"\n'.format
    project.configure(section("less") + section("more"))
    project.alert(30)
    assert sorted(each.table for each in project.monitor().history.get(Incident) if each.whys) == asked


def test_undo_is_offered_only_where_the_change_was_made(shop):
    shop.run("label", "incident", "--table", "orders", "--day", day(20))
    page = fill(Page(shop, "Backtest", table="orders", day=day(10)), "through", day(12)).press("Save label")
    assert "Undo 3 labels" in page.buttons
    page.at.query_params["day"] = str(day(20))
    assert not [each for each in page.run().buttons if "Undo" in each]
    page.at.query_params["day"] = str(day(10))
    page.run().press("Undo 3 labels")
    assert labels_of(shop) == [(day(20), "incident", "")]


@pytest.mark.parametrize("button", ["Undo", "Remove label"])
def test_what_someone_else_has_relabelled_is_left_alone(shop, button):
    page = Page(shop, "Backtest", table="orders", day=day(10)).press("Save label")
    shop.run("label", "expected", "--table", "orders", "--day", day(10), "--note", "theirs")
    assert "theirs" in page.press(button).text
    assert labels_of(shop) == [(day(10), "expected", "theirs")]


@pytest.mark.parametrize("last", ["2026-02-31", "soon", "", day(9), "2099-01-01"])
def test_a_wrong_last_day_is_refused(shop, last):
    page = fill(Page(shop, "Backtest", table="orders", day=day(10)), "through", last).press("Save label")
    assert ("Nothing was saved" in page.text, labels_of(shop)) == (True, [])


def test_a_label_that_is_opened_again_keeps_its_kind_and_note(shop):
    shop.run("label", "expected", "--table", "orders", "--day", day(10), "--note", "a sale")
    Page(shop, "Backtest", table="orders", day=day(10)).press("Save label")
    assert labels_of(shop) == [(day(10), "expected", "a sale")]


@pytest.mark.parametrize(("frequency", "noun"), [("W-FRI", "week"), ("M", "month")])
def test_no_page_of_a_weekly_or_monthly_table_speaks_of_days(project, monkeypatch, frequency, noun):
    now = "2026-06-10T06:00:00+00:00"
    frame = mart(frequency, date(2026, 6, 10), 20, "end", groups=12)
    project.save(frame.assign(revenue=frame.revenue.mask(frame.period == frame.period.max())), "sales")
    healthlib.add(project.folder / "sales.parquet", config=project.path, now=now)
    assert project.run("alert", "--now", now).code == 1
    set_clock(monkeypatch, now)
    assert f"(1 {noun})" in Page(project, "Incidents").text
    tuned = [{"column": "revenue", "rule": rule} for rule in ("auto", "jump", "drop", "limit")]
    for title, view in [("Incidents", {}), ("Suggest", {}), *(("Backtest", each) for each in tuned)]:
        page = Page(project, title, table="sales", **view)
        words = " ".join([re.sub("<[^>]*>", " ", page.markup), *(each.label for each in page.at.number_input)])
        assert re.findall(r".{0,30}\b[Dd]ays?\b(?! [\d=])", words) == []
    Page(project, "Incidents").press("Save as expected")
    assert project.run("alert", "--now", now).code == 0


def test_each_message_s_link_leads_to_its_own_incident(shop, webhook):
    for number in (SHORT, SHORT + 1, LAST):
        shop.alert(number, "--table", "orders")
    links = [html.unescape(re.search(r"<(https://[^|]*)", each)[1]) for each in webhook.texts]
    opened, ended, latest = (Page.at_link(shop, each).text for each in links)
    assert all(f"When {day(SHORT)} (1 day)" in each and "◆ Open" not in each for each in (opened, ended))
    assert f"Since {day(LAST):%a} {day(LAST)}" in latest and "channel = ios" in latest
    assert f"{day(LAST)} is good. Still wrong: {day(SHORT)}" in Page.at_link(shop, links[-1]).press("Accept").text


def test_a_table_that_is_measured_whole_has_no_bad_days_and_its_loss_can_be_accepted(project, monkeypatch):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    for number, size in enumerate([400, 400, 400, 100]):
        project.save(orders([size]).drop(columns="day"))
        project.alert(number)
    set_clock(monkeypatch, morning_after(3))
    page = Page(project, "Incidents")
    assert "◆ Open" in page.text and "Still bad" not in page.text
    assert "Accepted by a label" in page.press("Accept").text
    assert [project.alert(number).code for number in (3, 4, 5)] == [0, 0, 0]


def test_a_signed_in_editor_takes_an_incident_under_their_own_name(growing, monkeypatch):
    growing.configure(growing.path.read_text() + '\n[dashboard]\neditors = ["*@example.com"]')

    def signed_in(name, title="Incidents"):
        who = {"is_logged_in": True, "email": f"{name}@example.com"}
        return Page(growing, title, "0.0.0.0", who, {"auth": {"client_id": "id", "cookie_secret": "secret"}})

    first, second = signed_in("first"), signed_in("second")
    assert "Your name" not in first.labels
    assert (
        "Who Taken by first@example.com just now: <b>mine</b>"
        in fill(first, "ack note", "<b>mine</b>").press("Take it").text
    )
    assert "Taken by first@example.com" in second.press("Take it").text  # a press from before it was taken
    assert "Taken by second@example.com" in second.press("Take it over").text
    set_clock(monkeypatch, morning_after(42))
    growing.alert(41)
    assert "Taken by second@example.com for 24 h" in signed_in("third", "Overview").text
    assert "Who" not in second.run().press("Give it back").text and "Given back by second@example.com" in second.text


def test_with_no_sign_in_a_name_is_asked_for_and_a_viewer_can_take_nothing(growing):
    page = Page(growing, "Incidents")
    assert "Nothing was saved. Say who takes it." in page.press("Take it").text
    assert "Who Taken by data team" in fill(page, "by", "data team").press("Take it").text
    assert "A note by data team" in fill(page, "ack note", "found it").press("Save note").text
    growing.configure(growing.path.read_text() + "\n[dashboard]\npublic = true")
    viewer = Page(growing, "Incidents", address="0.0.0.0")
    assert "Taken by data team just now: found it" in viewer.text and viewer.buttons == []
