"""A sample of a finding's rows. It is shown to whoever asked, and never stored or sent."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from healthlib.checks.evaluation import CARRY_DAYS
from healthlib.config import Check, fold, match_name
from healthlib.config.queries import vet
from healthlib.errors import ConfigError, nearest
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DayRange
from healthlib.model.profiles import Kind
from healthlib.model.verdicts import Status, Verdict
from healthlib.privacy import Policy, is_personal, redacted
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import private_columns
from healthlib.profiling.references import link
from healthlib.sources.base import Row, Source
from healthlib.tasks import judging, summaries
from healthlib.tasks.asking import asking
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.queries import statement
from healthlib.tasks.rows.selection import Selector
from healthlib.tasks.rows.statements import Console, inputs_of, may_have_rows, parent_of, query_of

LIMIT = 20
MASK = "***"


@dataclass(frozen=True)
class Sample:
    finding: Verdict
    columns: list[str]
    rows: list[list[str | None]]
    has_more: bool
    masked: list[str]  # the columns in which something is
    sql: str | None


def findings_of(
    monitor: Monitor, name: str, day: date | None = None, column: str | None = None, check: str | None = None
) -> list[Verdict]:
    """Those of a day, or else the open ones, the likeliest cause first."""
    table = monitor.config.table(name)
    days = DayRange.ending(day, CARRY_DAYS, table.step) if day else summaries.strip_days(table, monitor.now())
    evaluation = judging.judge(monitor, table.name, days)
    found = evaluation.findings(days.last) if day else evaluation.current()
    if day:  # a rewritten day is a finding on the day that it was noticed
        damaged = {each.series_key for each in evaluation.inputs.damage if any(day in x for x in each.days)}
        found += [each for each in findings_of(monitor, name) if each.series_key in damaged] if damaged else []
    if column:
        known = [*evaluation.inputs.panel.columns, *filter(None, (each.column for each in found))]
        if not (wanted := match_name(column, dict.fromkeys(known))):
            raise ConfigError(f"No column '{column}' of {table.name} is stored. {nearest(column, known)}")
        of_key = fold(wanted) in map(fold, table.key_columns)
        found = [each for each in found if wanted in (each.column, each.item) or (of_key and each.check == "key")]
    if check:
        if not (title := match_name(check, dict.fromkeys(table.titles))):
            raise ConfigError(f"{table.name} has no check or metric '{check}'. {nearest(check, table.titles)}")
        found = [each for each in found if title in (each.check, each.metric)]
    return [each for each in found if each.status is Status.ALERT]


def to_blame(monitor: Monitor, findings: Sequence[Verdict]) -> list[Verdict]:
    """Those that may have rows. A custom metric has all that it is taken over, so any other finding says more."""
    with_rows = (finding for finding in findings if may_have_rows(monitor.config.table(finding.table), finding))
    return sorted(with_rows, key=lambda finding: metric_of(finding.metric).is_custom)


def sample(monitor: Monitor, findings: Sequence[Verdict], limit: int = LIMIT, unmasked: bool = False) -> Sample | None:
    """The rows of the first of a table's findings that has any to blame."""
    findings = to_blame(monitor, findings)
    if not findings:
        return None
    inputs = inputs_of(monitor, findings)
    table, policy = inputs.table, policy_of(inputs.table)
    with asking(monitor, table, "rows") as source:
        for finding, sql in zip(findings, Console(source, inputs).statements(findings), strict=True):
            if sql is None:
                continue
            if check := query_of(table, finding):
                private = private_columns(table, inputs.panel.profiles)
                names, rows, hidden = _of_query(source, check, finding.day, limit + 1, private)
            else:
                selector = Selector(inputs, Profiler(source).relation, source.dialect)
                names, rows, hidden = _of_table(source, selector, finding, limit + 1, unmasked)
            cells = [[None if cell is None else str(cell) for cell in row] for row in rows[:limit]]
            shown = cells if unmasked else _masked(names, cells, hidden, policy)
            masked = [name for at, name in enumerate(names) if any(row[at] == MASK for row in shown) and not unmasked]
            return Sample(finding, names, shown, len(rows) > limit, masked, sql)
    return None


def _of_table(
    source: Source, selector: Selector, finding: Verdict, limit: int, unmasked: bool
) -> tuple[list[str], list[Row], set[str]]:
    relation, dialect, parent = selector.relation, source.dialect, parent_of(source.table, finding)
    found = link(source, relation, parent) if parent else None
    selection = selector.select(finding, f"{found.keyed} AND {found.unmatched}" if found else None)
    assert selection
    objects = {each.name.rpartition(".")[0] for each in relation.columns if each.nested}  # shown field by field
    columns = [each for each in relation.columns if each.name not in objects]
    # An array or a document may hold anything.
    hidden = selector.private | {each.name for each in columns if each.kind is Kind.OTHER}
    cells = [
        f"CASE WHEN {each.sql} IS NOT NULL THEN {dialect.string(MASK)} END"
        if each.name in hidden and not unmasked
        else each.sql
        if each.kind in (Kind.OTHER, Kind.OPAQUE)
        else f"CAST({each.sql} AS {dialect.text_type})"
        for each in columns
    ]
    picked = ", ".join(f"{cell} AS healthlib_{number}" for number, cell in enumerate(cells))
    rows = source.run(f"{selection.sql(relation, picked)} LIMIT {limit}")
    source.bytes_billed += found.bytes_billed if found else 0
    return [each.name for each in columns], rows, hidden


def _of_query(
    source: Source, check: Check, day: date, limit: int, private: Collection[str]
) -> tuple[list[str], list[Row], set[str]]:
    """Whatever a query works out is masked if it names a private column anywhere."""
    from sqlglot import exp  # slow to import

    policy, folded = policy_of(source.table), {fold(name) for name in private}

    def is_private(name: str) -> bool:
        return fold(name) in folded or any(policy.hides(name, kind) for kind in (Kind.TEXT, Kind.DECIMAL, Kind.DATE))

    result = source.run_untrusted(statement(source, check, day), check.timeout, limit)
    tree = vet(check.sql or "", source.table.dialect)
    named = {fold(each.name) for each in tree.find_all(exp.Column)}
    renamed = {fold(each.alias) for each in tree.find_all(exp.Alias)}
    touches = any(map(is_private, named))
    names: list[str] = []
    hidden = set()
    for at, name in enumerate(result.columns):
        names.append(f"{name} ({at + 1})" if name in names else name)
        is_derived = fold(name) in renamed or not (fold(name) in named or (tree.is_star and name.isidentifier()))
        is_nested = any(isinstance(row[at], dict | list | tuple) for row in result.rows)
        if is_private(name) or is_nested or (touches and is_derived):
            hidden.add(names[-1])
    return names, result.rows, hidden


def _masked(names: list[str], rows: list[list[str | None]], hidden: set[str], policy: Policy) -> list[list[str | None]]:
    """Profiling sees no value of free text, so the sample's own values are looked at too."""
    hidden = set(hidden)
    for at, name in enumerate(names):
        values = Counter(row[at] for row in rows if row[at])
        is_text = not all(re.fullmatch(r"-?[\d.]+", each or "") for each in values)
        if is_text and policy.mark([{"name": name, "kind": Kind.TEXT, "values": values}]):
            hidden.add(name)

    def shown(name: str, cell: str | None) -> str | None:
        if not cell or (policy.keeps(name) and name not in hidden):
            return cell
        return MASK if name in hidden or is_personal(cell) or redacted(cell) != cell else cell

    return [list(map(shown, names, row)) for row in rows]
