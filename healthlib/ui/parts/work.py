"""Changes to the list of tables. They run beside the page, which any click would otherwise start anew halfway."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import streamlit as st

from healthlib.errors import HealthlibError
from healthlib.progress import Progress, Step
from healthlib.ui.parts import text

_TURNS = ThreadPoolExecutor(1)  # each reads the config as the one before has left it


@dataclass
class Work:
    """What one form has set going, and how that ended. Unlike the session's state, it is set without a pause."""

    name: str
    round: int = 0  # its fields start anew after each success
    running: Future[Any] | None = None
    progress: str = ""
    result: Any = None
    error: str = ""

    @classmethod
    def of(cls, name: str) -> "Work":
        work: Work = st.session_state.setdefault(f"work of {name}", cls(name))
        return work

    def key(self, field: str) -> str:
        return f"{field} of {self.name} {self.round}"

    def start(self, task: Callable[[Progress], object]) -> None:
        """A second click while it runs does nothing."""

        def tell(step: Step) -> None:
            self.progress = str(step)

        if not self.running:
            self.result, self.error, self.progress = None, "", ""
            self.running = _TURNS.submit(task, tell)

    def finish(self, doing: str) -> bool:
        """Wait for what runs, if anything. True if it succeeded, after which the page must be drawn anew."""
        number, future = self.round, self.running
        if not future:
            return False
        with st.spinner(doing, show_time=True):
            line = st.empty()
            while wait([future], 0.5).not_done:
                with line:
                    text.caption(self.progress)
            line.empty()
        try:
            self.result, self.round = future.result(), number + 1
        except HealthlibError as error:
            self.error = str(error)
        finally:
            self.running = None
        return not self.error
