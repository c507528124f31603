"""Random lives of a table, and of a mart that is built from it.

Whatever happens: no false all-clear, no day lost, one closing for each opening, no failure inside healthlib (which
`Project.run` asserts of every command), and a dry run leaves nothing behind that could change a later verdict.
"""

import random

import numpy as np
import pytest

from healthlib.tasks import incident_views
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

HARMS = ("nulls", "cents", "lost_value")  # of new days, each in a column of its own
OF_THE_PAST = ("renamed", "dropped", "lost days")  # good new days do not mend these
EDITS = ("", 'key = "id"', 'owner = "data"')
WHERE = 'where = "id > 0"'
STEPS = (
    *("wait", "harm", "harm", "mend_new_days", "repair", "outage", "job_down", "purge", "edit", "label", "mute"),
    *("rename", "drop", "retype", "lose_days", "wrong_clock", "dry_run", "label_by_pattern", "harm_downstream"),
)
GREEN = ("ok", "learning")
BAD_NEWS = ("unwell", "worse", "checked")
QUICK_SEEDS, SEEDS = 3, 12


class Life:
    """What has really happened, which is all that the assertions go by. Each step is followed by a morning's run."""

    def __init__(self, shop, seed):
        self.shop, self.project, self.luck = shop, shop.project, random.Random(seed)
        self.first, self.last, self.days = 0, 45, 1
        self.bad = {harm: set() for harm in HARMS}  # the days that each has hit
        self.going_on = {}  # the first day of each fault that has been neither mended nor accepted
        self.accepted, self.expected_days, self.lost_days = set(), set(), range(0)
        self.is_expiring = self.is_retyped = self.has_where = False
        self.muted_through, self.revenue_since = 0, None
        self.configure("")

    def configure(self, edit):
        mart = '[tables.mart]\nfile = "mart.parquet"\ntime_column = "day"\nupstream = ["orders"]'
        self.shop.configure("\n".join(['ignore = ["status"]', edit, WHERE if self.has_where else "", mart]))

    def load(self, **more):
        rows = rows_of(self.first, self.last, **self.bad | more)
        rows = rows[~rows.n.isin(self.lost_days)]
        revenue = (rows.id * 7919 % 500 + 100) * np.where(rows.n >= (self.revenue_since or np.inf), 100, 1)
        self.project.save(rows[["day", "id", "coupon"]].assign(revenue=revenue), "mart")
        is_open = (rows.id % 4 == 0) & (rows.n > self.last - 2)  # so the rows of past days change on every morning
        rows = rows.assign(status=np.where(is_open, "open", "paid"), fee=2.5, tax=1.5, weight=7)
        faults = self.going_on.keys() | self.accepted
        rows = rows.rename(columns={"fee": "charge"}) if "renamed" in faults else rows
        rows = rows.drop(columns="tax") if "dropped" in faults else rows
        self.project.save(rows.drop(columns="n").astype({"weight": str if self.is_retyped else int}))

    def morning(self, step):
        for harm in (self.going_on.keys() | self.accepted) & set(HARMS):
            self.bad[harm] |= set(range(self.last + 1, self.last + self.days + 1))
        self.last += self.days
        self.first += self.days if self.is_expiring else 0
        self.days = 1
        self.load()
        if step == "outage":
            (self.project.folder / "orders.parquet").unlink()
        self.outcome = self.project.alert(self.last, "--json")
        self.statuses = {table["table"]: table["status"] for table in self.outcome.json["tables"]}

    def begin(self, fault):
        if fault not in self.accepted:
            self.going_on.setdefault(fault, self.last + 1)

    def wait(self):
        pass

    outage = wait

    def harm(self):
        self.begin(self.luck.choice(HARMS))

    def rename(self):
        self.begin("renamed")

    def drop(self):
        self.begin("dropped")

    def retype(self):
        self.is_retyped = True

    def lose_days(self):
        if not self.is_expiring and not self.lost_days:
            self.lost_days = range(self.last - 20, self.last - 16)
            self.begin("lost days")

    def harm_downstream(self):
        self.revenue_since = self.revenue_since or self.last + 1

    def mend_new_days(self):
        self.going_on = {fault: since for fault, since in self.going_on.items() if fault in OF_THE_PAST}

    def repair(self):
        self.going_on, self.revenue_since = {}, None
        self.bad = {harm: days if harm in self.accepted else set() for harm, days in self.bad.items()}
        self.lost_days = self.lost_days if "lost days" in self.accepted else range(0)

    def job_down(self):
        self.days = self.luck.randint(5, 12)

    def purge(self):
        self.is_expiring = not self.lost_days

    def edit(self):
        if not (self.going_on or self.accepted or self.first):
            self.has_where = self.luck.random() < 0.3
        self.configure(self.luck.choice(EDITS))

    def label(self):
        if self.going_on and self.statuses["orders"] == "alert":
            self.shop.label("new_normal", began := min(self.going_on.values()))
            self.accepted |= {fault for fault, since in self.going_on.items() if since == began}
            self.going_on = {fault: since for fault, since in self.going_on.items() if since != began}

    def label_by_pattern(self):
        assert self.project.run("label", "expected", "--table", "*", "--day", day(self.last)).code == 0
        self.expected_days.add(self.last)

    def mute(self):
        self.muted_through = self.last + 3
        self.project.run("mute", "--table", "orders", "--until", day(self.last + 4), "--now", morning_after(self.last))

    def wrong_clock(self):
        self.load()
        self.project.alert(self.last + self.luck.choice((20, 30_000)))

    def dry_run(self):
        def everything():
            return {entry for batch in self.project.monitor().history.store.everything() for entry in batch}

        before, heard = everything(), len(self.shop.titles)
        self.load(zeros=range(self.last - 9, self.last + 1))
        assert "A dry run:" in self.project.alert(self.last + self.luck.choice((0, 1, 30_000)), "--dry-run").out
        assert (everything(), len(self.shop.titles)) == (before, heard)


