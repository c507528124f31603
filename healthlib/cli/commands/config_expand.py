"""`healthlib config expand`."""

import typer

from healthlib.cli.options import Debug, TblmonitFile, ZoneFile
from healthlib.cli.output import warn


def config_expand(file: TblmonitFile, config: ZoneFile = None, _debug: Debug = False) -> None:
    """Match a tblmonit file's patterns against BigQuery, and print a file that `freshness` accepts.

    Example: healthlib config expand patterns.toml > tables.toml
    """
    from healthlib.config.reading import read_tblmonit, read_tblmonit_zone
    from healthlib.config.tblmonit import to_toml
    from healthlib.tasks import tblmonit

    entries, notes = tblmonit.expand(read_tblmonit(file, read_tblmonit_zone(config), patterns=True))
    typer.echo(to_toml(entries).encode())  # TOML is UTF-8, whatever the console's encoding
    for note in notes:
        warn(note)
