"""Keys that have no parent."""

import logging

import numpy as np
import pandas as pd
import pytest

from healthlib.profiling import references
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

LINKED = 'auto = false\nreferences = { customer = "customers.id" }\n[tables.customers]\nfile = "customers.parquet"\n'
IDS = np.arange(5000)


def with_customers(last, unknown=0.0):
    rows = rows_of(0, last)
    draws = np.random.default_rng(1).random((len(rows), 2))
    return rows.assign(customer=np.where(draws[:, 0] < unknown, -1, (draws[:, 1] * len(IDS)).astype(int)))


def morning(shop, last, ids=IDS, rows=None, unknown=0.0):
    shop.configure(LINKED + "auto = false")
    shop.project.save(pd.DataFrame({"id": ids}), "customers")
    return shop.morning(last, with_customers(last, unknown) if rows is None else rows)


def test_a_parent_that_lost_rows_is_a_finding_until_it_is_repaired(shop):
    kept = IDS[IDS % 25 != 0]
    assert morning(shop, 30) == 0
    assert [morning(shop, last, kept) for last in (31, 32, 45, 60)] == [1] * 4
    rows, finding = with_customers(60).query("n == 60"), shop.findings[0]
    assert (finding["column"], finding["check"], finding["item"]) == ("customer", "references", "customers.id")
    assert (finding["value"], finding["expected"]) == (pytest.approx((rows.customer % 25 == 0).mean()), 0)
    assert morning(shop, 61) == 0
    assert (shop.titles[0], shop.titles[-1]) == ("is unwell", "has recovered")


def test_a_usual_share_is_quiet_and_a_label_accepts_a_new_one(shop):
    assert [morning(shop, last, unknown=0.01) for last in (30, 31, 32)] == [0] * 3
    assert morning(shop, 33, IDS[500:], unknown=0.01) == 1
    shop.label("new_normal", 31)
    assert [morning(shop, last, IDS[500:], unknown=0.01) for last in (33, 34, 35)] == [0] * 3


def test_parents_that_always_come_a_day_late_are_learnt(shop):
    def late(last):
        rows = with_customers(last)
        return rows.assign(customer=rows.customer.mask((rows.n == last) & (rows.id % 20 == 0), -1))

    assert [morning(shop, last, rows=late(last)) for last in range(30, 34)] == [1, 0, 0, 0]
    assert morning(shop, 34, IDS[1000:], late(34)) == 1


def test_a_parent_that_cannot_be_read_is_an_error(shop, monkeypatch):
    assert morning(shop, 20) == 0
    (shop.project.folder / "customers.parquet").unlink()
    outcome = shop.project.alert(20, "--table", "orders")
    assert outcome.code == 2
    assert "customer could not be looked up in customers.id: There is no file" in outcome.out
    assert morning(shop, 20) == 0
    monkeypatch.setattr(references, "MAX_LOCAL_KEYS", 4999)
    assert morning(shop, 21) == 2
    assert "over 4,999 keys" in shop.last.out


def test_columns_that_never_match_are_not_usual(shop):
    assert morning(shop, 20, IDS + 10_000) == 1
    assert shop.findings[0]["message"].startswith("No customer had a match")


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('"customers.id"', "write each column with a table"),
        ('{ customer = "customers" }', "write each column with a table"),
        ('{ customer = "custmers.id" }', "Did you mean 'customers'?"),
        ('{ customer = "orders.customer" }', "must name another column"),
        ('{ custmer = "customers.id" }', "Did you mean 'customer'?"),
        ('{ customer = "customers.ids" }', "Did you mean 'id'?"),
        ('{ day = "customers.at" }', "cannot be matched"),
    ],
)
def test_a_wrong_reference_is_named(project, written, said):
    project.save(pd.DataFrame({"id": [1], "at": [pd.Timestamp(day(0))]}), "customers")
    project.watch(with_customers(0), LINKED.replace('{ customer = "customers.id" }', written))
    outcome = project.run("config", "check")
    assert outcome.code == 2
    assert said in outcome.text


