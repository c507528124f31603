"""Can I trust this table today? In a notebook, start with `open_project()` or `profile(frame)`."""

from importlib import import_module
from typing import TYPE_CHECKING

from healthlib.errors import HealthlibError

if TYPE_CHECKING:
    from healthlib.api.adding import add
    from healthlib.api.checking import check
    from healthlib.api.diffing import diff
    from healthlib.api.project import Project, open_project, profile, report

__all__ = ["HealthlibError", "Project", "add", "check", "diff", "open_project", "profile", "report"]


def __getattr__(name: str) -> object:
    """The API needs pandas and Altair, which no command should have to wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'healthlib' has no attribute '{name}'")
    module = {"add": "adding", "check": "checking", "diff": "diffing"}.get(name, "project")
    return getattr(import_module(f"healthlib.api.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
