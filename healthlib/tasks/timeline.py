"""What happened in an incident, in order: what was found, sent and said."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from healthlib import phrases
from healthlib.config import Config
from healthlib.model.days import listed, runs
from healthlib.model.findings import Ending
from healthlib.model.verdicts import Status
from healthlib.notify import channels
from healthlib.tasks.incident_views import IncidentView

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_UNKNOWN = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Happening:
    at: datetime | None  # a label of an earlier release has no time
    title: str
    text: str = ""


def timeline(view: IncidentView, config: Config) -> list[Happening]:
    """The oldest first. Within a run, what it found comes before what it sent."""
    sent = (Happening(x.sent_at, f"Sent to {channels.title_of(config, x.channel)}", x.preview) for x in view.deliveries)
    closed_at = view.incident.closed_at if view.is_stored else None
    closed = [Happening(closed_at, "Closed")] if closed_at else []
    happenings = [*_findings(view), *closed, *sent, *_labels(view), *_acks(view)]
    return sorted(happenings, key=lambda happening: happening.at or _UNKNOWN)


def _findings(view: IncidentView) -> Iterator[Happening]:
    for at, findings in _by(view.reported, lambda finding: finding.reported_at):
        lead, *others = sorted(findings, key=lambda finding: finding.rank)
        title = "Could not check" if lead.status is Status.ERROR else f"Found for {view.period.title(lead.day)}"
        more = f" And {phrases.plural(len(others), 'more finding')}." if others else ""
        yield Happening(at, title, lead.message + more)
    repaired = (finding for finding in view.reported if finding.ending is Ending.RECOVERED and finding.spoils_day)
    for at, findings in _by(repaired, lambda finding: finding.ended_at):
        about = phrases.first_few(list(dict.fromkeys(finding.column or "the rows" for finding in findings)), 5)
        days = listed(runs((finding.day for finding in findings), view.period))
        yield Happening(at, "Good again", f"{days}: {about}")


def _labels(view: IncidentView) -> Iterator[Happening]:
    for (at, kind, note, author), labels in _by(view.labels, lambda x: (x.made_at, x.kind, x.note, x.author)):
        days = listed(runs((label.day for label in labels), view.period))
        title = f"Labelled {kind.replace('_', ' ')}" + (f" by {author}" if author else "")
        yield Happening(at, title, f"{days}: {note}" if note else days)


def _acks(view: IncidentView) -> Iterator[Happening]:
    for before, ack in zip([None, *view.acks], view.acks, strict=False):
        is_theirs = before and not before.gives_back and before.by == ack.by and before.is_of(ack.topics)
        verb = "Given back by" if ack.gives_back else "A note by" if is_theirs else "Taken by"
        yield Happening(ack.at, f"{verb} {ack.by}", ack.note)


def _by(things: Iterable[T], key: Callable[[T], K]) -> Iterable[tuple[K, list[T]]]:
    grouped: dict[K, list[T]] = {}
    for thing in things:
        grouped.setdefault(key(thing), []).append(thing)
    return grouped.items()
