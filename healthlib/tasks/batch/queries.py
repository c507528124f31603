"""Run a table's custom queries on a batch in its place."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime

from healthlib.checks.results import STATUSES, UNKNOWN
from healthlib.checks.rules.queries import judge_query
from healthlib.config import Check, Table
from healthlib.config.queries import redirected
from healthlib.config.resolved import RECENT_DAYS
from healthlib.model.checks import SQL
from healthlib.model.verdicts import Verdict
from healthlib.profiling.readings import counts_rows
from healthlib.sources.base import Relation, Source
from healthlib.sources.dialect import name_of
from healthlib.tasks.measure.queries import read_days


def holds_of_a_part(check: Check) -> bool:
    """Whether more rows could not put a failure right."""
    return counts_rows(check) or bool(check.alert_if and check.alert_if.is_ceiling)


def for_batch(check: Check, like: Table, source: Source, relation: Relation, has_whole_days: bool) -> Check | None:
    """None where the batch alone cannot answer it: it reads another source, or it wants rows that are elsewhere."""
    batch = source.table
    if not check.alert_if:  # its range is learnt from the table's own answers
        return None
    if not holds_of_a_part(check) and not (has_whole_days and (like.is_daily(check) or not like.time_column)):
        return None
    old = like.name if like.file else like.address
    new = name_of(batch.name) if batch.file else relation.sql
    alone = not batch.source or batch.source != like.source
    sql = redirected(check.sql or "", like.dialect, old, new, batch.dialect, alone)
    return check.model_copy(update={"sql": sql}) if sql else None


def query_verdicts(source: Source, check: Check, days: Sequence[date], now: datetime) -> Iterator[Verdict]:
    table = source.table
    for reading in read_days(source, check, days[-(RECENT_DAYS if table.is_daily(check) else 1) :], now):
        code, reason = judge_query(table, check, reading)
        if code != UNKNOWN:
            about = table.name, reading.day, check.column, SQL, check.title
            yield Verdict(*about, STATUSES[code], reason, reading.value, warn_only=check.warn_only)
