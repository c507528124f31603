"""`healthlib report`: of a project, and of data that is not watched."""

import html
import os
import re
import tempfile
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import healthlib
from healthlib.model.days import DAILY
from healthlib.tasks.report import drawing, reporting
from tests.support import pages
from tests.support.browser import CHROMIUM, chromium
from tests.support.pages import LAST, SHOP, SHORT, shop_frames
from tests.support.project import day, morning_after, orders

shop = pages.shop

NOW = morning_after(LAST)
MARKUP = '"></td><img src=http://127.0.0.1:9/a.png><script>document.title="run"</script>'


def write(project, *arguments, now=NOW):
    """With no config unless the project has one."""
    out = project.folder / "out" / "report.html"
    if not project.path.exists():
        project.configure("")
    outcome = project.run("report", *arguments, "--out", out, "--now", now)
    assert outcome.code == 0, outcome.text
    return out.read_text(encoding="utf-8")


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split())


def columns_of(markup):
    """The first table of columns, as the text of each cell by the column's name."""
    rows = re.findall(r"<tr><th>([^<]*)<small>.*?</th>(.*?)</tr>", markup.split("<tbody>")[1], re.S)
    return {html.unescape(name): [text_of(x) for x in re.findall(r"<td.*?</td>", cells, re.S)] for name, cells in rows}


def test_a_project_has_the_state_and_the_findings_of_the_commands(shop):
    history = (shop.folder / "data" / "history.duckdb").read_bytes()
    for name in ("orders", "raw"):
        (shop.folder / f"{name}.parquet").unlink()  # no source is read
    markup = write(shop)
    assert (shop.folder / "data" / "history.duckdb").read_bytes() == history
    shown, findings = text_of(markup), shop.run("backtest", "--json").json["findings"]
    assert len(findings) > 3 and [each for each in findings if each["message"] not in shown] == []
    assert "1 of 2 tables needs attention" in shown and shown.index("orders") < shown.index("raw")
    assert "Null rate of amount" in shown and "https://health.example.com/Table?table=orders" in markup
    built = shop_frames()[1]
    assert columns_of(markup)["amount"][0].endswith(f" {built['amount'].isna().sum():,}")
    assert columns_of(markup)["email"][3] == "Private" and "example.com" not in shown


def test_tables_and_days_can_be_chosen(shop):
    for arguments in (["--table", "ra*"], ["raw"]):
        shown = text_of(write(shop, *arguments, "--from", day(SHORT - 5), "--to", day(SHORT)))
        assert "The table had 60 rows" in shown and "2,060 rows" in shown and "orders" not in shown


def test_an_open_incident_has_its_stored_why(shop):
    shop.alert(LAST)
    assert re.search(r"Why: [^.]*channel = ios", text_of(write(shop)))


def test_one_table_that_cannot_be_judged_spoils_no_other(shop, monkeypatch):
    evaluate = reporting.evaluate
    monkeypatch.setattr(reporting, "evaluate", lambda inputs: evaluate(inputs if inputs.table.name == "raw" else None))
    shown = text_of(write(shop))
    assert "No details" in shown and "amount was" in shown and "The table had 60 rows" in shown


def test_a_table_that_nobody_could_check_is_not_healthy(shop):
    shop.configure(SHOP + '[tables.never]\nfile = "never.csv"\n')
    shown = text_of(write(shop, now=morning_after(LAST + 5)))
    assert "3 of 3 tables need attention" in shown and "Healthy" not in shown
    (shop.folder / "raw.parquet").unlink()
    shop.alert(LAST)
    markup = write(shop, "--table", "raw")
    assert "Error" in text_of(markup) and "raw.parquet" in markup and 'class="radar"' not in markup


