"""Read the little that is needed of a dbt manifest, once for each time that dbt writes it."""

import json
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from healthlib.config.dbt.data_tests import add_keys, add_row_tests
from healthlib.config.dbt.nodes import SOURCE_CALL, Json, Node, column_in, columns_in, dialect_of, parents_of
from healthlib.config.engines import REGISTRY, engine
from healthlib.config.values import composed, fingerprint
from healthlib.errors import ConfigError, LimitError
from healthlib.graph import Graph

VERSIONS = range(10, 13)  # dbt 1.6 and later
MAX_BYTES = 10**9
EXTRACT_FORMAT = 7  # raise it when the same manifest would give another extract

_KINDS = ("model", "source", "seed", "snapshot")
_NOT_OF_ITS_ROWS = ("database", "schema", "alias", "tags", "meta", "docs", "persist_docs", "group", "access", "grants")
_CONDITION = re.compile(r"\{[{%](?=[^}]*\b(el)?if\b)[^}]*\b(target\b|(env_)?var\()")
_NAME = re.compile(r"""\w+|["`][^"`]+["`]""")
_RELATION = re.compile(rf"\{{\{{-?\s*(?:this(?:\.(\w+))?|{SOURCE_CALL.pattern})\s*-?\}}\}}")


@dataclass(frozen=True)
class Manifest:
    project: str
    adapter: str
    nodes: dict[str, Node]
    exposures: dict[str, list[str]]  # the nodes that each reads

    @property
    def dialect(self) -> str:
        return dialect_of(self.adapter)

    @cached_property
    def graph(self) -> Graph:
        return Graph({key: node.parents for key, node in self.nodes.items()} | self.exposures)


def is_manifest(path: Path) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:
        if path.suffix == ".json" and b'"dbt_schema_version"' in file.read(4096):
            return True
    return path.parts[-2:] == ("target", "manifest.json")


def stamp(path: Path) -> tuple[int, ...]:
    """It differs after every write."""
    with suppress(OSError):
        found = path.stat()
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return ()


