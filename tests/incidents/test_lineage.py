"""One cause, one message. A fault that begins downstream is still told."""

import json
from itertools import pairwise

import pytest

from healthlib.model.incidents import Incident
from healthlib.tasks.lineage import around
from tests.support import prebuilt
from tests.support.project import Webhook, day
from tests.support.shop import rows_of

CHAIN = ("raw", "staged", "mart")
FOREVER = range(40, 999)


class Pipeline:
    def __init__(self, project, webhook):
        self.project, self.webhook = project, webhook
        self.configure()

    def configure(self, mart='exposures = ["Revenue board"]'):
        blocks = [
            f'[tables.{name}]\nfile = "{name}.parquet"\ntime_column = "day"\nupstream = {json.dumps(CHAIN[:n][-1:])}\n'
            for n, name in enumerate(CHAIN)
        ]
        self.project.configure("".join([f"{blocks[2]}{mart}\n", blocks[1], blocks[0]]))

    def morning(self, last, raw=None, staged=None, mart=None, build=lambda rows: rows, only=()):
        """Each table has the harms of the one above, unless it is given its own. Returns the new messages."""
        staged = raw if staged is None else staged
        harms = {"raw": raw, "staged": staged, "mart": staged if mart is None else mart}
        for name, each in harms.items():
            rows = rows_of(0, last, **(each or {})).drop(columns="n")
            self.project.save(build(rows) if name == "mart" else rows, name)
        before = len(self.webhook.texts)
        chosen = [word for name in only for word in ("--table", name)]
        self.last = prebuilt.alert(self.project, self.webhook, last, "--json", *chosen)
        return self.webhook.texts[before:]


@pytest.fixture
def pipeline(project, webhook):
    return Pipeline(project, webhook)


def titles(texts):
    return [text.partition("\n")[0] for text in texts]


@pytest.mark.parametrize("harm", ["nulls", "lost_rows", "cents"])
def test_one_message_opens_it_and_one_closes_it(pipeline, harm):
    assert pipeline.morning(39) == []
    [text] = pipeline.morning(40, {harm: FOREVER})
    assert text.startswith("raw is unwell, and it has reached 2 tables downstream")
    assert "Tables affected: staged, mart." in text
    assert "Exposures affected: Revenue board." in text
    assert {each["table"] for each in pipeline.last.json["findings"]} == set(CHAIN)
    assert pipeline.morning(41, {harm: FOREVER}) == []
    [text] = pipeline.morning(42)
    assert (titles([text]), "Still wrong" in text, pipeline.last.code) == (["raw has recovered"], False, 0)


@pytest.mark.parametrize(
    ("above", "own", "word"),
    [("nulls", "cents", "amount"), ("lost_rows", "nulls", "coupon"), ("nulls", "lost_rows", "rows")],
)
@pytest.mark.parametrize("begins", [40, 42])
def test_a_fault_that_begins_downstream_is_told(pipeline, above, own, word, begins):
    pipeline.morning(39)
    harms = {"raw": {above: FOREVER}, "mart": {above: FOREVER, own: range(begins, 999)}}
    first, second = [text for last in (40, 42) for text in pipeline.morning(last, **harms)]
    assert first.startswith("raw is unwell")
    assert second.startswith("mart is unwell")
    assert word in second.partition("•")[2].partition("\n")[0]
    assert sorted(titles(pipeline.morning(43))) == ["mart has recovered", "raw has recovered"]


def test_the_first_broken_table_leads(pipeline):
    pipeline.morning(39)
    assert titles(pipeline.morning(40, {}, {"nulls": FOREVER})) == [
        "staged is unwell, and it has reached 1 table downstream"
    ]


def test_nothing_comes_through_a_healthy_table(pipeline):
    pipeline.morning(39)
    harm = {"nulls": FOREVER}
    assert titles(pipeline.morning(40, harm, {}, harm)) == ["raw is unwell", "mart is unwell"]


