"""Serve fakesnow on loopback until standard input closes. It runs in .venv-snowflake."""

import json
import os
import sys
import threading

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

import pyarrow as pa
import uvicorn
from fakesnow import rowtype
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import app, shared_fs, to_sf
from sqlglot import exp


def with_arrays(table, types):
    """Snowflake sends an array as JSON, and fakesnow cannot send one."""
    columns = [
        pa.array([None if cell is None else json.dumps(cell) for cell in each.to_pylist()], pa.string())
        if pa.types.is_list(each.type)
        else each
        for each in table.columns
    ]
    return to_sf(pa.table(columns, names=table.column_names), types)


def for_duckdb(node):
    """The functions that fakesnow does not translate."""
    name = node.name.upper() if isinstance(node, exp.Anonymous) else None
    if isinstance(node, exp.ByteLength) or name == "OCTET_LENGTH":
        return exp.Anonymous(this="strlen", expressions=node.expressions or [node.this])
    if isinstance(node, exp.MD5NumberLower64):
        digits = exp.Anonymous(this="right", expressions=[exp.MD5(this=node.this), exp.Literal.number(16)])
        return exp.cast(exp.DPipe(this=exp.Literal.string("0x"), expression=digits), "UBIGINT", dialect="duckdb")
    return node


def transform(cursor, expression, params, usual=FakeSnowflakeCursor._transform):
    return usual(cursor, expression.transform(for_duckdb, copy=False), params)


FakeSnowflakeCursor._transform = transform
# It describes only the tables of the session's own database.
describing = sys.modules["fakesnow.transforms.transforms"].SQL_DESCRIBE_TABLE
describing.template = describing.template.replace("FROM _fs_", "FROM _fs_global._fs_")
rowtype.duckdb_to_sf_type |= {"DOUBLE[]": "array", "VARCHAR[]": "array"}
sys.modules["fakesnow.server"].to_sf = with_arrays
shared_fs.duck_conn.execute("SET autoinstall_known_extensions = false")
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
