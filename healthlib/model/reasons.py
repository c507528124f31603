"""Why a verdict is what it is, as facts. `model/wording` makes the sentence."""

import json
from dataclasses import dataclass, field

Fact = str | bool | int | float | None


@dataclass(frozen=True)
class Reason:
    """A code, and what its sentence needs beyond the verdict's own fields.

    Reasons are stored, so a code and the names of its facts never change. A fact does not repeat the verdict's `item`
    or `segment`: only those are updated when a table is renamed, or a column becomes private.
    """

    code: str
    facts: dict[str, Fact] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, code: str, /, **facts: Fact) -> "Reason":
        """A fact that JSON cannot hold, such as NaN or a numpy integer, fails here and not when a run is stored."""
        return cls(code, json.loads(json.dumps(facts, allow_nan=False)))

    @classmethod
    def text(cls, text: str) -> "Reason":
        """For words that come from elsewhere: an error's, or those of a finding that an older release stored."""
        return cls("text", {"text": text})

    def adding(self, **facts: Fact) -> "Reason":
        return Reason.of(self.code, **(self.facts | facts))
