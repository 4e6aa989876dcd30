"""Inputs with one long axis, for the operations that reduce, scan or count along it. They are edges (`edges.py`)."""

import math
from collections.abc import Iterator

import numpy as np

from opjury.catalog.cases import Case, Structure
from opjury.catalog.operation import Operation
from opjury.catalog.values import fit
from opjury.generate.edges import forcing, is_answered, settled
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation

# By dtype: a count that a counter of that dtype never reaches, although a float of that dtype holds it exactly.
_PAST_COUNTING = {"bfloat16": 768, "float16": 12_288, "uint8": 768, "int8": 768, "bool": 768}
_PAST_FLOAT32 = 2**24 + 64
# The families whose operations may gather many elements into one.
GATHERING_FAMILIES = ("reduction", "sorting", "indexing", "loss", "metric")
_TRIAL_LENGTH = 768  # on which it is seen what an operation does with a long axis


def lengthened(operation: Operation, dtype: str, length: int) -> Iterator[Structure]:
    """Yield the plain structure with one axis of this length and the others short, for each axis in turn."""
    plain = Structure.drawn(operation, dtype, plain=0)
    lengths = [position for position, kind in plain.forcible.items() if kind == "length"]
    for position in lengths:
        # A few operands may be long, but a record that makes a square of the length is left out.
        long = settled(forcing(plain, dict.fromkeys(lengths, 1) | {position: length}), 4 * length)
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


def _first_filled(structures: Iterator[Structure]) -> Case | None:
    return next(filter(None, map(_filled, structures)), None)


@np.errstate(all="ignore")
def counting_cases(operation: Operation) -> list[Case]:
    """Make inputs of more equal elements than their dtype can count, if the operation's result is short or a count."""
    first, is_of_family = operation.dtypes[0], operation.family in GATHERING_FAMILIES
    trial = _first_filled(filter(is_answered, lengthened(operation, first, _TRIAL_LENGTH))) if is_of_family else None
    outputs = (Expectation(operation, trial.inputs).values or []) if trial else []
    counts = any((each == _TRIAL_LENGTH).any() for each in outputs)
    if not counts and all(each.size * 16 > _TRIAL_LENGTH for each in outputs):
        return []
    lengths = {dtype: length for dtype, length in _PAST_COUNTING.items() if dtype in operation.dtypes}
    cases = [_first_filled(filter(is_answered, lengthened(operation, *each))) for each in lengths.items()]
    if counts and operation.accuracy == "exact":  # a float32 sum may rightly drift at this length
        cases.append(_first_filled(lengthened(operation, first, _PAST_FLOAT32)))
    return list(filter(None, cases))
