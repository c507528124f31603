"""`healthlib suggest`."""

import shlex
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    Json,
    Now,
    Tables,
    option,
)
from healthlib.cli.output import progress, say, say_json, warn

if TYPE_CHECKING:
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.suggest.suggesting import Advice


def suggest(
    config: ConfigFile = None,
    tables: Tables = None,
    accepted: Annotated[
        list[str] | None,
        option("--accept", "ID", "Write this draft to the config; may be repeated, or be 'all'."),
    ] = None,
    use_ai: Annotated[bool, typer.Option("--ai", help="Ask the model under [ai], which sees names and types.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what --ai would send, or what --accept would write.")
    ] = False,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Draft checks of freshness, rows, empty values and keys, and row rules, each with its evidence.

    Example: healthlib suggest --table orders --accept orders:row_count
    """
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.suggest import ai, suggesting

    if use_ai and accepted:
        raise typer.BadParameter("A model's drafts are read before they are saved. Run --ai, and then --accept ID.")
    monitor = Monitor.open(config, now)
    if use_ai and dry_run:
        bodies = [ai.question(monitor, table).body for table in ai.tables_to_ask(monitor.config, tables)]
        return say_json({"requests": bodies})
    if not (use_ai or accepted or dry_run):
        with progress() as report:
            suggesting.measure_new_tables(monitor, tables, report)
    advice = (ai.ask if use_ai else suggesting.suggest)(monitor, tables)
    if accepted:
        _accept(monitor, advice, accepted, dry_run, as_json)
    elif as_json:
        drafts = [suggesting.as_json(each) for table in advice for each in table.suggestions]
        about = [{"table": each.table, "notes": each.notes, "problem": each.problem} for each in advice]
        say_json({"suggestions": drafts, "tables": about})
    else:
        _print(advice, use_ai, config)
    problems = [each for each in advice if each.problem and (not accepted or suggesting.ALL in accepted)]
    for each in problems:
        warn(f"{each.table}: {each.problem}")
    raise typer.Exit(2 if problems else 0)


def _accept(monitor: "Monitor", advice: list["Advice"], ids: list[str], dry_run: bool, as_json: bool) -> None:
    from healthlib.tasks.suggest import suggesting

    chosen = suggesting.choose(monitor, advice, ids)
    edit, saved = suggesting.accept(monitor.config, chosen), bool(chosen) and not dry_run
    if saved:
        edit.save()
    if as_json:
        say_json({"accepted": [each.id for each in chosen], "diff": edit.diff, "saved": saved})
    elif not chosen:
        say("There is nothing to add.")
    else:
        what = f"{phrases.plural(len(chosen), 'check')} to {monitor.config.path.name}"
        say(f"{edit.diff}\n\n" + (f"Added {what}, in force from the next run." if saved else f"It would add {what}."))


def _print(advice: list["Advice"], from_model: bool, config: Path | None) -> None:
    from healthlib.tasks.suggest.suggesting import State, as_toml

    for table in (each for each in advice if each.suggestions or each.notes):
        say("\n".join([table.table, *(f"  {note}" for note in table.notes)]))
        for each in table.having(State.SUGGESTED):
            say(f"\n  {each.title}  [{each.id}]\n    {each.evidence}")
            if from_model:
                say(indent(as_toml(each), "      "))
        if others := [*table.having(State.COVERED), *table.having(State.SKIPPED)]:
            say(
                "\n"
                + "\n".join(
                    f"  {each.title}: {'no draft. ' * (each.state is State.SKIPPED)}{each.evidence}" for each in others
                )
            )
        say()
    if first := next((each for table in advice for each in table.having(State.SUGGESTED)), None):
        command = ["healthlib", "suggest", *(["--config", str(config)] if config else []), "--accept", first.id]
        say(f"To write one to the config: {shlex.join(command)}")
        if not from_model:
            say("With --accept all, every draft is written.")