def steps_of(seed, further):
    """Every three seeds in a row take each step at least once."""
    deck = random.Random(seed // 3).sample(STEPS, len(STEPS))[seed % 3 :: 3]
    luck = random.Random(seed)
    steps = [*deck, *luck.choices(STEPS, k=further)]
    luck.shuffle(steps)
    return [*steps, "repair", "job_down", "job_down"]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] if seed >= QUICK_SEEDS else []) for seed in range(SEEDS)]
)
def test_a_random_life(shop, seed, request):
    life, project = Life(shop, seed), shop.project

    def stored():
        rows = project.run("history", "--table", "orders", "--json").json
        return {row["partition_date"]: row["num_rows"] for row in rows}

    life.morning("wait")
    assert life.outcome.code == 0
    days, further = stored(), 10 if seed >= QUICK_SEEDS else 1 if request.config.getoption("quick") else 4
    for number, step in enumerate(steps := steps_of(seed, further)):
        so_far, heard = steps[: number + 1], len(shop.webhook.titles)
        getattr(life, step)()
        life.morning(step)

        titles = [title for title in shop.webhook.titles[heard:] if title.startswith("orders")]
        findings = [finding for finding in life.outcome.json["findings"] if finding["table"] == "orders"]
        if life.going_on or step == "outage":
            assert life.statuses["orders"] in ("alert", "error"), so_far
            assert life.outcome.code or life.last <= life.muted_through, so_far
            assert all(any(word in title for word in BAD_NEWS) for title in titles), so_far
        elif life.statuses["orders"] in ("alert", "error"):  # a new type is a finding for a week
            assert {finding["column"] for finding in findings} == {"weight"}, so_far
        left = {
            n for harm in set(HARMS) - life.accepted for n in life.bad[harm] - life.expected_days if n >= life.first
        }
        if left and min(left) > life.last - 30 and not life.accepted:
            assert life.statuses["orders"] not in GREEN, so_far
        if life.revenue_since:
            assert life.statuses["mart"] == "alert", so_far
            assert any(text.startswith("mart") and "revenue" in text for text in shop.webhook.texts), so_far
        assert days.keys() <= (days := stored()).keys(), so_far
        assert all(days.values()), so_far

    project.run("mute", "--table", "orders", "--undo")
    project.alert(life.last)
    for view in incident_views.incidents(project.monitor(), ["orders"]):
        news = [delivery.news for delivery in view.deliveries if delivery.news != "missed"]
        assert view.incident.closed_at
        if news:
            assert (news.count("opened"), news.count("recovered")) == (1, 1)
        if news and "wrong_clock" not in steps:  # they are in the order of the clock
            assert (news[0], news[-1]) == ("opened", "recovered")
