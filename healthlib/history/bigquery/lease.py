"""A lock between machines that share nothing but a BigQuery dataset, with no DML.

The lease is an empty table, which only one run can create. Its holder keeps pushing back the time in its label, so a
lease whose time has passed belongs to a run that died. All times are BigQuery's.
"""

import re
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from google.cloud import bigquery
from tenacity import RetryError, Retrying, retry_if_not_result, stop_after_delay, wait_random

from healthlib import phrases
from healthlib.errors import HealthlibError, HistoryError, MissingTableError
from healthlib.history.store import TakenOverError
from healthlib.sources.bigquery.client import Gateway

WAIT = timedelta(hours=1)
LIFE_SECONDS = 300.0
POLL_SECONDS = 5.0

_NAME = re.compile(r"healthlib_lease_(\d+)")


class Lease:
    def __init__(self, gateway: Gateway, project: str, dataset: str, clock: Callable[[], float]) -> None:
        self._gateway, self._project, self._dataset, self._clock = gateway, project, dataset, clock
        self._holder = uuid.uuid4().hex
        self._number = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self) -> None:
        pause = wait_random(POLL_SECONDS / 2, POLL_SECONDS * 1.5)
        try:
            Retrying(retry=retry_if_not_result(bool), stop=stop_after_delay(WAIT), wait=pause)(self._try)
        except RetryError:
            raise HistoryError(
                f"Another run has held the history at {self._project}.{self._dataset} "
                f"for {phrases.duration(WAIT)}. Stop it."
            ) from None
        except KeyboardInterrupt:  # it may have been created already
            self._give_up()
            raise
        self._renewer.start()

    def confirm(self) -> None:
        """Raise if the lease ran out, as it does while a machine sleeps, and another run took it."""
        if self._labels(self._number).get("holder") != self._holder:
            raise TakenOverError("This run was silent for too long, and another has taken over the history. Run again.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        self._give_up()

    def _give_up(self) -> None:
        with suppress(HealthlibError):  # it then frees itself
            self.confirm()
            self._delete(self._number)

    def _try(self) -> bool:
        before, now = self._numbers(), self._clock()
        if any(self._is_held(number, now) for number in before):
            return False
        # A dead run's lease is passed over, not replaced: two runs that both deleted it could both create it.
        self._number = max(before, default=0) + 1
        with suppress(MissingTableError):  # another run created it first, and has given it up since
            self._gateway.call(self._gateway.client.create_table, self._table(now), exists_ok=True)
        if self._labels(self._number).get("holder") != self._holder:
            return False
        # Numbers start again once all leases are gone, so a run that was slow here may have picked another.
        others = [number for number in self._numbers() if number != self._number]
        if any(self._is_held(number, now) for number in others):
            self._delete(self._number)
            return False
        for number in others:
            self._delete(number)
        return True

    def _keep_renewing(self) -> None:
        while not self._released.wait(LIFE_SECONDS / 3):
            with suppress(HealthlibError):  # there is time for another try, and each write confirms the lease
                self.confirm()
                self._gateway.call(self._gateway.client.update_table, self._table(self._clock()), ["labels"])

    def _is_held(self, number: int, now: float) -> bool:
        labels = self._labels(number)
        return labels.get("holder") != self._holder and int(labels.get("until_ms", 0)) > now * 1000

    def _numbers(self) -> list[int]:
        tables = self._gateway.tables(self._project, self._dataset)
        return [int(found[1]) for each in tables if (found := _NAME.fullmatch(each.table_id))]

    def _labels(self, number: int) -> dict[str, str]:
        try:
            return dict(self._gateway.table(self._project, self._dataset, f"healthlib_lease_{number}").labels)
        except MissingTableError:
            return {}

    def _table(self, now: float) -> bigquery.Table:
        table = bigquery.Table(self._reference(self._number), [bigquery.SchemaField("unused", "BOOL")])
        table.labels = {"holder": self._holder, "until_ms": str(int((now + LIFE_SECONDS) * 1000))}
        return table

    def _delete(self, number: int) -> None:
        self._gateway.call(self._gateway.client.delete_table, self._reference(number), not_found_ok=True)

    def _reference(self, number: int) -> bigquery.TableReference:
        return bigquery.DatasetReference(self._project, self._dataset).table(f"healthlib_lease_{number}")
