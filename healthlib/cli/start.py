"""`add` and `demo`."""

import shlex
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from healthlib import phrases
from healthlib.cli.measure import describe, remarks
from healthlib.cli.options import ConfigFile, Json, Now
from healthlib.cli.output import progress, say, say_json, warn
from healthlib.errors import ConfigError
from healthlib.model.days import parse_day

if TYPE_CHECKING:
    from healthlib.tasks.add.adding import Added, AddReport

SHOWN_DAYS = 5

app = typer.Typer()


def _option(flag: str, metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, **more)


@app.command()
def demo(
    folder: Annotated[Path, _option("--dir", "D", "Where to build it.")] = Path("healthlib-demo"),
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Build it, and do not open the dashboard.")] = False,
    port: Annotated[int, _option("--port", "PORT", "The dashboard's port.", min=1, max=65535)] = 8501,
    config: Annotated[Path | None, typer.Option("--config", hidden=True)] = None,
) -> None:
    """Build an example project, and open the dashboard on it.

    Example: healthlib demo --dir /tmp/demo
    """
    from healthlib.tasks import status
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.demo.project import build_demo

    if config and config.name != "healthlib.toml":
        raise ConfigError("The demo writes a healthlib.toml of its own. Say where with --dir.")
    warn("Building the demo: New York's flights of 2013, and a generated shop.")
    with progress() as report:
        built = build_demo(config.parent if config and folder == Path("healthlib-demo") else folder, progress=report)
    for each in status.overview(Monitor.open(built)).tables:
        say(f"{each.table.name}: {each.health}. {each.reason}")
    _say_next_steps(built.path, ["dashboard"] * no_serve + ["backtest", "alert --dry-run"])
    if not no_serve:
        from healthlib.cli.serve import serve

        serve(built.path, port, "127.0.0.1")


