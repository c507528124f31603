"""No value of a personal or secret column is stored, printed or sent, and its counts are still watched."""

import json
import math
from datetime import date, timedelta

import numpy as np
import pytest

from healthlib.errors import SourceError
from healthlib.privacy import Policy, is_personal
from tests.support.project import day, orders

DAYS = 22
CARDS = [4111111111111111, 4012888888881881, 5555555555554444, 5105105105105100, 378282246310005]  # for testing


def stored(project):
    return project.stored_text()


def last_day(project):
    monitor = project.monitor()
    return {each.name: each for each in monitor.history.profiles(monitor.config.table("orders"))[-1].columns}


PERSONAL = {
    "integer": "ssn SSN customerSSN customerssn social_security_no phone phoneNumber PHONE_NUM phonenumber tel mobile "
    "telefono_cliente Telefonnummer card_number cardNumber creditcard cc_num payment.card.number salary annualSalary "
    "Gehalt salaire hourly_wage birth_year passport_no tax_id pin cvv client_ip account_number patient_id cpf",
    "date": "birth_date birthDate dateofbirth DOB user.dob Geburtsdatum fecha_nacimiento date_de_naissance birthday",
    "text": "api_key apiKey APIKey apikey pwd password passwd contraseña client_secret accessToken token patient agent "
    "email E-Mail emailaddress correo first_name lastname Nachname apellido ip_address iban created_by home_address",
}
ORDINARY = {
    "integer": "order_id customer_id amount epoch_ms People_Hospitalized patient_count patients new_patients births "
    "birth_rate phone_calls mobile_sessions email_opens input_tokens token_count zip tip ship_days hotel_id card_id "
    "median_salary net_income order_number flight_number num_passwords cancelled user agent_id",
    "date": "created_at password_changed_at email_sent_date ship_date",
    "text": "channel country product_name email_status card_type phone_model user_agent shipping_method payment hotel",
    "boolean": "has_phone email phone_verified",
}


def test_names_in_any_spelling():
    assert [n for kind, names in PERSONAL.items() for n in names.split() if not Policy().hides(n, kind)] == []
    assert [n for kind, names in ORDINARY.items() for n in names.split() if Policy().hides(n, kind)] == []


def test_the_settings_add_and_override():
    policy = Policy(private=["Note", "buyer", "ssn"], keep_values=["salary", "buyer.country"])
    names = ["note", "buyer.age", "buyer.country", "salary", "amount"]
    assert [name for name in names if policy.hides(name, "integer")] == ["note", "buyer.age"]
    assert Policy(["ssn"], ["*"]).hides("ssn", "integer") and not Policy(["*"], ["ssn"]).hides("ssn", "integer")


def test_shapes():
    personal = ["ann@example.com", "4111 1111 1111 1111", "078-05-1120", "DE89 3704 0044 0532 0130 00", "192.0.2.7"]
    personal += ["+44 20 7946 0958", "(212) 555-0142", "2001:db8::1", "sk_test_abc", "a1b2c3d4e5f60718293a4b5c"]
    ordinary = ["web", "2026-03-02", "1.2.3.4", "ORD-2026-000123", "4111111111111112", "12:30:45", "New York", "+5%"]
    assert [each for each in personal + ordinary if is_personal(each)] == personal


def test_columns_are_known_by_what_they_hold_and_ordinary_ones_keep_their_figures(project):
    frame, rng = orders([200] * 10), np.random.default_rng(1)
    size = len(frame)
    private = {
        "a": rng.choice(CARDS, size),
        "b": rng.integers(201, 990, size) * 10**7 + rng.integers(2_000_000, 9_999_999, size),
        "c": rng.integers(1, 660, size) * 10**6 + rng.integers(1, 99, size) * 10**4 + rng.integers(1, 9999, size),
        "d": rng.choice(["192.0.2.7", "198.51.100.23"], size),
        "e": rng.choice(["Maria Okafor", "Tom Lindqvist", "Xiu Ngata"], size),
        "f": rng.choice(["+1 212 555 0142", "+1 212 555 0143"], size),
    }
    ordinary = {
        "g": 4_155_550_000 + np.arange(size),
        "h": 1_772_409_600_000_000 + np.arange(size) * 432_000_000,
        "i": rng.integers(10**8, 10**9, size),
        "j": rng.integers(4 * 10**15, 5 * 10**15, size),
        "revenue": rng.integers(2 * 10**9, 9 * 10**9, size),
    }
    project.watch(frame.assign(**private, **ordinary))
    project.alert(9)
    columns = last_day(project)
    assert {name for name, each in columns.items() if each.max is None} == {*private, "email"}
    assert all(columns[name].values is None and "sum" not in columns[name].metrics for name in private)
    assert {name: columns[name].max for name in ordinary} == {k: str(v[-200:].max()) for k, v in ordinary.items()}
    assert columns["a"].metrics["cardinality"] == len(CARDS)


