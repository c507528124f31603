"""`healthlib add`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from healthlib import phrases
from healthlib.cli.choices import with_choices
from healthlib.cli.options import ConfigFile, Json, Now
from healthlib.cli.output import progress, say, say_json, say_next_steps, warn
from healthlib.errors import ConfigError
from healthlib.tasks.add.choices import OPTIONS, Choices
from healthlib.tasks.profile.wording import describe, remarks

if TYPE_CHECKING:
    from healthlib.tasks.add.adding import AddReport

CONTEXT = {"allow_extra_args": True}  # to explain a pattern that the shell has expanded


@with_choices(OPTIONS)
def add(
    context: typer.Context,
    where: Annotated[
        str,
        typer.Argument(
            metavar="WHERE",
            help="A file, a quoted glob, a DuckDB file, postgresql://user@host/database, "
            "bigquery://project/dataset/table, snowflake://connection/database/schema/table, sc://host:15002, "
            "a source of the config, or dbt's target/manifest.json.",
        ),
    ],
    *,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
    **choices: Any,
) -> None:
    """Watch a table: write its config, backfill it, and say what was found.

    Example: healthlib add shop.duckdb --table orders
    """
    from healthlib.tasks.add import adding, wording

    if context.args:
        raise ConfigError(
            "Give one WHERE. Put quotes around a pattern, such as 'orders_*.csv', so the shell leaves it."
        )
    with progress() as report:
        result = adding.add(where, Choices.of(choices), config, now, report)
    if as_json:
        say_json(_as_json(result))
    else:
        _say_added(result)
        if result.month:
            say(str(result.month))
        if result.already:
            say(f"Already watched: {phrases.shorten(', '.join(result.already), 600)}.")
        say_next_steps(result.config.path, ["dashboard", "backtest", "suggest", "alert"])
    for variable in result.exports:
        warn(f"The password was not saved. Before the next run, export {variable} with it, spelt as in the address.")
    problems = wording.problems(result)
    for problem in problems:
        warn(problem)
    raise typer.Exit(2 if problems else 0)


def _say_added(result: "AddReport") -> None:
    from healthlib.tasks.add import wording

    if not wording.is_brief(result):
        for added in result.added:
            measured = describe(added.profiled)
            lines = [*added.reasons, measured[0].upper() + measured[1:], *remarks(added.profiled.state)]
            say("\n  ".join([f"Added {added.table.name} to {result.config.path}.", *lines, *wording.first_look(added)]))
        return
    count = phrases.plural(len(result.added), "table")
    say(f"Added {count}{' of the dbt project' * result.is_project} to {result.config.path}.")
    width = max((len(added.table.name) for added in result.added), default=0)
    for added in result.added:
        say(f"  {added.summary.health:9} {added.table.name:{width}}  " + f"\n{'':14}".join(wording.in_brief(added)))
    if result.is_project:
        for line in (*wording.of_the_rest(result), *wording.of_tests(result)):
            say(line)
        say("To change how a model is watched, set meta.healthlib in dbt, or write a [tables.NAME] section.")


def _as_json(result: "AddReport") -> dict[str, object]:
    from healthlib.tasks import coverage
    from healthlib.tasks.add import wording

    tables = [
        {
            "table": added.table.name,
            "time_column": added.table.time_column,
            "period": added.table.step.setting,
            "key": added.table.key,
            "versions": added.table.versions and added.table.versions.written,
            "until": added.table.until,
            "holidays": added.table.holidays,
            "days": added.profiled.day_count,
            "rows": added.profiled.rows,
            "undated_rows": added.profiled.state.undated_rows,
            "health": added.summary.health,
            "notes": [*added.reasons, *added.profiled.state.notes],
            "errors": added.profiled.errors,
            "tests_left_out": wording.left_out(added),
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
        "left_out": {table.table: table.why for table in coverage.of_dbt(result.config) if result.is_project},
        "month": result.month,
        "export": result.exports,
    }