@pytest.mark.parametrize("elsewhere", [False, True])
def test_orphans_are_counted_and_shown_on_every_engine(engine, elsewhere, caplog, monkeypatch):
    monkeypatch.setattr("healthlib.profiling.references.LISTED", 8)  # so the keys take several lists
    project, keys = engine.project, [f"k'{number}-é" for number in range(20)]
    rows = [(day(number), key) for number in range(16) for key in [*keys, None, *["gone"] * 7 * (number == 15)]]
    engine.create({"day": "date", "customer": "text"}, rows)
    if elsewhere:
        project.save(pd.DataFrame({"id": [*keys, None]}), "customers")
        engine.configure(LINKED)
    else:
        engine.create({"id": "text"}, [(key,) for key in (*keys, keys[0], None)], "customers")
        engine.configure(LINKED.replace('file = "customers.parquet"', engine.place("customers")))
    with caplog.at_level(logging.DEBUG, "healthlib"):
        [finding] = project.alert(15, "--table", "orders", "--json").json["findings"]
    assert finding["value"] == pytest.approx(7 / 27)
    assert "-é" not in caplog.text + finding["sql"]
    if engine.is_database and not elsewhere:
        assert len(engine.sql(finding["sql"])) == 7
    shown = project.run(
        "rows", "--table", "orders", "--csv", "--show-private", "--now", morning_after(15)
    ).out.splitlines()
    assert shown == ["day,customer", *[f"{day(15)},gone"] * 7]


def test_references_are_drafted_by_name_and_tried(project):
    rows = with_customers(20).rename(columns={"customer": "customer_id"})
    project.save(pd.DataFrame({"id": IDS.astype(str)}), "customers")
    project.save(pd.DataFrame({"sku": IDS}), "products")
    project.save(pd.DataFrame({"id": IDS + 10_000}), "dim_stores")
    tables = "".join(f'[tables.{name}]\nfile = "{name}.parquet"\n' for name in ("customers", "products", "dim_stores"))
    project.watch(rows.assign(sku=rows.id % 50 * 1.0, store_id=rows.id % 7), tables)
    now = "--now", morning_after(20)
    drafts = [
        each for each in project.run("suggest", "--json", *now).json["suggestions"] if each["kind"] == "references"
    ]
    states = {each["column"]: each["state"] for each in drafts}
    assert states == {"customer_id": "suggested", "sku": "suggested", "store_id": "skipped"}
    assert project.run("suggest", "--table", "orders", "--accept", "all", *now).code == 0
    assert project.monitor().config.table("orders").references == {"customer_id": "customers.id", "sku": "products.sku"}


def test_a_table_that_is_measured_whole_may_refer_to_itself(project):
    project.configure('[tables.staff]\nfile = "staff.parquet"\nauto = false\nreferences = { boss = "staff.id" }')
    staff, codes = pd.DataFrame({"id": IDS, "boss": IDS // 10 * 10}), []
    for number, rows in enumerate([staff, staff, staff[staff.id % 200 > 0], staff[staff.id % 200 > 0], staff]):
        project.save(rows, "staff")
        codes.append(project.alert(number).code)
    assert codes == [0, 0, 1, 1, 0]


def test_a_reference_between_files_is_accepted_unseen_and_its_sql_reads_both(project):
    rows = with_customers(20).rename(columns={"customer": "customer_id"})
    rows.loc[rows.index[-9:], "customer_id"] = -1
    pd.DataFrame({"id": IDS}).to_csv(project.folder / "customers.csv", index=False)
    project.watch(rows, 'auto = false\n[tables.customers]\nfile = "customers.csv"')
    project.run("profile", "--now", morning_after(20))
    assert project.run("suggest", "--accept", "orders:references:customer_id", "--now", morning_after(20)).code == 0
    [finding] = project.alert(20, "--json").json["findings"]
    assert set(project.sql(f"SELECT id FROM ({finding['sql']})")) == {(each,) for each in rows.id[-9:]}


@pytest.mark.parametrize("first", [3, 30])
def test_a_loss_shows_however_many_orphans_are_usual(shop, first):
    assert morning(shop, first, unknown=0.2) == 0
    assert [morning(shop, first + later, IDS[200:], unknown=0.2) for later in (1, 2, 9)] == [1] * 3
    assert shop.findings[0]["message"].startswith("customers.id has lost keys")
    assert morning(shop, first + 10, unknown=0.2) == 0
