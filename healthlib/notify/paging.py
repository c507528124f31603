"""Which page a message opens or resolves. Tables that share a message share a page, until the last has recovered."""

from hashlib import sha256

from healthlib.history import History
from healthlib.model.incidents import MessageKind
from healthlib.model.messages import Delivery
from healthlib.notify.routing import Outgoing


def page_key(about: object) -> str:
    return f"healthlib-{sha256(repr(about).encode()).hexdigest()[:32]}"


def pages_of(message: Outgoing, history: History) -> list[str]:
    about = {(each.table, each.event.incident.key) for each in message.about}
    if message.news not in (MessageKind.RECOVERED, MessageKind.REMINDER):
        return [page_key(sorted(about))]
    # The keys are read back, as a table may have been renamed since.
    opened: dict[str, set[tuple[str, str]]] = {}
    reminded: dict[str, set[tuple[str, str]]] = {}
    over = set(about)
    for each in (each for each in history.get(Delivery) if each.channel == message.channel.key):
        if each.news is MessageKind.RECOVERED:
            over.add((each.table, each.incident))
        else:
            for key in each.pages:
                pages = reminded if each.news is MessageKind.REMINDER else opened
                pages.setdefault(key, set()).add((each.table, each.incident))
    own = {key: incidents for key, incidents in (reminded | opened).items() if incidents & about}
    if message.news is MessageKind.RECOVERED:
        return [key for key, incidents in own.items() if incidents <= over]
    # A reminder goes to the page that is open, though it may be of only some of its tables.
    new = about.difference(*own.values())
    return [*own, page_key(sorted(new))] if new else list(own)