@app.command(context_settings={"allow_extra_args": True})
def add(
    context: typer.Context,
    where: Annotated[
        str,
        typer.Argument(
            metavar="WHERE",
            help="A file, a quoted glob, a DuckDB file, postgresql://user@host/database, "
            "bigquery://project/dataset/table, or a source of the config.",
        ),
    ],
    table: Annotated[str | None, _option("--table", "T", "The table, or a pattern such as 'orders_*'.")] = None,
    time_column: Annotated[str | None, _option("--time-column", "C", "The column that gives a row its day.")] = None,
    name: Annotated[str | None, _option("--name", "N", "The table's name in the config.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="No time column: measure all rows once a day.")] = False,
    key: Annotated[list[str] | None, _option("--key", "C", "A column of the key; may be repeated.")] = None,
    no_key: Annotated[bool, typer.Option("--no-key", help="Do not look for a key.")] = False,
    until: Annotated[date | None, _option("--until", "DAY", "The last day of ended data.", parser=parse_day)] = None,
    live: Annotated[bool, typer.Option("--live", help="Never take the data to have ended.")] = False,
    timezone: Annotated[str | None, _option("--timezone", "ZONE", "Where its days begin: Europe/Berlin.")] = None,
    date_format: Annotated[str | None, _option("--date-format", "F", "How dates are written: %d/%m/%Y.")] = None,
    decimal: Annotated[str | None, _option("--decimal", "MARK", "A file's decimal mark: . or ,")] = None,
    delimiter: Annotated[str | None, _option("--delimiter", "MARK", "What parts a file's cells: ; or tab.")] = None,
    header_row: Annotated[int | None, _option("--header-row", "N", "The row with a file's column names.")] = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")] = None,
    location: Annotated[str | None, _option("--location", "L", "BigQuery's location, such as EU.")] = None,
    billing_project: Annotated[str | None, _option("--billing-project", "P", "The project that pays.")] = None,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Watch a table: write its config, backfill it, and say what was found.

    Example: healthlib add shop.duckdb --table orders
    """
    from healthlib.tasks.add import adding

    if context.args:
        raise ConfigError(
            "Give one WHERE. Put quotes around a pattern, such as 'orders_*.csv', so the shell leaves it."
        )
    if key and no_key:
        raise ConfigError("Choose --key or --no-key, not both.")
    choices = adding.Choices(
        table=table,
        name=name,
        time_column=time_column,
        whole=whole,
        key=() if no_key else tuple(key) if key else None,
        until=until,
        live=live,
        timezone=timezone,
        date_format=date_format,
        decimal=decimal,
        delimiter=delimiter,
        header_row=header_row,
        sheet=sheet,
        location=location,
        billing_project=billing_project,
    )
    with progress() as report:
        result = adding.add(where, choices, config, now, report)
    if as_json:
        say_json(_as_json(result))
    else:
        for added in result.added:
            _say_added(added, result.config.path)
        if result.already:
            say(f"Already watched: {', '.join(result.already)}.")
        _say_next_steps(result.config.path, ["dashboard", "backtest", "suggest", "alert"])
    for variable in result.exports:
        warn(f"The password was not saved. Before the next run, export {variable} with it, spelt as in the address.")
    problems = [f"{name} was not added: {why}" for name, why in result.failed.items()]
    problems += [f"{added.table.name}: {error}" for added in result.added for error in added.profiled.errors]
    for problem in problems:
        warn(problem)
    raise typer.Exit(2 if problems else 0)


def _say_added(added: "Added", path: Path) -> None:
    replay, measured = added.replay, describe(added.profiled)
    lines = [*added.reasons, measured[0].upper() + measured[1:], *remarks(added.profiled)]
    if days := replay.alert_days:
        lines.append(f"The checks would have fired on {len(days)} of the last {replay.judged_days} days:")
        leads = {finding.day: finding for finding in reversed(replay.findings)}
        worst = sorted(days, key=lambda day: (leads[day].severity, day))[-SHOWN_DAYS:]
        lines += [f"  {day}  {leads[day].message}" for day in sorted(worst)]
        if len(days) > len(worst):
            lines.append(f"  and {phrases.plural(len(days) - len(worst), 'more day')}")
    else:
        lines.append(f"No check would have fired on the last {phrases.plural(replay.judged_days, 'day')}.")
    if replay.settled:
        lines.append("These changes lasted, and are taken as normal. Check that they were intended:")
        lines += [f"  since {each.day}  {each.message}" for each in replay.settled]
    lines.append(f"Now: {added.summary.health}. {added.summary.reason}")
    say("\n  ".join([f"Added {added.table.name} to {path}.", *lines]))


def _say_next_steps(path: Path, commands: list[str]) -> None:
    from healthlib.config import config_path

    purposes = {
        "dashboard": "see it",
        "backtest": "list every finding",
        "suggest": "draft further checks",
        "alert": "run this daily, to hear of faults in Slack",
        "alert --dry-run": "show what Slack would be told",
    }
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    option = "" if path == config_path() else f" --config {shlex.quote(str(shown))}"
    width = max(map(len, commands)) + len(option)
    say("\n  ".join(["\nNext:", *(f"healthlib {each + option:<{width}}  # {purposes[each]}" for each in commands)]))


def _as_json(result: "AddReport") -> dict[str, object]:
    tables = [
        {
            "table": added.table.name,
            "time_column": added.table.time_column,
            "key": added.table.key,
            "until": added.table.until,
            "days": added.profiled.day_count,
            "rows": added.profiled.rows,
            "undated_rows": added.profiled.state.undated_rows,
            "health": added.summary.health,
            "notes": [*added.reasons, *added.profiled.state.notes],
            "errors": added.profiled.errors,
        }
        for added in result.added
    ]
    return {
        "config": result.config.path,
        "tables": tables,
        "findings": [finding for added in result.added for finding in added.replay.findings],
        "lasting_changes": [finding for added in result.added for finding in added.replay.settled],
        "failed": result.failed,
        "already_watched": result.already,
        "export": result.exports,
    }
