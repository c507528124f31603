"""What the pages keep between redraws. Every key holds the config and the history's revision."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path

from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.config import Config, from_mapping, parse
from healthlib.config.dbt.manifest import stamp
from healthlib.config.reading import read_text
from healthlib.errors import HealthlibError
from healthlib.model.days import DayRange
from healthlib.model.tables import LastSql, Spend, TableState
from healthlib.tasks import judging, status, tuning
from healthlib.tasks.context import Monitor
from healthlib.tasks.status import Overview, TableStatus


@dataclass(frozen=True)
class Known:
    """What is known at one moment. Two are equal if no answer can differ between them."""

    monitor: Monitor = field(compare=False)
    stamp: Hashable

    @classmethod
    def of(cls, monitor: Monitor) -> "Known":
        """`monitor` must be on a config from `config_at`, which is the same object until a file changes."""
        return cls(monitor, (id(monitor.config), monitor.history.store.revision()))

    def is_current(self) -> bool:
        try:
            return self == Known.of(replace(self.monitor, config=config_at(self.monitor.config.path)))
        except HealthlibError:
            return False

    def overview(self, table: str | None = None) -> Overview:
        return _overview(self, table, self.monitor.now().replace(second=0, microsecond=0))

    def status(self, table: str) -> TableStatus:
        return self.overview(table).tables[0]

    def state(self, table: str) -> TableState | None:
        return _state(self, table)

    def sql(self, table: str) -> str:
        return _sql(self, table)

    def spending(self, table: str) -> list[Spend]:
        return _spending(self, table)

    def evaluation(self, table: str, days: DayRange) -> Evaluation:
        return _evaluation(self, table, days, self._due(table))

    def inputs(self, table: str, days: DayRange) -> CheckInputs:
        """With the long warm-up that trying any rule needs."""
        return _inputs(self, table, days, self._due(table))

    def tunable(self, table: str, days: DayRange, column: str | None) -> dict[str, list[tuning.Rule]]:
        return _tunable(self, table, days, column, self._due(table))

    def _due(self, table: str) -> date:
        return self.monitor.config.table(table).last_due_day(self.monitor.now())


def config_at(path: Path) -> Config:
    """An empty config where there is no file."""
    if not path.exists():
        return from_mapping({}, path)
    text = read_text(path)
    first = _parse(text, path, ())
    included = (path.parent / Path(name).expanduser() for name in first.settings.tblmonit)
    return _parse(text, path, (*map(read_text, included), *map(stamp, first.dbt_files)))


# An argument with a leading underscore is there for the key alone: the answer changes with it.
@lru_cache(maxsize=8)
def _parse(text: str, path: Path, _included: tuple[Hashable, ...]) -> Config:
    return parse(text, path)


@lru_cache(maxsize=16)
def _overview(known: Known, table: str | None, _minute: datetime) -> Overview:
    return status.overview(known.monitor, [table] if table else None)


@lru_cache(maxsize=8)
def _evaluation(known: Known, table: str, days: DayRange, _due: date) -> Evaluation:
    return judging.judge(known.monitor, table, days)


@lru_cache(maxsize=64)
def _tunable(known: Known, table: str, days: DayRange, column: str | None, due: date) -> dict[str, list[tuning.Rule]]:
    return tuning.choices(_evaluation(known, table, days, due).inputs, column)


@lru_cache(maxsize=4)
def _inputs(known: Known, table: str, days: DayRange, _due: date) -> CheckInputs:
    return tuning.load(known.monitor, table, days.first, days.last)


@lru_cache(maxsize=32)
def _state(known: Known, table: str) -> TableState | None:
    return next(iter(known.monitor.history.get(TableState, table)), None)


@lru_cache(maxsize=8)
def _sql(known: Known, table: str) -> str:
    return next((last.text for last in known.monitor.history.get(LastSql, table)), "")


@lru_cache(maxsize=32)
def _spending(known: Known, table: str) -> list[Spend]:
    return known.monitor.history.get(Spend, table)
