"""Tables too large to be looked at whole: a part at a time on Postgres, and by their metadata on a mock of BigQuery."""

from datetime import UTC, date, datetime, timedelta

import pytest

from healthlib.model.days import DayRange
from healthlib.profiling import keys
from healthlib.sources import census
from healthlib.sources.postgres import source as postgres_source
from tests.sources.test_counts import changed, counts_of, reused
from tests.support.engines import ENGINES, NOW, open_source
from tests.support.mock_bigquery import millis
from tests.support.project import day

ZONE = 'timezone = "America/New_York"'  # its clocks change on day 6
ROWS = (
    "SELECT (TIMESTAMP '2026-03-02' + n * INTERVAL '2 min') AT TIME ZONE 'America/New_York' AS day, n AS id "
    "FROM generate_series(0, 720 * 40 - 1) n"
)
PARTITIONED = "CREATE TABLE orders (day timestamptz, id int) PARTITION BY RANGE (day);" + "".join(
    f"CREATE TABLE part{n} PARTITION OF orders {bounds};"
    for n, bounds in enumerate(["FOR VALUES FROM ('2026-03-01') TO ('2026-03-20')", "DEFAULT"])
)
LAYOUTS = {
    "plain": f"CREATE TABLE orders AS {ROWS}",
    "scattered": f"CREATE TABLE orders AS {ROWS} ORDER BY md5(n::text)",
    "partitioned": f"{PARTITIONED} INSERT INTO orders {ROWS}",
    "view": f"CREATE TABLE raw AS {ROWS}; CREATE VIEW orders AS TABLE raw",
    "indexed": f"CREATE TABLE orders AS {ROWS}; CREATE INDEX ON orders (day)",
    "indexed view": f"CREATE TABLE raw AS {ROWS}; CREATE INDEX ON raw (day); CREATE VIEW orders AS TABLE raw",
}


def is_covered(found, which):
    return any(which in days for days in found.covered)


@pytest.fixture
def pg(project, postgres):
    return ENGINES["postgres"](project, postgres)


