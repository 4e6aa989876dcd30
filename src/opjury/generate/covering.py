"""Chooses an operation's structures by a covering design: each new one adds the most features not yet tried. A
structure is an input without its tensors' values: its dtype, shapes and parameters. Its signature prints those.

A feature is a parameter's value, a pair of those, the tensors' ranks, or whether an axis is empty or long. Each counts
once alone, and once for each kind of dtype.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations, cycle, islice
from typing import Any

from opjury.catalog.cases import Structure
from opjury.catalog.operation import Operation
from opjury.oracles import dtypes

_TRIES = 8  # random structures, of which the best is chosen
_VECTOR_LENGTH = 16  # an axis this long reaches a kernel's vectorised loop


def _features(structure: Structure) -> set[Any]:
    shapes = structure.shapes
    plain: set[Any] = {(name, repr(value)) for name, value in structure.parameters.items()}
    plain |= set(combinations(sorted(plain), 2))  # parameters go wrong in pairs, such as an axis with keepdims
    plain |= {("rank", repr([len(shape) for shape in shapes])), ("empty", repr(any(0 in shape for shape in shapes)))}
    plain.add(("vectorised", repr(any(length >= _VECTOR_LENGTH for shape in shapes for length in shape))))
    return plain | {(dtypes.kind(structure.dtype), *feature) for feature in plain}


def dtype_order(operation: Operation) -> Iterator[str]:
    """Cycle through the common dtypes. The first comes back often, because it is the one that every library has."""
    first, *others = (dtype for dtype in operation.dtypes if dtype not in dtypes.RARE)
    order = [first]
    for position, dtype in enumerate(others, 1):
        order += [dtype, first] if position % 4 == 0 else [dtype]
    return cycle(order)


def covering(operation: Operation, wanted: Sequence[str], key: str) -> list[Structure]:
    """Choose one structure for each dtype in `wanted`, unless the operation has no new one to offer.

    The draws follow from `key` and not from the operation. So related operations get the same shapes, and a library
    that compiles each primitive for each shape does that once for all of them.
    """
    covered: set[Any] = set()
    chosen: dict[str, Structure] = {}
    for position, dtype in enumerate(wanted):
        sources = (random.Random(f"{key}/{position}/{attempt}") for attempt in range(_TRIES))
        drawn = (Structure.drawn(operation, dtype, rng=source) for source in sources)
        fresh = [structure for structure in drawn if structure.signature not in chosen]
        if fresh:
            best = max(fresh, key=lambda structure: len(_features(structure) - covered))
            covered |= _features(best)
            chosen[best.signature] = best
    return list(chosen.values())


def structures(operation: Operation, seed: int, count: int) -> list[Structure]:
    """Return the plainest structure, then the design. A larger `count` only adds to the list, so that the sweeps, the
    search and a compiler's cache all share its start."""
    plain = Structure.drawn(operation, operation.dtypes[0], plain=0)
    wanted = list(islice(dtype_order(operation), 1, count))
    designed = covering(operation, wanted, f"design {seed}")
    return [plain, *(structure for structure in designed if structure.signature != plain.signature)]
