"""A day that is measured again adds what has changed, and can be read as it was at any time."""

from datetime import datetime

from healthlib.model.profiles import DayProfile
from tests.support.project import day, morning_after, orders


def measure(project, frame, number):
    """The rows of measurements that the run added, by day and column."""

    def stored():
        return {(row.day, row.key) for row in project.monitor().history.store.read(["measurements"], None, None)}

    project.watch(frame)
    before = stored()
    assert project.run("profile", "--now", morning_after(number)).code == 0
    assert stored() >= before
    return {(when, key.rpartition("/")[2]) for when, key in stored() - before}


def test_only_what_has_changed_is_added_and_the_past_can_be_read(project):
    frame = orders([20] * 4)
    measure(project, frame[:60], 2)
    assert measure(project, frame[:60].sample(frac=1, random_state=0), 2) == set()
    dearer = frame.assign(amount=frame["amount"].mask(frame["day"] == day(1), frame["amount"] + 1))
    assert measure(project, dearer, 3) == {(day(1), "amount"), *((day(3), name) for name in frame)}

    profile = project.monitor().history.get(DayProfile)[1]
    largest = [
        float(next(column.max for column in profile.as_of(moment).columns if column.name == "amount"))
        for moment in (datetime.fromisoformat(morning_after(number)) for number in (0, 2, 3))
    ]
    assert largest == [frame["amount"][20:40].max()] * 2 + [dearer["amount"][20:40].max()]
    assert [column.name for column in profile.columns] == list(frame)


def test_a_day_that_changes_on_every_run_keeps_its_first_version_at_each_age(project):
    frame = orders([40])[["day", "amount"]]
    for rows, now in ((10, "03T01"), (15, "03T02"), (20, "03T03"), (25, "04T01"), (30, "04T02"), (35, "05T01")):
        project.watch(frame[:rows])
        project.run("profile", "--now", f"2026-03-{now}:00")
    assert [version.row_count for version in project.monitor().history.get(DayProfile)[0].versions] == [10, 25, 35]
