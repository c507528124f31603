"""Type-check BigQuery statements with zetasql. It runs in .venv-emulator.

Each input line is {"sql": ..., "tables": {name: schema fields}}, and each output line is null or the error, as JSON.
"""

import json
import os
import sys
from pathlib import Path

from wasmtime import Module, WasmtimeError
from zetasql.api import Analyzer, CatalogBuilder, TableBuilder
from zetasql.types import (
    AnalyzerOptions,
    ArrayType,
    LanguageFeature,
    LanguageOptions,
    ProductMode,
    RangeType,
    StructField,
    StructType,
    Type,
    TypeKind,
    ZetaSQLBuiltinFunctionOptions,
)

NOT_IN_BIGQUERY = ("ARRAY_ORDERING", "ARRAY_EQUALITY", "GROUP_BY_ARRAY", "GROUP_BY_STRUCT", "JSON_TYPE_COMPARISON")
NAMES = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}


def compiled_once(engine, path, compile_file=Module.from_file):
    """Compiling zetasql takes a quarter of a minute, so the result is kept in the venv."""
    kept = Path(sys.prefix) / "zetasql.compiled"
    try:
        return Module.deserialize_file(engine, str(kept))
    except WasmtimeError:
        module = compile_file(engine, path)
    draft = kept.with_suffix(f".{os.getpid()}")
    draft.write_bytes(module.serialize())
    draft.replace(kept)
    return module


def type_of(field):
    name = NAMES.get(field["type"], field["type"])
    found = Type(type_kind=TypeKind[f"TYPE_{name}"])
    if name == "STRUCT":
        inner = [StructField(field_name=each["name"], field_type=type_of(each)) for each in field["fields"]]
        found.struct_type = StructType(field=inner)
    if name == "RANGE":
        found.range_type = RangeType(element_type=type_of(field["rangeElementType"]))
    if field.get("mode") == "REPEATED":
        return Type(type_kind=TypeKind.TYPE_ARRAY, array_type=ArrayType(element_type=found))
    return found


def check(sql, tables, language):
    catalog = CatalogBuilder("bigquery").with_builtin_functions(
        ZetaSQLBuiltinFunctionOptions(language_options=language)
    )
    for name, fields in tables.items():
        table = TableBuilder(name)
        for field in fields:
            table.add_column(field["name"], type_of(field))
        catalog.add_table(table.build())
    try:
        Analyzer(AnalyzerOptions(language_options=language), catalog.build()).analyze_statement(sql)
    except Exception as error:
        return str(error)
    return None


def main():
    Module.from_file = compiled_once
    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL
    language.enabled_language_features = [
        each for each in language.enabled_language_features if not LanguageFeature(each).name.endswith(NOT_IN_BIGQUERY)
    ] + [each for each in LanguageFeature if each.name.endswith(("ANNOTATION_FRAMEWORK", "_COLLATION_SUPPORT"))]
    for line in sys.stdin:
        print(json.dumps(check(**json.loads(line), language=language)), flush=True)


main()
