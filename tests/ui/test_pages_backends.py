"""The pages on a Postgres source, and on a history in BigQuery (the emulator). They must show what they do of files."""

import pandas as pd
import pytest

from healthlib.model.incidents import Mute
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Label
from healthlib.ui.frame import PAGES
from tests.support import pages
from tests.support.pages import LAST, SHOP, Page, shop_frames
from tests.support.project import day

shop = pages.shop

FINDING = {"table": "orders", "column": "amount", "metric": "null_rate"}
CHARTED = ("Table", "Radar", "Compare", "Backtest")


def figures(project):
    """What the charts of a finding draw, page by page."""
    return {
        title: [each.select_dtypes("number") for each in Page(project, title, **FINDING).charts] for title in CHARTED
    }


def move_to_postgres(shop, postgres, monkeypatch):
    for name, frame in zip(("raw", "orders"), shop_frames(), strict=True):
        postgres.sql(f"CREATE TABLE {name} (day DATE, id BIGINT, channel TEXT, {frame.columns[3]} FLOAT, email TEXT)")
        with postgres.connect() as connection, connection.cursor().copy(f"COPY {name} FROM STDIN CSV") as copy:
            copy.write(frame.to_csv(index=False, header=False))
    monkeypatch.setenv("SHOP", postgres.dsn)
    text = SHOP.replace('file = "orders.parquet"', 'source = "shop"').replace('file = "raw.parquet"', 'source = "shop"')
    shop.configure(text + '[sources.shop]\npostgres = "${SHOP}"\n')


def move_to_bigquery(shop, bigquery, _):
    shop.configure(SHOP + f'[history]\nbigquery = "{bigquery.project}.health"\n')


@pytest.mark.parametrize("backend", ["postgres", "bigquery"])
@pytest.mark.full
def test_a_mornings_work(shop, request, monkeypatch, backend):
    server = request.getfixturevalue(backend)
    shop.alert(LAST)
    expected = figures(shop)
    (shop.folder / "data" / "history.duckdb").unlink()
    {"postgres": move_to_postgres, "bigquery": move_to_bigquery}[backend](shop, server, monkeypatch)
    assert "2 of 2 tables need attention" in Page(shop, "Overview").text  # before any run
    assert shop.alert(LAST).code == 1

    found = figures(shop)
    for title in CHARTED:
        assert found[title]
        for ours, theirs in zip(found[title], expected[title], strict=True):
            pd.testing.assert_frame_equal(ours, theirs, obj=title)
    shown = {title: Page(shop, title) for title in PAGES}
    assert "1 of 2 tables needs attention" in shown["Overview"].text and "amount was" in shown["Incidents"].text
    assert not any(getattr(server, "password", "\0") in each.markup for each in shown.values())

    built = shop_frames()[1]
    empty = built[(built["day"] == day(LAST)) & built["amount"].isna()]
    table = Page(shop, "Table", **FINDING)
    rows = table.press("Show the rows").text
    assert any(str(each) in rows for each in empty["id"]) and "@example.com" not in rows
    assert "channel = ios" in table.text  # the Why that the run has stored

    history = shop.monitor().history
    shown["Incidents"].press("Save mute")
    assert [each.table for each in history.get(Mute)] == ["orders"] and "muted" in Page(shop, "Overview").text
    assert "Undo" in table.press("Save label").buttons and [each.day for each in history.get(Label)] == [day(LAST)]
    Page(shop, "Backtest", **FINDING, rule="jump", multiplier=5).press("Save to the config")
    assert "multiplier = 5" in shop.path.read_text()

    manage = shown["Add a table"]
    manage.widget("selectbox", "old").set_value("orders")
    manage.widget("text_input", "new").set_value("sales")
    assert "Renamed orders" in manage.press("Rename").text
    assert "amount was" in Page(shop, "Table", table="sales").text
    assert len(shop.monitor().history.get(DayProfile, "sales")) == LAST + 1
    assert shop.run("report", "--out", shop.folder / "report.html").code == 0
    assert "amount was" in (shop.folder / "report.html").read_text(encoding="utf-8")


def test_the_pages_outlive_a_postgres_source(shop, postgres, monkeypatch):
    (shop.folder / "data" / "history.duckdb").unlink()
    move_to_postgres(shop, postgres, monkeypatch)
    shop.alert(LAST)
    monkeypatch.setenv("SHOP", postgres.dsn_of("postgres", "wr0ng-pa55word"))
    page = Page(shop, "Table", **FINDING)
    assert page.charts and "password" in page.press("Show the rows").text and "wr0ng" not in page.markup
    assert shop.alert(LAST).code == 2
    assert "2 of 2 tables need attention" in Page(shop, "Overview").text
