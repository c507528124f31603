"""What dbt's tests give a node: its key, its references and its row rules, or why a test is left out."""

from collections.abc import Iterator
from dataclasses import asdict

from healthlib.config.dbt.nodes import SOURCE_CALL, Json, Node, column_in, columns_in, dialect_of, parents_of
from healthlib.config.dbt.rules import TAKEN, KeyTest, row_test, thresholds
from healthlib.errors import ConfigError
from healthlib.model.names import words

_UNIQUE = ("unique", "unique_combination_of_columns")
_OF_KEYS = (*_UNIQUE, "relationships")


def _tests(raw: Json) -> Iterator[tuple[str, Json]]:
    """Each with its node. One that is a query of its own counts as its first table's."""
    sources = {(each["source_name"], each["name"]): key for key, each in raw["sources"].items()}
    for _, test in sorted(raw["nodes"].items()):
        if test["resource_type"] == "test":
            source = SOURCE_CALL.search(str((test.get("test_metadata") or {}).get("kwargs", {}).get("model")))
            node = test.get("attached_node") or (source and sources.get((source[1], source[2])))
            yield node or next(iter(parents_of(test)), ""), test


def add_row_tests(raw: Json, nodes: dict[str, Node]) -> None:
    dialect = dialect_of(raw["metadata"].get("adapter_type"))
    for node, test in ((nodes[key], test) for key, test in _tests(raw) if key in nodes):
        kind, is_filtered = (test.get("test_metadata") or {}).get("name"), (test.get("config") or {}).get("where")
        try:
            if kind in TAKEN:
                node.row_tests.append(asdict(row_test(test, dialect)))
            elif kind not in _OF_KEYS:
                raise ConfigError(f"healthlib has no rule like {kind}." if kind else "It is a query of its own.")
            elif is_filtered:
                raise ConfigError("A key or a reference holds for all rows, and it has a where.")
        except ConfigError as error:
            node.left_out[test["name"]] = str(error)


def add_keys(raw: Json, nodes: dict[str, Node]) -> None:
    unique: dict[str, dict[str, list[str]]] = {}  # of each node, by the test's name
    filled = set()
    for key, test in _tests(raw):
        if key not in nodes or not test.get("test_metadata") or (test.get("config") or {}).get("where"):
            continue
        name, arguments, reads = test["test_metadata"]["name"], test["test_metadata"]["kwargs"], parents_of(test)
        columns = columns_in(arguments.get("combination_of_columns") or arguments.get("column_name"))
        if columns and name in (*_UNIQUE, "not_null"):
            _note_leniency(nodes[key], test, columns)
        if columns and name in _UNIQUE:
            unique.setdefault(key, {})[test["name"]] = columns
        elif columns and name == "not_null":
            filled.add((key, columns[0]))
        elif columns and name == "relationships" and (target := column_in(arguments.get("field"))):
            nodes[key].references[columns[0]] = [next((each for each in reads if each != key), key), target]
        elif name in _OF_KEYS:
            nodes[key].left_out[test["name"]] = "It tests an expression, and not a column."
    for key, tests in unique.items():
        candidates = list(tests.values())
        # An empty key alerts, and `unique` alone lets a column such as email be empty.
        named = [each for each in candidates if len(each) > 1 or _is_identifier(each[0])]
        never_empty = [each for each in (*named, *candidates) if all((key, column) in filled for column in each)]
        if best := never_empty or named * (len(named) == 1):
            nodes[key].keys["key"] = best[0]
        others = (name for name, columns in tests.items() if columns != nodes[key].keys.get("key"))
        nodes[key].left_out |= dict.fromkeys(others, "Only the table's key is watched for duplicates.")


def _note_leniency(node: Node, test: Json, columns: list[str]) -> None:
    try:
        warn_from, error_from = thresholds(test.get("config") or {})
    except ConfigError as error:
        node.left_out[test["name"]] = str(error)
        return
    if error_from != 1:
        is_unique = test["test_metadata"]["name"] in _UNIQUE
        node.lenient.append(asdict(KeyTest(test["name"], columns, is_unique, warn_from, error_from)))


def _is_identifier(column: str) -> bool:
    return not {"id", "uuid", "key", "pk", "sk"}.isdisjoint(words(column)[-1:])
