"""Ctrl-C and SIGTERM: cancel the queries, clean up, say one line, and exit with 128 plus the signal's number."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from healthlib import stopping

GRACE_SECONDS = 5  # for threads to unwind. The history is written whole or not at all, so they can be cut off


@contextmanager
def stoppable() -> Iterator[None]:
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if received:  # it would interrupt the cleaning up
            return
        received.append(number)

        stopping.stop()
        threading.Thread(target=_end, args=[number], daemon=True).start()
        with suppress(OSError):  # print cannot be entered twice
            os.write(2, f"Stopped by {signal.Signals(number).name}.\n".encode())
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        if received:  # whatever the interruption has turned into on its way up
            sys.exit(128 + received[0])
        for number, handler in before.items():
            signal.signal(number, handler)


def _end(number: int) -> None:

    for _ in range(GRACE_SECONDS * 2):
        stopping.cancel_queries()
        time.sleep(0.5)
    stopping.remove_folders()
    os._exit(128 + number)
