"""`add` and `demo`."""

import typer

app = typer.Typer()
