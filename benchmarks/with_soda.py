"""The same audit with Soda Core: one contract, verified for each day. It runs in Soda's own environment.

Usage: python with_soda.py DATABASE LAST_DAY DAYS
"""

import json
import os
import sys
from datetime import date, timedelta
from pathlib import Path

os.environ["SODA_CORE_TELEMETRY_ENABLED"] = "false"

import duckdb
from soda_core.common.yaml import ContractYamlSource
from soda_core.contracts.contract_verification import ContractVerificationSession
from soda_duckdb import DuckDBDataSource

connection = duckdb.connect(sys.argv[1], read_only=True)
shape = connection.table("sales")
source = DuckDBDataSource.from_existing_cursor(connection, name="bench")
any_value = {"threshold": {"must_be_greater_than": -1e300}}
columns = []
for name, kind in zip(shape.columns, shape.types, strict=True):
    checks = [{"missing": any_value}, {"duplicate": any_value}]  # Soda counts distinct values for the second
    if kind.id not in ("varchar", "boolean", "date", "timestamp"):
        checks += [{"aggregate": {"function": end, "qualifier": end, **any_value}} for end in ("min", "max")]
    columns.append({"name": name, "checks": checks})
for age in range(int(sys.argv[3])):
    contract = {
        "dataset": f"bench/{Path(sys.argv[1]).stem}/main/sales",
        "filter": f"sold_on = DATE '{date.fromisoformat(sys.argv[2]) - timedelta(age)}'",
        "columns": columns,
        "checks": [{"row_count": None}],
    }
    result = ContractVerificationSession.execute(
        contract_yaml_sources=[ContractYamlSource.from_str(json.dumps(contract))], data_source_impls=[source]
    )
    if not result.is_ok:
        sys.exit(result.get_errors_str())
