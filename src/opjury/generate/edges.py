"""Inputs at the edges of shape and size, for every record: no elements, one element, rank 0, a high rank, and more
elements than a dtype can count.

They come from forcing one of the record's decisions (`catalog/drawing.py`). A record was not written with them in
mind, so an edge is kept only if the reference has an answer to it.
"""

import math
import random
from collections.abc import Iterator, Mapping

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import FORCED, HIGH_RANK, NO_SUCH_INPUT
from opjury.catalog.operation import Operation
from opjury.catalog.values import fit, ordinary_case
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation

_LAST_OPTION = 999  # a decision that is too large selects the last option
_RANDOM_BASES = 2
_MAX_ELEMENTS = 1 << 25
# By dtype: a count that a counter of that dtype never reaches, although a float of that dtype holds it exactly.
_PAST_COUNTING = {"bfloat16": 768, "float16": 12_288, "uint8": 768, "int8": 768, "bool": 768}
_PAST_FLOAT32 = 2**24 + 64
# The families whose operations may gather many elements into one.
GATHERING_FAMILIES = ("reduction", "sorting", "indexing", "loss", "metric")


def _forcing(base: Structure, values: Mapping[int, int]) -> Structure:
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
        return any(
            not np.all(expectation.undecided(n)) or not each.size or _is_nan(each)
            for n, each in enumerate(expectation.values or ())
        )
    except NO_SUCH_INPUT:
        return False


def _is_nan(values: np.ndarray) -> bool:
    """Tell whether a result is all NaN, as the mean of nothing is. That decides no value, but a call should return."""
    return bool(np.isnan(values).all())


def _proposals(operation: Operation, dtype: str) -> Iterator[Structure]:
    """Propose edges of a few plain structures. The likeliest to show a defect come first."""
    first, second = (Structure.drawn(operation, dtype, plain=variant) for variant in (0, 2))
    others = [Structure.drawn(operation, dtype, rng=random.Random(seed)) for seed in range(_RANDOM_BASES)]

    def positions(base: Structure, *kinds: str) -> list[int]:
        return [position for position, kind in base.forcible.items() if kind in kinds]

    def each_forced(base: Structure, value: int, *kinds: str) -> list[Structure]:
        return [_forcing(base, {position: value}) for position in positions(base, *kinds)]

    yield from each_forced(first, 0, "length", "size", "rank", "open rank")
    yield _forcing(first, dict.fromkeys(positions(first, "length", "size"), 1))
    yield from each_forced(second, HIGH_RANK, "open rank")
    yield from each_forced(second, 0, "length", "size", "rank", "open rank")
    yield from each_forced(first, 1, "length", "size")
    # Every parameter at its last option, such as the largest stride or `k`, on the plain shape and on a small one.
    for base in (first, _forcing(first, dict.fromkeys(positions(first, "length", "size"), 1))):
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


def lengthened(operation: Operation, dtype: str, length: int) -> Iterator[Structure]:
    """Yield the plain structure with one axis of this length and the others short, for each axis in turn."""
    plain = Structure.drawn(operation, dtype, plain=0)
    lengths = [position for position, kind in plain.forcible.items() if kind == "length"]
    for position in lengths:
        # A few operands may be long, but a record that makes a square of the length is left out.
        long = settled(_forcing(plain, dict.fromkeys(lengths, 1) | {position: length}), 4 * length)
        if long and any(length in shape for shape in long.shapes):
            yield long


def _filled(structure: Structure) -> Case | None:
    """Make a case whose tensors each hold one value, so that a script can print it. None if the record has no such."""
    arrays = []
    for shape, domain, dtype in structure.slots:
        is_small = math.prod(shape) <= max(_PAST_COUNTING.values())
        if domain.repair and not is_small:
            return None
        values = fit(np.full(shape if is_small else (), 0 if domain.dtype in dtypes.INTEGERS else 1.0), domain, dtype)
        arrays.append(values if is_small else np.broadcast_to(values, shape))
    return Case(structure, tuple(arrays))


def _gathers(case: Case, length: int) -> bool:
    """Tell whether a long case has an answer that depends on a count: one with a short output, or that holds it."""
    values = Expectation(case.structure.operation, case.inputs).values or []
    return any(each.size * 16 <= length or (each == length).any() for each in values)


@np.errstate(all="ignore")
def counting_cases(operation: Operation) -> list[Case]:
    """Make inputs of more equal elements than their dtype can count, for what reduces, scans or counts them."""

    def first_long(dtype: str, length: int) -> Case | None:
        cases = (
            _filled(each)
            for each in lengthened(operation, dtype, length)
            if length == _PAST_FLOAT32 or is_answered(each)
        )
        return next(filter(None, cases), None)

    plain = first_long(operation.dtypes[0], 768) if operation.family in GATHERING_FAMILIES else None
    if plain is None or not _gathers(plain, 768):
        return []
    cases = [first_long(dtype, length) for dtype, length in _PAST_COUNTING.items() if dtype in operation.dtypes]
    # A float32 sum may rightly drift at this length, so only what is exact and gives the count itself is tried.
    if operation.accuracy == "exact" and any(
        (each == 768).any() for each in Expectation(operation, plain.inputs).values or ()
    ):
        cases.append(first_long(operation.dtypes[0], _PAST_FLOAT32))
    return list(filter(None, cases))
