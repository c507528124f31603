"""Take the values of private columns out of stored entries.

It works on their JSON, whatever the kind of record, so that a profile or a verdict is found wherever it is nested.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from healthlib.history.store import Entry
from healthlib.model.catalogue import METRICS, metric_of
from healthlib.model.details import Details
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Inventory
from healthlib.privacy import REVEALING, Policy, redacted
from healthlib.privacy.shapes import HIDDEN, without_passwords

_FIGURES = ("value", "low", "high", "expected", "item")
_LABELS = "|".join(re.escape(METRICS[name].label) for name in sorted(REVEALING))


@dataclass(frozen=True)
class Rules:
    """What a table's config says of its privacy."""

    policy: Policy = field(default_factory=Policy)
    refused_checks: Collection[str] = ()  # the titles of the SQL checks that return a private value
    other_readings: Collection[str] = ()  # the `check` of the readings that are known not to be theirs


@dataclass
class _Secrets:
    """What must go from one table's records."""

    marks: dict[str, int] = field(default_factory=dict)  # of its private columns
    names: set[str] = field(default_factory=set)  # of columns, that are values themselves
    strays: set[str] = field(default_factory=set)  # personal values in other columns
    checks: set[str] = field(default_factory=set)

    def text(self, text: str) -> str:
        """A sentence that gives a private figure is cut, to the end of its line."""
        for value in sorted(self.names | self.strays, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        for name in (each for each in self.marks if each in text):
            column, plain = re.escape(name), name.replace("\\", "\\\\")
            telling = rf"In {column}, the (?:{_LABELS}) was|(?<![\w.]){column} (?:was|had no) '"
            telling += rf"|(?:In {column}, |(?<![\w.]){column} held )[^\n;]*? in the rows with "
            telling += rf"|(?<![\w.]){column} (?:was (?:above|below|before|after)|has a new value) "
            text = re.sub(rf"( was (?:above|below|before|after) {column}) in .*", r"\1 unusually often.", text)
            text = re.sub(f"(?:{telling}).*", f"{plain} was unusual. Its values are private.", text)
            text = re.sub(rf"(\b(?:have|with) {column} = ).*", rf"\1{HIDDEN}.", text)
        for title in self.checks:
            text = re.sub(rf"({re.escape(title)}: [^\n;]*? was ).*", rf"\1{HIDDEN}.", text)
        return text


def scrubbed(batches: Iterable[list[Entry]], rules: Mapping[str, Rules]) -> dict[Entry, Entry]:
    """Each entry that holds something private, with what should replace it."""
    by_table: dict[str, list[Entry]] = defaultdict(list)
    for entry in (entry for batch in batches for entry in batch if entry.kind != "mute"):
        by_table[entry.table].append(entry)
    found: dict[str, _Secrets] = {}
    changes = {}
    for table in sorted(by_table, reverse=True):  # last come messages, which belong to no table and quote any
        own = rules.get(table, Rules())
        bodies = {entry: body for entry in by_table[table] if isinstance(body := _parsed(entry), dict)}
        found[table] = _secrets(bodies.values(), own)
        for entry, body in bodies.items():
            secrets = found[table] if table else _joined(found, body.get("incidents"))
            if entry.kind == "label":  # the user's own words stay
                clean = body | {key: _cleaned(body[key], secrets, own) for key in body.keys() & {"unaccepted"}}
            elif entry.kind == Inventory.KIND and _has_digests(body):
                clean = _cleaned(body | {"remembered": {}}, secrets, own)  # the files are read once more
            else:
                clean = _cleaned(body, secrets, own)
            if clean != body:
                changes[entry] = replace(entry, body=json.dumps(clean, ensure_ascii=False, separators=(",", ":")))
    return changes


def _parsed(entry: Entry) -> object:
    try:
        return json.loads(entry.body or "")
    except ValueError:
        return None  # it is reported as damaged when it is read


def _has_digests(inventory: Mapping[str, Any]) -> bool:
    """Whether it is from when a folder's index kept a third thing of each file's keys: their digests."""
    files = inventory.get("remembered", {}).get("files", {})
    return any(isinstance(file[-1], list) and len(file[-1]) == 3 for file in files.values())


def _is_profile(node: Mapping[str, Any]) -> bool:
    return "row_count" in node and isinstance(node.get("columns"), list)


def _profiles(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if _is_profile(node):
            yield node
        node = [inner for key, inner in node.items() if key != "columns"]
    for inner in node if isinstance(node, list) else ():
        yield from _profiles(inner)


def _secrets(bodies: Iterable[dict[str, Any]], rules: Rules) -> _Secrets:
    days = defaultdict(list)
    for profile in _profiles(list(bodies)):
        for column in profile["columns"]:
            days[column["name"]].append(column)
    policy, secrets = rules.policy, _Secrets(checks=set(rules.refused_checks))
    for name, stored in days.items():
        if policy.hides_name(name):
            secrets.names.add(name)
        elif mark := policy.mark(stored):
            secrets.marks[name] = mark
        else:
            secrets.strays.update(value for day in stored for value in policy.strays(day))
    secrets.strays.update([f"{int(each):,}" for each in secrets.strays if each.isascii() and each.isdigit()])
    return secrets


def _joined(found: Mapping[str, _Secrets], tables: Collection[str] | None) -> _Secrets:
    joined = _Secrets()
    for secrets in (each for table, each in found.items() if not tables or table in tables):
        joined.marks |= secrets.marks
        joined.names |= secrets.names
        joined.strays |= secrets.strays
        joined.checks |= secrets.checks
    return joined


def _cleaned(node: Any, secrets: _Secrets, rules: Rules, key: str = "") -> Any:
    if isinstance(node, str):
        # Other text keeps its addresses, as a message may name its owners by theirs.
        return secrets.text(redacted(node) if key == "error" else node if key == "sql" else without_passwords(node))
    if isinstance(node, list):
        if len(node) >= 4 and node[0] == "auto" and isinstance(node[2], str) and node[2] in METRICS:
            node = _series_key(SeriesKey(*node), secrets)[: len(node)]
        return [_cleaned(each, secrets, rules, key) for each in node]
    if not isinstance(node, dict):
        return node
    dropped = (*secrets.names, *_private_fields(node, secrets, rules))
    clean = {
        secrets.text(name): _cleaned(inner, secrets, rules, name)
        for name, inner in node.items()
        if name not in dropped and not (name in ("columns", "details") and _is_profile(node))
    }
    if "message" in node and _is_private_within(node, secrets):
        clean["message"] = f"{clean.get('column')} was unusual. Its values are private."
        clean |= {"segment": dict.fromkeys(clean["segment"], HIDDEN)} if node.get("segment") else {}
    if _is_profile(node) and node.get("details"):
        clean["details"] = _details(node["details"], secrets)
    if _is_profile(node):
        clean["columns"] = [
            rules.policy.released(day, node["row_count"], secrets.marks.get(day["name"], 0))
            | ({"error": redacted(day["error"])} if day.get("error") else {})
            for day in node["columns"]
            if day["name"] not in secrets.names
        ]
    return clean


def _series_key(key: SeriesKey, secrets: _Secrets) -> list[Any]:
    if key.metric == "value_rate" and key.column in secrets.marks:
        key = key._replace(item=None)
    is_private = key.segment and key.segment[0] in secrets.marks
    return [*key[:-1], [key.segment[0], HIDDEN] if key.segment and is_private else key.segment]


def _details(node: dict[str, Any], secrets: _Secrets) -> dict[str, Any] | None:
    details = Details(**node)
    shown = {
        *details.segments,
        *details.paired,
        *(name for metric, name in details.figure_names if metric != "null_rate"),
    }
    if not secrets.names.isdisjoint([*shown, *details.figures.get("null_rate", ())]):
        return None
    if shown.isdisjoint(secrets.marks) and secrets.strays.isdisjoint(value for _, value in details.segment_names):
        return node
    return asdict(details.without(secrets.marks, lambda segment: segment[1] not in secrets.strays))


def _is_private_within(verdict: Mapping[str, Any], secrets: _Secrets) -> bool:
    """Whether it tells of a private column's segment, of its figures in one, or of its relation to another."""
    metric, segment = metric_of(verdict.get("metric", "")), verdict.get("segment") or {}
    told = [*segment, *[verdict.get("column")] * (metric.name != "null_rate"), verdict.get("item")]
    return bool(segment or metric.within) and not secrets.marks.keys().isdisjoint(told)


def _private_fields(node: Mapping[str, Any], secrets: _Secrets, rules: Rules) -> tuple[str, ...]:
    """Those of a verdict, of damage, or of a query's reading."""
    if "metric" in node and "message" in node:
        if _is_private_within(node, secrets):
            return *_FIGURES[:-1], "sql"
        is_private = node.get("column") in secrets.marks and node["metric"] in REVEALING
        value = node.get("value")
        is_stray = isinstance(value, float) and f"{value:.0f}" in secrets.strays
        return _FIGURES if is_private or is_stray or node.get("check") in secrets.checks else ()
    if {"before", "after"} <= node.keys():
        return ("item",) if node.get("column") in secrets.marks else ()
    if "exact" in node and rules.refused_checks and node.get("check") not in rules.other_readings:
        return "value", "exact"
    return ()
