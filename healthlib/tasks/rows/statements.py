"""Each finding's query, to be pasted into the source's own console. Writing them reads no billed rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.rules.references import ORPHANS
from healthlib.config import Check, Table, fold
from healthlib.config.resolved import Parent
from healthlib.errors import HealthlibError
from healthlib.model.catalogue import UNMEASURED
from healthlib.model.checks import QUERIES
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import counts_rows
from healthlib.profiling.references import link, unmatched
from healthlib.sources import connect
from healthlib.sources.base import Relation, Source, find_column
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import gather
from healthlib.tasks.measure.queries import statement
from healthlib.tasks.rows.selection import Selector

UNREADABLE = "-- DuckDB cannot read the file as it is. Load it as this table, or run `healthlib rows`.\n"
ELSEWHERE = (
    "-- The parent is in another source, so these are all rows with a key. `healthlib rows` shows the orphans.\n"
)


def with_sql(monitor: Monitor, findings: Sequence[Verdict]) -> tuple[list[dict[str, object]], list[str]]:
    """The findings as JSON has them, and why a table's have no `sql`, if its source cannot be reached."""
    found: dict[Verdict, str | None] = {}
    problems = []
    wanted = [each for each in findings if may_have_rows(monitor.config.table(each.table), each)]
    for name, group in groupby(sorted(wanted, key=lambda each: each.table), key=lambda each: each.table):
        own = list(group)
        try:
            found |= zip(own, statements(monitor, own), strict=True)
        except HealthlibError as error:
            problems.append(f"{name}: its findings have no sql. {error}")
    return [{**each.as_dict(), "sql": found.get(each)} for each in findings], problems


def statements(monitor: Monitor, findings: Sequence[Verdict]) -> list[str | None]:
    """Of one table's findings."""
    inputs = inputs_of(monitor, findings)
    with connect(inputs.table, monitor.budget()) as source:
        return Console(source, inputs).statements(findings)


def may_have_rows(table: Table, finding: Verdict) -> bool:
    """As far as that shows without the source."""
    is_of_rows = finding.metric not in UNMEASURED or finding.metric == "undated_rows" or query_of(table, finding)
    is_loss = finding.metric == "row_count" and finding.low is not None and (finding.value or 0) <= finding.low
    return finding.status is Status.ALERT and bool(is_of_rows) and not is_loss


def inputs_of(monitor: Monitor, findings: Sequence[Verdict]) -> CheckInputs:
    days = [day for each in findings for day in (each.day, each.since or each.day)]
    return next(gather(monitor, {findings[0].table: DayRange(min(days), max(days))}))


def query_of(table: Table, finding: Verdict) -> Check | None:
    """The SQL check whose rows are the finding."""
    checks = (each for each in table.checks if each.title == finding.check and counts_rows(each))
    return next(checks, None) if finding.metric in QUERIES else None


def parent_of(table: Table, finding: Verdict) -> Parent | None:
    parents = (each for each in table.parents if fold(each.column) == fold(finding.column or ""))
    return next(parents, None) if finding.metric == ORPHANS.name else None


class Console:
    def __init__(self, source: Source, inputs: CheckInputs) -> None:
        self.source, self.table, self.inputs = source, source.table, inputs
        self._orphans: dict[str, tuple[str, str]] = {}

    def statements(self, findings: Sequence[Verdict]) -> list[str | None]:
        source, table = self.source, self.table
        relation, note = _pasted(source) if table.profile or table.file else (None, "")
        selector = relation and Selector(self.inputs, relation, source.dialect)
        found: list[str | None] = []
        for finding in findings:
            if check := query_of(table, finding):
                sql = statement(source, check, finding.day)
                if relation and table.file and not note:  # the query knows the file by the table's name
                    sql = f"WITH {source.dialect.quote(table.name)} AS (FROM {relation.sql})\nFROM (\n{sql}\n)"
                found.append(note + sql)
            elif relation and selector:
                parent = parent_of(table, finding)
                condition, remark = self._unmatched(relation, parent) if parent else (None, "")
                selection = selector.select(finding, condition)
                found.append(note + remark + selection.sql(relation) if selection else None)
            else:
                found.append(None)
        return found

    def _unmatched(self, relation: Relation, parent: Parent) -> tuple[str, str]:
        if parent.column not in self._orphans:
            found = link(self.source, relation, parent, read_keys=False)
            condition = found.unmatched
            if self.table.engine.local and parent.table.file:  # one console reads both
                with connect(parent.table, self.source.budget) as other:
                    theirs, note = _pasted(other)
                    key = find_column(other.describe().columns, parent.key, "references")
                child = find_column(relation.columns, parent.column, "references")
                condition = None if note else unmatched(child, key, theirs, other.dialect)
            self._orphans[parent.column] = (
                (f"{found.keyed} AND {condition}", "") if condition else (found.keyed, ELSEWHERE)
            )
        return self._orphans[parent.column]


def _pasted(source: Source) -> tuple[Relation, str]:
    """The table as a console knows it, and a comment if that takes a step."""
    table, relation = source.table, Profiler(source).relation
    if source.preparations():  # finding the partitions that hold a day is billed
        everything = relation.everything or "TRUE"
        return replace(relation, prune=lambda days: everything), ""
    sql = source.console_sql(relation)
    return replace(relation, sql=sql or source.dialect.quote(table.name)), "" if sql else UNREADABLE
