"""`copy-history`."""

import typer

app = typer.Typer()