def test_a_fault_in_a_private_column_is_told_without_its_values(project, webhook):
    frame, rng = orders([200] * DAYS), np.random.default_rng(2)
    bad = frame["day"] == day(DAYS - 1)
    frame["salary"] = rng.integers(40_000, 90_000, len(frame)) * np.where(bad, 100, 1)
    frame["birthDate"] = [date(1961, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 9000, len(frame))]
    frame.loc[bad, "birthDate"] = date(1953, 7, 19)
    frame["pwd"] = np.where(bad, "", rng.choice(["opensesame", "letmein"], len(frame)))
    project.watch(frame)
    outcome = project.alert(DAYS - 1, "--json")
    assert all(name in webhook.texts[0] for name in ("salary", "birthDate", "pwd"))
    everything = outcome.text + json.dumps(webhook.requests) + stored(project)
    top = frame["salary"].max()
    assert [each for each in (str(top), f"{top:,}", "1953-07", "sesame", "letmein") if each in everything] == []
    assert not any("offset" in name for name in last_day(project)["birthDate"].metrics)


@pytest.mark.parametrize(
    ("salaries", "kept"),
    [([51_234], False), ([51_234] * 99, False), ([51_234] * 60 + [*range(1, 41)], False), (range(900, 990), True)],
)
def test_a_typical_size_is_kept_only_of_many_values_and_roughly(project, salaries, kept):
    project.watch(orders([len(salaries)]).assign(salary=list(salaries)))
    project.alert(0)
    metrics = last_day(project)["salary"].metrics
    assert "sum" not in metrics and ("size_sum" in metrics) is kept
    if kept:
        assert metrics["size_sum"] / 90 == pytest.approx(round(sum(map(math.log, salaries)) / 90, 2))


@pytest.mark.parametrize(("name", "strays"), [("paid", CARDS[1:2]), ("cents", CARDS[:2] * 100)])
def test_card_numbers_that_stray_into_an_amount_are_a_finding_and_are_not_shown(project, name, strays):
    frame = orders([200] * DAYS)
    frame[name] = (frame["amount"] * 100).astype("int64")
    frame.loc[len(frame) - len(strays) :, name] = strays
    project.watch(frame)
    outcome = project.alert(DAYS - 1)
    assert outcome.code == 1 and f"In {name}, the maximum" in outcome.text
    assert "40128888" not in (outcome.text + stored(project)).replace(",", "")


def test_a_check_on_a_figure_that_is_not_kept_names_the_way_out(project):
    frame = orders([50] * 3).assign(salary=51_234)
    check = '[[checks]]\ntable = "orders"\ncolumn = "salary"\nmetric = "max"\nalert_if = "> 100"'
    project.watch(frame, check)
    outcome = project.alert(2)
    assert outcome.code == 2 and "keep_values" in outcome.text and "51234" not in outcome.text
    project.watch(frame, f'keep_values = ["salary"]\n{check}')
    assert "the maximum was 51234" in project.alert(2).text


