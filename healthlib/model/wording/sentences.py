"""The sentence for each reason's code."""

from collections.abc import Callable
from dataclasses import replace

from healthlib.errors import crash_message
from healthlib.model.catalogue import metric_of
from healthlib.model.reasons import Fact
from healthlib.model.verdicts import Verdict
from healthlib.model.wording import automatic, written
from healthlib.model.wording.telling import Telling
from healthlib.privacy.figures import RARE

Sentence = Callable[..., str]  # of a `Telling`, and of the reason's facts by name


def _template(text: str) -> Sentence:
    """A sentence that only puts in facts, and the verdict's column, item and day."""

    def filled(telling: Telling, **facts: Fact) -> str:
        verdict = telling.verdict
        return text.format(column=verdict.column, item=verdict.item, day=verdict.day, **facts)

    return filled


SENTENCES: dict[str, Sentence] = {
    "text": _template("{text}"),
    # Not judged
    "pending": _template("Not due yet."),
    "learning": automatic.learning,
    "learning_loads": _template("Learning how often it is loaded."),
    "no_value": _template("Skipped: the {period} has no value to judge."),
    "few_rows": written.few_rows,
    "explained": _template("Skipped: another finding explains it."),
    "before_start": _template("Skipped: the check applies since {since}."),
    "nothing_to_compare": _template("Skipped: there is nothing in {item} to compare with."),
    # A series against its past
    "usual": automatic.usual,
    "total_fell": automatic.total_fell,
    "no_rows_behind": automatic.no_rows_behind,
    "lost_value": automatic.lost_value,
    "holiday": automatic.holiday,
    "often_empty": automatic.often_empty,
    "late": automatic.late,
    "newest_row": automatic.newest_row,
    # The schema
    "column_there": _template("{column} is there, as usual."),
    "column_gone": automatic.column_gone,
    "type_changed": _template("{column} changed its type from {before} to {after}."),
    # The whole table, or a batch
    "undated_rows": automatic.undated_rows,
    "shrank": automatic.shrank,
    "lost_rows": automatic.lost_rows,
    "rewritten": automatic.rewritten,
    "restated": automatic.restated,
    "empty_batch": _template("The batch has no rows."),
    "stray_rows": automatic.stray_rows,
    # Within a day
    "copied": automatic.copied,
    "not_copied": _template("Its rows are no more like an earlier day's than usual."),
    "hours_share": automatic.hours_share,
    "hours_shift": automatic.hours_shift,
    "hours_spread": _template("The rows were spread over the hours of the day differently than usual."),
    "order": automatic.order,
    "relation": automatic.relation,
    "segment_share": automatic.segment_share,
    "segment_mix": automatic.segment_mix,
    "group_missing": automatic.group_missing,
    # Written checks
    "limit": written.limit,
    "drop": written.drop,
    "row_rule": written.row_rule,
    "key": written.key,
    "current_rows": written.current_rows,
    "overlap": written.overlap,
    "query_rows": written.query_rows,
    "compared": written.compared,
    "no_match": _template("No {column} had a match in {item}. Check that the two columns hold the same keys."),
    "lost_keys": written.lost_keys,
    # Freshness
    "age": written.age,
    "missing": _template("The {kind} does not exist."),
    "missing_shard": _template("The shard for {shard} does not exist."),
    "no_load_time": _template("Its freshness rule in dbt finds no time of loading."),
    "no_recent_time": _template("There is no recent value of {of}. Times in the future do not count."),
    "arrived": _template("The rows of {day} have arrived."),
    "overdue": _template("{day} has no rows; they were due by {due}."),
    "closed_weekday": _template("{day} has no rows, like the {day:%A}s before it."),
    "left_to_row_count": _template("{day} has no rows, which the check of row_count judges."),
}

# These give no row's value but through their `Telling`. Any other is replaced by the general sentence where figures
# must be rough, so that a new sentence is safe before anyone has thought of that.
CAN_BE_ROUGH = frozenset(
    {
        "usual",
        "group_missing",
        "no_rows_behind",
        "lost_value",
        "rewritten",
        "restated",
        "total_fell",
        "relation",
        "limit",
        "drop",
        "query_rows",
        "compared",
    }
)


def sentence(verdict: Verdict, is_rough: bool = False) -> str:
    try:
        return _sentence(verdict, is_rough)
    except Exception as error:  # a finding matters more than its wording
        return unworded(verdict, error)


def unworded(verdict: Verdict, error: Exception) -> str:
    about = f"{verdict.column or 'The table'}, {verdict.metric}: {verdict.status}."
    return f"{about} {crash_message(error, 'to word this')}"


def _sentence(verdict: Verdict, is_rough: bool) -> str:
    code, facts = verdict.reason.code, dict(verdict.reason.facts)
    # Any reason may have these two.
    is_common, changed_days = facts.pop("is_common", False), facts.pop("changed_days", None)
    telling = Telling(verdict if is_common else _without_values(verdict), is_rough)
    words = _general(telling) if is_rough and code not in CAN_BE_ROUGH else SENTENCES[code](telling, **facts)
    return f"The past has changed ({changed_days}). {words}" if changed_days else words


def _without_values(verdict: Verdict) -> Verdict:
    """A value or a segment is named only where the reason says that enough rows hold it."""
    if verdict.item is not None and metric_of(verdict.metric).per_value:
        verdict = replace(verdict, item=RARE)
    if verdict.segment:
        verdict = replace(verdict, segment=dict.fromkeys(verdict.segment, RARE))
    return verdict


def _general(telling: Telling) -> str:
    """From the verdict's own figures, whatever its reason."""
    verdict = telling.verdict
    where = f" in the rows with one value of {' and of '.join(verdict.segment)}" if verdict.segment else ""
    if verdict.value is None:
        return f"{telling.subject()} was unusual{where}."
    if verdict.expected is None:
        return f"{telling.observed()}{where}{telling.bounds()}."
    return f"{telling.observed()}{where}{telling.usual()}"
