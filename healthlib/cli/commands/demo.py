"""`healthlib demo`."""

from pathlib import Path
from typing import Annotated

import typer

from healthlib.cli import serve
from healthlib.cli.options import option
from healthlib.cli.output import progress, say, say_next_steps, warn
from healthlib.errors import ConfigError


def demo(
    folder: Annotated[Path, option("--dir", "D", "Where to build it.")] = Path("healthlib-demo"),
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Build it, and do not open the dashboard.")] = False,
    port: Annotated[int, option("--port", "PORT", "The dashboard's port.", min=1, max=65535)] = 8501,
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
    say_next_steps(built.path, ["dashboard"] * no_serve + ["backtest", "alert --dry-run"])
    if not no_serve:
        serve.serve(built.path, port, "127.0.0.1")