def read(path: Path) -> Manifest:
    if not (written := stamp(path)):
        raise ConfigError(f"There is no dbt manifest at {path}. Run `dbt parse` or `dbt build` to write it.")
    if written[0] > MAX_BYTES:
        raise LimitError(f"{path} is over 1 GB, the limit for a dbt manifest. Is it the right file?")
    return _read(path, (EXTRACT_FORMAT, *written))


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, ...]) -> Manifest:
    """Most of a manifest is SQL and macros, so an extract is kept beside it for the next command."""
    extract = path.with_name(f".{path.name}.healthlib")
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(extract.read_bytes())
        if tuple(kept.pop("version")) == version:
            return Manifest(**kept | {"nodes": {key: Node(**each) for key, each in dict(kept["nodes"]).items()}})
    try:
        manifest = _extract(json.loads(path.read_bytes()), path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ConfigError(
            f"{path} is not a whole dbt manifest. If dbt is writing it, try again. Else run `dbt parse`."
        ) from None
    with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as folder:  # it may be read-only
        draft = Path(folder, extract.name)
        draft.write_text(json.dumps(asdict(manifest) | {"version": version}), encoding="utf-8")
        draft.replace(extract)
    return manifest


def _extract(raw: Json, path: Path) -> Manifest:
    about = raw["metadata"]
    found = re.search(r"/manifest/v(\d+)\.json$", about["dbt_schema_version"])
    if not found:
        raise ConfigError(f"{path} is a file of dbt's, but not its manifest. Give target/manifest.json.")
    if int(found[1]) not in VERSIONS:
        remedy = "Upgrade healthlib." if int(found[1]) > VERSIONS[-1] else "Write it with dbt 1.6 or later."
        raise ConfigError(
            f"{path} is a manifest of version {found[1]}, and healthlib reads {VERSIONS[0]} to {VERSIONS[-1]}. {remedy}"
        )
    owners = {each["name"]: each["owner"] for each in (raw.get("groups") or {}).values()}
    everything = {**raw["sources"], **raw["nodes"]}
    adapter = str(about.get("adapter_type"))
    nodes = {key: _node(x, owners, adapter) for key, x in sorted(everything.items()) if x["resource_type"] in _KINDS}
    for key, node in nodes.items():
        written = _written_with(everything[key], raw.get("macros") or {})
        settings = {
            k: x for k, x in (everything[key].get("unrendered_config") or {}).items() if k not in _NOT_OF_ITS_ROWS
        }
        node.code = fingerprint(written, everything[key].get("checksum"), settings)
        node.is_conditional = any(map(_CONDITION.search, written))
    add_keys(raw, nodes)
    add_row_tests(raw, nodes)
    relations = {(each["source_name"], each["name"]): each.get("relation_name") for each in raw["sources"].values()}
    for key, source in raw["sources"].items():
        nodes[key].freshness_sql = _freshness_sql(source, relations)
    exposures = {each["name"]: parents_of(each) for _, each in sorted((raw.get("exposures") or {}).items())}
    return Manifest(str(about.get("project_name")), adapter, nodes, exposures)


def _merges(adapter: str) -> bool:
    """Whether merge is its default strategy. Databricks has no engine of its own to say so."""
    return adapter == "databricks" or (adapter in REGISTRY and engine(adapter).dbt_merges)


def _node(raw: Json, owners: Json, adapter: str) -> Node:
    config, kind = raw.get("config") or {}, raw["resource_type"]
    metas = [each or {} for each in (raw.get("source_meta"), config.get("meta"), raw.get("meta"))]
    meta = {key: value for each in metas for key, value in each.items()}
    ours = [each["healthlib"] for each in metas if each.get("healthlib") is not None]
    name = f"{raw['source_name']}.{raw['name']}" if kind == "source" else raw["name"]
    parts = [raw.get("database"), raw["schema"], raw.get("identifier") or raw.get("alias") or raw["name"]]
    parts = parts[-1 - (raw.get("relation_name") or "").count(".") :]  # an adapter may have no use for the database
    is_stored = raw.get("relation_name") and "external_location" not in meta
    group = owners.get(raw.get("group") or "") or {}
    # With other strategies, `unique_key` names the batch that is replaced.
    strategy = config.get("incremental_strategy") or ("merge" if _merges(adapter) else None)
    is_merged = kind == "model" and config.get("materialized") == "incremental" and strategy == "merge"
    given = {"event_time": config.get("event_time"), "unique_key": config.get("unique_key") if is_merged else None}
    keys = {
        "owner": _owners(meta.get("owner")) or _owners(group),
        "time_column": column_in(given["event_time"]),
        "key": columns_in(given["unique_key"]),
        **(_freshness(raw) if kind == "source" else {}),
        **(_of_snapshot(config) if kind == "snapshot" else {}),
    }
    return Node(
        composed(name if raw.get("version") is None else f"{name}_v{raw['version']}"),
        kind,
        raw["package_name"],
        ".".join(part.strip('"`') for part in parts if part) if is_stored else None,
        parents_of(raw),
        [composed(tag) for tag in dict.fromkeys([*(raw.get("tags") or ()), *(config.get("tags") or ())]) if tag],
        {key: value for key, value in keys.items() if value},
        {k: v for each in ours for k, v in each.items()} if all(isinstance(x, dict) for x in ours) else ours,
        unread={key: "It is an expression, and not a column." for key, x in given.items() if x and not columns_in(x)},
        sql=raw.get("compiled_code") if raw.get("language") != "python" else None,
    )


def _written_with(raw: Json, macros: Json) -> list[str]:
    """Its file and its macros. A macro of dbt's own changes with its version, and not with the project."""
    used = list((raw.get("depends_on") or {}).get("macros") or ())
    for key in used:  # the list grows as it is read
        used += [x for x in ((macros.get(key) or {}).get("depends_on") or {}).get("macros") or () if x not in used]
    texts = [(macros.get(key) or {}).get("macro_sql") for key in sorted(used) if not key.startswith("macro.dbt.")]
    return [text or "" for text in (raw.get("raw_code"), *texts)]


def _of_snapshot(config: Json) -> dict[str, Any]:
    """Its `unique_key` names a thing, which has a row for each of its versions."""
    renamed = config.get("snapshot_meta_column_names") or {}
    key, start, end = (renamed.get(name) or name for name in ("dbt_scd_id", "dbt_valid_from", "dbt_valid_to"))
    of = columns_in(config.get("unique_key"))
    return {"key": [key], "versions": {"of": of, "start": start, "end": end} if of else None}


def _owners(given: object) -> list[str]:
    if isinstance(given, dict):
        return next(filter(None, (_owners(given.get(key)) for key in ("slack", "name", "email"))), [])
    if isinstance(given, list):
        return [name for each in given for name in _owners(each)]
    return [given] if given and isinstance(given, str) else []


def _freshness(raw: Json) -> dict[str, Any]:
    limits = (each for key in ("error_after", "warn_after") if (each := (raw.get("freshness") or {}).get(key)))
    limit = next((f"{each['count']} {each['period']}" for each in limits if each["count"] and each["period"]), None)
    if not limit:
        return {}
    if raw.get("loaded_at_query"):
        return {"max_age": limit}
    written = raw.get("loaded_at_field")
    return {"max_age": limit, "freshness_column": column_in(written), "freshness": None if written else "modified"}


def _freshness_sql(raw: Json, relations: Mapping[tuple[str, str], str | None]) -> str | None:
    """What `dbt source freshness` asks. A query ignores the filter. Jinja that names no source stays as it is."""

    def rendered(call: re.Match[str]) -> str:
        part, source, table = call.groups()
        if source:
            return relations.get((source, table)) or call[0]
        field = {None: "relation_name", "name": "identifier", "table": "identifier"}.get(part, part)
        return (field in ("relation_name", "database", "schema", "identifier") and raw.get(field)) or call[0]

    if query := raw.get("loaded_at_query"):
        return _RELATION.sub(rendered, re.sub(r"(?s)\{#.*?#\}", "", query))
    value, condition = raw.get("loaded_at_field"), (raw.get("freshness") or {}).get("filter")
    if not value or (_NAME.fullmatch(value.strip()) and not condition):
        return None
    return f"SELECT MAX({value}\n) FROM {raw.get('relation_name')}" + (f" WHERE {condition}" if condition else "")
