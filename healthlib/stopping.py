"""Stop the queries of all threads, when the process is told to end."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

_stopping = False  # a plain flag, as a signal handler may take no lock
_running: dict[object, Callable[[], object]] = {}
_folders: WeakSet[tempfile.TemporaryDirectory[str]] = WeakSet()


def stop() -> None:
    """From now on, a source raises KeyboardInterrupt, which nothing mistakes for a fault of the table."""
    global _stopping
    _stopping = True


def check() -> None:
    if _stopping:
        raise KeyboardInterrupt


def cancel_queries() -> None:
    """Returns at once. A query that is only just being sent can miss it, so call it until the process ends."""
    for cancel in list(_running.values()):
        threading.Thread(target=_quietly, args=[cancel], daemon=True).start()


@contextmanager
def cancellable(cancel: Callable[[], object]) -> Iterator[None]:
    """Around a query, which `cancel` ends from any thread."""
    _running[token := object()] = cancel
    try:
        check()
        yield
    except KeyboardInterrupt:
        _quietly(cancel)
        raise
    except Exception:
        check()
        raise
    finally:
        del _running[token]


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    _folders.add(folder := tempfile.TemporaryDirectory(prefix="healthlib-", ignore_cleanup_errors=True))
    return folder


def remove_folders() -> None:
    """For a process that cannot wait for its threads to do so."""
    for folder in list(_folders):
        folder.cleanup()


def _quietly(cancel: Callable[[], object]) -> None:
    with suppress(Exception):  # the query may have ended, or the server be gone
        cancel()
