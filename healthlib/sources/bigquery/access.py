"""The columns that a policy tag keeps from these credentials."""

from collections.abc import Callable, Sequence

from google.cloud import bigquery

from healthlib.halving import failing_parts, halves
from healthlib.sources.base import Column
from healthlib.sources.bigquery.client import PolicyTagError
from healthlib.sources.bigquery.types import columns_of


def suspects_of(table: bigquery.Table) -> list[str]:
    """The columns that may be protected. A view does not show the tags of what it reads."""
    fields = [field for field in table.schema if table.table_type == "VIEW" or _is_tagged(field)]
    return [column.name for field in fields for column in columns_of(field)]


def denied(columns: Sequence[Column], dry_run: Callable[[Sequence[Column]], None]) -> list[Column]:
    """Found by halves, as the error names only one tag's columns, and those of a view by other names."""
    if not columns:
        return []
    failures = failing_parts(columns, dry_run, PolicyTagError, lambda group, _: halves(group))
    return [column for [column], _ in failures]


def _is_tagged(field: bigquery.SchemaField) -> bool:
    return bool(field.policy_tags and field.policy_tags.names) or any(map(_is_tagged, field.fields))