def test_a_file_is_profiled_on_all_its_days_and_nothing_is_left(project, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    frame = orders([10 if number == 30 else 80 for number in range(200)])
    frame.loc[::7, "amount"], frame.loc[:4, "day"] = np.nan, None
    frame.to_csv(project.folder / "orders.csv", index=False)
    markup = write(project, project.folder / "orders.csv", now=morning_after(210))
    shown, columns = text_of(markup), columns_of(markup)
    assert f"{len(frame):,} rows 5 columns" in shown and f"200 days, {day(0)} to {day(199)}" in shown
    assert f"{day(30)} ◆ The table had 10 rows" in shown and "had no rows" not in shown
    assert "5 rows have an empty or unreadable time" in shown
    amount = frame["amount"]
    assert columns["amount"][:3] == [
        f"14% {amount.isna().sum():,}",
        f"{amount.nunique():,}",
        f"{amount.min()} to {amount.max()} mean {amount.mean():.4g}",
    ]
    shares = frame["channel"].value_counts(normalize=True)
    assert columns["channel"][3] == " ".join(f"{name} {share:.0%}" for name, share in shares.items())
    assert list(scratch.iterdir()) == [] and project.path.read_text() == "" and not (project.folder / "data").exists()


@pytest.mark.parametrize(
    ("rows", "remark"),
    [
        ("id,size\n1,5\n2,\n3,9\n", "measured whole"),
        ("id,size,birth_date\n1,5,1990-01-01\n2,,1991-01-01\n3,9,1992-01-01\n", "3 rows"),
        ("a,size,b\n2026-01-01,5,2026-01-02\n2026-01-02,,2026-01-03\n2026-01-03,9,2026-01-04\n", "Not shown by day"),
        ("date,size\n01/02/2026,5\n02/02/2026,\n03/04/2026,9\n", "--date-format"),
        (f"day,size\n{day(LAST + 1)},5\n{day(LAST + 1)},\n{day(LAST + 1)},9\n", "Not shown by day"),
    ],
)
def test_data_without_clear_days_still_gets_its_profile(project, rows, remark):
    (project.folder / "list.csv").write_text(rows)
    markup = write(project, project.folder / "list.csv")
    assert columns_of(markup)["size"][:3] == ["33% 1", "2", "5 to 9 mean 7"]
    assert remark in text_of(markup) and "1990" not in markup


def test_data_with_no_rows_is_shown_as_that(project):
    frame = orders([5])[:0]
    frame.to_csv(project.folder / "none.csv", index=False)
    for markup in (healthlib.report(frame).fragment, write(project, project.folder / "none.csv")):
        assert "0 rows 5 columns" in text_of(markup) and all(name in markup for name in frame)


def test_a_table_of_a_source_in_the_config_obeys_its_private_columns(project):
    rows = f"SELECT DATE '{day(LAST)}' - (i % 30)::INT AS day, 'tier' || i % 7 AS tier, 'note' || i % 4 AS memo"
    project.sql(f"CREATE TABLE sales AS {rows}, 987000 + i AS bonus, 555000 + i AS salary FROM range(3000) AS t(i)")
    project.sql(f"UPDATE sales SET memo = 'note0' WHERE day = '{day(LAST)}'")
    project.configure('[defaults]\nprivate = ["Memo", "other"]\n[sources.shop]\nduckdb = "shop.duckdb"')
    markup = write(project, "shop", "--table", "sales", "--private", "bonus")
    assert "tier3" in markup and re.findall(r"note\d|98[789],?\d\d\d|55[5-7],?\d\d\d", text_of(markup)) == []


def test_without_a_reading_of_all_rows_the_figures_are_of_the_days(project):
    project.save(orders([50] * 5).assign(amount=np.pi))
    found = healthlib.profile(project.folder / "orders.parquet")
    (project.folder / "orders.parquet").unlink()
    shown = found._repr_html_()
    assert "250 rows on these days" in text_of(shown) and "Distinct a day" in shown
    assert (columns_of(shown)["id"][1], columns_of(shown)["amount"][2]) == ("50", "3.14159")


def test_a_postgres_table_with_a_password(project, postgres):
    rows = f"SELECT DATE '{day(LAST)}' - i % 5 AS day, i AS size FROM generate_series(1, 50) AS i"
    postgres.sql(f"CREATE TABLE sales AS {rows}")
    markup = write(project, postgres.dsn, "--table", "sales", "--from", day(LAST - 4))
    assert columns_of(markup)["size"][:3] == ["0%", "50", "1 to 50 mean 25.5"] and postgres.password not in markup


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--out", "orders.parquet"], "is no HTML file"),
        (["--out", "."], "is no HTML file"),
        (["--out", "raw.parquet/a.html"], "Cannot write"),
        (["--out", "a.html", "--whole"], "--whole is for data that is not watched"),
        (["--out", "a.html", "--table", "order"], "Did you mean 'orders'"),
        (["--out", "a.html", "--from", day(9), "--to", day(8)], "after"),
        (["--out", "a.html", "absent.csv"], "absent.csv"),
        (["--out", "a.html", "raw.parquet", "--time-column", "dya"], "Did you mean 'day'"),
        (["--out", "a.html", "raw.parquet", "--private", "emial"], "Did you mean 'email'"),
    ],
)
def test_a_mistake_writes_nothing(shop, monkeypatch, arguments, said):
    monkeypatch.chdir(shop.folder)
    before = {each: each.stat().st_size for each in shop.folder.iterdir()}
    outcome = shop.run("report", *arguments)
    assert outcome.code == 2 and said in outcome.err
    assert {each: each.stat().st_size for each in shop.folder.iterdir()} == before


