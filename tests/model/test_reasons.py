"""A reason can be stored, and its sentence is made from the verdict alone."""

import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import healthlib
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.sentences import SENTENCES, sentence

CODEC = TypeAdapter(Verdict)
MAXIMUM = Verdict(
    "orders", date(2026, 3, 2), "x", "max", "auto", Status.ALERT, Reason.of("usual"), 87_654.0, 123.4, 1_934.0, 412.5
)
DAYS = {"days": "2026-02-01 to 2026-02-03", "count": 3, "period": "day"}
ROWS = {"metric": "row_count", "column": None}
SHARE = {"value": 0.5, "low": None, "high": 0.2, "expected": 0.1}
SEGMENT = {"segment": {"shop": "north"}}


def case(code, about=None, **facts):
    return replace(MAXIMUM, reason=Reason.of(code, **facts), **about or {})


CASES = [
    replace(MAXIMUM, reason=Reason.text("In x, the maximum was 87,654 {as it was stored}.")),
    case("pending"),
    case("learning", have=3, need=14, period="day", is_young=True),
    case("learning_loads"),
    case("no_value", period="week"),
    case("few_rows", rows=3, period="day"),
    case("total_fell", {"metric": "sum", "value": 300.0, **SEGMENT}, is_common=True),
    case("group_missing", {"metric": "sum", **SEGMENT}, is_common=True),
    case("restated", {"metric": "sum"}, is_one_way=True, **DAYS),
    case("explained"),
    case("before_start", since="2026-04-01"),
    case("nothing_to_compare", {"item": "raw"}),
    case("usual", SEGMENT, is_common=True, young_period="day", changed_days="2026-02-01"),
    case("usual", {"metric": "new_rate", **SHARE}, new_values="'kiosk', 'café'"),
    case("usual", ROWS, rows_before=0),
    case("no_rows_behind", {"metric": "revenue", "column": None, "value": 0.0, **SEGMENT}, is_common=True),
    case("lost_value", {"metric": "margin", "column": None, "value": None}),
    case("holiday"),
    case("often_empty", on_weekday=True),
    case("newest_row", newest="08:15", age_seconds=7200, missing_rows=40),
    case("column_there"),
    case("column_gone", new_column=None),
    case("type_changed", before="BIGINT", after="VARCHAR"),
    case("undated_rows", time_column="day"),
    case("shrank"),
    case("lost_rows", **DAYS),
    case("rewritten", **DAYS),
    case("empty_batch"),
    case("stray_rows", time_column="day"),
    case("copied", original_day="2026-03-01"),
    case("not_copied"),
    case("hours_share", {"metric": "hours_rate", "item": "02:00 to 04:00", **SHARE}),
    case("hours_shift"),
    case("late", title="2026-03-31", first="2026-03-30", habit="Tuesday usually comes by Thursday 02:00"),
    case("hours_spread"),
    case("order", {"metric": "above_rate", "item": "y", **SHARE}, is_time=False),
    case("relation", {"metric": "correlation", "item": "y", **SHARE}, is_broken=True),
    case("segment_share", {"metric": "segment_rate", **SEGMENT, **SHARE}, is_common=False),
    case("segment_mix", SEGMENT, is_unusual=True),
    case("limit", condition="> 1000"),
    case("limit", condition="> 1000", exact="87654.000000000000000001"),
    case("drop", size=1.0, is_relative=True, period="day", is_next=False),
    case("row_rule", {"metric": "failing_rows", "value": 3.0}, rule="x is at least 0", rows=40, condition="> 1%"),
    case("key", columns="id, line"),
    case("current_rows", of="member_id", flag=None, end="valid_to"),
    case("overlap", of="sku, currency", start="valid_from", end="valid_to"),
    case("query_rows", {"metric": "sql", "value": 1000.0}, is_capped=True),
    case("compared", {"item": "raw"}, source_value=87_651.1 + 0.2, tolerance=None),
    case("no_match", {"item": "shops.id"}),
    case("lost_keys", {"item": "shops.id"}, share=1 / 3, of_day="2026-03-01"),
    case("age", read_by="column", of="at", newest="2026-03-01", age_seconds=9000.5, max_age_seconds=3600.0),
    case("missing", kind="file"),
    case("missing_shard", shard="2026-03-01"),
    case("no_load_time"),
    case("no_recent_time", of="at"),
    case("arrived"),
    case("overdue", due="09:00"),
    case("closed_weekday"),
    case("left_to_row_count"),
]
every_case = pytest.mark.parametrize("verdict", CASES, ids=lambda verdict: verdict.reason.code)


def test_every_code_has_a_sentence_and_a_case():
    source = "".join(path.read_text("utf-8") for path in Path(healthlib.__file__).parent.rglob("*.py"))
    given = {"text", *re.findall(r'Reason\.of\(\s*"(\w+)"', source)}
    assert given == SENTENCES.keys() == {verdict.reason.code for verdict in CASES}


@every_case
def test_a_stored_verdict_comes_back_with_the_same_sentence(verdict):
    stored = CODEC.validate_json(CODEC.dump_json(verdict, exclude_defaults=True))
    assert (stored, hash(stored), stored.message) == (verdict, hash(verdict), verdict.message)
    assert list(map(type, stored.reason.facts.values())) == list(map(type, verdict.reason.facts.values()))
    assert "healthlib failed" not in stored.message


@every_case
def test_no_rough_sentence_gives_more_than_two_digits(verdict):
    rough = sentence(verdict, is_rough=True)
    assert "healthlib failed" not in rough
    if verdict.metric == "max":
        assert not re.search("876|123|193|412", rough.replace(",", ""))


def test_a_new_sentence_is_not_trusted_to_round(monkeypatch):
    monkeypatch.setitem(SENTENCES, "careless", lambda telling: f"It was {telling.verdict.value}.")
    assert case("careless").message == "It was 87654.0."
    assert sentence(case("careless"), is_rough=True) == sentence(MAXIMUM, is_rough=True)


def test_a_segment_is_named_only_where_it_is_known_to_be_common():
    assert "north" in case("usual", SEGMENT, is_common=True).message
    assert "north" not in case("usual", SEGMENT).message


def test_a_renamed_table_is_told_by_its_new_name():
    compared = case("compared", {"item": "raw"}, source_value=412.5)
    assert replace(compared, item="staged").message == "In x, the maximum was 87,654, against 412.5 in staged."


@pytest.mark.parametrize("verdict", [case("unheard_of"), case("limit"), case("usual", unheard_of=1)])
def test_a_reason_that_cannot_be_worded_still_gives_a_sentence(verdict):
    assert verdict.message.startswith("x, max: alert. healthlib failed to word this")


@pytest.mark.parametrize("fact", [np.nan, np.int64(1), np.True_, date(2026, 3, 2)])
def test_a_fact_that_could_not_be_stored_is_refused(fact):
    with pytest.raises((TypeError, ValueError)):
        Reason.of("usual", rows_before=fact)


def test_json_and_frames_give_the_sentence_in_the_place_of_the_reason():
    public = MAXIMUM.as_dict()
    assert list(public)[5:8] == ["status", "message", "value"] and "reason" not in public
    assert public["message"] == "In x, the maximum was 87,654, against a usual 412.5 (expected 123.4 to 1,934)."
