"""Ask a model to draft checks from a table's schema. It sees no value, and nothing that it writes is trusted or run."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import ValidationError

from healthlib import phrases
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.tuning.drafts import Shown, State, Suggestion, backtested
from healthlib.checks.tuning.settings import Setting
from healthlib.config import Check, Config, Table, fingerprint
from healthlib.config.explaining import explain
from healthlib.config.queries import vet_confined
from healthlib.config.settings import AiSettings
from healthlib.errors import ConfigError, HealthlibError
from healthlib.model.catalogue import PUBLIC
from healthlib.profiling.targets import narrow
from healthlib.sources import connect
from healthlib.sources.base import Column
from healthlib.tasks import tuning
from healthlib.tasks.config_check import misfit
from healthlib.tasks.context import Monitor
from healthlib.tasks.suggest.client import AiError, complete
from healthlib.tasks.suggest.suggesting import Advice, accept, as_of

MAX_DRAFTS = 20

_LENGTHS = {"name": 80, "reason": 500, "column": 300, "metric": 40, "alert_if": 60, "sql": 4000}
_METRICS = ("row_count", "null_rate", "cardinality", "duplicate_values", "negative_count", "zero_rate", "min", "max")
_INSTRUCTIONS = f"""You draft data-quality checks for one table, from its schema alone.
Reply with JSON only: {{"checks": [...]}}, with up to 8 checks, the most useful first. Each is one of:
{{"name": "...", "reason": "...", "column": "...", "metric": "...", "alert_if": "< 0"}}
{{"name": "...", "reason": "...", "sql": "SELECT COUNT(*) AS n FROM ...", "column": "n", "alert_if": "> 0"}}
A metric is measured for each day, and is one of: {", ".join(_METRICS)}. row_count takes no column.
alert_if is one of > >= < <= = != and a number, and holds when the data is BAD. Rates run from 0 to 1.
Use sql for rules across columns. It is one SELECT in the given dialect that reads the given table and no other,
and returns one row with one number. To look at one day, compare a date column with the parameter :day."""


@dataclass(frozen=True)
class Question:
    table: Table
    sql_name: str
    columns: tuple[Column, ...]
    body: dict[str, Any]  # all that is sent


def settings_of(config: Config) -> AiSettings:
    if not config.settings.ai:
        raise ConfigError(
            f"No model is set up. Add an [ai] section to {config.path.name}, with the endpoint of an "
            "OpenAI-compatible server and a model."
        )
    return config.settings.ai


def question(monitor: Monitor, table: Table) -> Question:
    """The request for a table. It is made from the source's description of it, and reads no history."""
    with connect(table, monitor.budget()) as source:
        relation = narrow(source.describe(), table, source.dialect)
        sql_name = source.dialect.quote(table.name) if table.file else re.sub(r" AS \w+$", "", relation.sql)
    # The fields of a JSON object can be named after values, and so can the parts of a type, as an enum's are.
    columns = tuple(column for column in relation.columns if not column.nested)
    types = {each.name: re.split(r"[(<]", each.type)[0] + "[]" * each.type.endswith(")[]") for each in columns}
    schema = {"table": sql_name, "dialect": table.dialect, "columns": types}
    messages = [
        {"role": "system", "content": _INSTRUCTIONS},
        {"role": "user", "content": json.dumps(schema, ensure_ascii=False)},
    ]
    ai = monitor.config.settings.ai
    return Question(table, sql_name, columns, {"model": ai.model if ai else None, "messages": messages})


def tables_to_ask(config: Config, names: Sequence[str] | None) -> list[Table]:
    if not (tables := [table for table in config.select(names) if table.profile]):
        raise ConfigError("A model is asked about profiled tables only, and these have profile = false.")
    return tables


def ask(monitor: Monitor, names: Sequence[str] | None = None) -> list[Advice]:
    """One request for each table. The drafts are remembered, so that they can be accepted as they were shown."""
    settings, advice = settings_of(monitor.config), []
    for table in tables_to_ask(monitor.config, names):
        try:
            asked = question(monitor, table)
            advice.append(_advice(monitor, asked, complete(settings, asked.body)))
        except HealthlibError as error:
            advice.append(Advice(table.name, problem=str(error)))
    monitor.history.write(Shown(each.table, each.suggestions) for each in advice if each.suggestions)
    return advice


