"""The same audit with Soda Core: one contract, verified for each day. It runs in Soda's own environment.

Usage: python with_soda.py DATABASE LAST_DAY DAYS [RULES]

With RULES, the JSON of those in rules.py, it checks them instead. Its metrics have no groups, which Soda Core lacks.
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
of_rows = [{"row_count": None}]
if len(sys.argv) > 4:
    rules, metrics = json.loads(sys.argv[4])
    columns, of_rows = [], []
    for number, rule in enumerate(rules):
        shared = {"qualifier": str(number), **({"filter": rule["where"]} if "where" in rule else {})}
        if "require" in rule:
            of_rows.append({"failed_rows": {"expression": f"NOT ({rule['require']})", **shared}})
        elif "between" in rule:
            shared |= dict(zip(("valid_min", "valid_max"), rule["between"], strict=True))
        elif "pattern" in rule:
            shared["valid_format"] = {"name": "pattern", "regex": f"^{rule['pattern']}$"}
        else:
            shared["valid_values"] = rule["values"]
        if "column" in rule:
            columns.append({"name": rule["column"], "checks": [{"invalid": shared}]})
    for metric in metrics:
        shared = {"qualifier": metric["name"], **({"filter": metric["where"]} if "where" in metric else {})}
        of_rows.append({"metric": {"expression": metric["sql"], **shared, **any_value}})
for age in range(int(sys.argv[3])):
    contract = {
        "dataset": f"bench/{Path(sys.argv[1]).stem}/main/sales",
        "filter": f"sold_on = DATE '{date.fromisoformat(sys.argv[2]) - timedelta(age)}'",
        "columns": columns,
        "checks": of_rows,
    }
    result = ContractVerificationSession.execute(
        contract_yaml_sources=[ContractYamlSource.from_str(json.dumps(contract))], data_source_impls=[source]
    )
    if not result.is_ok:
        sys.exit(result.get_errors_str())
