"""`suggest`, `freshness` and `config`."""

import shlex
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, Json, Now, Tables
from healthlib.cli.output import progress, say, say_json, warn
from healthlib.model.days import parse_moment

if TYPE_CHECKING:
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.suggest.suggesting import Advice

TblmonitFile = Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file in tblmonit's format.")]
ZoneFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="tblmonit's time-zone YAML. Default: ~/.tblmonit.yaml."),
]
# tblmonit's logging flags, accepted so that its command lines run unchanged.
Logging = Annotated[bool, typer.Option("--verbose", "-v", "--debug", hidden=True)]

app = typer.Typer()
config_app = typer.Typer(help="Check the config, or expand a tblmonit file's patterns.", no_args_is_help=True)
app.add_typer(config_app, name="config")


@app.command()
def suggest(
    config: ConfigFile = None,
    tables: Tables = None,
    accepted: Annotated[
        list[str] | None,
        typer.Option("--accept", metavar="ID", help="Write this draft to the config; may be repeated, or be 'all'."),
    ] = None,
    use_ai: Annotated[bool, typer.Option("--ai", help="Ask the model under [ai], which sees names and types.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what --ai would send, or what --accept would write.")
    ] = False,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Draft freshness, row-count, null-rate and duplicate-key checks, each with its evidence.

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
        drafts = [
            {**asdict(each), "toml": suggesting.as_toml(each) if each.state == "suggested" else None}
            for table in advice
            for each in table.suggestions
        ]
        about = [{"table": each.table, "notes": each.notes, "problem": each.problem} for each in advice]
        say_json({"suggestions": drafts, "tables": about})
    else:
        _print(advice, use_ai, config)
    problems = [each for each in advice if each.problem and (not accepted or suggesting.ALL in accepted)]
    for each in problems:
        warn(f"{each.table}: {each.problem}")
    raise typer.Exit(2 if problems else 0)


@app.command()
def freshness(
    file: TblmonitFile,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Say why each table is stale.")] = False,
    fail_on_stale: Annotated[bool, typer.Option("--fail-on-stale", help="Exit 1 if any table is stale.")] = False,
    config: ZoneFile = None,
    now: Now = None,
    as_json: Json = False,
    _logging: Logging = False,
) -> None:
    """Print the stale BigQuery tables of a tblmonit file, one a line. It needs no healthlib.toml.

    Exits 0 whether or not any is stale, and 2 if a table could not be checked.

    Example: healthlib freshness tables.toml --detail
    """
    from healthlib.config.reading import read_tblmonit, read_tblmonit_zone
    from healthlib.tasks.tblmonit import lapses

    zone = read_tblmonit_zone(config)
    found = lapses(read_tblmonit(file, zone), zone, parse_moment(now, zone) if now else datetime.now(UTC))
    stale, errors = ([each for each in found if each.is_error is kind] for kind in (False, True))
    if as_json:
        groups = {"stale": stale, "errors": errors}
        say_json({key: [{"table": each.table, "reason": each.reason} for each in groups[key]] for key in groups})
    else:
        for line in dict.fromkeys(each.table + f" ({each.reason.rstrip('.')})" * detail for each in stale):
            say(line)
    for each in errors:
        warn(f"Error: {each.table} could not be checked. {each.reason}")
    raise typer.Exit(2 if errors else 1 if stale and fail_on_stale else 0)


@config_app.command()
def expand(file: TblmonitFile, config: ZoneFile = None, _logging: Logging = False) -> None:
    """Match a tblmonit file's patterns against BigQuery, and print a file that `freshness` accepts.

    Example: healthlib config expand patterns.toml > tables.toml
    """
    from healthlib.config.reading import read_tblmonit, read_tblmonit_zone
    from healthlib.config.tblmonit import to_toml
    from healthlib.tasks import tblmonit

    entries, notes = tblmonit.expand(read_tblmonit(file, read_tblmonit_zone(config), patterns=True))
    typer.echo(to_toml(entries).encode())  # TOML is UTF-8, whatever the console's encoding
    for note in notes:
        warn(note)


@config_app.command()
def check(config: ConfigFile = None, tables: Tables = None, now: Now = None, as_json: Json = False) -> None:
    """Validate the config, its connections, the columns and queries in it, the history and the webhook variable.

    Exits 0, or 2 if anything is wrong. It stores and sends nothing.

    Example: healthlib config check
    """
    from healthlib.tasks.config_check import check_config
    from healthlib.tasks.context import Monitor

    monitor = Monitor.open(config, now)
    remarks = check_config(monitor, tables)
    errors = sum(each.level == "error" for each in remarks)
    if as_json:
        say_json({"ok": not errors, "remarks": remarks})
    else:
        for each in remarks:
            say(f"{each.level.upper():8} {each.series_key}: {each.message}")
        outcome = f"has {phrases.plural(errors, 'problem')}" if errors else "is valid"
        say(f"{monitor.config.path.name} {outcome}.")
    raise typer.Exit(2 if errors else 0)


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
