"""Long work tells how far it has come: in tables where there are several, and else in queries."""

from itertools import groupby

import duckdb

from healthlib.tasks.add import adding
from healthlib.tasks.add.choices import Choices
from tests.support.project import morning_after, orders


def steps_of(project, pattern):
    with duckdb.connect(project.folder / "shop.duckdb") as database:
        for name in "abc":
            database.from_df(orders([20] * 3)).create(name)
    steps = []
    adding.add(
        str(project.folder / "shop.duckdb"), Choices(table=pattern), project.path, morning_after(2), steps.append
    )
    return steps


def test_each_stage_of_adding_several_tables_counts_them_all(project):
    stages = [list(steps) for _, steps in groupby(steps_of(project, "*"), lambda step: step.doing)]
    assert [[step.done for step in steps] for steps in stages] == [[0, 1, 2, 3]] * 3
    assert str(stages[1][2]) == "Measuring: 2 of 3 tables done"


def test_one_table_counts_its_queries(project):
    assert {(step.doing, step.parts) for step in steps_of(project, "b")} == {("Measuring b", "queries")}
