"""The overview's order, its groups and filters, and the state of a table's newest days."""

import numpy as np
import pytest

from healthlib.incidents.health import Health
from healthlib.tasks.add import adding
from healthlib.tasks.status import overview, refresh
from tests.support.project import day, morning_after, orders

LAST = 29


def rows(empty=0.0, days=1, kept=1.0, more=1):
    """In its last `days`, a share of the amounts is `empty`, or the number of rows changes."""
    frame = orders([400] * (LAST + 1 - days) + [int(400 * kept * more)] * days)
    frame.loc[(frame["day"] > day(LAST - days)) & (frame.index % 100 < 100 * empty), "amount"] = np.nan
    return frame


def watch(project, frames, **extra):
    for name, frame in frames.items():
        project.save(frame, name)
    blocks = (f'[tables.{x}]\nfile = "{x}.parquet"\ntime_column = "day"\n{extra.get(x, "")}\n' for x in frames)
    project.configure("".join(blocks))


def seen(project, number=LAST):
    return overview(project.monitor(morning_after(number)))


def names(tables):
    return [each.table.name for each in tables]


def test_tables_come_by_harm_and_then_by_how_long(project):
    frames = {
        "a_healthy": rows(),
        "b_more_rows": rows(more=3, days=4),
        "c_a_little_empty": rows(empty=0.11),
        "d_as_empty_for_longer": rows(empty=0.1, days=2),
        "e_all_empty": rows(empty=1),
        "f_no_rows": rows(kept=0),
        "g_no_rows_for_longer": rows(kept=0, days=3),
    }
    watch(project, frames)
    project.alert(LAST)
    found = seen(project)
    assert names(found.tables) == sorted(frames, reverse=True)
    assert [each.since for each in found.tables] == [*(day(LAST - back) for back in (2, 0, 0, 1, 0, 3)), None]
    assert found.headline == "6 of 7 tables need attention"


def test_a_cause_and_what_it_reached_are_one_group(project):
    broken = rows(empty=0.5)
    frames = {"mart": broken, "other": broken, "raw": broken, "staged": broken, "untouched": rows()}
    after = 'upstream = ["raw"]\ntags = ["finance"]'
    watch(project, frames, staged=after, untouched=after, mart='upstream = ["staged"]\nowner = "ann"')
    project.alert(LAST)
    found = seen(project)
    groups = [names([each.lead, *each.others]) for each in found.groups]
    assert groups == [["raw", "mart", "staged", "untouched"], ["other"]]
    assert names(each.lead for each in found.filtered(tag="finance").groups) == ["staged", "untouched"]
    assert names(found.filtered(state="warning", tag="finance").tables) == ["untouched"]
    assert [(each.table.name, each.cause) for each in found.filtered(owner="ann").tables] == [("mart", "raw")]
    assert names(found.filtered(words="EMPTY ra").tables) == ["raw"]


def test_a_source_that_is_down_is_one_group(project):
    project.save(rows())
    project.sql("".join(f"CREATE TABLE {x} AS FROM '{project.folder}/orders.parquet';" for x in "ab"))
    tables = "".join(f'[tables.{x}]\nsource = "s"\ntime_column = "day"\n' for x in "ab")
    project.configure(f'[sources.s]\nduckdb = "shop.duckdb"\n{tables}[tables.c]\nfile = "gone.csv"')
    project.alert(LAST - 1)
    (project.folder / "shop.duckdb").unlink()
    project.alert(LAST)
    assert sorted(names([each.lead, *each.others]) for each in seen(project).groups) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("health", [Health.ALERT, Health.ERROR, Health.STALE])
def test_the_newest_days_look_no_better_than_the_table(project, health):
    watch(project, {"orders": rows()}, orders='max_age = "1h"' * (health is Health.ALERT))
    project.alert(LAST)
    if health is Health.ERROR:
        (project.folder / "orders.parquet").unlink()
        project.alert(LAST + 2)
    [status] = seen(project, LAST + 2 * (health is not Health.ALERT)).tables
    assert status.health is health
    assert status.strip[day(LAST - 1)] == "ok"
    assert status.strip[day(LAST)] == health
    assert {state for each, state in status.strip.items() if each > day(LAST)} <= {health, None}


@pytest.mark.parametrize(
    ("counts", "health"),
    [
        ([400] * 50, Health.OK),
        ([400] * 49 + [100], Health.ALERT),
        ([400] * 47 + [100] * 3, Health.ALERT),
        ([400] * 40 + [100] * 3 + [400] * 7, Health.OK),
        ([400] * 20 + [100] * 30, Health.OK),
    ],
)
def test_add_leaves_the_summary_that_judging_the_table_again_gives(project, counts, health):
    project.save(orders(counts))
    [added] = adding.add(str(project.folder / "orders.parquet"), None, project.path, morning_after(49)).added
    assert added.summary.health is health
    assert [added.summary] == refresh(project.monitor(morning_after(49)))


def test_add_judges_the_present_too_where_a_rule_does(project):
    project.save(orders([50] * 20))
    project.configure('[defaults]\nmax_age = "2h"\n')
    [added] = adding.add(str(project.folder / "orders.parquet"), None, project.path, morning_after(19)).added
    assert (added.summary.health, added.summary.lead.day) == (Health.ALERT, day(20))
