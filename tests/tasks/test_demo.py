"""`healthlib demo`, and the flights that it bundles."""

import shutil
from datetime import UTC, date, datetime

import duckdb
import pandas as pd
import pytest

from healthlib.bundle import ROOT
from healthlib.cli import main, serve
from healthlib.errors import ConfigError
from healthlib.model.days import DAY, DayRange
from healthlib.model.messages import Waiting
from healthlib.tasks import incident_views, judging, status, triage, tuning
from healthlib.tasks.alert import alerting
from healthlib.tasks.context import Monitor
from healthlib.tasks.demo import project as demo
from healthlib.tasks.demo import shapes
from healthlib.tasks.demo import shop as demo_shop
from healthlib.tasks.suggest import suggesting
from tests.support.project import Webhook

NOW = datetime(2026, 6, 17, 5, tzinfo=UTC)
YESTERDAY = date(2026, 6, 16)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The demo's monitor, and the mock that stood as Slack and as the heartbeat while it was built."""
    with Webhook() as server, pytest.MonkeyPatch.context() as patch:
        for variable in ("SLACK_WEBHOOK_URL", "HEALTHLIB_HEARTBEAT_URL", "HEALTHLIB_DEMO_WEBHOOK_URL"):
            patch.setenv(variable, server.url)
        return Monitor.open(demo.build_demo(tmp_path_factory.mktemp("demo"), NOW), NOW), server


def test_the_extract_holds_the_blizzard():
    path = ROOT / "data/flights.parquet"
    flights = pd.read_parquet(path)
    blizzard = flights[flights["flight_date"] == demo.BLIZZARD]
    assert (len(blizzard), blizzard["dep_time"].isna().sum()) == (930, 472)
    assert (len(flights), flights["flight_date"].nunique()) == (109_119, 120)
    assert path.stat().st_size < 3_000_000


@pytest.mark.full
def test_it_finds_what_was_planted_and_the_blizzard(built):
    monitor, _ = built
    found = {replay.table: set(replay.alert_days) for replay in judging.backtest(monitor)}
    in_build = (demo_shop.LOADED_TWICE, *demo_shop.IN_CENTS, demo_shop.COUNTRY_LOST, *demo_shop.IOS_UNPAID)
    assert found["generated_orders"] >= {YESTERDAY - DAY * age for age in (*in_build, demo_shop.CUT_SHORT)}
    assert found["generated_orders_raw"] - {YESTERDAY - DAY * demo_shop.SALE} == {YESTERDAY - DAY * demo_shop.CUT_SHORT}
    assert demo.BLIZZARD in found["flights"]
    health = {each.table.name: each.health for each in status.overview(monitor).tables}
    built_from_it = dict.fromkeys(("generated_weekly_revenue", "generated_monthly_revenue"), "warning")
    not_ok = {"generated_orders": "alert", "flights": "ended"} | built_from_it
    assert health == dict.fromkeys(monitor.config.tables, "ok") | not_ok
    assert [name for name in shapes.TABLES if found[f"generated_{name}"]] == []


@pytest.mark.full
def test_the_advised_sensitivity_catches_the_planted_losses_of_rows(built):
    tried = tuning.trial(tuning.load(built[0], "generated_orders"), tuning.Setting(None, "row_count"))
    [advised] = [each for each in tried.sweep if each.setting == tried.recommendation.setting]
    assert {YESTERDAY - DAY * demo_shop.CUT_SHORT, YESTERDAY - DAY * demo_shop.COUNTRY_LOST} <= set(advised.alert_days)
    assert YESTERDAY - DAY * demo_shop.SALE not in advised.alert_days


