"""What feeds what: the order of a lineage, its circles, and what lies above or below a name."""

from collections.abc import Container, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

Steps = Mapping[str, Sequence[str]]  # from a name to its neighbours. One that is not listed has none


class Graph:
    def __init__(self, parents: Steps) -> None:
        self._parents = parents
        self._children: dict[str, list[str]] = {}
        for child, names in parents.items():
            for parent in names:
                self._children.setdefault(parent, []).append(child)

    def order(self) -> list[str]:
        """Every name, after all that feed it. There must be no cycle."""
        return list(TopologicalSorter(self._parents).static_order())

    def cycle(self) -> list[str]:
        """Names that each feed the next, with the first again at the end. Empty if there is no cycle."""
        try:
            self.order()
        except CycleError as error:
            return list(error.args[1])
        return []

    def parents(self, name: str) -> Sequence[str]:
        return self._parents.get(name, ())

    def above(self, name: str, stop_at: Container[str] = ()) -> list[str]:
        """What feeds it, nearest first. Those in `stop_at` are listed, but no path goes on through them."""
        return _walk(name, self._parents, stop_at)

    def below(self, name: str) -> list[str]:
        """What it feeds, nearest first."""
        return _walk(name, self._children, ())


def _walk(start: str, steps: Steps, stop_at: Container[str]) -> list[str]:
    reached = list(dict.fromkeys(steps.get(start, ())))
    seen = set(reached)
    for name in reached:  # the list grows as it is read, which keeps the nearest first
        if name in stop_at:
            continue
        for neighbour in steps.get(name, ()):
            if neighbour not in seen:
                seen.add(neighbour)
                reached.append(neighbour)
    return reached
