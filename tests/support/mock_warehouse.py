"""Tables for the mock of BigQuery that answer queries and are billed as Google documents it.

A few hundred rows in DuckDB stand for each partition. A query is billed the declared size of the columns that it names,
in the partitions that its conditions leave, each once; and at least 10 MiB for each table, INFORMATION_SCHEMA too.
Nothing is cached.
"""

import math
import re
import threading
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache

import duckdb
import numpy as np
import pandas as pd
import sqlglot
from sqlglot import exp

from healthlib.tasks.alert.alerting import alert
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring, pricing
from tests.support.mock_bigquery import millis, schema_of

MIB = 2**20
# The bytes of each column in a row. Numbers and times take 8, and text 2 more than its length.
ORDERS = {
    "day DATE": 8,
    "at TIMESTAMP": 8,
    "id INT64": 8,
    "customer_id INT64": 8,
    "amount FLOAT64": 8,
    "channel STRING": 6,
    "coupon STRING": 10,
    "note STRING": 224,
}
_TYPES = {"BIGINT": "INT64", "INTEGER": "INT64", "HUGEINT": "INT64", "DOUBLE": "FLOAT64", "BOOLEAN": "BOOL"}


def orders_of(day, number, size=300, nulls=0.02):
    rng = np.random.default_rng([day.toordinal(), number])
    size = round(size * rng.normal(1, 0.01))
    return pd.DataFrame(
        {
            "day": day,
            "at": pd.Timestamp(day, tz="UTC") + pd.to_timedelta(np.linspace(0, 86_399, size).round(), "s"),
            "id": 1000 * day.toordinal() + np.arange(size),
            "customer_id": rng.integers(0, 5000, size),
            "amount": rng.lognormal(3, 0.3, size).round(2),
            "channel": np.resize(["web", "web", "ios", "app"], size),
            "coupon": pd.Series(np.resize(["spring", "friend", "friend"], size)).mask(np.arange(size) < nulls * size),
            "note": [f"note {each}" for each in rng.integers(10**8, 10**9, size)],
        }
    )


