"""Hold a config against the world: its sources, the columns that it names, its history and its variables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from healthlib import phrases
from healthlib.checks.results import ERROR
from healthlib.checks.rules.pairing import Side, mistakes
from healthlib.checks.rules.queries import judge_query
from healthlib.config import EVERY, Check, Config, Table, fold, match_name
from healthlib.errors import HealthlibError, QueryError, SourceDownError, nearest
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import TIMES
from healthlib.model.tables import TableState
from healthlib.notify import channels
from healthlib.notify.routing import is_set_up
from healthlib.notify.web import problem_with, url_in
from healthlib.profiling.custom.errors import failure
from healthlib.profiling.custom.measuring import CustomFigures
from healthlib.profiling.freshness import MISSING
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import with_private
from healthlib.profiling.references import link
from healthlib.sources import connect
from healthlib.sources.base import Column, Relation, Source
from healthlib.sources.day_sql import rows_of
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.freshness import freshness_column, freshness_statement, read_freshness
from healthlib.tasks.measure.queries import read_days, statement
from healthlib.tasks.measure.schedule import usual_window
from healthlib.tasks.profile import pricing

_SELECTABLE = (*METRICS, "schema")


@dataclass(frozen=True)
class Remark:
    level: Literal["ok", "warning", "error"]
    subject: str
    message: str


def check_config(monitor: Monitor, names: Sequence[str] | None = None) -> list[Remark]:
    """It stores and sends nothing, and scans no table where that is billed."""
    config, now = monitor.config, monitor.now()
    tables, budget = config.select(names), monitor.budget()
    remarks = [_history(monitor)]
    columns: dict[str, Sequence[Column]] = {}
    down: set[str | None] = set()
    for table in (each for each in tables if each.source is None or each.source not in down):
        found: list[Remark] = []
        try:
            with connect(_as_known(monitor, table), budget) as source:
                found.extend(_table(source, now, columns))
        except SourceDownError as error:
            down.add(table.source)
            found.append(Remark("error", f"source {table.source}" if table.source else table.name, str(error)))
        except HealthlibError as error:
            found.append(Remark("error", table.name, str(error)))
        count = f" It has {phrases.plural(len(columns[table.name]), 'column')}." if table.name in columns else ""
        remarks += found or [Remark("ok", table.name, f"It can be checked.{count}")]
        remarks += [Remark("warning", table.name, f"Not taken from dbt: {why}") for why in table.left_out]
    failed = {each.subject for each in remarks if each.level == "error"}
    working = [each.name for each in tables if each.source not in down and each.name not in failed]
    if working and (month := pricing.month(monitor, working)):
        remarks.append(Remark("ok", "cost", str(month)))
    return [*remarks, *_comparisons(config, tables, columns), *_variables(config, tables)]


def _as_known(monitor: Monitor, table: Table) -> Table:
    """With the columns that their stored values have shown to be private."""
    if table.metrics:
        with suppress(HealthlibError):  # the history has a remark of its own
            return with_private(table, monitor.history.profiles(table, usual_window(table, monitor.now())))
    return table


def misfit(check: Check, columns: Sequence[Column]) -> str | None:
    """Why a check of a metric cannot apply to the column that it names."""
    if check.column is None or check.column == EVERY:
        return None
    by_name = {column.name: column for column in columns}
    if (name := match_name(check.column, by_name)) is None:
        return f"A check names the column '{check.column}', which is not measured. {nearest(check.column, by_name)}"
    column, wants_time = by_name[name], bool(check.alert_if and isinstance(check.alert_if.bound, datetime))
    is_end = check.metric in ("min", "max")
    if column.kind not in METRICS[check.metric or ""].kinds or (is_end and wants_time != (column.kind in TIMES)):
        return f"The {check.metric} check does not fit {name}, which holds {column.type}. Change it."
    return None


def _profiling(source: Source, now: datetime, columns: dict[str, Sequence[Column]]) -> Iterator[Remark]:
    table, problems = source.table, []
    with source.dry_run():
        profiler, day = Profiler(source), table.last_whole_day(now)
        relation, days = profiler.relation, DayRange(day, day)
        columns[table.name] = relation.columns
        problems += [*profiler.unknown_names.values(), *_selectors(table, relation.columns)]
        problems += filter(
            None, (misfit(check, relation.columns) for check in table.checks if not (check.sql or check.row_rule))
        )
        yield from (Remark("error", table.name, problem) for problem in problems)
        if table.types and relation.is_typed:
            yield Remark("warning", table.name, "types is ignored, as its source declares them. Cast in a view.")
        elif table.types:
            names = [column.name for column in source.describe().columns]
            for name in (name for name in table.types if not match_name(name, names)):
                yield Remark("warning", table.name, f"types names '{name}', which is no column. {nearest(name, names)}")
        yield from (Remark("warning", table.name, missing) for missing in source.missing_rights())
        profiler.queries(days)  # planning them checks the placeholders and the key
        probe = f"SELECT 1 FROM {relation.sql} WHERE {rows_of(relation, days, table.zone, source.dialect)} LIMIT 0"
        (source.estimate if source.metered else source.run)(probe)
        yield from _custom(source, relation, DayRange(day, day, table.step))
        for parent in table.parents:
            try:
                link(source, relation, parent, read_keys=not parent.table.engine.metered)
            except HealthlibError as error:
                yield Remark("error", table.name, str(error))


def _custom(source: Source, relation: Relation, days: DayRange) -> Iterator[Remark]:
    """The newest day is measured, or where that is billed, each statement is priced."""
    table, custom = source.table, CustomFigures(source, relation)
    errors = {key: figure.error for key, figure in custom.refused.items()}
    if not source.metered:
        custom.measure_apart(days)
        errors = {key: figure.error for key, figure in custom.released([days.last], ())[days.last].items()}
    for key, term in custom.terms.items() if source.metered else ():
        try:
            source.estimate(replace(custom.query(days), terms={key: term}).sql)
        except QueryError as error:
            errors[key] = str(error)
    for key, definition in table.custom.items():
        if message := errors.get(key):
            yield Remark(
                "warning" if table.is_left_to_dbt(definition) else "error", table.name, failure(definition, message)
            )


def _table(source: Source, now: datetime, columns: dict[str, Sequence[Column]]) -> Iterator[Remark]:
    table = source.table
    if table.profile:
        yield from _profiling(source, now, columns)
    if table.freshness_by == "column" and source.metered and not table.shard:
        freshness_column(source.describe(), table)
    elif table.freshness_by == "query" and source.metered:
        source.estimate(freshness_statement(table))
    elif table.freshness_by == "modified" or (table.freshness_by in ("column", "query") and not source.metered):
        reading = read_freshness(source, now)
        if reading.error:
            yield Remark("error", table.name, reading.error)
        elif reading.exact == MISSING:
            yield Remark("warning", table.name, "It does not exist now, which counts as stale.")
    for check in (each for each in table.checks if each.sql):
        if problem := _query(source, check, now):
            yield Remark("error", table.name, problem)


def _query(source: Source, check: Check, now: datetime) -> str | None:
    table = source.table
    day = table.last_due_day(now) - DAY * (not table.time_column)
    if not source.metered:
        status, reason = judge_query(table, check, read_days(source, check, [day], now)[0])
        return str(reason.facts["text"]) if status == ERROR else None
    try:
        source.estimate(statement(source, check, day))
    except HealthlibError as error:
        return f"{check.title}: {error}"
    return None


def _selectors(table: Table, columns: Sequence[Column]) -> Iterator[str]:
    names = [EVERY, *(column.name for column in columns)]
    folded = {fold(name) for name in names}
    own = [*(x.name for x in table.metrics), *(x.title for x in table.checks if x.sql and not x.alert_if)]
    selectable = [*_SELECTABLE, *map(fold, own)]
    for setting, selectors in (("ignore", table.ignore), ("sensitivity", tuple(table.sensitivity))):
        for selector in selectors:
            column, _, metric = fold(selector).rpartition(".")
            if fold(selector) in folded or (metric in selectable and (not column or column in folded)):
                continue
            hint = nearest(metric, selectable) if column in folded else nearest(column or metric, [*names, *selectable])
            yield f"{setting} names '{selector}', which is no column, metric or column.metric. {hint}"


def _comparisons(config: Config, tables: Sequence[Table], columns: dict[str, Sequence[Column]]) -> Iterator[Remark]:
    for pair in (pair for table in tables for pair in table.compares):
        if pair.source in columns and pair.target in columns:
            source, target = (
                Side(config.tables[name], {column.name: frozenset({column.kind}) for column in columns[name]})
                for name in (pair.source, pair.target)
            )
            yield from (Remark("error", pair.target, mistake) for mistake in mistakes(pair, source, target))


def _history(monitor: Monitor) -> Remark:
    try:
        monitor.history.read([TableState])
        monitor.history.store.require_writable()
    except HealthlibError as error:
        return Remark("error", "history", str(error))
    return Remark("ok", "history", f"It is kept at {monitor.history.store.place}.")


def _variables(config: Config, tables: Sequence[Table]) -> Iterator[Remark]:
    heartbeat, ai = config.settings.slack.heartbeat_env, config.settings.ai
    others, used = channels.others(config), channels.served(config, config.tables)
    served = channels.served(config, [table.name for table in tables])
    variables = [
        ("slack" if each not in others.values() else f"notify.{each.title}", each.name, each.problem) for each in served
    ]
    variables += [("heartbeat", heartbeat, problem_with(heartbeat))] if url_in(heartbeat) else []
    for subject, variable, problem in dict.fromkeys(variables):
        if not url_in(variable):
            outcome = "`healthlib alert` would exit 2" if is_set_up(config) else "no alert would be sent"
            yield Remark("warning", subject, f"${variable} is not set, so {outcome}.")
        elif problem:
            yield Remark("error", subject, problem)
        else:
            yield Remark("ok", subject, f"${variable} holds a URL. Nothing was sent to it.")
    for name in dict.fromkeys(each.title for each in others.values() if each not in used):
        yield Remark("warning", f"notify.{name}", "No table uses it. Name it in a table's notify.")
    if ai and ai.api_key_env and not os.environ.get(ai.api_key_env):
        yield Remark("warning", "ai", f"${ai.api_key_env} is not set, so `healthlib suggest --ai` would fail.")
