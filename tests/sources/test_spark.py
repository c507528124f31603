"""What is Spark's own, on a real Connect server in local mode."""

import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import grpc
import pytest

from healthlib.errors import SourceDownError, SourceError
from healthlib.model.days import DayRange
from healthlib.model.profiles import Kind
from healthlib.profiling.profiler import Profiler
from healthlib.sources.spark import client
from healthlib.sources.spark.partitions import partition_names
from tests.sources.test_waits import Proxy, stop, until, watch
from tests.support.engines import NOW, by_name, on_engines, open_source
from tests.support.project import day, morning_after
from tests.support.servers import free_port

on_spark = on_engines("spark")
ENDLESS = "SELECT sum(hash(id)) AS n FROM range(0, 1000000000000, 1, 2)"  # on both of the server's cores
TEN_DAYS = "SELECT id, DATE_ADD(DATE '2026-03-02', CAST(id % 10 AS INT)) AS d FROM range(0, 50, 1, 1)"


def is_idle(engine):
    """Whether a core is free for another query."""
    with engine.connect() as source:
        try:
            return bool(source.run_untrusted("SELECT count(*) FROM range(9)", timedelta(seconds=5), 1))
        except SourceError:
            return False


@on_spark
@pytest.mark.parametrize(
    ("partitions", "time_column"),
    [
        ({"dt": "d"}, "dt"),
        ({"shop": "id % 2", "dt": "CAST(d AS STRING)"}, "dt"),
        ({"dt": "CAST(DATE_FORMAT(d, 'yyyyMMdd') AS INT)"}, "dt"),
        ({"year": "YEAR(d)", "month": "DATE_FORMAT(d, 'MM')", "day": "DAY(d)"}, "partition_date"),
    ],
)
def test_only_the_partitions_of_the_wanted_days_are_read(engine, monkeypatch, partitions, time_column):
    columns = ", ".join(f"{sql} AS {name}" for name, sql in partitions.items())
    engine.sql(
        f"CREATE TABLE orders USING parquet PARTITIONED BY ({', '.join(partitions)}) "
        f"AS SELECT id, id % 10 AS age, {columns} FROM ({TEN_DAYS})"
    )
    with engine.connect(time_column=None) as source:
        assert source.describe().partition == time_column  # which `add` then chooses
    for (file,) in engine.sql("SELECT DISTINCT input_file_name() FROM orders WHERE age NOT IN (3, 4)"):
        Path(file.removeprefix("file://")).write_text("Opening this file is an error.")
    with engine.connect(time_column=time_column) as source:
        run, sent = source.run, []
        monkeypatch.setattr(source, "run", lambda sql: sent.append(sql) or run(sql))
        found = Profiler(source).measure(DayRange(day(3), day(4)), NOW).profiles
        assert [(each.row_count, by_name(each)["age"].max) for each in found] == [(5, "3"), (5, "4")]
        [(plan,)] = engine.sql(f"EXPLAIN FORMATTED {next(sql for sql in sent if 'AS row_count' in sql)}")
        assert re.search(r"PartitionFilters: \[.*2026-03-05", plan)
        with pytest.raises(SourceError, match="FAILED_READ_FILE"):
            Profiler(source).measure(DayRange(day(5), day(5)), NOW)


@on_spark
def test_add_finds_the_partition_and_another_time_column_gets_a_note(engine, project):
    select = f"SELECT id, CAST(d AS TIMESTAMP) AS created_at, CAST(d AS STRING) AS ds FROM ({TEN_DAYS})"
    engine.sql(f"CREATE TABLE orders USING parquet PARTITIONED BY (ds) AS {select}")
    outcome = project.run("add", f"{engine.server.url}/default.orders", "--json", "--now", morning_after(9))
    assert [(each["time_column"], each["rows"]) for each in outcome.json["tables"]] == [("ds", 50)]
    with engine.connect(time_column="created_at") as source:
        assert 'set time_column = "ds"' in source.describe().notes[0]
        assert source.describe().full_name == "spark_catalog.default.orders"


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["# Partition Information,", "# col_name,data_type", "a,int", "dt,date"], ["a", "dt"]),
        ([",", "# Partitioning,", "Part 0,bucket(4; id)", "Part 1,days(ts)", "Part 2,`a b`", ","], ["ts", "a b"]),
        (["# Clustering Information,", "# col_name,data_type", "a,int"], []),
    ],
)
def test_partitions_are_read_from_a_description(rows, names):
    assert partition_names([each.split(",") for each in ["id,int", *rows]]) == names


@on_spark
def test_a_folder_is_read_by_its_format_and_path(engine, tmp_path):
    engine.server.session.sql(TEN_DAYS).write.partitionBy("d").parquet(folder := str(tmp_path / "My.Files"))
    assert engine.measure(table=f"parquet.`{folder}`", time_column="d").profiles[0].row_count == 5
    engine.configure('profile = false\nmax_age = "1h"', f"parquet.`{folder}-gone`", "d")
    assert engine.project.alert(0, "--json").json["findings"][0]["message"] == "The table does not exist."