class Warehouse:
    def __init__(self, mock):
        self.mock, self.database, self.lock = mock, duckdb.connect(config={"threads": 1}), threading.Lock()
        self.widths, self.cuts, self.partitions, self.views, self.arrived = {}, {}, {}, {}, 0
        self.database.execute(
            "SET TimeZone = 'UTC'; CREATE MACRO farm_fingerprint(x) AS CAST(hash(x) >> 1 AS BIGINT);"
            "CREATE TABLE partitions (table_name TEXT, partition_id TEXT, total_rows BIGINT, "
            "last_modified_time TIMESTAMPTZ)"
        )
        mock.estimate, mock.bill, mock.execute = self.processed, self.billed_for, self.execute
        mock.referenced = lambda sql: {name for name, *_ in _scans(sql)}

    def create(self, name, columns=ORDERS, by="day"):
        """`by` is the partition column, "_PARTITIONTIME", or None."""
        cut = {"timePartitioning": {"type": "DAY", **({"field": by} if by != "_PARTITIONTIME" else {})}} if by else {}
        self.mock.add_table(f"p.shop.{name}", ", ".join(columns), **cut, numRows="0", numBytes="0")
        self.widths[name] = {each.split()[0]: width for each, width in columns.items()}
        self.cuts[name], self.partitions[name] = by, {}
        listed = ", ".join(f"`{each}".replace(" ", "` ", 1) for each in [*columns, "_PARTITIONTIME TIMESTAMP"])
        self.database.execute(sqlglot.transpile(f"CREATE TABLE {name} ({listed})", "bigquery", "duckdb")[0])

    def create_view(self, name, of):
        view = {"query": f"SELECT * FROM `p.shop.{of}`", "useLegacySql": False}
        self.mock.add_table(f"p.shop.{name}", type="VIEW", view=view, schema=self.mock.tables[f"p.shop.{of}"]["schema"])
        self.views[name] = of

    def load(self, name, day, rows, size, now):
        """Write a partition anew. It stands for `size` bytes."""
        start = datetime.combine(day, time.min, UTC)
        self.database.register("loaded", rows[list(self.widths[name])].assign(_PARTITIONTIME=start))
        self.database.execute(f"DELETE FROM {name} WHERE _PARTITIONTIME = ?", [start])
        self.database.execute(f"INSERT INTO {name} BY NAME FROM loaded")
        place = [name, f"{day:%Y%m%d}" if self.cuts[name] else None]
        self.database.execute("DELETE FROM partitions WHERE table_name = ? AND partition_id = ?", place)
        self.database.execute("INSERT INTO partitions VALUES (?, ?, ?, ?)", [*place, len(rows), now])
        self.partitions[name][day], self.arrived = size, self.arrived + size
        [(count,)] = self.database.execute(f"SELECT COUNT(*) FROM {name}").fetchall()
        sizes = {"numRows": str(count), "numBytes": str(sum(self.partitions[name].values()))}
        self.mock.tables[f"p.shop.{name}"] |= {"lastModifiedTime": millis(now), **sizes}

    def forget(self):
        """Count from nothing again."""
        self.arrived = 0
        self.mock.jobs.clear()

    @property
    def billed(self):
        return sum(int(job["statistics"]["query"]["totalBytesBilled"]) for job in self.mock.jobs.values())

    def billed_by_kind(self):
        kinds = {"INFORMATION_SCHEMA": "metadata", "top_values": "profiles", "AS reused": "keys", "AS places": "survey"}
        kinds |= {"AS orphans": "references", "AS counted": "why", "healthlib_second": "counts", "AS timed": "today"}
        kinds |= {"healthlib_row": "freshness", "": "sql checks"}
        found = Counter()
        for job in self.mock.jobs.values():
            kind = next(kind for part, kind in kinds.items() if part in job["configuration"]["query"]["query"])
            found[kind] += int(job["statistics"]["query"]["totalBytesBilled"])
        return found

    def cells(self, sql):
        """The table, the partition and the column of all that a statement reads."""
        read = set()
        for name, condition, columns in _scans(sql):
            name = self.views.get(name, name)
            for day in self.partitions.get(name, ()):
                if not (self.cuts[name] and condition) or _may_hold(condition, self.cuts[name], day):
                    read |= {(name, day, each) for each in columns if each in self.widths[name]}
        return set() if sql.endswith("LIMIT 0") else read

    def processed(self, sql):
        sizes, widths = self.partitions, self.widths
        return round(sum(sizes[t][day] * widths[t][x] / sum(widths[t].values()) for t, day, x in self.cells(sql)))

    def billed_for(self, sql):
        tables = len(self.mock.referenced(sql))
        return max(math.ceil(self.processed(sql) / MIB), 10 * max(tables, 1)) * MIB

    def execute(self, sql):
        tree = sqlglot.parse_one(sql, "bigquery")
        for table in [each for each in tree.find_all(exp.Table) if each.db or each.name in self.views]:
            name = _name_of(table)
            table.replace(exp.table_(self.views.get(name, name), alias=table.alias or None))
        for limit in [each for each in tree.find_all(exp.Limit) if isinstance(each.parent, exp.ArrayAgg)]:
            limit.replace(limit.this)  # no column has as many values as that
        for length in list(tree.find_all(exp.ByteLength)):
            length.replace(exp.Anonymous(this="strlen", expressions=[length.this]))
        with self.lock:
            found = self.database.sql(tree.sql("duckdb"))
            types, rows = list(map(str, found.types)), found.fetchall()
        return schema_of(", ".join(f"f{n} {_type_of(each)}" for n, each in enumerate(types))), rows


def _type_of(name):
    if name.endswith("[]"):
        return f"ARRAY<{_type_of(name[:-2])}>"
    return (
        "TIMESTAMP" if name.startswith("TIMESTAMP") else "FLOAT64" if "DECIMAL" in name else _TYPES.get(name, "STRING")
    )


def _name_of(table):
    return "partitions" if "PARTITIONS" in table.name else table.name


@lru_cache(1024)
def _scans(sql):
    """Each mention of a table, with its condition and the names that its SELECT uses, subqueries' too.

    Parsing is slow, so statements that differ only in their days and numbers share it.
    """
    days = []
    shape = re.sub(r"'\d{4}-\d\d-\d\d", lambda found: days.append(found[0][1:]) or f"'day_{len(days) - 1}_", sql)
    shape = re.sub(r"('[^']*')|\b\d+\b", lambda found: found[1] or "1", shape)

    def with_days(node):
        if not node.is_string:
            return node
        return exp.Literal.string(re.sub(r"day_(\d+)_", lambda found: days[int(found[1])], node.name))

    return [(name, where and where.transform(with_days), names) for name, where, names in _scans_of(shape)]


@lru_cache(1024)
def _scans_of(sql):
    tree, found = sqlglot.parse_one(sql, "bigquery"), []
    named = {each.alias for each in tree.find_all(exp.CTE)}
    tables = [each for each in tree.find_all(exp.Table) if each.name not in named]
    selects = {id(each.parent_select) for each in tables}

    def owner(column):
        select = column.parent_select
        while select and id(select) not in selects:
            select = select.parent_select
        return select

    for table in tables:
        select = table.parent_select
        names = {each.name for each in select.find_all(exp.Column) if owner(each) is select}
        assert not select.is_star
        where = select.args.get("where")
        found.append((_name_of(table), where and where.this.copy(), names))
    return found


