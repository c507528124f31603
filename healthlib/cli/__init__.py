"""The command line. Commands import the library only when they run, so that --help is instant."""

import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import typer

from healthlib.cli import drafts, measure, replay, serve, start, tell, triage, upkeep
from healthlib.cli.output import warn
from healthlib.cli.signals import stoppable
from healthlib.errors import HealthlibError

app = typer.Typer(
    help="Can I trust this table today? Start with `healthlib demo`, or `healthlib add FILE`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for commands in (start, measure, replay, tell, serve, triage, drafts, upkeep):
    app.add_typer(commands.app)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # cron and Windows consoles cannot show every name
    try:
        with stoppable():
            app(arguments, prog_name="healthlib")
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