@on_spark
def test_its_own_types(engine):
    engine.sql("""
        CREATE VIEW orders AS SELECT DATE '2026-03-02' AS day, CAST(x AS FLOAT) AS single,
            t COLLATE UTF8_LCASE AS folded,
            CAST(t AS BINARY) AS bytes, MAP(t, x) AS pairs, MAKE_DT_INTERVAL(1) AS span, MAKE_YM_INTERVAL(1) AS years,
            CAST(NULL AS VOID) AS nothing, PARSE_JSON(IF(t = 'a', 'null', '[]')) AS document, CAST(7 AS TINYINT) AS tiny
        FROM VALUES (0.1, 'a'), (0.1, 'A'), (2.5, 'A') AS given(x, t)
    """)
    [profile] = engine.measure("placeholders = { single = [0.1] }").profiles
    assert {
        each.name: (each.kind, each.metrics["null_count"], each.metrics.get("cardinality")) for each in profile.columns
    } == {
        "day": (Kind.DATE, 0, 1),
        "single": (Kind.FLOAT, 2, 1),
        "folded": (Kind.TEXT, 0, 2),
        "bytes": (Kind.OPAQUE, 0, 2),
        "pairs": (Kind.OTHER, 0, None),
        "span": (Kind.OPAQUE, 0, 1),
        "years": (Kind.OPAQUE, 0, 1),
        "nothing": (Kind.OTHER, 3, None),
        "document": (Kind.OTHER, 1, None),
        "tiny": (Kind.INTEGER, 0, 1),
    }
    assert profile.metrics["repeated_rows"] == 0


@on_spark
def test_a_query_is_cancelled_at_its_limit(engine):
    with engine.connect() as source, pytest.raises(SourceError, match="past its limit of 3 s"):
        source.run_untrusted(ENDLESS, timedelta(seconds=3), 1)
    until(lambda: is_idle(engine))


@on_spark
def test_a_query_is_cancelled_by_ctrl_c(engine, webhook):
    engine.sql(f"CREATE VIEW orders AS SELECT DATE '2026-03-02' AS day, * FROM ({ENDLESS}) WHERE n <> 0")
    engine.configure()
    stop(engine.project, webhook, signal.SIGINT, lambda: not is_idle(engine))
    until(lambda: is_idle(engine))


@on_spark
def test_the_client_prints_no_cell_and_no_warning(engine):
    engine.create({"day": "date", "note": "text"}, [(day(0), "Gertrude")])
    engine.configure(
        'profile = false\n[[checks]]\nname = "n"\ntable = "orders"\nalert_if = "> 0"\n'
        'sql = "select cast(note as int) from orders"'
    )
    command = [sys.executable, "-m", "healthlib", "alert", "--config", engine.project.path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "CAST_INVALID_INPUT" in done.stdout + done.stderr) == (2, True)
    assert not re.search("Gertrude|Warning|Traceback", done.stdout + done.stderr)


@on_spark
def test_a_server_that_stops_answering_is_down(engine, project):
    with Proxy(int(engine.server.url.rpartition(":")[2])) as proxy:
        watch(project, f'spark = "sc://127.0.0.1:{proxy.server_address[1]}"')
        with open_source(project) as source, pytest.raises(SourceDownError, match="did not answer within 1"):
            proxy.stalled = True
            source.run_untrusted("SELECT 1", timedelta(seconds=1), 1)


@pytest.mark.full
def test_a_cluster_that_starts_is_waited_for_within_the_timeout(project, spark, monkeypatch):
    monkeypatch.setitem(client.RETRIES, "max_retries", 0)
    config, tries = client._client_module().SparkConnectClient.config, []
    watch(project, f'spark = "sc://127.0.0.1:{free_port()}/;{client.CLUSTER}=1"\ntimeout = "1s"')
    assert "does not answer" in project.alert(0).text

    def starting(self, operation):
        tries.append(operation)
        return config(down if len(tries) < 3 else self, operation)

    down = client._client_module().SparkConnectClient(f"sc://127.0.0.1:{free_port()}", retry_policy=client.RETRIES)
    monkeypatch.setattr(client._client_module().SparkConnectClient, "config", starting)
    watch(project, f'spark = "{spark.url}/;{client.CLUSTER}=1"')
    with open_source(project) as source:
        assert (source.run("SELECT 1"), len(tries)) == ([(1,)], 3)
    down.close()


@pytest.mark.full
def test_no_server_is_one_error_in_seconds(project, monkeypatch):
    monkeypatch.setitem(client.RETRIES, "max_retries", 1)
    watch(project, f'spark = "sc://127.0.0.1:{free_port()}/;token=hunter2"')
    outcome = project.alert(0)
    assert (outcome.code, "does not answer" in outcome.text, "hunter2" in outcome.text) == (2, True, False)


@pytest.mark.full
def test_a_token_is_sent_and_never_shown(project):
    """On a mock that refuses every call, and repeats what it was sent."""
    sent = []

    class Refusing(grpc.GenericRpcHandler):
        def service(self, details):
            sent.append(dict(details.invocation_metadata)["authorization"])
            return grpc.unary_unary_rpc_method_handler(
                lambda _, call: call.abort(grpc.StatusCode.UNAUTHENTICATED, sent[0])
            )

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [Refusing()])
        port = server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
        server.start()
        outcome = project.run("add", f"sc://localhost:{port}/orders;token=hunter2", "--verbose")
        server.stop(0)
    assert (set(sent), "refused the token" in outcome.text, "hunter2" in outcome.text) == (
        {"Bearer hunter2"},
        True,
        False,
    )
