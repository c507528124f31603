"""A dbt project without dbt: its models are built in DuckDB, and a manifest describes them."""

import json
import re

import duckdb


def manifest_of(models, schema="main", database="shop", exposures=None, compiled=True):
    """`models` has each one's SQL, with `{name}` for another; or that and further keys of its node."""
    relations = {name: f'"{database}"."{schema}"."{name}"' for name in models}
    nodes = {}
    for name, model in models.items():
        sql, more = (model, {}) if isinstance(model, str) else model
        nodes[f"model.shop.{name}"] = {
            "resource_type": "model",
            "name": name,
            "package_name": "shop",
            "database": database,
            "schema": schema,
            "relation_name": relations[name],
            "config": {"materialized": "table", "event_time": "day"},
            "raw_code": sql,
            "compiled_code": sql.format(**relations) if compiled else None,
            "depends_on": {"nodes": [f"model.shop.{parent}" for parent in re.findall(r"\{(\w+)\}", sql)]},
            **more,
        }
    readers = {
        f"exposure.shop.{name}": {"name": name, "depends_on": {"nodes": [f"model.shop.{model}"]}}
        for name, model in (exposures or {}).items()
    }
    about = {"dbt_schema_version": "/dbt/manifest/v12.json", "project_name": "shop", "adapter_type": "duckdb"}
    return {"metadata": about, "sources": {}, "nodes": nodes, "exposures": readers}


def build(folder, rows, models, path="manifest.json", **options):
    """The models may read `rows`."""
    manifest = manifest_of(models, **options)
    built = manifest_of(models, **options | {"compiled": True})["nodes"].values()
    with duckdb.connect(folder / f"{options.get('database', 'shop')}.duckdb") as database:
        database.register("rows", rows)
        for node in built:
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {node['schema']}")
            database.execute(f"CREATE OR REPLACE TABLE {node['relation_name']} AS {node['compiled_code']}")
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_text(json.dumps(manifest))
