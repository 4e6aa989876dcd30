"""Inputs at the edges of shape and size, for every record: no elements, one element, rank 0 and a high rank.

They come from forcing one of the record's decisions (`catalog/drawing.py`). A record was not written with them in
mind, so an edge is kept only if the reference has an answer to it.
"""

import math
import random
from collections.abc import Iterator, Mapping

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.cases import Structure
from opjury.catalog.drawing import FORCED, HIGH_RANK, NO_SUCH_INPUT
from opjury.catalog.operation import Operation
from opjury.catalog.values import ordinary_case
from opjury.oracles.expectation import Expectation

_LAST_OPTION = 999  # a decision that is too large selects the last option
_RANDOM_BASES = 2
_MAX_ELEMENTS = 1 << 25


def forcing(base: Structure, values: Mapping[int, int]) -> Structure:
    """Force the decisions at these positions to these values."""
    return base.but(choices=tuple(FORCED + values[at] if at in values else was for at, was in enumerate(base.choices)))


def settled(structure: Structure, most: int = _MAX_ELEMENTS) -> Structure | None:
    """Draw a structure again from its choices. Return None if its record cannot make that input, or if its tensors have
    over `most` elements."""
    try:
        drawn = structure.redrawn(structure.choices)
        sizes = [(math.prod(shape), min(shape, default=0), domain.bounds) for shape, domain, _ in drawn.slots]
    except NO_SUCH_INPUT:
        return None
    # An index into an empty axis has no valid value.
    is_possible = all(least >= 0 and not (size and bounds and bounds[0] > bounds[1]) for size, least, bounds in sizes)
    has_operands = drawn.template.get("xs") != []
    return drawn if is_possible and has_operands and sum(size for size, _, _ in sizes) <= most else None


@np.errstate(all="ignore")
def is_answered(structure: Structure) -> bool:
    """Tell whether the record makes ordinary values for a structure, and its reference has an answer to them."""
    try:
        expectation = Expectation(structure.operation, ordinary_case(structure, np.random.default_rng(0)).inputs)
        # A result that is all NaN, as the mean of nothing is, decides no value. But the call should return.
        outputs = enumerate(expectation.values or ())
        return any(not np.all(expectation.undecided(output)) or np.isnan(each).all() for output, each in outputs)
    except NO_SUCH_INPUT:
        return False


def _proposals(operation: Operation, dtype: str) -> Iterator[Structure]:
    """Propose edges of a few plain structures. The likeliest to show a defect come first."""
    first, second = (Structure.drawn(operation, dtype, plain=variant) for variant in (0, 2))
    others = [Structure.drawn(operation, dtype, rng=random.Random(seed)) for seed in range(_RANDOM_BASES)]

    def positions(base: Structure, *kinds: str) -> list[int]:
        return [position for position, kind in base.forcible.items() if kind in kinds]

    def each_forced(base: Structure, value: int, *kinds: str) -> list[Structure]:
        return [forcing(base, {position: value}) for position in positions(base, *kinds)]

    yield from each_forced(first, 0, "length", "size", "rank", "open rank")
    yield forcing(first, dict.fromkeys(positions(first, "length", "size"), 1))
    yield from each_forced(second, HIGH_RANK, "open rank")
    yield from each_forced(second, 0, "length", "size", "rank", "open rank")
    yield from each_forced(first, 1, "length", "size")
    # Every parameter at its last option, such as the largest stride or `k`, on the plain shape and on a small one.
    for base in (first, forcing(first, dict.fromkeys(positions(first, "length", "size"), 1))):
        yield base.but(
            choices=tuple(was if at in first.forcible else _LAST_OPTION for at, was in enumerate(base.choices))
        )
    for base in others:
        yield from each_forced(base, 0, "length", "size")
        yield from each_forced(base, 1, "length", "size")


def edge_structures(operation: Operation, dtype: str) -> Iterator[Structure]:
    """Yield an operation's edges in one dtype. They are the same for every seed."""
    known = {Structure.drawn(operation, dtype, plain=variant).signature for variant in range(3)}
    drawn = filter(None, map(settled, _proposals(operation, dtype)))
    distinct = unique_everseen(drawn, lambda each: each.signature)
    return (each for each in distinct if each.signature not in known and is_answered(each))