def shrink_limits(monkeypatch):
    monkeypatch.setattr(census, "CELLS_PER_STATEMENT", 25_000)
    monkeypatch.setattr(census, "COUNTED_ROWS", 1000)
    monkeypatch.setattr(postgres_source, "PAGES_PER_STATEMENT", 40)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_few_runs_see_all_that_one_whole_look_would(pg, monkeypatch, layout):
    pg.sql(
        f"{LAYOUTS[layout]}; INSERT INTO orders VALUES (NULL, 1), ('infinity', 2), ('1999-01-01 12:00Z', 3); ANALYZE"
    )
    whole = counts_of(pg.connect(ZONE))
    shrink_limits(monkeypatch)
    looks = [counts_of(pg.connect(ZONE))]
    while looks[-1].resume_at:
        looks.append(counts_of(pg.connect(ZONE), looks[-1].resume_at))
    assert 3 <= len(looks) <= 5
    assert whole.rows == {date(1999, 1, 1): 1} | {day(n): 720 for n in range(40)}
    assert {each: value for look in looks for each, value in look.checksums.items()} == whole.checksums
    for look in looks:
        assert look.rows == {each: count for each, count in whole.rows.items() if is_covered(look, each)}
        assert look.undated_rows == 1
        assert (len(look.rows) < 15) == ("indexed" in layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_lost_days_show_at_once_whosever_turn_it_is(pg, monkeypatch, layout):
    shrink_limits(monkeypatch)
    pg.sql(f"{LAYOUTS[layout]}; ANALYZE; DELETE FROM orders WHERE id / 720 IN (0, 1, 6, 9)")
    found = counts_of(pg.connect(ZONE))
    assert [n for n in range(40) if is_covered(found, day(n)) and day(n) not in found.rows] == [0, 1, 6, 9]
    pg.sql("DELETE FROM orders")
    found = counts_of(pg.connect(ZONE), found.resume_at)
    assert (found.rows, found.covered) == ({}, (DayRange(date.min, date.max),))


def test_a_slow_view_is_given_up_and_claims_nothing(pg, monkeypatch):
    monkeypatch.setattr(postgres_source, "BRIEFLY", timedelta(milliseconds=50))
    pg.sql("CREATE VIEW orders AS SELECT DATE '2026-03-02' AS day, 1 AS id FROM pg_sleep(60)")
    found = counts_of(pg.connect())
    assert (found.covered, found.total_rows) == ((), None)
    assert reused(pg.connect('key = "id"'), [day(0)]) == {}


@pytest.mark.parametrize("layout", ["plain", "partitioned"])
def test_a_large_table_has_one_version_until_it_is_written_to(pg, monkeypatch, layout):
    def version(settings=""):
        with pg.connect(settings) as source:
            return source.table_version()

    pg.sql(f"{LAYOUTS[layout]}; ANALYZE; SELECT pg_stat_force_next_flush()")
    assert version() is None
    monkeypatch.setattr(postgres_source, "ROWS_WORTH_SKIPPING", 20_000)
    seen = [version()]
    assert seen[0] and version() == seen[0]
    for change in (
        "UPDATE orders SET id = 0 WHERE id = 1",
        "DELETE FROM orders WHERE id = 2",
        "ALTER TABLE orders ADD x int",
    ):
        pg.sql(f"{change}; SELECT pg_stat_force_next_flush()")
        seen.append(version())
    assert len(set(seen)) == 4 and version('where = "id > 0"')
    for condition in ("day < now()", "id IN (SELECT id FROM other)", "day < current_date"):
        assert version(f'where = "{condition}"') is None
    pg.sql("ALTER TABLE orders RENAME TO raw; CREATE VIEW orders AS TABLE raw")
    assert version() is None


def test_keys_are_sought_as_far_back_as_is_cheap(pg, monkeypatch):
    pg.sql(f"{LAYOUTS['indexed']}; UPDATE orders SET id = CASE id WHEN 28500 THEN 0 WHEN 28501 THEN 24000 ELSE id END")
    pg.sql("ANALYZE")
    assert reused(pg.connect(f'{ZONE}\nkey = "id"'), [day(39)]) == {day(39): 2}
    monkeypatch.setattr(keys, "JOINED_ROWS", 8000)
    assert reused(pg.connect(f'{ZONE}\nkey = "id"'), [day(20), day(39)]) == {day(39): 1}


MIB = 2**20
BY_DAY = {"timePartitioning": {"type": "DAY", "field": "day"}, "requirePartitionFilter": True, "numRows": "37"}


@pytest.fixture
def look(project, mock_bigquery):
    """Counts a table whose every scan would be dear."""
    mock_bigquery.estimate = mock_bigquery.bill = lambda sql: 2**30 if "healthlib_row" in sql else 10 * MIB

    def counted(partitions=(), settings="", top="", table="orders", time_column="day"):
        rows = [(name, count, *(modified or [NOW])) for name, count, *modified in partitions]
        mock_bigquery.answer("PARTITIONS", "id STRING, n INT64, modified TIMESTAMP", rows)
        project.configure(
            f'{top}\n[sources.shop]\nbigquery = "p"\n[tables.orders]\nsource = "shop"\ntable = "shop.{table}"\n'
            f'time_column = "{time_column}"\n{settings}'
        )
        found = counts_of(open_source(project))
        assert all(int(job["query"]["maximumBytesBilled"]) <= 30 * MIB for job in mock_bigquery.ran)
        return found

    return counted


def test_daily_partitions_are_the_days(mock_bigquery, look):
    mock_bigquery.add_table("p.shop.orders", **BY_DAY)
    partitions = [("20260302", 10), ("20260303", 20), ("20260304", 0), ("__NULL__", 4), ("__UNPARTITIONED__", 3)]
    found = look(partitions, ZONE)
    assert (found.rows, found.total_rows, found.undated_rows) == ({day(0): 10, day(1): 20}, 37, 4)
    assert is_covered(found, day(2)) and not is_covered(found, date(1900, 1, 1))
    assert len(mock_bigquery.ran) == 1
    assert changed(found, look([("20260302", 10, NOW + timedelta(1)), *partitions[1:]], ZONE)) == {day(0)}


def test_days_that_share_a_partition_get_no_count_but_show_a_change(mock_bigquery, look):
    mock_bigquery.add_table("p.shop.orders", "day TIMESTAMP", **BY_DAY)
    partitions = [("20260303", 10), ("20260304", 20)]
    assert look(partitions, 'timezone = "UTC"').rows == {day(1): 10, day(2): 20}
    found = look(partitions, ZONE)
    assert found.rows == {}
    assert [n for n in range(-3, 6) if not is_covered(found, day(n))] == [0, 1, 2]
    assert changed(found, look([partitions[0], ("20260304", 19)], ZONE)) == {day(1), day(2)}


def test_hours_add_up_to_local_days_and_months_to_none(mock_bigquery, look):
    mock_bigquery.add_table("p.shop.orders", "day TIMESTAMP", timePartitioning={"type": "HOUR", "field": "day"})
    assert look([("2026030304", 1), ("2026030305", 2), ("2026030404", 4)], ZONE).rows == {day(0): 1, day(1): 6}
    mock_bigquery.add_table("p.shop.orders", timePartitioning={"type": "MONTH", "field": "day"})
    found = look([("202602", 5), ("202612", 5)])
    assert (found.rows, set(found.checksums)) == ({}, set(DayRange(date(2026, 2, 1), date(2026, 2, 28))))
    assert is_covered(found, date(2026, 3, 1)) and not is_covered(found, date(2026, 12, 31))


def test_days_that_are_being_streamed_are_left_open(mock_bigquery, look):
    buffer = {"oldestEntryTime": millis(datetime(2026, 3, 4, 1, tzinfo=UTC)), "estimatedRows": "5"}
    mock_bigquery.add_table("p.shop.orders", streamingBuffer=buffer, **BY_DAY)
    found = look([("20260302", 10), ("20260303", 27)])
    assert (found.rows, set(found.checksums), found.total_rows) == ({day(0): 10}, {day(0), day(1)}, 42)
    assert not is_covered(found, day(1)) and not is_covered(found, day(2))


def test_shards_are_the_days(mock_bigquery, look):
    mock_bigquery.add_table("p.shop.events_20260303")
    shards = [("events_20260302", 10, 1), ("events_20260303", 20, 2), ("events_20260303_old", 99, 3)]
    mock_bigquery.answer("__TABLES__", "id STRING, n INT64, modified INT64", shards)
    found = look(table="events_*", time_column="_TABLE_SUFFIX")
    assert (found.rows, found.total_rows) == ({day(0): 10, day(1): 20}, 30)
    found = look(table="events_*")
    assert (found.covered, found.total_rows) == ((), 30)


@pytest.mark.parametrize(
    ("resource", "options", "total"),
    [
        ({"numRows": "37"}, {}, 37),
        (BY_DAY, {"top": 'max_bytes = "50MB"'}, 37),
        (BY_DAY, {"time_column": "shipped"}, 37),
        (BY_DAY, {"settings": 'where = "shipped IS NULL"'}, None),
        ({"type": "VIEW", "numRows": "0"}, {}, None),
    ],
)
def test_otherwise_only_a_true_total_is_told_and_nothing_is_paid(mock_bigquery, look, resource, options, total):
    mock_bigquery.add_table("p.shop.orders", "day DATE, shipped DATE", **resource)
    found = look([("20260302", 37)], **options)
    assert (found.covered, found.rows, found.total_rows, mock_bigquery.ran) == ((), {}, total, [])


def test_without_permission_to_query_the_total_is_still_known(mock_bigquery, look):
    mock_bigquery.add_table("p.shop.orders", **BY_DAY)
    mock_bigquery.fail("POST", "/jobs", 403, "accessDenied", "no bigquery.jobs.create permission")
    found = look([("20260302", 37)])
    assert (found.covered, found.total_rows) == ((), 37)


def test_a_scan_that_a_dry_run_cannot_price_is_not_paid_for(mock_bigquery, look):
    """As under row-level security, where the metadata counts rows that are not watched."""
    mock_bigquery.add_table("p.shop.orders", **BY_DAY)
    mock_bigquery.estimate = lambda sql: 0
    found = look([("20260302", 37)])
    assert (found.covered, found.total_rows) == ((), None)
    assert {job["statistics"]["query"]["totalBytesBilled"] for job in mock_bigquery.jobs.values()} == {"0"}
