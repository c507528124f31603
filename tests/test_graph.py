"""The walks of a lineage, against answers from listing every path."""

from itertools import pairwise, permutations

from hypothesis import given
from hypothesis import strategies as st

from healthlib.graph import Graph

NAMES = "abcde"
names = st.sampled_from(NAMES)
lineages = st.dictionaries(names, st.lists(names, max_size=3), min_size=3)  # with cycles, and parents not listed


def distance(parents, child, ancestor, stop_at=()):
    """The fewest steps up from the one to the other, or None."""
    for length in range(len(NAMES)):
        for between in permutations(set(NAMES).difference(stop_at), length):
            if all(upper in parents.get(lower, ()) for lower, upper in pairwise([child, *between, ancestor])):
                return length + 1
    return None


def assert_nearest_first(listed, distances):
    assert sorted(listed) == [name for name in NAMES if distances[name]]
    assert listed == sorted(listed, key=distances.get)


@given(lineages, st.sets(names, max_size=2))
def test_above_is_what_a_path_reaches_without_passing_a_stop(parents, stop_at):
    for name in NAMES:
        distances = {other: distance(parents, name, other, stop_at) for other in NAMES}
        assert_nearest_first(Graph(parents).above(name, stop_at), distances)


@given(lineages)
def test_below_is_what_has_a_path_to_it(parents):
    for name in NAMES:
        assert_nearest_first(Graph(parents).below(name), {other: distance(parents, other, name) for other in NAMES})


def test_a_stop_is_listed_and_hides_only_what_has_no_other_path():
    graph = Graph({"mart": ["orders", "users"], "orders": ["raw", "rates"], "users": ["raw"]})
    assert graph.above("mart") == ["orders", "users", "raw", "rates"]
    assert graph.above("mart", stop_at={"orders"}) == ["orders", "users", "raw"]
    assert graph.above("mart", stop_at={"mart"}) == graph.above("mart")


@given(lineages)
def test_a_cycle_is_named_exactly_when_there_is_one(parents):
    cycle = Graph(parents).cycle()
    assert bool(cycle) == any(distance(parents, name, name) for name in NAMES)
    assert cycle[:1] == cycle[-1:]
    assert all(parent in parents[child] for parent, child in pairwise(cycle))


@given(lineages)
def test_the_order_has_every_name_after_its_parents(lineage):
    parents = {child: [parent for parent in above if parent > child] for child, above in lineage.items()}
    graph = Graph(parents)
    order = graph.order()
    assert graph.cycle() == []
    assert sorted(order) == sorted(set(parents).union(*parents.values()))
    assert all(order.index(parent) < order.index(child) for child in parents for parent in parents[child])


def test_a_long_chain_needs_no_deep_stack():
    chain = [f"t{number}" for number in range(5000)]
    graph = Graph({child: [parent] for parent, child in pairwise(chain)})
    assert graph.order() == chain
    assert graph.below(chain[0]) == chain[1:]
    assert graph.above(chain[-1]) == chain[-2::-1]