def test_past_the_worst_tables_the_rest_are_brief(shop, monkeypatch):
    full = write(shop).split("<section")
    monkeypatch.setattr(reporting, "IN_DETAIL", 1)
    brief = write(shop).split("<section")
    assert brief[1] == full[1] and len(brief[2]) < 0.7 * len(full[2]) and "The table had 60 rows" in brief[2]


def test_past_the_worst_tables_a_quiet_one_is_not_judged_again(shop, monkeypatch):
    shop.save(orders([100] * (LAST + 1)), "calm")
    shop.configure(SHOP + '[tables.calm]\nfile = "calm.parquet"\ntime_column = "day"\nowner = "ops"\n')
    shop.alert(LAST, "--table", "calm")
    evaluate, judged = reporting.evaluate, []
    monkeypatch.setattr(reporting, "IN_DETAIL", 1)
    monkeypatch.setattr(reporting, "evaluate", lambda inputs: judged.append(inputs.table.name) or evaluate(inputs))
    calm = text_of(write(shop).split("<section")[2])
    assert judged == ["orders", "raw"] and re.search("calm.*Healthy.*owner ops.*no recent finding", calm)


def test_a_notebook_displays_a_project_as_its_report(shop):
    assert "1 of 2 tables needs attention" in healthlib.open_project(shop.path)._repr_html_()
    frame = orders([50] * 20)
    shown = healthlib.profile(frame)._repr_html_()
    assert columns_of(shown)["id"][1] == "1,000" and "<html" not in shown and "<script" not in shown
    healthlib.report(frame, shop.folder / "frame.html")
    assert columns_of((shop.folder / "frame.html").read_text(encoding="utf-8")) == columns_of(shown)


@pytest.mark.parametrize("values", [[0, 50, 100], [-1e300, 0, 1e300], [1e-9, 2e-9, 3e-9], [7, 7, 7], [np.nan] * 3])
def test_a_chart_puts_values_where_its_axis_says(values):
    frame = pd.DataFrame({"day": pd.date_range(day(0), periods=3), "value": values, "low": np.nan, "high": np.nan})
    chart = drawing.series_chart(
        frame.assign(status="alert", message="", label="", changing=False), "sum", "Sum", DAILY
    )
    marks = [float(each) for each in re.findall(r'class="sign alert" x="[\d.]+%" y="([-\d]+)"', chart)]
    ticks = re.findall(r'x="-6" y="([-\d]+)">([^<]*)', chart)
    assert len(marks) == 3 and len(ticks) >= 2
    if not np.isnan(values[0]):
        axis = sorted((float(text.replace(",", "")) / 4, float(y)) for y, text in ticks)
        assert marks == pytest.approx(np.interp(np.array(values) / 4, *zip(*axis, strict=True)), abs=1)


def hostile_reports(project):
    frame = orders([100] * 20).assign(**{MARKUP: MARKUP, "x" * 300: "y" * 300})
    frame.loc[frame["day"] == day(19), MARKUP] = None
    project.save(frame)
    project.configure(f"[tables.'{MARKUP}']\nfile = 'orders.parquet'\ntime_column = 'day'\nowner = '{MARKUP}'")
    project.alert(19)
    return write(project, now=morning_after(19)), write(project, project.folder / "orders.parquet")


def test_users_text_stays_text(project):
    class Tags(HTMLParser):
        def handle_starttag(self, name, attributes):
            assert name not in ("img", "script") and "src" not in dict(attributes)

    for markup in hostile_reports(project):
        Tags().feed(markup)
        assert f"{MARKUP} was 100% empty" in html.unescape(markup)


@pytest.mark.full
@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH")
def test_a_browser_asks_for_nothing_and_needs_no_script_on_any_screen(project):
    with chromium() as browser:
        for markup in hostile_reports(project):
            # Without its policy too, which would hide an attempt, and which a notebook does not have.
            for number, each in enumerate([markup, re.sub(r"<meta http-equiv[^>]*>", "", markup)]):
                (file := project.folder / "shown.html").write_text(each, encoding="utf-8")
                page = browser.new_page(viewport={"width": 360, "height": 700}, java_script_enabled=bool(number))
                requests = []
                page.on("request", lambda request, requests=requests: requests.append(request.url))
                page.goto(file.as_uri(), wait_until="networkidle")
                assert requests == [file.as_uri()] and page.title().endswith("healthlib")
                assert page.locator("li", has_text="was 100% empty").first.is_visible()
                assert page.locator(".plot .line").first.bounding_box()["width"] > 200
                assert page.evaluate("document.documentElement.scrollWidth") == 360
                page.close()
