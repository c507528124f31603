"""`suggest --ai`, against a mock of a model that replies well, badly and harmfully."""

import json

import pytest

from healthlib.sources.duckdb.source import DuckDBSource
from tests.support.mock_model import MockModel
from tests.support.project import day, morning_after, orders

NOW = ("--now", morning_after(9))
LIMIT = {"name": "no refunds", "reason": "Amounts are positive.", "column": "amount", "metric": "min", "alert_if": "<0"}
QUERY = {"name": "big", "sql": "SELECT count(*) AS n\nFROM orders WHERE id > 0", "column": "n", "alert_if": "> 0"}


@pytest.fixture
def model(project):
    with MockModel() as server:
        project.watch(orders([50] * 10), server.section)
        yield server


def ask(project, *arguments):
    before = project.path.read_text()
    outcome = project.run("suggest", "--ai", *NOW, *arguments)
    assert project.path.read_text() == before
    return outcome


def test_there_is_no_default_endpoint(project):
    project.watch(orders([5]))
    outcome = ask(project)
    assert (outcome.code, "Add an [ai] section" in outcome.err) == (2, True)


def test_only_names_and_types_are_sent_and_a_dry_run_shows_just_that(project, model):
    project.sql(
        "CREATE TYPE tier AS ENUM ('zq_gold'); CREATE TABLE orders AS SELECT DATE '2026-03-05' AS day, "
        "918273 AS id, 'zq_web' AS channel, 'zq_gold'::tier AS tier, ['zq_gold'::tier] AS tiers, "
        "{'zq_ann@example.com': 1} AS scores FROM range(50)"
    )
    keys = (
        'time_column = "day"\nwhere = "channel <> \'zq_test\'"\nkeep_values = "*"\nplaceholders = { channel = "zq_" }'
    )
    project.configure(
        f'[sources.zq_shop]\nduckdb = "shop.duckdb"\n[tables.orders]\nsource = "zq_shop"\n{keys}{model.section}'
    )
    assert project.run("profile", *NOW).code == 0
    [shown] = ask(project, "--dry-run").json["requests"]
    assert not model.requests
    model.draft(QUERY)
    assert ask(project).code == 0
    [sent] = model.requests
    assert (sent["path"], sent["key"], json.loads(sent["body"])) == ("/v1/chat/completions", None, shown)
    assert not [value for value in ("zq_", "918273", "2026") if value in sent["body"]]
    types = {
        "day": "DATE",
        "id": "INTEGER",
        "channel": "VARCHAR",
        "tier": "ENUM",
        "tiers": "ENUM[]",
        "scores": "STRUCT",
    }
    assert json.loads(shown["messages"][1]["content"])["columns"] == types


def test_sql_is_shown_and_runs_only_after_it_is_accepted(project, model, monkeypatch):
    ran, run = [], DuckDBSource.run_untrusted
    monkeypatch.setattr(DuckDBSource, "run_untrusted", lambda self, *rest: ran.append(rest[0]) or run(self, *rest))
    project.run("profile", *NOW)
    model.say(f"Here you are:\n```json\n{json.dumps({'checks': [LIMIT, QUERY]})}\n```")
    assert "FROM orders WHERE id > 0" in ask(project).out
    limit, query = ask(project, "--json").json["suggestions"]
    assert "fired on 0 of the last 10 days" in limit["evidence"]
    project.run("suggest", "--accept", "all", *NOW)
    assert (project.alert(9).code, ran) == (0, [])
    model.draft(QUERY | {"sql": "SELECT 0 AS n FROM orders"})  # what it would say now does not matter
    for _ in range(2):
        assert project.run("suggest", "--accept", query["id"], *NOW).code == 0
    [finding] = project.alert(9, "--json").json["findings"]
    assert (finding["check"], finding["value"], ran) == ("big", 500, [QUERY["sql"]])
    model.draft(QUERY)
    assert [each["state"] for each in ask(project, "--json").json["suggestions"]] == ["covered"]


def test_a_query_is_accepted_and_runs_on_every_engine(engine, model):
    engine.create({"day": "date"}, [(day(9),)])
    engine.configure(f"auto = false{model.section}")
    name = json.loads(ask(engine.project, "--dry-run").json["requests"][0]["messages"][1]["content"])["table"]
    model.draft(QUERY | {"sql": f"SELECT count(*) AS n FROM {name}"})
    [draft] = ask(engine.project, "--json").json["suggestions"]
    engine.project.run("suggest", "--accept", draft["id"], *NOW)
    assert [each["value"] for each in engine.project.alert(9, "--json").json["findings"]] == [1]


@pytest.mark.parametrize(
    "bad",
    [
        QUERY | {"sql": "DROP TABLE orders"},
        QUERY | {"sql": "SELECT 1 FROM orders; DELETE FROM orders"},
        QUERY | {"sql": "COPY orders TO 'out.csv'"},
        QUERY | {"sql": "SELECT count(*) FROM read_text('healthlib.toml')"},
        QUERY | {"sql": "SELECT count(*) FROM orders, salaries"},
        QUERY | {"sql": "SELECT 1 FROM orders -- \x1b[2K\r"},
        QUERY | {"sql": "SELECT 1 FROM orders /* \u202e */"},
        QUERY | {"table": "salaries"},
        QUERY | {"timeout": "99w"},
        QUERY | {"name": 'x"\n[slack]\nwebhook_env = "HOME'},
        QUERY | {"name": "no refunds"},
        QUERY | {"name": "x" * 500},
        QUERY | {"alert_if": "__import__('os')"},
        LIMIT | {"column": "invented"},
        LIMIT | {"column": "channel"},
        LIMIT | {"metric": "vibes"},
        QUERY | {"alert_if": None},
        LIMIT | {"alert_if": {"a": 1}},
        {},
        "text",
    ],
)
def test_a_harmful_or_wrong_draft_is_refused_and_the_good_one_kept(project, model, bad):
    model.draft(LIMIT, bad)
    found = ask(project, "--json").json
    assert [each["check"]["name"] for each in found["suggestions"]] == ["no refunds"]
    assert found["tables"][0]["notes"][0].startswith("Draft 2 was refused: ")


@pytest.mark.parametrize(
    "reply", ["Sorry, no.", '{"checks": [{"name"', '{"checks": 1}', '{"checks": []}', "[" * 10**5, None], ids=range(6)
)
def test_a_malformed_reply_is_one_error(project, model, reply):
    model.say(reply)
    outcome = ask(project)
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, "bad key sk-hunter2", "api_key_env"),
        (307, "", "answered 307"),
        (200, "<html>", "no chat completion"),
        (200, " " * 2_000_000, "over 1 MB"),
        (402, "", "no credit"),
        (429, '{"error": {"code": "insufficient_quota", "message": "sk-hunter2"}}', "no credit"),
        (429, '{"error": {"code": "rate_limit_exceeded"}}', "Try again later"),
    ],
    ids=range(7),
)
def test_a_failed_request_says_why_without_the_key(project, model, monkeypatch, status, body, message):
    project.configure(project.path.read_text() + 'api_key_env = "MODEL_KEY"')
    monkeypatch.delenv("MODEL_KEY", raising=False)
    assert "MODEL_KEY, which is not set" in ask(project).err
    monkeypatch.setenv("MODEL_KEY", "sk-hunter2")
    model.status, model.body = status, body
    outcome = ask(project)
    assert (outcome.code, message in outcome.err, "hunter2" in outcome.text) == (2, True, False)
    assert [each["key"] for each in model.requests] == ["Bearer sk-hunter2"]
