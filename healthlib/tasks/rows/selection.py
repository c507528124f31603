"""The SQL that picks a finding's rows. Any value in it is one that the history or the config holds."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cached_property

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.whole_table.damage import UNDATED_ROWS
from healthlib.config import EVERY, Check, CustomMetric, fold
from healthlib.config.windows import LEVEL_DAYS
from healthlib.errors import ConfigError
from healthlib.model.catalogue import EXACT, FAILING_ROWS, METRICS, OF_KEY, OF_VERSIONS
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import MAX_VALUE_LENGTH, NUMBERS, TIMES, Kind
from healthlib.model.verdicts import Verdict
from healthlib.profiling.custom.terms import as_it_is, term_of
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.readings import private_columns
from healthlib.profiling.references import all_rows
from healthlib.profiling.targets import Target, column_targets, key_target, row_target
from healthlib.profiling.versions import VersionsQuery
from healthlib.sources.base import Relation
from healthlib.sources.day_sql import REAL_DAYS, rows_of
from healthlib.sources.dialect import Dialect

EARLIER_DAYS = 28
INCIDENT = 3.0  # an earlier day that reached this many times further than most is no example

_WHOLE_DAY = ("copied_rate", "mean_hour")
_NAMES = re.compile(r"\b(?:filled|finite|x|t|chars|octets)\b")  # in a metric's condition


@dataclass(frozen=True)
class Selection:
    where: str
    order: str | None = None  # the worst rows first

    def sql(self, relation: Relation, columns: str = "*") -> str:
        order = f"\nORDER BY {self.order}" if self.order else ""
        return f"SELECT {columns} FROM {relation.sql}\nWHERE {self.where}{order}"


class Selector:
    """For one table's findings."""

    def __init__(self, inputs: CheckInputs, relation: Relation, dialect: Dialect) -> None:
        self.inputs, self.table, self.relation, self.dialect = inputs, inputs.table, relation, dialect
        self.targets = {each.column.name: each for each in column_targets(relation, self.table, dialect)}

    @cached_property
    def private(self) -> set[str]:
        policy = policy_of(self.table)
        named = {name for name, each in self.targets.items() if policy.hides(name, each.column.kind)}
        return named | private_columns(self.table, self.inputs.panel.profiles)

    def select(self, finding: Verdict, condition: str | None = None) -> Selection | None:
        """None where no row is to blame. `condition` is given for orphans, as it takes another table."""
        if finding.metric == UNDATED_ROWS and self.relation.time:
            return Selection(f"{self.relation.time.sql} IS NULL AND {all_rows(self.relation)}")
        segment = finding.segment or {}
        if custom := self._definition_of(finding):
            try:
                condition = term_of(custom, self.table, list(self.targets.values()), self.dialect, as_it_is).behind
            except ConfigError:  # the table has changed since
                return None
        if not {finding.column, *segment} <= {None, *self.targets} or not self.private.isdisjoint(segment):
            return None
        damaged = [x for each in self.inputs.damage if each.series_key == finding.series_key for x in each.days]
        days = [self._rows(each) for each in damaged or [DayRange(finding.day, finding.day, self.table.step)]]
        scope = [days[0] if len(days) == 1 else f"(({') OR ('.join(days)}))"]
        scope += [f"{self._label(by, [value])} = {self.dialect.string(value)}" for by, value in segment.items()]
        rows = " AND ".join(scope)
        found = (
            Selection(condition)
            if condition
            else self._of_column(finding, rows)
            if finding.column
            else self._of_rows(finding, rows)
        )
        parts = [each for each in (*scope, found.where if found else "") if each != "TRUE"]
        return found and replace(found, where="\n  AND ".join(parts) or "TRUE")

    def _definition_of(self, finding: Verdict) -> CustomMetric | Check | None:
        if finding.metric == FAILING_ROWS.name:
            alike = (check for check in self.table.checks if check.row_rule and check.title == finding.check)
            return next((check for check in alike if fold(check.column or "") == fold(finding.column or "")), None)
        return self.table.custom_metric(finding.metric)

    def _of_rows(self, finding: Verdict, rows: str) -> Selection | None:
        metric, relation = finding.metric, self.relation
        if metric in _WHOLE_DAY or (metric == "row_count" and _rose(finding)):
            return Selection("TRUE")
        if metric in ("repeated_rows", "repeated_rate") and _rose(finding):
            return self._repeated(row_target(relation, self.dialect), rows)
        if metric in OF_VERSIONS and self.table.versions:
            query = VersionsQuery.of(self.table.versions, relation, self.table, self.dialect)
            return Selection(query.offending(metric), query.order) if query else None
        key = key_target(relation, self.table, list(self.targets.values()), self.dialect)
        if not key or metric not in OF_KEY:
            return None
        if metric == "null_keys":
            return Selection(f"NOT {_filled(key)}")
        if metric == "duplicate_keys":
            return self._repeated(key, rows)
        first = finding.day - self.table.step * EARLIER_DAYS if self.table.engine.metered else REAL_DAYS.first
        earlier = f"SELECT {key.column.sql} FROM {relation.sql} WHERE {self._rows(DayRange(first, finding.day - DAY))}"
        return Selection(f"{_filled(key)} AND {key.column.sql} IN ({earlier})")

    def _of_column(self, finding: Verdict, rows: str) -> Selection | None:
        target, metric, rose = self.targets[finding.column or ""], finding.metric, _rose(finding)
        name, value, filled = target.column.name, target.column.sql, _filled(target)
        if metric not in METRICS or target.column.kind not in METRICS[metric].kinds:
            return None
        if metric in ("null_rate", "null_count", "density"):
            return Selection(f"NOT {filled}" if rose != (metric == "density") else filled)
        if condition := METRICS[metric].condition:
            finite = self.dialect.finite.get(target.column.kind, "{0} IS NOT NULL").format(value)
            terms = {"filled": "TRUE", "finite": f"({finite})", "chars": f"LENGTH({value})"}
            terms["octets"] = self.dialect.octets.format(value)
            condition = _NAMES.sub(lambda found: terms.get(found[0], value), condition)
            return Selection(f"{filled} AND " + (f"({condition})" if rose else f"NOT COALESCE({condition}, FALSE)"))
        if metric in ("top_rate", "top_count") and rose:
            counted = (
                f"SELECT {value} AS v, COUNT(*) AS n FROM {self.relation.sql} WHERE {rows} AND {filled} GROUP BY 1"
            )
            return Selection(f"{value} = (SELECT v FROM ({counted}) AS counted ORDER BY n DESC LIMIT 1)")
        if metric == "duplicate_values" and rose:
            return self._repeated(target, rows)
        if metric == "value_rate" and rose and finding.item is not None and name not in self.private:
            return Selection(f"{self._label(name, [finding.item])} = {self.dialect.string(finding.item)}")
        if metric in ("new_rate", "cardinality") and rose and (known := self._known_values(finding)):
            listed = ", ".join(map(self.dialect.string, known))
            return Selection(f"{filled} AND {self._label(name, known)} NOT IN ({listed})")
        if metric == "mean_length" and not finding.segment:
            usual = next((each for each in (finding.expected, finding.high, finding.low) if each is not None), None)
            side = f" AND LENGTH({value}) {'>' if rose else '<'} {usual:.6g}" if usual is not None else ""
            return Selection(filled + side, f"LENGTH({value}){' DESC' * rose}")
        if metric in ("above_rate", "below_rate", "determines", "determined_by", "correlation"):
            return self._of_pair(finding, target, self.targets[finding.item]) if finding.item in self.targets else None
        if metric in EXACT:
            return self._of_end(finding, target)
        if finding.segment:
            return Selection(filled) if rose or metric != "segment_rate" else None
        if METRICS[metric].kinds in (NUMBERS, TIMES):
            return Selection(" AND ".join([filled, *self._unusual(finding, target)]), f"{value}{' DESC' * rose}")
        return Selection(filled) if metric == "cardinality" and finding.value == 1 else None

    def _of_end(self, finding: Verdict, target: Target) -> Selection | None:
        """Values past the bound. No row is to blame for a maximum that is too low."""
        is_max, column = finding.metric == "max", target.column
        side, edge = (">", finding.high) if is_max else ("<", finding.low)
        bounds = [] if edge is None or column.name in self.private else [f"{side} {edge!r}"]
        for check in self.table.checks:  # a written limit is exact, and may be a time
            is_its = (check.title, check.metric) == (finding.check, finding.metric)
            limit = check.alert_if if is_its and fold(check.column or "") in (EVERY, fold(column.name)) else None
            if limit and limit.op[0] == side:
                bound = limit.in_zone(self.table.zone).bound
                if isinstance(bound, datetime) and column.kind in TIMES:
                    bounds.append(f"{limit.op} {self._time(column.kind, bound)}")
                elif isinstance(bound, Decimal) and float(bound) == edge:
                    bounds.append(f"{limit.op} {bound:f}")
        order = f"{column.sql}{' DESC' * is_max}"
        return Selection(f"{_filled(target)} AND {column.sql} {bounds[-1]}", order) if bounds else None

    def _of_pair(self, finding: Verdict, ours: Target, theirs: Target) -> Selection:
        both = f"{_filled(ours)} AND {_filled(theirs)}"
        if finding.metric in ("above_rate", "below_rate"):
            one, other = (self._number(each, ours.column.kind is theirs.column.kind) for each in (ours, theirs))
            return Selection(f"{both} AND {one} {'>' if finding.metric == 'above_rate' else '<'} {other}")
        if finding.metric == "correlation" or not self.relation.time:
            return Selection(both)
        cause, effect = (
            each.column.sql for each in ((ours, theirs) if finding.metric == "determines" else (theirs, ours))
        )
        before = DayRange.ending((finding.since or finding.day) - self.table.step, 7, self.table.step)
        rows = f"FROM {self.relation.sql} WHERE {self._rows(before)}"
        pairs = f"SELECT {cause} AS healthlib_a, {effect} AS healthlib_b {rows}"
        seen = f"EXISTS (SELECT 1 FROM ({pairs}) AS healthlib_earlier WHERE healthlib_a = {cause}"
        return Selection(f"{both} AND {seen}) AND NOT {seen} AND healthlib_b = {effect})")

    def _unusual(self, finding: Verdict, target: Target) -> list[str]:
        """Values beyond those of ordinary earlier days, if the day is known to have some."""
        name, kind, inputs = target.column.name, target.column.kind, self.inputs
        if name in self.private or name not in inputs.panel.columns or finding.kind.is_of_the_past:
            return []
        figures, sides = inputs.panel.columns[name].figures, []
        lows, highs = (figures[f"{end}_offset" if kind in TIMES else end] for end in EXACT)
        for sign, series, side in ((-1, lows, "<"), (1, highs, ">")):
            past = sign * series[self._earlier(finding, EARLIER_DAYS)]
            if not len(past := past[~np.isnan(past)]):
                continue
            edge = sign * float(past[past <= np.median(past) + (INCIDENT - 1) * abs(np.median(past))].max())
            today = sign * series[inputs.panel.position(finding.day)]
            # An ordinary day may set a record too, by a little.
            if today > sign * edge + (0.02 if kind in TIMES else 0.5 * abs(edge)) and (
                kind in NUMBERS or abs(edge) < 2e5
            ):
                moment = datetime.combine(finding.day, time.min) + timedelta(edge if kind in TIMES else 0)
                sides.append(f"{target.column.sql} {side} {self._time(kind, moment) if kind in TIMES else repr(edge)}")
        return [f"({' OR '.join(sides)})"] if sides else []

    def _known_values(self, finding: Verdict) -> list[str]:
        column = self.inputs.panel.columns.get(finding.column or "")
        days = column.days[self._earlier(finding, LEVEL_DAYS)] if column and column.name not in self.private else []
        return sorted({value for day in days if day for value in day.values or ()})

    def _earlier(self, finding: Verdict, count: int) -> slice:
        began = max(self.inputs.panel.position(finding.since or finding.day), 0)
        return slice(max(began - count, 0), began)

    def _repeated(self, target: Target, rows: str) -> Selection:
        value = target.column.sql
        counted = (
            f"SELECT {value} AS v, COUNT(*) AS n FROM {self.relation.sql} WHERE {rows} AND {_filled(target)} GROUP BY 1"
        )
        return Selection(f"{value} IN (SELECT v FROM ({counted}) AS counted WHERE n > 1)", value)

    def _rows(self, days: DayRange) -> str:
        return rows_of(self.relation, days, self.table.zone, self.dialect)

    def _label(self, name: str, values: list[str]) -> str:
        """A column as the history spells its values."""
        column = self.targets[name].column
        text = column.sql if column.kind is Kind.TEXT else f"CAST({column.sql} AS {self.dialect.text_type})"
        return f"SUBSTR({text}, 1, {MAX_VALUE_LENGTH})" if MAX_VALUE_LENGTH in map(len, values) else text

    def _time(self, kind: Kind, local: datetime) -> str:
        return self.dialect.time_literal(kind, local.replace(tzinfo=self.table.zone))

    def _number(self, target: Target, as_it_is: bool) -> str:
        kind, value = target.column.kind, target.column.sql
        return self.dialect.epoch[kind].format(value) if kind in TIMES and not as_it_is else value


def _filled(target: Target) -> str:
    return target.is_filled(target.column.sql)


def _rose(finding: Verdict) -> bool:
    if finding.expected is None or finding.value is None:
        return finding.low is None
    return finding.value > finding.expected
