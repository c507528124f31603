"""When each of a table's latest periods came."""

from datetime import date, datetime
from typing import NamedTuple

from healthlib import phrases
from healthlib.checks.arrival.loads import Arrival
from healthlib.checks.inputs import CheckInputs
from healthlib.model.days import instant


class Came(NamedTuple):
    day: date
    when: str
    delay: str  # from the period's end to the run that found it


def arrivals(inputs: CheckInputs) -> list[Came]:
    """The newest first, from what the first run found on. Empty where no run has seen a load or waits for one."""
    table, loads = inputs.table, inputs.loads
    if not table.time_column or (len(loads.loads) < 2 and not loads.missing):
        return []

    def clock(moment: datetime) -> str:
        return f"{moment.astimezone(table.zone):%a %Y-%m-%d %H:%M}"

    def came(arrival: Arrival) -> Came:
        when = f"By {clock(arrival.seen_at)}"
        if arrival.missed_at:
            when = f"Between {clock(arrival.missed_at)} and {clock(arrival.seen_at)}"
        delay = arrival.seen_at - instant(arrival.day + table.step, table.zone)
        return Came(arrival.day, when, phrases.duration(delay, 2))

    found = [came(arrival) for arrival in loads.arrivals if arrival.day >= loads.loads[0].day]
    return [*found, *(Came(day, "No rows yet", "") for day in loads.missing)][::-1]
