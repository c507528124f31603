"""The command line. Commands import the library only when they run, so that --help is instant."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import typer

from healthlib.cli.output import warn
from healthlib.cli.signals import stoppable
from healthlib.cli.verbose import with_verbose
from healthlib.errors import HealthlibError

# In the order of --help. Each is a file in commands/, with "_" for a space or a hyphen.
COMMANDS = (
    "demo",
    "add",
    "profile",
    "history",
    "backtest",
    "alert",
    "status",
    "digest",
    "rows",
    "check",
    "diff",
    "report",
    "dashboard",
    "ack",
    "label",
    "mute",
    "coverage",
    "rename",
    "remove",
    "suggest",
    "freshness",
    "config expand",
    "config check",
    "copy-history",
)
GROUPS = {"config": "Check the config, or expand a tblmonit file's patterns."}

app = typer.Typer(
    help="Can I trust this table today? Start with `healthlib demo`, or `healthlib add FILE`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _register() -> None:
    groups = {name: typer.Typer(name=name, help=text, no_args_is_help=True) for name, text in GROUPS.items()}
    parents = []
    for command in COMMANDS:
        group, _, name = command.rpartition(" ")
        file = command.replace(" ", "_").replace("-", "_")
        module = import_module(f"healthlib.cli.commands.{file}")
        # Typer lists groups last. A group with no name keeps a command in its place.
        parents.append(parent := groups[group] if group else typer.Typer())
        parent.command(name, context_settings=getattr(module, "CONTEXT", None))(with_verbose(getattr(module, file)))
    for parent in dict.fromkeys(parents):
        app.add_typer(parent)


_register()


def _with_flags_last(arguments: Sequence[str]) -> list[str]:
    """--config, --verbose and --debug may come before the command, as tblmonit's do."""
    rest, flags, command = list(arguments), [], list[str]()
    while rest and " ".join(command) not in COMMANDS:
        word = rest.pop(0)
        if word == "--config" and rest:
            flags += [word, rest.pop(0)]
        elif word in ("-v", "--verbose", "--debug") or word.startswith("--config="):
            flags.append(word)
        else:
            command.append(word)
    return [*command, *flags, *rest]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(50_000)  # a run reads many small records, and few of them form cycles
    atexit.register(gc.freeze)  # or Python would search them all for cycles as it exits
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # cron and Windows consoles cannot show every name
    try:
        with stoppable():
            app(_with_flags_last(sys.argv[1:] if arguments is None else arguments), prog_name="healthlib")
    except HealthlibError as error:
        warn(f"Error: {error}")
    except Exception as error:
        # Python would exit 1, which means "a finding is open". The error's own text could hold a secret.
        place = traceback.extract_tb(error.__traceback__)[-1]
        warn(
            f"Error: healthlib failed with {type(error).__name__} at {place.filename}:{place.lineno}. Please report it."
        )
        if os.environ.get("HEALTHLIB_DEBUG"):
            traceback.print_exc()
    sys.exit(2)