@pytest.mark.full
def test_accepting_every_draft_opens_no_incident(built, tmp_path):
    shutil.copytree(built[0].config.folder, tmp_path, dirs_exist_ok=True)
    before = Monitor.open(tmp_path / "healthlib.toml", NOW)
    drafts = suggesting.choose(before, suggesting.suggest(before), [suggesting.ALL])
    bad_days = {replay.table: set(replay.alert_days) for replay in judging.backtest(before)}
    assert len(drafts) > 30
    assert [draft.id for draft in drafts if not bad_days[draft.table].issuperset(draft.alert_days)] == []
    after = Monitor.open(suggesting.accept(before.config, drafts).save(), NOW)
    judged = alerting.alert(after, dry_run=True).judged
    assert {finding.table for finding in judged.notifying} == {"generated_orders"} and not judged.errors


@pytest.mark.full
def test_one_incident_is_open_and_lies_in_one_segment(built):
    monitor, _ = built
    incidents = [view.incident for view in incident_views.incidents(monitor)]
    [still_open] = [each for each in incidents if not each.closed_at]
    assert (still_open.day, still_open.findings[0].column) == (YESTERDAY - DAY, "payment_method")
    assert "channel = ios" in still_open.why_of(still_open.findings[0]).headline
    assert {each.table for each in incidents if each.closed_at} == {
        "flights",
        "generated_orders",
        "generated_orders_raw",
    }
    with duckdb.connect(monitor.config.folder / "demo-data/generated_shop.duckdb", read_only=True) as shop:
        query = "SELECT channel FROM orders WHERE created_at >= ? GROUP BY 1 HAVING count(payment_method) = 0"
        assert shop.execute(query, [YESTERDAY]).fetchall() == [("ios",)]


@pytest.mark.full
def test_nothing_reaches_the_real_webhook_then_or_later(built, webhook, monkeypatch, tmp_path):
    monitor, during = built
    assert (during.requests, monitor.history.get(Waiting)) == ([], [])
    assert not any(view.incident.told_at for view in incident_views.incidents(monitor))
    monkeypatch.setenv("HEALTHLIB_HEARTBEAT_URL", webhook.url)
    copy = shutil.copytree(monitor.config.folder, tmp_path / "copy")
    with pytest.raises(SystemExit, match="1"):
        main(["alert", "--config", str(copy / "healthlib.toml"), "--now", NOW.isoformat()])
    assert webhook.requests == []
    monkeypatch.setenv("HEALTHLIB_DEMO_WEBHOOK_URL", webhook.url)
    with pytest.raises(SystemExit, match="1"):
        main(["alert", "--config", str(copy / "healthlib.toml"), "--now", NOW.isoformat()])
    assert ["payment_method" in text for text in webhook.texts] == [True]


@pytest.mark.full
def test_a_later_run_renews_the_shop_keeps_edits_and_serves(built, tmp_path, monkeypatch, capsys):
    path = shutil.copytree(built[0].config.folder, tmp_path / "copy") / "healthlib.toml"
    edited = path.read_text() + '\n[tables.mine]\nfile = "not-there.csv"\n'
    path.write_text(edited)
    triage.label(Monitor.open(path), "flights", DayRange(demo.BLIZZARD, demo.BLIZZARD), "expected", "My own")
    served = []
    monkeypatch.setattr(serve, "serve", lambda *arguments: served.append(arguments[0]))
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--dir", str(path.parent)])
    monitor = Monitor.open(path)
    assert (served, path.read_text()) == ([path], edited)
    assert "generated_orders: alert" in capsys.readouterr().out
    assert [label.note for label in triage.labels(monitor, ["flights"]) if label.day == demo.BLIZZARD] == ["My own"]
    assert len(triage.labels(monitor, ["generated_orders"])) == 2
    [still_open] = [view.incident for view in incident_views.incidents(monitor) if not view.incident.closed_at]
    assert still_open.last_day == monitor.now().date() - DAY


@pytest.mark.parametrize("mine", ["healthlib.toml", "demo-data"])
def test_a_folder_in_other_use_is_left_alone(tmp_path, mine):
    (tmp_path / mine).write_text("# mine\n")
    with pytest.raises(ConfigError, match="--dir"):
        demo.build_demo(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(mine, "# mine\n")]
