"""`healthlib remove`."""

from healthlib.cli.options import ConfigFile, Json, Now, Tables
from healthlib.cli.output import say, say_json
from healthlib.errors import ConfigError


def remove(tables: Tables = None, config: ConfigFile = None, now: Now = None, as_json: Json = False) -> None:
    """Stop watching tables, and close their incidents. Their measurements stay in the history.

    Example: healthlib remove --table 'tmp_*'
    """
    from healthlib.tasks import upkeep
    from healthlib.tasks.context import Monitor

    if not tables:
        raise ConfigError("Say which tables: give --table.")
    changed = upkeep.remove(Monitor.open(config, now), tables)
    if as_json:
        return say_json({"removed": changed.tables, "diff": changed.diff, "notes": changed.notes})
    heading = f"Removed {', '.join(changed.tables)}. The history keeps all that was measured."
    return say("\n".join([heading, *changed.notes, "", "The config's changes:", changed.diff]))
