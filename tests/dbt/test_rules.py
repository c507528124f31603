"""The example project with tests of rows, which real dbt runs on rows that break them."""

import json
import shutil

import pytest

from healthlib.config import load
from tests.dbt import test_project
from tests.dbt.test_project import LAST, add
from tests.support.dbt import dbt
from tests.support.project import day, morning_after

pytestmark = pytest.mark.full

built, shop = test_project.built, test_project.shop

# dbt_utils cannot be fetched here, so these stand in for its two tests, with the same arguments.
MACROS = """
{% test accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) %}
select * from {{ model }} where false
{% if min_value is not none %} or not {{ column_name }} >{{ "=" if inclusive }} {{ min_value }} {% endif %}
{% if max_value is not none %} or not {{ column_name }} <{{ "=" if inclusive }} {{ max_value }} {% endif %}
{% endtest %}
{% test expression_is_true(model, expression, column_name=none) %}
select * from {{ model }} where not ({{ column_name or "" }} {{ expression }})
{% endtest %}
{% test is_odd(model, column_name) %} select * from {{ model }} where {{ column_name }} % 2 = 0 {% endtest %}
"""
TESTS = """
models:
  - name: stg_orders
    config:
      meta:
        healthlib:
          metrics:
            - {name: revenue, sql: sum(amount), where: "status = 'paid'", by: [channel]}
    data_tests:
      - expression_is_true:
          name: small_when_cancelled
          arguments: {expression: amount < 500}
          config: {where: "status = 'cancelled'", severity: warn}
      - expression_is_true:
          name: has_a_subquery
          arguments: {expression: amount <= (select 100000)}
      - unique: {name: unique_pair, arguments: {column_name: "order_id || channel"}}
    columns:
      - name: created_at
        data_tests:
          - unique: {name: unique_time}
      - name: channel
        data_tests:
          - not_null: {name: has_a_channel, config: {warn_if: ">= 2", error_if: "> 10"}}
      - name: status
        data_tests:
          - accepted_values: {name: known_status, arguments: {values: [paid, cancelled]}}
      - name: amount
        data_tests:
          - accepted_range: {name: from_zero, arguments: {min_value: 0}}
          - accepted_range: {name: above_zero, arguments: {min_value: 0, max_value: 10000, inclusive: false}}
          - expression_is_true: {name: not_seven, arguments: {expression: "<> 7000"}}
      - name: order_id
        data_tests:
          - is_odd: {name: odd_ids}
          - unique: {name: unique_order}
          - relationships: {name: has_a_sale, arguments: {to: "ref('fct_orders')", field: order_id}}
          - unique: {name: unique_when_paid, config: {where: "status = 'paid'"}}
"""
HARM = {
    "channel = NULL": range(3),
    "status = 'lost'": range(3, 4),
    "cents = -100": range(4, 6),
    "cents = 0": range(6, 7),
    "cents = 700000, status = 'cancelled'": range(7, 11),
}


def harm(shop, changes):
    for change, rows in changes.items():
        shop.sql(
            f"UPDATE raw.orders SET {change} WHERE created_at::date = '{day(LAST)}' "
            f"AND id % 1000 BETWEEN {rows[0]} AND {rows[-1]}"
        )


@pytest.fixture(scope="module")
def parsed(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tests")
    shutil.copytree(built, folder, dirs_exist_ok=True)
    (folder / "macros/tests.sql").write_text(MACROS)
    (folder / "models/more.yml").write_text(TESTS)
    dbt(folder, "parse")
    return folder / "target/manifest.json"


@pytest.fixture
def tested(shop, parsed):
    shutil.copy(parsed, shop.folder / "target")
    return shop


def broken(outcome):
    found = (each for each in outcome.json["findings"] if each["metric"] == "failing_rows")
    return {each["check"]: (each["value"], each["warn_only"]) for each in found}


def test_each_rule_counts_the_rows_that_dbt_does_and_sends_nothing(shop, webhook):
    (shop.folder / "macros/tests.sql").write_text(MACROS)
    (shop.folder / "models/more.yml").write_text(TESTS)
    settings = shop.folder / "dbt_project.yml"
    settings.write_text(settings.read_text().replace("{{ load_sources() }}", "select 1"))  # it would undo the harm
    harm(shop, HARM)
    with pytest.raises(AssertionError, match="FAIL 2"):
        dbt(shop.folder, "test", "--select", "stg_orders")
    results = json.loads((shop.folder / "target/run_results.json").read_text())["results"]
    failures = {each["unique_id"].split(".")[2]: each["failures"] for each in results if each["failures"]}
    failures = {name: count for name, count in failures.items() if name not in ("odd_ids", "has_a_sale", "unique_time")}
    shop.configure('[dbt]\nselect = "stg_orders"\n[defaults]\nauto = false')
    assert (shop.alert(LAST).code, webhook.texts) == (0, [])
    found = broken(shop.run("backtest", "--now", morning_after(LAST), "--json"))
    assert (found, len(found)) == ({name: (count, True) for name, count in failures.items()}, 6)


def test_add_says_what_it_took_and_what_it_could_not(tested):
    outcome = add(tested, "--select", "stg_orders")
    assert "Took 6 dbt tests as rules" in outcome.out and "Could not take from dbt:" in outcome.out
    for words in (
        "has_a_subquery: Its condition may read only",
        "odd_ids: healthlib has no",
        "unique_when_paid: A key",
        "unique_pair: It tests an expression",
        "unique_time: Only the table's key",
        "relationships of order_id: The other table",
    ):
        assert words in outcome.out


def test_with_notify_an_error_is_told_from_its_threshold_on_and_a_warning_is_not(tested, webhook):
    tested.configure('[dbt]\nselect = "stg_orders"\ntests = "notify"\n[defaults]\nauto = false')
    assert tested.alert(LAST).code == 0
    harm(tested, {"channel = NULL": range(10), "cents = 60000, status = 'cancelled'": range(10, 12)})
    assert (tested.alert(LAST).code, webhook.texts) == (0, [])
    harm(tested, {"channel = NULL": range(11)})
    assert tested.alert(LAST).code == 1
    [text] = webhook.texts
    assert "has_a_channel: 11 of " in text and "small_when_cancelled" not in text


def test_the_config_may_replace_a_rule_or_take_none(tested):
    own = '[[checks]]\nname = "known_status"\ntable = "stg_orders"\ncolumn = "status"\nvalues = ["paid"]'
    tested.configure(f"[dbt]\n{own}")
    checks = [check for check in load(tested.path).table("stg_orders").checks if check.name == "known_status"]
    assert [(check.values, check.warn_only) for check in checks] == [(("paid",), False)]
    tested.configure('[dbt]\ntests = "off"')
    assert load(tested.path).table("stg_orders").checks == ()


def test_a_metric_of_the_models_meta_is_watched(tested, webhook):
    assert add(tested, "--select", "stg_orders").code == tested.alert(LAST).code == 0
    tested.sql(f"UPDATE raw.orders SET cents = cents // 3 WHERE channel = 'ios' AND created_at::date = '{day(LAST)}'")
    assert tested.alert(LAST).code == 1
    [text] = webhook.texts
    first = next(line for line in text.splitlines() if line.startswith("•"))
    assert "revenue" in first and "ios" in first
