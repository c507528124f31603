"""The words in the name of a table or a column."""

import re

# These say how or where a table is kept, and not what its rows are.
_STAGE_WORDS = {"raw", "stg", "staging", "export", "clean", "final", "copy", "new", "old", "table", "data", "current"}
_STAGE_WORDS |= {"dim", "dimension", "fct", "fact", "mart", "master", "daily", "weekly", "monthly"}
_STAGE_WORDS |= {"quarterly", "yearly", "annual", "snapshot", "snapshots"}


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def nouns(table_name: str) -> list[str]:
    """The last says what a row is: a visit, in customer_visits_raw."""
    return [word for word in words(table_name) if word not in _STAGE_WORDS and not re.search(r"\d", word)]


def forms(found: list[str]) -> set[str]:
    """With the singular, and the verb of ordered_at."""
    singular = {re.sub(ending, new, noun) for noun in found for ending, new in (("s$", ""), ("es$", ""), ("ies$", "y"))}
    return {*found, *singular, *(f"{noun}ed" for noun in singular)}