@pytest.mark.parametrize(
    ("sql", "refused"),
    [
        ("SELECT max(salary) FROM orders", True),
        ("WITH t AS (SELECT salary + 0 AS s FROM orders) SELECT min(s) AS low FROM t", True),
        ("SELECT * FROM (SELECT avg(salary) FROM orders)", True),
        ("SELECT (SELECT salary FROM orders LIMIT 1)", True),
        ("SELECT count(DISTINCT salary) FROM orders", False),
        ("SELECT sum(CASE WHEN salary < 0 THEN 1 ELSE 0 END) FROM orders", False),
        ("WITH t AS (SELECT salary, amount FROM orders) SELECT max(amount) FROM t WHERE salary > 0", False),
    ],
)
def test_a_query_may_count_private_values_but_not_return_them(project, sql, refused):
    check = f'[[checks]]\nname = "pay"\ntable = "orders"\nsql = "{sql}"\nalert_if = "> 9999"'
    project.watch(orders([50] * 3).assign(salary=51_234), check)
    outcome = project.alert(2)
    assert (outcome.code, "keep_values" in outcome.text) == (2 * refused, refused)
    assert "51234" not in (outcome.text + stored(project)).replace(",", "")


@pytest.mark.parametrize("dsn", ["postgresql://ann:hunter2@127.0.0.1/shop", "host=127.0.0.1 password='a hunter2'"])
@pytest.mark.parametrize(
    "config",
    [
        '[sources.s]\nduckdb = "${DSN}"\n[tables.t]\nsource = "s"',
        '[sources.s]\nbigquery = "${DSN}"\n[tables.t]\nsource = "s"\ntable = "d.t"',
        '[sources.s]\nduckdb = "DSN"\n[tables.t]\nsource = "s"',
        '[sources.s]\nduckdb = "shop.duckdb"\n[tables.t]\nsource = "s"\ntable = "DSN"',
        '[tables.t]\nfile = "DSN"',
    ],
)
def test_a_connection_string_in_the_wrong_setting_is_not_repeated(project, webhook, monkeypatch, config, dsn):
    monkeypatch.setenv("DSN", dsn)
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", webhook.url)
    project.configure(config.replace('"DSN"', f'"{dsn}"'))
    outcome = project.alert(0)
    files = b"".join(each.read_bytes() for each in project.folder.glob("data/*"))
    assert outcome.code == 2 and "hunter2" not in outcome.text + json.dumps(webhook.requests)
    assert b"hunter2" not in files


def test_every_error_passes_the_rules():
    said = SourceError(
        "No 'ann@example.com' or 4111111111111111 at /a/postgres:/u:p@ss/w@h/db. Ask job@p.gserviceaccount.com."
    )
    assert str(said) == "No '(not shown)' or (not shown) at /a/postgres:/u:***@h/db. Ask job@p.gserviceaccount.com."


@pytest.mark.parametrize(
    "expression", ["CAST(note AS INT)", "timezone(note, now())", "json_extract('{}', '$' || note)", "error(note)"]
)
def test_an_engine_that_fails_on_a_cell_does_not_quote_it(project, expression):
    project.sql(f"CREATE TABLE t AS SELECT 'zanzibar' AS note; CREATE VIEW v AS SELECT {expression} AS x FROM t")
    project.configure('[sources.s]\nduckdb = "shop.duckdb"\n[tables.v]\nsource = "s"')
    outcome = project.alert(0)
    assert outcome.code == 2 and "zanzibar" not in outcome.text + stored(project)


def test_keys_that_are_addresses_do_not_become_columns(project):
    records = [{"day": str(day(0)), "seen": {f"u{n}@example.com": 1}, f"v{n}@example.com": 2} for n in range(3)]
    (project.folder / "orders.jsonl").write_text("\n".join(map(json.dumps, records)))
    project.configure('[tables.orders]\nfile = "orders.jsonl"\ntime_column = "day"')
    assert "example.com" not in project.alert(0).text + stored(project)
    assert list(last_day(project)) == ["day", "seen"] and "Left out: 3 columns" in stored(project)


@pytest.mark.parametrize(
    "text",
    [
        "ann@example.com,Rome\nbob@example.com,Oslo\n",
        "Maria Okafor,Rome\nTom Lindqvist,Oslo\n",
        "Okafor,pro\nLindqvist,pro\nNgata,free\nRossi,pro\n",
    ],
)
def test_an_export_that_lost_its_header_is_an_error_without_its_first_row(project, text):
    (project.folder / "people.csv").write_text(text)
    project.configure('[tables.people]\nfile = "people.csv"')
    outcome = project.alert(0)
    assert outcome.code == 2 and "should hold the column names" in outcome.text
    assert text.partition(",")[0] not in outcome.text + stored(project)
