"""What is particular to a history in Postgres, on a real server and a real PgBouncer."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from healthlib.errors import HistoryError
from healthlib.history.duckdb.store import DuckDBStore
from healthlib.history.postgres import lock, sql
from healthlib.history.postgres.store import PostgresStore
from healthlib.notify import outbox
from tests.history.test_histories import ENTRIES, PostgresPlace, held, label
from tests.support.postgres import PASSWORD
from tests.support.project import day, morning_after, orders
from tests.support.relay import Relay
from tests.support.servers import free_port
from tests.support.shop import rows_of

LOCKING = "pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')"


@pytest.fixture
def place(postgres, monkeypatch):
    return PostgresPlace(postgres, monkeypatch)


@pytest.fixture
def relay(place):
    with Relay(place.server.port) as relay:
        relay.dsn = place.dsn.replace(f":{place.server.port}/", f":{relay.port}/") + "?sslmode=disable"
        yield relay


def is_free(place, monkeypatch, seconds=0.2):
    with monkeypatch.context() as patch:
        patch.setattr(lock, "WAIT", timedelta(seconds=seconds))
        try:
            with place.open().exclusive():
                return True
        except HistoryError as error:
            assert "Another run has held" in str(error)
            return False


@pytest.mark.parametrize("is_pooled", [False, True])
def test_four_runs_on_clean_disks_open_an_incident_once_and_close_it_once(
    place, project, webhook, tmp_path_factory, monkeypatch, request, is_pooled
):
    if is_pooled:
        monkeypatch.setenv("HISTORY_DSN", f"postgresql://ann:right@{request.getfixturevalue('pgbouncer')}/shop")
    codes = []
    for last, harmed in ((29, []), (30, [30]), (30, [30]), (31, [])):
        project.folder = tmp_path_factory.mktemp("checkout")
        project.path = project.folder / "healthlib.toml"
        project.watch(rows_of(0, last, empty_column=harmed).drop(columns="n"), place.settings)
        codes.append(project.alert(last).code)
        assert sorted(file.name for file in project.folder.iterdir()) == ["healthlib.toml", "orders.parquet"]
        shutil.rmtree(project.folder)
    assert codes == [0, 1, 1, 0]
    assert webhook.titles == ["orders is unwell", "orders has recovered"]


def test_runs_through_a_pooler_exclude_each_other(place, pgbouncer):
    inside, most = [], []

    def run(number):
        store = place.open(f"postgresql://ann:right@{pgbouncer}/shop")
        with store.exclusive():
            inside.append(number)
            store.write([label("orders", day(number), "")])
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(8)))
    assert most == [1] * 8
    assert place.server.sql(f"SELECT count(*) FROM {place.schema}.healthlib_labels") == [(8,)]


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_run_that_is_killed_releases_its_lock(place, monkeypatch, request, is_pooled):
    place.open().write(ENTRIES)
    dsn = f"postgresql://ann:right@{request.getfixturevalue('pgbouncer')}/shop" if is_pooled else place.dsn
    code = (
        "import datetime, sys; from healthlib.history.postgres.store import PostgresStore\n"
        "with PostgresStore(*sys.argv[1:], datetime.timedelta(seconds=5)).exclusive(): print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, dsn, place.SCHEMA]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() and not is_free(place, monkeypatch)
        run.kill()
    assert is_free(place, monkeypatch, seconds=20)


def test_a_run_keeps_its_lock_while_it_lives_and_loses_it_when_its_machine_vanishes(place, relay, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 1.0)
    store = place.open(relay.dsn)
    with store.exclusive():
        store.write(ENTRIES[:1])
        assert not is_free(place, monkeypatch, seconds=1.5)
        relay.is_silent = True
        assert is_free(place, monkeypatch, seconds=20)
        relay.is_silent = False
        with pytest.raises(HistoryError, match="another has taken over"):
            store.write(ENTRIES[1:])
    assert held(place.open()) == set(ENTRIES[:1])


def test_a_run_goes_on_after_the_server_drops_its_connections_and_takes_its_lock_back(place, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 2.0)
    store = place.open()
    with store.exclusive():
        store.write(ENTRIES[:1])
        assert place.server.disconnect_others(f"usename = '{place.user}'") >= 2
        store.write(ENTRIES[1:])
        for attempt in Retrying(wait=wait_fixed(0.02), stop=stop_after_delay(60), reraise=True):
            with attempt:
                assert place.server.sql(f"SELECT 1 FROM pg_stat_activity WHERE {LOCKING}")
        assert not is_free(place, monkeypatch)
    assert held(place.open()) == set(ENTRIES)


def test_a_machine_that_vanishes_in_a_write_keeps_nobody_out(place, relay, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 1.0)
    place.open().write(ENTRIES[:1])
    apply = sql.apply

    def applied_and_silent(connection, entries):
        apply(connection, entries)
        monkeypatch.setattr(sql, "apply", apply)
        relay.is_silent = True
        place.open().write(ENTRIES[2:])
        relay.is_silent = False

    monkeypatch.setattr(sql, "apply", applied_and_silent)
    place.open(relay.dsn, wait=0.5).write(ENTRIES[1:2])  # which is repeated, though it has taken longer than that
    assert held(place.open()) == set(ENTRIES)


def test_a_run_that_has_lost_its_lock_sends_nothing(place, project, webhook, monkeypatch):
    project.watch(orders([100] * 20 + [30]), place.settings)
    send = outbox.send

    def overtaken(*arguments):
        place.server.disconnect_others(LOCKING)
        with place.open().exclusive():
            return send(*arguments)

    monkeypatch.setattr(outbox, "send", overtaken)
    outcome = project.alert(20)
    assert outcome.code == 2 and "another has taken over" in outcome.err and webhook.titles == []
    monkeypatch.setattr(outbox, "send", send)
    assert project.alert(20).code == 1 and webhook.titles == ["orders is unwell"]


def test_a_history_without_its_format_is_damaged_and_not_empty(place):
    place.open().write(ENTRIES)
    place.server.sql(f"DROP TABLE {place.schema}.healthlib_format")
    with pytest.raises(HistoryError, match="is damaged"):
        held(place.open())


def test_a_history_that_lay_beside_the_project_goes_on_after_it_is_copied(postgres, project, webhook):
    (project.folder / "state").mkdir()
    project.folder = project.folder / "project"
    project.folder.mkdir()
    project.path = project.folder / "healthlib.toml"
    project.watch(orders([100] * 20 + [30]), '[history]\npath = "../state/history.duckdb"')
    assert project.alert(20).code == 1 and project.run("copy-history", postgres.dsn).code == 0
    project.watch(orders([100] * 20 + [30]), f'[history]\npostgres = "{postgres.dsn}"')
    assert project.alert(20).code == 1 and webhook.titles == ["orders is unwell"]


def test_a_write_is_whole_wherever_its_connection_is_cut(place, relay):
    store = place.open(relay.dsn)
    store.write(ENTRIES)
    for pieces in range(1000):
        relay.cut_after = pieces
        new = [label("orders", day(0), str(pieces)), label("orders", day(1), str(pieces))]
        store.write(new)
        assert held(place.open()) == {*new, *ENTRIES[2:]}
        if relay.cut_after is not None:  # the write ended before the cut
            break
    assert relay.cuts == pieces > 8
    assert place.server.sql(f"SELECT count(*) FROM {place.schema}.healthlib_labels") == [(3,)]


def test_readers_see_the_last_whole_write_while_the_next_is_under_way(place, project, monkeypatch):
    project.watch(orders([20, 20]), place.settings)
    project.run("profile", "--now", morning_after(1))
    before, seen, apply = held(place.open()), [], sql.apply

    def applied_and_read(connection, entries):
        apply(connection, entries)
        seen.extend([held(place.open()), len(place.view())])

    monkeypatch.setattr(sql, "apply", applied_and_read)
    with (store := place.open()).exclusive():
        store.write([entry.deletion for entry in before])
    assert seen == [before, 2 * 5] and place.view() == []


def test_a_bi_tool_with_an_open_transaction_does_not_hold_up_the_job(place, project):
    project.watch(orders([20, 20]), place.settings)
    project.run("profile", "--now", morning_after(0))
    with place.server.connect() as tool, tool.transaction():
        assert tool.execute(f"SELECT * FROM {place.schema}.table_metrics").rowcount
        assert project.alert(1).code == 0


def test_a_reader_needs_only_select_and_a_closed_schema_is_not_taken_for_an_empty_one(place, project, monkeypatch):
    project.watch(orders([20, 20]), place.settings)
    project.run("profile", "--now", morning_after(1))
    reader = place.server.new_user()
    monkeypatch.setenv("HISTORY_DSN", place.server.dsn_of(reader))
    refused = project.run("history")
    assert refused.code == 2 and "permission denied for schema" in refused.err and "USAGE and SELECT" in refused.err
    place.server.sql(
        f"GRANT USAGE ON SCHEMA {place.schema} TO {reader}; "
        f"GRANT SELECT ON ALL TABLES IN SCHEMA {place.schema} TO {reader}"
    )
    assert len(project.run("history", "--json").json) == 2 * 5
    assert project.alert(1, "--dry-run").code == 0
    for command in (["config", "check"], ["label", "expected", "--table", "orders", "--day", day(0)]):
        refused = project.run(*command)
        assert refused.code == 2 and "permission denied" in refused.text


def test_checking_the_config_makes_no_schema(postgres, project):
    project.watch(orders([20]), f'[history]\npostgres = "{postgres.dsn}"')
    checked = project.run("config", "check")
    assert checked.code == 0 and f"kept at postgresql://127.0.0.1:{postgres.port}/postgres/healthlib." in checked.out
    assert postgres.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'healthlib'") == []


def test_the_schema_is_made_by_the_first_of_several_writers(postgres):
    def write(number):
        dsn = f"{postgres.dsn}?application_name=machine{number}"
        ready.wait()
        PostgresStore(dsn, "healthlib", timedelta(seconds=20)).write([label("orders", day(number), "")])

    ready = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert postgres.sql("SELECT count(*) FROM healthlib.healthlib_labels") == [(4,)]


def test_no_setting_of_the_database_changes_what_is_stored(place):
    for setting in ("extra_float_digits = -5", "bytea_output = escape", "default_transaction_isolation = serializable"):
        place.server.sql(f"ALTER USER {place.user} SET {setting}")
    run = ENTRIES[-1]
    place.server.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        place.open().write(ENTRIES)
        place.open().write([run.deletion])
    finally:
        place.server.sql("DROP PUBLICATION everything")
    assert held(place.open()) == set(ENTRIES) - {run}


@pytest.mark.parametrize(
    ("dsn", "said"),
    [
        ("", "HISTORY_DSN, which is not set"),
        ("postgresql://me:hunter2@127.0.0.1:{closed}/shop", "it does not answer"),
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres", "refused the user name or password"),
        ("postgresql://me:a@hunter2@127.0.0.1:{port}/postgres", "write %2F and %40"),
        ("postgresql://me:1/hunter2@127.0.0.1:{port}/postgres", "write %2F and %40"),
        ("hunter2", "is not a Postgres connection string"),
    ],
)
def test_a_history_that_cannot_be_reached_is_told_without_its_password(place, project, webhook, monkeypatch, dsn, said):
    monkeypatch.setenv("HISTORY_DSN", dsn.format(port=place.server.port, closed=free_port()))
    project.watch(orders([20]), f'{place.settings}\nwait = "1s"')
    outcome = project.alert(0)
    assert outcome.code == 2 and said in outcome.err and webhook.titles == ["healthlib could not run"]
    assert "hunter2" not in outcome.text + webhook.texts[0]


def test_a_history_is_copied_to_postgres_and_back(postgres, project, monkeypatch):
    project.watch(orders([20, 20]))
    project.alert(1)
    original, back = project.monitor().history.store, project.folder / "back.duckdb"
    original.write(ENTRIES[2:3])
    monkeypatch.setenv("TEAM_DSN", postgres.dsn)
    copied = project.run("copy-history", postgres.dsn, "--schema", "watch")
    assert copied.code == 0 and PASSWORD not in copied.text
    section = copied.out[copied.out.index("[history]\n") :].partition("\n\n")[0]
    assert section == '[history]\npostgres = "${TEAM_DSN}"\nschema = "watch"'
    stored = project.run("history", "--json").json
    project.watch(orders([20, 20]), section)
    assert project.run("history", "--json").json == stored != []
    assert project.run("copy-history", back).code == 0
    assert held(DuckDBStore(back, timedelta(seconds=5))) == held(original)
    again = project.run("copy-history", postgres.dsn.replace("127.0.0.1", "localhost"), "--schema", "watch")
    assert again.code == 2 and "Name another place" in again.err


def test_a_column_that_is_made_private_leaves_the_servers_files(place, project):
    frame = orders([200, 200]).assign(plan=np.resize(["zebra-plan", "okapi-plan"], 400))

    def files():
        place.server.sql("CHECKPOINT")
        paths = place.server.sql(
            "SELECT current_setting('data_directory') || '/' || pg_relation_filepath(oid) FROM pg_class "
            "WHERE relname LIKE 'healthlib%' AND relkind = 'r'"
        )
        sampled = place.server.sql("SELECT most_common_vals::text FROM pg_stats WHERE tablename LIKE 'healthlib%'")
        return b"".join(Path(path).read_bytes() for (path,) in paths), str(sampled)

    project.watch(frame, place.settings)
    project.alert(1)
    place.server.sql(f"ANALYZE {place.schema}.healthlib_measurements")
    pages, sampled = files()
    assert b"zebra-plan" in pages and "zebra-plan" in sampled
    project.watch(frame, f'private = ["plan"]\n{place.settings}')
    project.alert(1)
    pages, sampled = files()
    assert b"zebra-plan" not in pages and "zebra-plan" not in sampled


@pytest.mark.full
def test_a_year_of_thirty_columns_takes_at_most_25_mb(place, project):
    rng, size = np.random.default_rng(0), 365 * 300
    columns = {f"number_{n}": rng.lognormal(3, 1, size) for n in range(14)}
    columns |= {f"kind_{n}": rng.choice([f"value {k}" for k in range(4 + 2 * n)], size) for n in range(10)}
    columns |= {f"text_{n}": rng.integers(0, 10**12, size).astype(str) for n in range(5)}
    project.watch(pd.DataFrame({"day": np.repeat([day(n) for n in range(365)], 300), **columns}), place.settings)
    assert project.run("profile", "--from", day(0), "--now", morning_after(364)).code == 0
    assert len(place.view()) == 365 * 30
    [(stored,)] = place.server.sql(
        "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname LIKE 'healthlib%' AND relkind = 'r'"
    )
    assert stored <= 25 * 10**6
