"""`healthlib diff`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from healthlib.cli.choices import with_choices
from healthlib.cli.options import ConfigFile, Json, option
from healthlib.cli.output import progress, say, say_json
from healthlib.tasks.add.choices import OF_A_DIFF, Choices

if TYPE_CHECKING:
    from healthlib.tasks.diff.results import Place, TableDiff


@with_choices(OF_A_DIFF)
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="What `add` takes, or a watched table.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, after the change.")],
    tables: Annotated[
        list[str] | None, option("--table", "T", "A table or a pattern. Twice: the old table, and the new one.")
    ] = None,
    *,
    sources: Annotated[
        list[str] | None, option("--source", "NAME", "dbt: this source, and not profiles.yml. Twice: one for each.")
    ] = None,
    ignored: Annotated[list[str] | None, option("--ignore", "C", "A column to leave out. May be repeated.")] = None,
    config: ConfigFile = None,
    as_json: Json = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
    **choices: Any,
) -> None:
    """Say what differs between two tables, or two builds of a dbt project. It needs no config, and stores nothing.

    Exits 0 when they are alike, 1 when they differ, and 2 when they could not be compared.

    Example: healthlib diff prod/manifest.json target/manifest.json --markdown
    """
    from healthlib.tasks.diff import diffing

    if as_json and as_markdown:
        raise typer.BadParameter("Choose --json or --markdown, not both.")
    options = diffing.Options(tables or (), sources or (), ignored or (), Choices.of(choices))
    with progress() as tell:
        found = diffing.diff(old, new, options, config, tell)
    if as_json:
        say_json({"tables": list(map(_as_json, found.tables)), "exit_code": found.exit_code})
    else:
        say(found.markdown if as_markdown else str(found))
    raise typer.Exit(found.exit_code)


def _as_json(table: "TableDiff") -> dict[str, object]:
    columns = [
        {name: getattr(column, name) for name in ("name", "old_type", "new_type", "differs", "changed")}
        | {"figures": {x.name: {"old": x.old, "new": x.new} for x in column.figures}, "where": _where(column.place)}
        for column in table.columns
    ]
    plain = "old_rows", "new_rows", "key", "added", "removed", "changed", "sql", "since", "exposures", "uncompared"
    return {
        "table": table.table,
        "status": table.outcome,
        **{name: getattr(table, name) for name in (*plain, "notes", "error")},
        "where": _where(table.place),
        "columns": columns,
        "metrics": [{"name": x.name, "group": x.group, "old": x.old, "new": x.new} for x in table.metrics],
    }


def _where(place: "Place") -> dict[str, object]:
    days = [{"from": days.first, "to": days.last} for days in place.days]
    return {"days": days, "segment": place.segment and asdict(place.segment)}
