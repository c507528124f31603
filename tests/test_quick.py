"""The shortcuts of `make test` hide nothing."""

from tests.support import slow
from tests.support.project import Project
from tests.support.shop import Shop

WHAT_OK_MEANS = {"test_harm.py", "test_late_data.py", "test_whole_table.py", "test_lifetimes.py"}


def test_the_slow_list_names_tests_that_exist_and_none_of_what_ok_means():
    listed = slow.quick_cases()
    assert [name for file, name in listed if f"def {name}(" not in file.read_text(encoding="utf-8")] == []
    assert WHAT_OK_MEANS.isdisjoint(file.name for file, _ in listed)


def test_a_copied_history_goes_on_as_the_run_would_have(tmp_path, capsys, webhook):
    runs, seen = [], []

    class Counting(Project):
        def alert(self, number, *arguments):
            runs.append((self.folder.name, number))
            return super().alert(number, *arguments)

    for name in ("made", "copied"):
        (tmp_path / name).mkdir()
        shop = Shop(Counting(tmp_path / name, capsys, may_copy=True), webhook)
        shop.configure('owner = "only this test"')
        codes = [shop.morning(20), shop.morning(21, nulls=[21])]
        seen.append((codes, shop.stored(), shop.titles))
        webhook.requests.clear()
        webhook.accepted.clear()
    assert runs == [("made", 20), ("made", 21), ("copied", 21)]
    assert seen[0] == seen[1]
    assert (seen[0][0], seen[0][2]) == ([0, 1], ["is unwell"])
