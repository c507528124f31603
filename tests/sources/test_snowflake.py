"""What is Snowflake's own: the real connector on fakesnow, with a mock in front for what fakesnow lacks.

The mock's errors and metadata are written for these tests, and were not recorded from Snowflake.
"""

import base64
import json
import os
import signal
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from healthlib.errors import MissingTableError, QueryError, SourceDownError, SourceError
from healthlib.model.profiles import Kind
from healthlib.sources.snowflake import client
from healthlib.sources.snowflake.types import column_of
from healthlib.sources.warehouse import close_sessions
from tests.snowflake.server import refusal
from tests.sources.test_waits import stop
from tests.support.engines import ENGINES, by_name, toml
from tests.support.engines.snowflake import HOME
from tests.support.project import day, morning_after

pytestmark = pytest.mark.full


@pytest.fixture
def snow(project, snowflake):
    engine = ENGINES["snowflake"](project, snowflake)
    engine.create({"day": "date", "id": "int"}, [(day(0), 1)])
    return engine


@pytest.fixture
def front(snowflake):
    return snowflake.front


def test_a_session_is_tagged_and_limited_and_sends_no_telemetry(snow, front, project, monkeypatch):
    monkeypatch.setattr("healthlib.sources.warehouse.BRIEFLY", timedelta(seconds=50))
    snow.configure('[[checks]]\nname = "n"\ntable = "orders"\nsql = "select 1"\nalert_if = "> 1"\ntimeout = "7s"')
    assert project.alert(0).code == 0
    close_sessions()
    [login] = front.logins
    wanted = {"QUERY_TAG": "healthlib", "STATEMENT_TIMEOUT_IN_SECONDS": "1800", "CLIENT_TELEMETRY_ENABLED": "false"}
    assert {key: str(login["SESSION_PARAMETERS"][key]).lower() for key in wanted} == wanted
    limits = {
        ("healthlib_check" in x["sqlText"], int(x["parameters"]["STATEMENT_TIMEOUT_IN_SECONDS"])) for x in front.queries
    }
    assert limits == {(True, 7), (False, 50), (False, 1800)}
    assert set(front.paths) == {"/session/v1/login-request", "/queries/v1/query-request", "/session"}


def test_platform_detection_is_off_before_the_connector_is_called(snow, monkeypatch):
    switch, seen = "SNOWFLAKE_DISABLE_PLATFORM_DETECTION", []

    def connect(**_):
        seen.append(os.environ.get(switch))
        raise OSError

    monkeypatch.setattr("snowflake.connector.connect", connect)
    monkeypatch.delenv(switch)
    with pytest.raises(SourceDownError):
        snow.connect()
    assert seen == ["true"]


def test_a_key_pair_and_the_connections_own_tag_are_used(snow, front, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    (path := tmp_path / "key.p8").touch(0o600)
    locked = serialization.BestAvailableEncryption(b"phrase")
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked))
    pair = {"authenticator": "SNOWFLAKE_JWT", "private_key_file": str(path), "private_key_file_pwd": "phrase"}
    snow.server.save(password=None, session_parameters={"query_tag": "nightly"}, **pair)
    assert snow.measure().profiles[0].row_count == 1
    [login] = front.logins
    claims = json.loads(base64.urlsafe_b64decode(login["TOKEN"].split(".")[1] + "=="))
    assert (claims["sub"], login.get("PASSWORD"), login["SESSION_PARAMETERS"]["QUERY_TAG"]) == (
        "TEST.ANN",
        None,
        "nightly",
    )
    snow.server.save(password=None, **pair | {"private_key_file_pwd": "wrong"})
    with pytest.raises(SourceDownError, match="the key pair did not work"):
        snow.connect()


