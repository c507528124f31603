"""A comment for a pull request: a line for each table that differs, and the rest folded away."""

import re
from collections.abc import Sequence

from healthlib import phrases
from healthlib.tasks.diff import wording
from healthlib.tasks.diff.results import Outcome, TableDiff

MAX_CHARACTERS = 60_000  # GitHub takes 65,536
MAX_TABLES = 15  # in the overview
MAX_LINE, MAX_LIST = 400, 1500
LEADS = 2  # sentences of each table in the overview

_MARKUP = re.compile(r"[\\`*\[\]<>&|~$!{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
_LINKING = re.compile(r"(?<=[@#])|(?<=:)(?=\S)|(?<=www)(?=\.)|(?<=GH-)", re.IGNORECASE)


def comment(tables: Sequence[TableDiff], is_of_builds: bool) -> str:
    parts = [f"### Data diff: {wording.headline(tables, is_of_builds)}"]
    if reached := wording.exposures(tables):
        parts.append(f"**Exposures reached:** {escaped(', '.join(reached), MAX_LIST)}")
    if recent := [f"{table.table} from {table.since}" for table in tables if table.since]:
        parts.append(f"**Only recent days are compared:** {escaped(', '.join(recent), MAX_LIST)}")
    shown = sorted((x for x in tables if x.outcome is not Outcome.ALIKE), key=lambda x: (not x.is_edited, not x.error))
    if shown:
        header = f"| {'Model' if is_of_builds else 'Table'} | Rows | What changed |\n|---|---|---|"
        parts.append("\n".join([header, *map(_row, shown[:MAX_TABLES])]))
    if rest := [table.table for table in shown[MAX_TABLES:]]:
        parts.append(f"And {len(rest)} more: {escaped(', '.join(rest), MAX_LIST)}")
    if shown and (alike := [table.table for table in tables if table.outcome is Outcome.ALIKE]):
        parts.append(f"No difference in {escaped(', '.join(alike), MAX_LIST)}.")
    room, details = MAX_CHARACTERS - len("\n\n".join(parts)), list[str]()
    for table in shown or tables:
        lines = [*wording.sentences(table, rounded=True), *wording.remarks(table)]
        section = "\n".join([f"**{escaped(table.table)}**\n", *(f"- {escaped(line)}" for line in lines)])
        if (room := room - len(section) - 2) < 0:
            details.append("The rest does not fit a comment. `healthlib diff` prints it.")
            break
        details.append(section)
    if details:
        parts += ["<details><summary>Details</summary>", *details, "</details>"]
    return "\n\n".join(parts)


def _row(table: TableDiff) -> str:
    name = f"**{escaped(table.table)}**" + (
        " (edited)" if table.is_edited and table.outcome is Outcome.DIFFERENT else ""
    )
    lines = wording.sentences(table, rounded=True)
    if table.outcome is Outcome.ERROR:
        return f"| {name} | | Could not be compared. {escaped(table.error or wording.remarks(table)[0])} |"
    if table.outcome is not Outcome.DIFFERENT:
        return f"| {name} | | {escaped(lines[0])} |"
    rows = wording.rows_moved(table)
    if table.added or table.removed:
        rows += f"<br>{table.added:,} added, {table.removed:,} removed"
    leads = wording.sentences(table, rounded=True, with_counts=False) or lines
    return f"| {name} | {rows} | {'<br>'.join(map(escaped, leads[:LEADS]))} |"


def escaped(text: str, limit: int = MAX_LINE) -> str:
    """It stays text: no markup, and no mention, link or emoji, which a word joiner breaks."""
    plain = _LINKING.sub("\N{WORD JOINER}", phrases.shorten(" ".join(text.split()), limit))
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", plain)
