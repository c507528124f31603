"""Suggest checks for tables, and write the accepted ones to the config."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import tomlkit

from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.tuning import rule_drafts
from healthlib.checks.tuning.drafts import Patterns, Shown, State, Suggestion, Tried, automatic_cover, draft
from healthlib.config import Config, Table
from healthlib.config.editing import Change, Edit, propose, put_check, set_keys
from healthlib.config.values import composed
from healthlib.errors import ConfigError, nearest
from healthlib.model.tables import TableState
from healthlib.progress import Progress
from healthlib.tasks import judging, status
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring
from healthlib.tasks.suggest import patterns, references

__all__ = ["State", "Suggestion"]

ALL = "all"


@dataclass(frozen=True)
class Advice:
    """What there is to say of one table."""

    table: str
    suggestions: list[Suggestion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # why nothing could be drafted

    def having(self, state: State) -> list[Suggestion]:
        return [each for each in self.suggestions if each.state is state]


def suggest(monitor: Monitor, names: Sequence[str] | None = None) -> list[Advice]:
    """Drafts from the last 90 stored days. It reads the history only."""
    spans = judging.window(monitor, monitor.config.select(names))
    tried, tables = {each.table: each for each in monitor.history.get(Tried)}, list(monitor.config.tables)
    forms = {each.table: each.suggestions for each in monitor.history.get(Patterns)}

    def were_tried(table: Table) -> list[Suggestion]:
        of_forms = (rule_drafts.as_of(table, draft) for draft in forms.get(table.name, ()))
        return [*of_forms, *references.drafted(table, tried.get(table.name), tables)]

    return [_advice(inputs, were_tried(inputs.table)) for inputs in judging.gather(monitor, spans)]


def measure_new_tables(monitor: Monitor, names: Sequence[str] | None, progress: Progress) -> None:
    """Profile the tables that have no history to draft from, unless that is billed. Try references and patterns."""
    tables = [table for table in monitor.config.select(names) if table.profile and not table.engine.metered]
    known = monitor.history.read([TableState])
    if new := [table.name for table in tables if not ((state := known.state(table)) and state.last_day)]:
        measuring.profile(monitor, new, progress=progress)
        status.refresh(monitor, new)
    monitor.history.write([*references.try_references(monitor, names), *patterns.try_patterns(monitor, names)])


def choose(monitor: Monitor, advice: Iterable[Advice], ids: Sequence[str]) -> list[Suggestion]:
    """The drafts with these ids. `all` leaves out a model's, which are to be read and accepted one by one."""
    advice = list(advice)
    drafts = {each.id: each for table in advice for each in table.suggestions}
    asked = (references.KIND, Tried, references.try_references), (patterns.KIND, Patterns, patterns.try_patterns)
    for kind, record, ask in asked:
        if ALL in ids or any(f":{kind}:" in each for each in ids):
            untried = {each.table for each in advice} - {each.table for each in monitor.history.get(record)}
            tried = ask(monitor, sorted(untried)) if untried else []
            drafts |= {each.id: each for table in tried for each in table.suggestions}
    chosen = {each.id: each for each in drafts.values() if ALL in ids and each.state is State.SUGGESTED}
    drafts |= {each.id: each for shown in monitor.history.get(Shown) for each in shown.suggestions}
    for wanted in (each for each in ids if each != ALL):
        if wanted not in drafts:
            hint = nearest(wanted, [each.id for each in drafts.values() if each.state is State.SUGGESTED])
            raise ConfigError(f"There is no suggestion '{wanted}', so nothing was saved. {hint}")
        if drafts[wanted].state is State.SKIPPED:
            raise ConfigError(f"'{wanted}' has no draft, so nothing was saved. {drafts[wanted].evidence}")
        if as_of(monitor.config, drafts[wanted]).state is State.SUGGESTED:
            chosen[wanted] = drafts[wanted]
    return list(chosen.values())


def as_of(config: Config, suggestion: Suggestion) -> Suggestion:
    """A model's draft, which is covered if the table has its query or limit under any name."""
    wanted = tuple(suggestion.check.get(key) for key in ("sql", "metric", "column", "alert_if"))
    checks = config.table(suggestion.table).checks
    if any(wanted == (each.sql, each.metric, each.column, each.alert_if.text) for each in checks if each.alert_if):
        return replace(suggestion, state=State.COVERED, evidence="The config has this check.")
    return suggestion


def accept(config: Config, suggestions: Iterable[Suggestion]) -> Edit:
    """The change that puts drafts in force. Its `diff` shows it, and its `save` writes it."""
    return propose(config.path, config.text, *(_change(each, config) for each in suggestions))


def as_toml(suggestion: Suggestion) -> str:
    """What accepting a draft adds to the config."""
    document = tomlkit.document()
    _change(suggestion)(document)
    return tomlkit.dumps(document).strip()


def as_json(suggestion: Suggestion) -> dict[str, Any]:
    """JSON has no infinity, so the open end of a range is null."""
    fields = asdict(suggestion)
    if ends := suggestion.check.get("between"):
        fields["check"]["between"] = [None if math.isinf(end) else end for end in ends]
    return fields | {"toml": as_toml(suggestion) if suggestion.state is State.SUGGESTED else None}


def _change(suggestion: Suggestion, config: Config | None = None) -> Change:
    def add_reference(document: tomlkit.TOMLDocument) -> None:
        tables = document.unwrap().get("tables", {})
        written: dict[str, Any] = next(
            (keys for name, keys in tables.items() if composed(name) == suggestion.table), {}
        )
        inherited = config.table(suggestion.table).references if config else {}  # which its own would replace
        merged = (written.get(references.KIND) or inherited) | suggestion.settings[references.KIND]
        set_keys("tables", suggestion.table, {references.KIND: merged})(document)

    if suggestion.kind == references.KIND:
        return add_reference
    return (
        put_check(suggestion.check) if suggestion.check else set_keys("tables", suggestion.table, suggestion.settings)
    )


def _advice(inputs: CheckInputs, tried: list[Suggestion]) -> Advice:
    table = inputs.table
    if not table.profile:
        return Advice(table.name, notes=["It is not profiled, so there is no history to draft from."])
    if not (inputs.panel.rows[inputs.judged] > 0).any():
        error = inputs.state and inputs.state.error
        return Advice(table.name, problem=error or "No recent rows of it are stored. Run `healthlib profile` first.")
    return Advice(
        table.name, [*draft(inputs), *rule_drafts.rule_drafts(evaluate(inputs)), *tried], [automatic_cover(table)]
    )
