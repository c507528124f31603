"""Fixtures for the tests of `add`."""

import pytest

import healthlib
from healthlib.tasks.add import adding
from tests.support.shapes import NOW


class Chosen(Exception):
    pass


@pytest.fixture
def chosen(project, monkeypatch):
    """The settings that `add` arrives at, short of the backfill."""

    def stop(monitor, names, **_):
        raise Chosen(monitor.config.table(names[0]))

    def choose(frame, name, suffix="parquet", **options):
        path = project.folder / f"{name}.{suffix}"
        getattr(frame, f"to_{suffix}")(path, index=False)
        with pytest.raises(Chosen) as stopped:
            healthlib.add(path, config=project.path, now=NOW, **options)
        return stopped.value.args[0]

    monkeypatch.setattr(adding.measuring, "profile", stop)
    return choose
