"""Covers, for one API, every option of its operation and every pair of parameters, such as a stride with a dilation.

The covering design (`covering.py`) is the same for all APIs and cycles through the dtypes, so an API that takes few
of its structures misses many pairs. These structures fill the gaps, mostly in the operation's first dtype.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import combinations
from typing import Any, TypeVar

from opjury.catalog.cases import Structure
from opjury.catalog.operation import Operation
from opjury.oracles import dtypes

T = TypeVar("T")
_RANDOM_STRUCTURES = 64
_BASES_OF_AN_OPTION = 6  # random structures, beside the canonical ones
_MAX_VALUES = 8  # of one option


def _level(value: Any) -> Any:
    """Reduce a parameter's value to what selects a path in a kernel: a stride of 2 or 3 is only "more than one".
    The last axis and the one before it stay apart, since kernels treat them differently."""
    if isinstance(value, list | tuple) and value and all(isinstance(each, int | float) for each in value):
        return "several", _level(max(value))
    if type(value) in (int, float):
        return value if value in (-2, -1, 0, 1) else "negative" if value < 0 else "other"
    return "several" if type(value) in (list, tuple) else repr(value)


@lru_cache(maxsize=1024)
def features(structure: Structure) -> set[Any]:
    """List a structure's settings, alone and in pairs. Those that the record lists one by one keep their value."""
    listed = structure.operation.params
    settings = {name: repr(value) if name in listed else _level(value) for name, value in structure.parameters.items()}
    settings |= dict.fromkeys(structure.tensor_names, "a tensor")
    settings |= {name: index for name, index in structure.options if name in settings}
    settings |= {"kind of number": dtypes.kind(structure.dtype)} if structure.options else {}
    return {*settings.items(), *map(frozenset, combinations(settings.items(), 2))}


def random_structures(operation: Operation, seed: int, count: int = _RANDOM_STRUCTURES) -> list[Structure]:
    sources = (random.Random(f"pairs {seed}/{number}") for number in range(count))
    return [Structure.drawn(operation, operation.dtypes[0], rng=source) for source in sources]


def _settings(base: Structure) -> list[tuple[str, int]]:
    """List each option that applies to a structure with the index of each of its values."""
    counts = {
        name: len(each(**base.template) if callable(each) else each) for name, each in base.operation.options.items()
    }
    return [(name, index) for name, count in counts.items() for index in range(min(count, _MAX_VALUES))]


def option_structures(operation: Operation, seed: int) -> list[Structure]:
    """List structures with options: each value alone on the plainest, then in pairs, then on other structures."""
    if not operation.options:
        return []
    plain, *others = (Structure.drawn(operation, operation.dtypes[0], plain=variant) for variant in (0, 2, 1))
    others += random_structures(operation, seed, _BASES_OF_AN_OPTION)
    # One dtype of each further kind of number, since an option such as `adjoint` matters only for one.
    by_kind = {dtypes.kind(each): each for each in reversed(operation.dtypes) if each not in dtypes.RARE}
    others[1:1] = [plain.but(dtype=each) for each in by_kind.values() if each != plain.dtype]
    singles = [[base.but(options=(each,)) for each in _settings(base)] for base in (plain, *others)]
    pairs = [plain.but(options=pair) for pair in combinations(_settings(plain), 2) if pair[0][0] != pair[1][0]]
    return [*singles[0], *singles[1], *pairs, *(each for on_base in singles[2:] for each in on_base)]


def adding_features(
    candidates: Iterable[tuple[T, Structure]], tried: Iterable[Structure], takes: Callable[[T], bool]
) -> Iterator[T]:
    """Yield each candidate that an API `takes`, if its structure has a feature that no earlier or `tried` one has."""
    covered: set[Any] = set().union(*map(features, tried))
    for candidate, structure in candidates:
        if (new := features(structure) - covered) and takes(candidate):
            covered |= new
            yield candidate
