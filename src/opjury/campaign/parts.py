"""Divides a stage's work among its jobs. Each job works out the whole division, and keeps its own part."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from scipy.cluster.hierarchy import DisjointSet

T = TypeVar("T")


class Part(NamedTuple):
    """One of the jobs that share a stage. They are numbered from 1."""

    number: int
    total: int

    def of(self, items: Iterable[T], cost: Callable[[T], float] = lambda _: 1) -> list[T]:
        """Pick this part's items, in their order. The costliest are dealt first, each to the part that has least."""
        listed = list(items)
        costs = list(map(cost, listed))
        loads, own = [0.0] * self.total, []
        for index in sorted(range(len(listed)), key=lambda each: -costs[each]):
            lightest = loads.index(min(loads))
            loads[lightest] += costs[index]
            if lightest == self.number - 1:
                own.append(index)
        return [listed[index] for index in sorted(own)]

    def of_linked(
        self, items: Sequence[T], keys_of: Callable[[T], Sequence[str]], cost: Callable[[T], float] = lambda _: 1
    ) -> list[T]:
        """Pick this part's items so that those which share a key stay in one part."""
        groups = self.of(linked(items, keys_of), lambda group: sum(map(cost, group)))
        return [item for group in groups for item in group]


def linked(items: Sequence[T], keys_of: Callable[[T], Sequence[str]]) -> list[list[T]]:
    """Group the items that share a key, directly or through others. The groups are in the order of their first keys,
    whatever the order of the items."""
    keys, sets = list(map(keys_of, items)), DisjointSet()
    for first, *others in keys:
        for key in (first, *others):
            sets.add(key)
            sets.merge(first, key)
    groups: dict[str, list[T]] = {}
    for item, (first, *_) in zip(items, keys, strict=True):
        groups.setdefault(sets[first], []).append(item)
    return [groups[root] for root in sorted(groups, key=lambda root: min(sets.subset(root)))]
