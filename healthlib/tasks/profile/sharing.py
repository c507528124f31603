"""Share the byte cap among a run's tables before any day is paid for: their newest days first, then the days behind."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from healthlib import phrases
from healthlib.config import Table
from healthlib.errors import HealthlibError, HistoryError, LimitError, QueryError, SourceDownError, crash_message
from healthlib.sources import connect
from healthlib.sources.base import Source
from healthlib.sources.budget import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import quoting, schedule
from healthlib.tasks.measure.readings import take_readings
from healthlib.tasks.profile.jobs import Down, Job, batches
from healthlib.tasks.profile.table_run import look
from healthlib.tasks.profile.unchanged import is_unchanged

SPARE = 0.1  # of the cap, which catching up leaves for Why and for what a dry run cannot price
BACKFILL = 0.75  # of the cap, over all tables: what their days may cost beyond those that learning takes


@dataclass(frozen=True)
class Grant:
    """What one table may do in this run."""

    days: frozenset[date] = frozenset()  # to read
    reach: date | None = None  # earlier days are not to be read by later runs either
    bytes: int = 0  # for its days and its readings
    refusal: HealthlibError | None = None
    billed: int = 0  # for the look at its metadata
    remembered: Mapping[str, Any] = field(default_factory=dict)  # by its source, after that look


@dataclass(frozen=True)
class _Need:
    table: str
    behind: date  # its latest stored day
    grant: Grant  # so far
    steps: Sequence[tuple[Sequence[date], int]] = ()  # more and more days with their price, from the newest alone
    readings: int = 0


def share_out(
    monitor: Monitor,
    tables: Sequence[Table],
    first: date | None,
    last: date | None,
    budget: Budget,
    down: Down,
    pool: Executor,
    dry_run: bool = False,
) -> dict[str, Grant]:
    """For each table that is paid for by the byte. What is granted is taken from the budget."""
    paid = [table for table in tables if table.engine.metered]
    share = budget.cap // max(sum(table.profile for table in paid), 1)
    needs = [
        need
        for jobs in batches(monitor, paid, first, last)
        for need in pool.map(lambda job: _need_of(job, budget, down, share, dry_run), jobs)
    ]
    grants = _shared(needs, budget, is_asked=bool(first or last))
    for name, grant in grants.items():
        budget.grant(name, grant.bytes)
    return grants


def _shared(needs: Sequence[_Need], budget: Budget, is_asked: bool) -> dict[str, Grant]:
    grants, left = {need.table: need.grant for need in needs}, budget.left
    taken: dict[str, int] = {}  # for its days

    def take(need: _Need, days: Sequence[date], price: int) -> None:
        nonlocal left
        more, grant = price - taken.get(need.table, 0), grants[need.table]
        grants[need.table] = replace(grant, days=frozenset(days), bytes=grant.bytes + more)
        left, taken[need.table] = left - more, price

    measured = sorted((need for need in needs if need.steps), key=lambda need: (need.behind, need.steps[0][1]))
    # Days that were asked for are measured whole or not at all.
    asked = sum(need.steps[0][1] for need in measured if need.steps[0][1] <= left) if is_asked else 0
    for need in measured:
        days, price = need.steps[0]
        if price <= left and asked <= budget.left:
            take(need, days, price)
        else:
            grants[need.table] = replace(need.grant, refusal=_refusal(price, asked, left, budget))
    for need in sorted(needs, key=lambda need: need.readings):
        if need.readings <= left:
            grants[need.table] = replace(grants[need.table], bytes=grants[need.table].bytes + need.readings)
            left -= need.readings
    # The cheapest step comes first, so small tables are done at once, and those of one size go back day by day.
    steps = ((need, *step) for need in measured if need.table in taken for step in need.steps[1:])
    for need, days, price in sorted(steps, key=lambda step: (step[2], len(step[1]))):
        if price - taken[need.table] <= max(left - SPARE * budget.cap, 0):
            take(need, days, max(price, taken[need.table]))
    return grants


def _refusal(price: int, asked: int, left: int, budget: Budget) -> LimitError:
    size = phrases.size
    if price <= budget.left < asked:
        return LimitError(
            f"The run's tables would read {size(asked)} in all, and it has {size(budget.left)} to spend, so this one "
            "was not measured. Raise max_bytes in the config, or take a few at a time with --table."
        )
    turn = " The next run takes it first." if price <= budget.left else ""
    return LimitError(
        f"This would read {size(price)}, and the run has {size(max(left, 0))} left of its {size(budget.cap)}.{turn} "
        "Raise max_bytes in the config, or ask for fewer days or columns."
    )


def _need_of(job: Job, budget: Budget, down: Down, share: int, dry_run: bool) -> _Need:
    need, source = _Need(job.table.name, job.state.last_day or date.min, Grant(reach=job.state.reach)), None
    if job.table.source in down:
        return need
    try:
        with (
            connect(job.table, budget, job.now, job.remembered.contents) as source,
            source.dry_run() if dry_run else nullcontext(),
        ):
            try:
                need = _with_steps(need, job, source, share) if job.table.profile else need
            except (SourceDownError, HistoryError):
                raise
            except HealthlibError as error:  # freshness still has its say on a table that is gone
                need = replace(need, grant=replace(need.grant, refusal=error))
            with suppress(LimitError):
                need = replace(need, readings=quoting.price(source, planned_readings(job, source)))
    except HistoryError:
        raise
    except Exception as error:
        if isinstance(error, SourceDownError):
            down[job.table.source] = error
        refusal = error if isinstance(error, HealthlibError) else HealthlibError(crash_message(error))
        need = replace(need, steps=(), grant=replace(need.grant, refusal=refusal))
    if source:
        need = replace(need, grant=replace(need.grant, billed=source.bytes_billed, remembered=source.remembered))
    return need


def planned_readings(job: Job, source: Source) -> list[str]:
    """They choose their statements as they go, so only a dry run of them cannot differ from what is sent."""
    with source.dry_run() as statements, suppress(QueryError):  # the run itself meets the same fault, and reports it
        take_readings(source, job.readings, job.asked, job.now, job.earlier)
    return statements


def _with_steps(need: _Need, job: Job, source: Source, share: int) -> _Need:
    seen = look(job, source)
    if is_unchanged(job, source):
        return need
    job, quote, days = seen.job, seen.quote, seen.plan.to_read
    reach = job.state.reach if job.asked or job.state.scope == job.table.scope else None
    if older := [] if job.asked else schedule.beyond_learning(job.table, job.now, job.state, job.wanted & set(days)):
        needed = [day for day in days if day not in older]
        if dropped := older[quote.worth_reading(needed, older, int(BACKFILL * share)) :]:
            days, reach = [day for day in days if day not in dropped], dropped[0] + job.table.step
    newest = len(days) if job.asked else sum(day >= job.due for day in days)
    steps, count = [(days[:newest], quote.of(days[:newest]))], newest
    if count < len(days) and quote.of(days) > share * SPARE:
        while (count := count + 1 + count // 8) < len(days) and steps[-1][1] < source.budget.cap:
            steps.append((days[:count], quote.of(days[:count])))
    return replace(need, grant=replace(need.grant, reach=reach), steps=[*steps, (days, quote.of(days))])