def _may_hold(condition, cut, day):
    """Only the bare partition column against constants leaves a partition out."""
    first, last = (datetime.combine(day, each, UTC) for each in (time.min, time.max))

    def moment(constant):
        text = constant.find(exp.Literal).name
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    match condition:
        case exp.Paren():
            return _may_hold(condition.this, cut, day)
        case exp.And() | exp.Or():
            sides = (_may_hold(each, cut, day) for each in (condition.left, condition.right))
            return all(sides) if isinstance(condition, exp.And) else any(sides)
    if not (isinstance(condition.this, exp.Column) and condition.this.name == cut):
        return True
    match condition:
        case exp.Is():
            return False
        case exp.Between():
            return moment(condition.args["low"]) <= last and first <= moment(condition.args["high"])
        case exp.GTE() | exp.LT() | exp.EQ() if isinstance(condition.right.unnest(), exp.Cast):
            at = moment(condition.right)
            return {exp.GTE: last >= at, exp.LT: first < at, exp.EQ: first <= at <= last}[type(condition)]
    return True


SIZE = 2_800_000_000
EVERYTHING = """
key = "id"
max_age = "36h"
references = { customer_id = "customers.id" }
[[checks]]
table = "TABLE"
name = "refunds"
sql = "select count(*) from TABLE where day = :day and amount < 0"
alert_if = "> 0"
"""


class Estate:
    """Tables that are each loaded with yesterday's rows at 06:00, and a project that watches them."""

    def __init__(self, mock, folder, count, first, settings=EVERYTHING, by="day", time_column="day", top=""):
        self.warehouse, self.names, self.day = Warehouse(mock), [f"t{number}" for number in range(count)], first
        self.path, self.late = folder / "healthlib.toml", by == "_PARTITIONTIME"
        config = f'{top}\n[sources.s]\nbigquery = "p"\n'
        if "customers" in settings:
            self.warehouse.create("customers", {"id INT64": 8, "name STRING": 92}, None)
            rows = pd.DataFrame({"id": range(5000), "name": "a"})
            self.warehouse.load("customers", first, rows, 10**8, datetime.combine(first, time.min, UTC))
            config += '[tables.customers]\nsource = "s"\ntable = "shop.customers"\nprofile = false\nmax_age = "999d"\n'
        for name in self.names:
            self.warehouse.create(name, by=by)
            config += f'[tables.{name}]\nsource = "s"\ntable = "shop.{name}"\ntime_column = "{time_column}"\n'
            config += settings.replace("TABLE", name) + "\n"
        self.path.write_text(config)
        self.warehouse.arrived = 0

    def load(self, days=1, broken=(), size=SIZE):
        """The next days. In the tables that are `broken`, many coupons are empty."""
        for _ in range(days):
            day, self.day = self.day, self.day + timedelta(1)
            for number, name in enumerate(self.names):
                rows = orders_of(day, number, nulls=0.6 if name in broken else 0.02)
                self.warehouse.load(name, self.day if self.late else day, rows, size, self.at(6))

    def at(self, hour, later=0):
        """On the day of the latest load."""
        return datetime.combine(self.day + timedelta(later), time(hour), UTC)

    def monitor(self, hour=7, later=0):
        return Monitor.open(self.path, self.at(hour, later) + timedelta(minutes=10))

    def month(self):
        return pricing.month(self.monitor())

    def alert(self, hour, later=0):
        return alert(self.monitor(hour, later))

    def profile(self, hour, later=0):
        """It sends all that `alert` does but Why, and takes far less time."""
        return measuring.profile(self.monitor(hour, later))

    def catch_up(self):
        """Run each hour until no day is left. Returns the number of runs."""
        for count in range(1, 18):
            results = self.profile(5 + count)
            assert not any(each.errors for each in results), [each.errors for each in results]
            if not any(each.state.backlog for each in results):
                return count
        raise AssertionError("It does not catch up")

    def live(self, hours=range(24), broken=(), alerts_at=()):
        """The next day, with a run at each of these hours."""
        self.warehouse.mock.requests.clear()
        for hour in (each for each in hours if each < 6):
            (self.alert if hour in alerts_at else self.profile)(hour, later=1)
        self.load(broken=broken)
        return [(self.alert if hour in alerts_at else self.profile)(hour) for hour in hours if hour >= 6]
