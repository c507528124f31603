"""`backtest`."""

import typer

from healthlib.cli.options import ConfigFile, First, Json, Last, Now, Tables
from healthlib.cli.output import say_json

app = typer.Typer()


@app.command()
def backtest(
    config: ConfigFile = None,
    tables: Tables = None,
    first: First = None,
    last: Last = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Replay every check over the stored history; 90 days by default.

    Example: healthlib backtest --table orders
    """
    from healthlib.monitor import judging
    from healthlib.monitor.context import Monitor

    replays = judging.backtest(Monitor.open(config, now), tables, first, last)
    if as_json:
        say_json({"findings": [each for replay in replays for each in replay.findings]})