def test_a_refused_password_is_tried_once_a_run_and_not_shown(snow, front, project):
    front.login_refusal = refusal(
        390100, "08001", f"Incorrect username or password was specified: {snow.server.password}"
    )
    snow.configure("\n".join(f'[tables.{name}]\nsource = "shop"' for name in "abcdef"))
    outcome = project.alert(0)
    assert (outcome.code, len(front.logins), "refused the user name or password" in outcome.text) == (2, 1, True)
    assert snow.server.password not in outcome.text


@pytest.mark.parametrize(
    ("text", "said"),
    [("[analytic]\nuser = 'a'", "Did you mean 'analytic'?"), ("[a]\npassword = hunter2", "valid TOML")],
)
def test_a_wrong_connections_file_is_named(snow, project, text, said):
    (HOME / "connections.toml").write_text(text)
    snow.configure()
    outcome = project.alert(0)
    assert (outcome.code, said in outcome.text, "hunter2" in outcome.text) == (2, True, False)


def test_names_in_any_letter_case(snow, project):
    snow.sql('CREATE SCHEMA "Odd"')
    snow.sql('CREATE TABLE "Odd"."Mixed" (plain INT, "Camel" INT, "small" INT)')
    database = snow.server.database
    found = {}
    for name in (
        "orders",
        "ORDERS",
        "Public.Orders",
        f"{database.lower()}.public.orders",
        "odd.mixed",
        '"Odd"."Mixed"',
    ):
        with snow.connect(table=name, time_column=None) as source:
            relation = source.describe()
            found[relation.full_name] = [each.name for each in relation.columns]
    assert found == {f"{database}.PUBLIC.ORDERS": ["day", "id"], f"{database}.Odd.Mixed": ["plain", "Camel", "small"]}
    with snow.connect(table='"orders"') as source:
        assert source.list_tables(None) == source.list_tables(database.lower()) == ["Odd.Mixed", "public.orders"]
        with pytest.raises(MissingTableError):
            source.describe()


def test_add_takes_the_tables_of_any_database(snow, project):
    snow.server.save(database=None, schema=None)
    assert "names no database" in project.run("add", "snowflake://analytics/public/orders").err
    snow.server.save(database="OTHER")  # without any, fakesnow lacks some functions
    snow.sql('CREATE TABLE "Mixed" AS SELECT 1 AS id')
    where = f"snowflake://analytics/{snow.server.database}/public/*"
    outcome = project.run("add", where, "--json", "--now", morning_after(0))
    assert outcome.code == 0, outcome.text
    added = outcome.json["tables"]
    assert {each["table"]: each["rows"] for each in added} == {"orders": 1, "Mixed": 1}
    assert {each["column_name"] for each in project.run("history", "--json").json} == {"day", "id"}
    assert '[sources.analytics]\nsnowflake = "analytics"' in project.path.read_text()


def test_fields_of_a_variant_are_watched_by_their_paths(snow):
    snow.sql("CREATE TABLE raw (v VARIANT)")
    events = [
        {"n": 4, "user": {"plan": "pro"}},
        {"n": "many", "user": {"plan": None}},
        {"n": 6, "user": {"plan": "pro"}},
    ]
    for each in [*({"at": "2026-03-02 10:00:00"} | event for event in events), None]:
        snow.sql(f"INSERT INTO raw SELECT PARSE_JSON({snow.string(json.dumps(each))})")
    columns = ["v", "v:n::int", "V:user.plan"]
    found = snow.measure(f"columns = {toml(columns)}", table="raw", time_column="v:at::timestamp_ntz")
    assert {
        each.name: (each.metrics["null_count"], each.metrics.get("cardinality"), each.metrics.get("sum"))
        for each in found.profiles[0].columns
    } == {
        "v": (0, None, None),
        "v:n::int": (1, 2, 10),
        "V:user.plan": (1, 1, None),
    }
    assert found.undated_rows == 1
    assert by_name(snow.measure(table="raw", time_column=None).profiles[0])["v"].metrics["null_count"] == 1


