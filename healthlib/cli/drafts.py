"""`suggest`, `freshness` and `config`."""

import typer

app = typer.Typer()