def _advice(monitor: Monitor, asked: Question, reply: str) -> Advice:
    items, inputs = _items(reply), tuning.load(monitor, asked.table.name)
    drafts: dict[str, Suggestion] = {}
    notes = [f"Only the first {MAX_DRAFTS} of {len(items)} drafts were read."] if len(items) > MAX_DRAFTS else []
    for number, item in enumerate(items[:MAX_DRAFTS], 1):
        try:
            found = as_of(monitor.config, _suggestion(asked, _fields(item), inputs))
            if found.state is State.SUGGESTED:  # the config must stay valid with all of them
                accept(monitor.config, [*(each for each in drafts.values() if each.state is State.SUGGESTED), found])
            drafts[found.id] = found
        except HealthlibError as error:
            notes.append(f"Draft {number} was refused: {phrases.shorten(' '.join(str(error).split()), 300)}")
    return Advice(asked.table.name, list(drafts.values()), notes, None if drafts else "The model gave no usable draft.")


def _items(reply: str) -> list[object]:
    """Models put JSON in a code fence, and some think aloud before it."""
    answer = reply.rpartition("</think>")[2]
    start = re.search(r'\{\s*"|\[\s*\{', answer)
    try:
        parsed, _ = json.JSONDecoder().raw_decode(answer, start.start() if start else 0)
    except (ValueError, RecursionError):
        parsed = None
    items = parsed.get("checks") if isinstance(parsed, dict) else parsed
    if not isinstance(items, list):
        raise AiError("The model's reply is not the JSON that was asked for. Try again, or try another model.")
    return items


def _fields(item: object) -> dict[str, str]:
    if not isinstance(item, dict):
        raise AiError("It is not a check.")
    fields = {key: value for key, value in item.items() if value not in (None, "")}
    for key, value in fields.items():
        if key not in _LENGTHS:
            raise AiError(f"It sets a key other than {', '.join(_LENGTHS)}.")
        if not isinstance(value, str) or len(value) > _LENGTHS[key]:
            raise AiError(f"Its {key} is not text of up to {_LENGTHS[key]} characters.")
        # What is shown must be what would run, with nothing that a terminal or a browser hides or reorders.
        if not (re.sub(r"[\n\t]", "", value) if key in ("sql", "reason") else value).isprintable():
            raise AiError(f"Its {key} holds characters that cannot be shown.")
    return fields


def _suggestion(asked: Question, fields: dict[str, str], inputs: CheckInputs) -> Suggestion:
    table, reason = asked.table, " ".join(fields.pop("reason", "").split())
    keys = {"table": table.name, **fields}
    try:
        check = Check.model_validate(keys)
    except ValidationError as error:
        raise AiError(explain(error, Check).lstrip(": ")) from None
    if not check.alert_if:
        raise AiError("It has no alert_if.")
    if check.metric and check.metric not in PUBLIC:
        raise AiError(f"There is no metric '{check.metric}'.")
    keys["alert_if"] = check.alert_if.text
    fired: tuple[date, ...]
    sentence, fired = "It has not been run. Read its SQL before you accept it.", ()
    if check.sql:
        vet_confined(check.sql, table.dialect, asked.sql_name)
    elif problem := misfit(check, asked.columns):
        raise AiError(problem)
    else:
        setting = Setting(check.column, check.metric or "", "limit", alert_if=check.alert_if.text)
        sentence, fired = backtested(inputs, setting)
    rule = f"{check.column or 'the result'} {check.alert_if.text}"
    if check.metric:
        rule = f"{check.metric}{f' of {check.column}' if check.column else ''} {check.alert_if.text}"
    return Suggestion(
        f"{table.name}:ai:{fingerprint(keys)[:10]}",
        table.name,
        "ai",
        check.column,
        State.SUGGESTED,
        f"{check.name or 'A limit'}: alert if {rule}",
        sentence + (f" The model's reason: {reason}" if reason else ""),
        check=keys,
        alert_days=fired,
    )
