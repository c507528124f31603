"""Printing: results to standard output, progress and errors to standard error."""

import json
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path

from healthlib.progress import Progress, Step

QUIET_SECONDS = 2  # shorter work shows no progress in a log

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    """Print text that may come from a table, without letting it steer the terminal."""
    print(_CONTROL.sub("?", text))


def warn(text: str) -> None:
    print(_CONTROL.sub("?", text), file=sys.stderr)


def say_json(value: object) -> None:
    from healthlib.model.verdicts import Verdict

    def plain(part: object) -> object:
        if isinstance(part, Verdict):
            return part.as_dict()
        if is_dataclass(part) and not isinstance(part, type):
            return {field.name: getattr(part, field.name) for field in fields(part)}
        return str(part)

    print(json.dumps(value, default=plain, allow_nan=False, indent=1))


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar on a terminal, and an occasional line in a log."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(step: Step) -> None:
            nonlocal last
            if time.monotonic() - last > QUIET_SECONDS:
                warn(str(step))
                last = time.monotonic()

        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Working", total=None)
        # Rich stops the clock of a task that is complete, and another step may follow.
        yield lambda step: bar.update(task, description=str(step), completed=step.done, total=step.total + 0.01)


def say_next_steps(path: Path, commands: list[str]) -> None:
    from healthlib.config import config_path

    purposes = {
        "dashboard": "see it",
        "backtest": "list every finding",
        "suggest": "draft further checks",
        "alert": "run this daily, to get alerts in Slack",
        "alert --dry-run": "show what would be sent to Slack",
    }
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    option = "" if path == config_path() else f" --config {shlex.quote(str(shown))}"
    width = max(map(len, commands)) + len(option)
    say("\n  ".join(["\nNext:", *(f"healthlib {each + option:<{width}}  # {purposes[each]}" for each in commands)]))
