"""Failed work is tried again in halves."""

from itertools import combinations

import pytest

from healthlib.halving import failing_parts, halves


class Loader:
    """It refuses any group of letters that holds a bad one."""

    def __init__(self, bad):
        self.bad, self.tried, self.loaded = set(bad), [], ""

    def __call__(self, letters):
        self.tried.append(letters)
        if self.bad.intersection(letters):
            raise ValueError(letters)
        self.loaded += letters


def by_position(letters, error):
    return halves(letters)


@pytest.mark.parametrize("letters", ["a", "ab", "abc", "abcdefg"])
def test_whichever_are_at_fault_stand_alone_and_the_rest_are_done_once(letters):
    for count in range(len(letters) + 1):
        for bad in combinations(letters, count):
            load = Loader(bad)
            failures = [(part, str(error)) for part, error in failing_parts(letters, load, ValueError, by_position)]
            assert failures == [(letter, letter) for letter in bad]
            assert load.loaded == "".join(letter for letter in letters if letter not in bad)
            assert len(set(load.tried)) == len(load.tried)


@pytest.mark.parametrize(("bad", "tried"), [("", "abcdefgh"), ("c", "abcdefgh abcd ab cd c d efgh")])
def test_only_what_fails_is_halved(bad, tried):
    load = Loader(bad)
    list(failing_parts("abcdefgh", load, ValueError, by_position))
    assert load.tried == tried.split()


@pytest.mark.parametrize(("letters", "tried"), [("a", []), ("abc", ["a", "bc"])])
def test_what_has_failed_already_is_not_attempted_again(letters, tried):
    load = Loader("a")
    failures = failing_parts(letters, load, ValueError, by_position, ValueError(letters))
    assert [(part, str(error)) for part, error in failures] == [("a", "a")]
    assert load.tried == tried


def test_the_caller_chooses_the_order_and_when_to_stop_halving():
    def last_first_down_to_pairs(letters, error):
        assert str(error) == letters
        return reversed(halves(letters)) if len(letters) > 2 else []

    failures = failing_parts("abcdefgh", Loader("ah"), ValueError, last_first_down_to_pairs)
    assert [part for part, _ in failures] == ["gh", "ab"]


def test_nothing_more_is_attempted_until_a_failure_has_been_dealt_with():
    load = Loader("ad")
    next(failing_parts("abcd", load, ValueError, by_position))
    assert load.tried == ["abcd", "ab", "a"]


def test_another_kind_of_error_goes_up_at_once():
    load = Loader("a")
    with pytest.raises(ValueError, match="abcd"):
        list(failing_parts("abcd", load, KeyError, by_position))
    assert load.tried == ["abcd"]