@pytest.mark.parametrize(
    ("described", "kind", "sql"),
    [
        ("NUMBER(10,0)", Kind.INTEGER, "x"),
        ("NUMBER(38,10)", Kind.DECIMAL, "x"),
        ("VARCHAR(9) COLLATE 'en-ci'", Kind.TEXT, "COLLATE(x, '')"),
        ("TIMESTAMP_LTZ(9)", Kind.INSTANT, "x"),
        ("MAP(VARCHAR(9), NUMBER(38,0))", Kind.OTHER, "CAST(x AS VARIANT)"),
        ("GEOGRAPHY", Kind.OTHER, "ST_ASWKB(x)"),
        ("SOMETHING_NEW(1)", Kind.OTHER, "x"),
    ],
)
def test_types_that_fakesnow_lacks(described, kind, sql):
    column = column_of("x", "x", described)
    assert (column.kind, column.sql) == (kind, sql)


def test_freshness_comes_from_metadata_and_maintenance_does_not_count(snow, front, project):
    def hours_stale(now, altered, token):
        front.answers = {
            "INFORMATION_SCHEMA.TABLES": f"SELECT DATE_PART(EPOCH_SECOND, '2026-03-02 {altered}'::TIMESTAMP)::DOUBLE",
            "LAST_CHANGE_COMMIT_TIME": f"SELECT {token} AS token",
        }
        return [each["value"] for each in project.run("alert", "--json", "--now", f"2026-03-02T{now}").json["findings"]]

    snow.configure('profile = false\nmax_age = "2h"', time_column=None)
    assert hours_stale("09:00", "08:00:00", 1) == []
    assert hours_stale("12:00", "11:00:00", 1) == [4]
    assert hours_stale("13:00", "12:30:00", 2) == []
    assert not [sql for sql in front.statements if '."ORDERS"' in sql and "COMMIT_TIME" not in sql]
    front.answers = {}
    with snow.connect() as source:
        assert source.last_modified().timestamp() == 0  # fakesnow's LAST_ALTERED of every table
    snow.sql("CREATE VIEW recent AS SELECT * FROM orders")
    snow.configure('profile = false\nmax_age = "2h"', "recent", None)
    assert "Set freshness_column" in project.alert(0).text


@pytest.mark.parametrize(
    ("answer", "kind", "said"),
    [
        (refusal(630, "57014", "Statement reached its statement or warehouse timeout"), SourceError, "past its limit"),
        (refusal(604, "57014", "SQL execution canceled"), SourceError, "was cancelled"),
        (refusal(606, "57P03", "No active warehouse selected"), SourceDownError, "has no warehouse"),
        (refusal(90073, "22000", "Warehouse 'W' cannot be resumed because"), SourceDownError, "resource monitor"),
        (refusal(3001, "42501", "Insufficient privileges to operate on table 'T'"), SourceError, "Grant the role"),
        (refusal(904, "42000", "SQL compilation error:\ninvalid identifier 'X'"), QueryError, "invalid identifier 'X'"),
        (refusal(100038, "22018", "Numeric value 'Gertrude' is not recognized"), QueryError, "error 100038"),
        (None, SourceDownError, "did not answer within 1"),
    ],
)
def test_errors_name_their_cause_and_no_cell(snow, front, monkeypatch, answer, kind, said):
    monkeypatch.setattr(client, "GRACE", timedelta())
    front.answers["healthlib_check"] = answer
    with snow.connect() as source, pytest.raises(kind, match=said) as caught:
        source.run_untrusted("select 1", timedelta(seconds=1 if answer is None else 60), 1)
    assert "Gertrude" not in str(caught.value)


def test_ctrl_c_cancels_the_sessions_queries(snow, front, webhook):
    front.answers = {"COUNT": None, "CANCEL_ALL": "SELECT 1"}
    snow.configure()
    stop(snow.project, webhook, signal.SIGINT, lambda: any("COUNT" in sql for sql in front.statements))
    assert "SELECT SYSTEM$CANCEL_ALL_QUERIES(1)" in front.statements
