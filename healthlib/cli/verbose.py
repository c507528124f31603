"""`--verbose`, which every command takes."""

import inspect
import logging
from collections.abc import Callable
from functools import wraps
from typing import Annotated

import typer

from healthlib.cli.output import warn

Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Log each query, incident decision and delivery to standard error.")
]


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(self.format(record))  # which prints above the progress bar, and drops control characters


def with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(verbose: bool, **options: object) -> None:
        # Never the root logger: urllib3 logs the path of a webhook, which is its secret.
        log, handler = logging.getLogger("healthlib"), _Handler()
        level = log.level
        if verbose:
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
            log.addHandler(handler)
            log.setLevel(logging.DEBUG)
        try:
            command(**options)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)

    option = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose)
    vars(run)["__signature__"] = inspect.Signature([*inspect.signature(command).parameters.values(), option])
    return run