def test_lost_rows_explain_a_smaller_sum(pipeline):
    def by_channel(rows):
        return rows.assign(shelf=rows.id // 2 % 10).groupby(["day", "channel", "shelf"], as_index=False).amount.sum()

    pipeline.morning(39, build=by_channel)
    [text] = pipeline.morning(40, {"lost_rows": FOREVER}, build=by_channel)
    assert "In mart: " in text


def test_a_table_that_was_not_rebuilt_gets_a_message_of_its_own(pipeline):
    pipeline.morning(39)
    pipeline.morning(40, {"nulls": FOREVER})
    closing, opening = pipeline.morning(41, {}, {}, {"nulls": FOREVER})
    assert ("Still wrong downstream: mart." in closing, titles([opening])) == (True, ["mart is unwell"])
    assert titles([closing]) == ["raw passes its checks again, but 1 table downstream is still wrong"]
    assert titles(pipeline.morning(42)) == ["mart has recovered"]


def test_a_table_that_is_checked_later_joins_in_silence(pipeline):
    pipeline.morning(39)
    harm = {"nulls": FOREVER}
    assert titles(pipeline.morning(40, harm, only=["raw"])) == ["raw is unwell"]
    assert (pipeline.morning(40, harm, only=["staged", "mart"]), pipeline.last.code) == ([], 1)
    [text] = pipeline.morning(41)
    assert "It had reached: staged, mart." in text


def test_other_people_hear_when_it_reaches_their_table_later(pipeline, monkeypatch):
    with Webhook() as finance:
        monkeypatch.setenv("FINANCE_URL", finance.url)
        pipeline.configure('webhook_env = "FINANCE_URL"')
        pipeline.morning(39)
        harm = {"nulls": FOREVER}
        pipeline.morning(40, harm, only=["raw", "staged"])
        assert (pipeline.morning(40, harm), titles(finance.texts)) == ([], ["mart is unwell"])


def test_a_muted_table_explains_nothing_that_was_not_told(pipeline):
    pipeline.morning(39)
    assert pipeline.project.run("mute", "--table", "raw", "--until", "2099-01-01").code == 0
    [text] = pipeline.morning(40, {"nulls": FOREVER})
    assert text.startswith("staged is unwell")


def test_a_missed_day_is_one_message_too(pipeline):
    pipeline.morning(39)
    [text] = pipeline.morning(43, {"nulls": [41]})
    assert text.startswith(f"raw was unwell on {day(41)}, and it has reached 2 tables")


def test_accepting_the_cause_accepts_what_joined_it(pipeline):
    harm = {"cents": FOREVER}
    pipeline.morning(39)
    [text] = pipeline.morning(40, harm)
    assert pipeline.project.run(*text.partition("accept it: healthlib ")[2].splitlines()[0].split()).code == 0
    assert (titles(pipeline.morning(41, harm)), pipeline.last.code) == (["raw is fine again"], 0)


def test_the_people_of_an_affected_table_hear_once_and_see_the_lineage(pipeline, monkeypatch):
    with Webhook() as finance:
        monkeypatch.setenv("FINANCE_URL", finance.url)
        pipeline.configure('webhook_env = "FINANCE_URL"\nexposures = ["Revenue board"]')
        pipeline.morning(39)
        assert pipeline.morning(40, {"nulls": FOREVER}) == finance.texts != []
        monitor = pipeline.project.monitor()
        graph = around(monitor.history.get(Incident, "raw")[-1], monitor.config)
        assert (set(graph.edges), graph.exposures) == (set(pairwise(CHAIN)), [("mart", "Revenue board")])
        assert pipeline.morning(41) == finance.texts[1:] != []


def test_with_no_sql_a_renamed_column_is_told_by_itself(pipeline):
    pipeline.morning(39, build=renamed)
    texts = pipeline.morning(40, {"cents": FOREVER}, build=renamed)
    assert titles(texts) == ["raw is unwell, and it has reached 1 table downstream", "mart is unwell"]


def renamed(rows):
    return rows.rename(columns={"amount": "revenue"}).drop(columns="coupon")


@pytest.mark.parametrize(
    ("above", "own", "build"),
    [
        ({"nulls": FOREVER}, {"cents": FOREVER}, renamed),
        ({"lost_rows": FOREVER}, {"lost_rows": FOREVER, "cents": FOREVER}, renamed),
        ({"zeros": FOREVER}, {"zeros": FOREVER, "cents": FOREVER}, lambda rows: rows),
        ({"nulls": FOREVER}, {"empty_column": FOREVER}, lambda rows: rows),
        ({"lost_rows": range(10, 18)}, {"cents": FOREVER}, renamed),
        ({"cents": FOREVER}, {"sign": FOREVER}, renamed),
        ({"lost_value": FOREVER}, {"lost_value": FOREVER, "repeats": FOREVER}, lambda rows: rows),
    ],
)
def test_what_the_fault_upstream_cannot_explain_is_told_and_is_not_accepted_with_it(pipeline, above, own, build):
    pipeline.morning(39, build=build)
    first, second = titles(pipeline.morning(40, above, mart=own, build=build))
    assert (first.startswith("raw is unwell"), second) == (True, "mart is unwell")
    pipeline.project.run("label", "new_normal", "--table", "raw", "--day", day(40))
    pipeline.morning(40, above, mart=own, build=build)
    assert {finding["table"] for finding in pipeline.last.json["findings"]} == {"mart"}


def test_more_rows_upstream_do_not_explain_lost_ones(pipeline):
    pipeline.morning(39)
    pipeline.morning(40, harm := {"repeats": FOREVER}, only=["raw", "staged"])
    assert titles(pipeline.morning(40, harm, mart={"lost_rows": FOREVER})) == ["mart is unwell"]


def test_nulls_upstream_do_not_explain_a_dropped_column(pipeline):
    pipeline.morning(39, build=lambda rows: rows.drop(columns="coupon").assign(tax=rows.amount / 5))
    texts = pipeline.morning(40, {"nulls": FOREVER}, build=lambda rows: rows.drop(columns="coupon"))
    assert titles(texts)[1:] == ["mart is unwell"]


def test_a_run_of_one_table_tells_of_its_own_nulls(pipeline):
    pipeline.morning(39)
    pipeline.morning(40, harm := {"lost_rows": FOREVER}, only=["raw", "staged"])
    assert titles(pipeline.morning(40, harm, mart={"nulls": FOREVER}, only=["mart"])) == ["mart is unwell"]


def test_removing_a_table_that_had_joined_closes_nothing_aloud(pipeline):
    pipeline.morning(39)
    pipeline.morning(40, {"nulls": FOREVER})
    assert pipeline.project.run("remove", "--table", "mart").code == 0
    assert (pipeline.project.alert(40).code, len(pipeline.webhook.texts)) == (1, 1)
