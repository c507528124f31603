"""Work out the shape of each dbt table that is new, once. Nobody is there to ask, so doubt means the whole table."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from typing import Any

from healthlib.config import Table
from healthlib.errors import ConfigError, HealthlibError, SourceDownError, crash_message
from healthlib.model.tables import KeptShape
from healthlib.profiling.targets import narrow
from healthlib.progress import Progress, counted
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.tasks.add import grain, shapes
from healthlib.tasks.add.survey import Survey, Surveys
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.jobs import Down

_CHOOSE = "Set time_column in its meta.healthlib or its [tables] section"


def settle_shapes(
    monitor: Monitor, tables: list[Table], budget: Budget, down: Down, progress: Progress | None
) -> list[Table]:
    """The tables as they are to be measured. One whose shape cannot be told has that as its problem, for this run."""
    config, now = monitor.config, monitor.now()
    if not (new := [table for table in tables if table.undecided is not None and not table.problem]):
        return tables

    def attempt(table: Table) -> KeptShape | HealthlibError:
        try:
            return down.get(table.source) or _work_out(table, table.undecided or {}, budget, now)
        except SourceDownError as error:
            return down.setdefault(table.source, error)
        except Exception as error:
            return error if isinstance(error, HealthlibError) else HealthlibError(crash_message(error))

    pool = ThreadPoolExecutor(1 if new[0].engine.local else config.settings.concurrency)
    try:
        found = counted(pool.map(attempt, new), len(new), "Finding time columns and keys", progress)
        results = dict(zip((table.name for table in new), found, strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    monitor.history.write(each for each in results.values() if isinstance(each, KeptShape))
    monitor.take_shapes()
    failed = {name: {"problem": each} for name, each in results.items() if isinstance(each, HealthlibError)}
    return [config.tables[table.name].model_copy(update=failed.get(table.name)) for table in tables]


def _work_out(table: Table, decided: Mapping[str, Any], budget: Budget, now: datetime) -> KeptShape:
    with ExitStack() as stack:

        @cache
        def by(column: str | None) -> Survey:
            plain = table.model_copy(
                update={"time_column": column, "period": "day", "week_start": "monday", "period_start": None}
            )
            source = stack.enter_context(connect(plain, budget))
            return Survey(source, narrow(source.describe(), plain, source.dialect), now)

        shape = _shape(by, table, decided)
        survey, period = by(shape.time_column), shape.period
        keys: dict[str, Any] = {key: str(value) for key, value in shape.keys.items() if value}
        extent = survey.extent(period) if shape.time_column else None
        if shape.time_column and not extent:
            note = f"It holds no full {period.name} yet, so its shape is worked out again on the next run."
            return KeptShape(table.name, KeptShape.basis_of(decided), {}, (note,), is_final=False)
        if extent and extent.ended and not table.max_age:  # with a limit on its age, it is late and has not ended
            keys["until"] = str(extent.last_day)
        if "key" not in decided:
            keys["key"] = grain.key_of(survey, extent.last_day if extent else survey.today, period, shape.roster)
        if "versions" not in decided and survey.versions:
            keys["versions"] = survey.versions.written
        is_final = bool(extent) or survey.size(0) != 0
    # What `add` says of its options does not apply here.
    reasons = tuple(each for each in shape.reasons if "--" not in each)
    found = {key: value for key, value in keys.items() if value}
    return KeptShape(table.name, KeptShape.basis_of(decided), found, reasons, is_final)


def _shape(by: Surveys, table: Table, decided: Mapping[str, Any]) -> shapes.Shape:
    column, period = decided.get("time_column"), table.period if decided.get("period") else None
    if column == "":
        return shapes.Shape(None, [], roster=True)
    plain = by(None)
    try:
        return shapes.work_out(by, column, period, may_be_whole=not (period or table.freshness_column))
    except ConfigError:
        if column:
            raise
    if table.freshness_column:
        return shapes.work_out(by, table.freshness_column, period, may_be_whole=False)
    if (size := plain.size(shapes.HUGE)) is None or size > shapes.HUGE:
        raise ConfigError(f'It is large, and no column plainly gives a row its day. {_CHOOSE}, or "" for none.')
    doubt = f"No column plainly gives a row its day, so all rows are measured once a day. {_CHOOSE} to judge each day."
    return shapes.Shape(None, [doubt], roster=True)
