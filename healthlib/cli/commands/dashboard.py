"""`healthlib dashboard`."""

from typing import Annotated

import typer

from healthlib.cli import serve
from healthlib.cli.options import ConfigFile, option


def dashboard(
    config: ConfigFile = None,
    port: Annotated[
        int | None, typer.Option("--port", metavar="N", min=1, max=65535, help="Default: the first free from 8501.")
    ] = None,
    address: Annotated[
        str | None,
        option("--address", "HOST", "Default: 127.0.0.1. Any other needs [dashboard] in the config."),
    ] = None,
) -> None:
    """Serve the pages, until Ctrl+C.

    Example: healthlib dashboard --port 8600
    """
    serve.serve(config, port, address)
