"""Decides whether one statement may be part of a program: on these values, its answer must be beyond dispute.

So nothing that a compiler is free to change can happen in a program: no undefined operation, no overflow or pole, and
no NaN that the program makes itself.
"""

import numpy as np

from opjury.calls.model import dtype_name
from opjury.catalog.cases import Case
from opjury.catalog.values import fit
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import right_elements
from opjury.oracles.tolerance import identical
from opjury.oracles.wrapping import wrap

MAX_ELEMENTS = 2500
# A compiler may reorder arithmetic, and so overflow elsewhere than eager code. Values stay far from that.
_LARGEST = 1e6
# These only add and multiply. So integers wrap alike in any order, and small whole numbers give exact results.
RING = frozenset(
    [
        "add",
        "subtract",
        "multiply",
        "negative",
        "square",
        "sum",
        "prod",
        "cumsum",
        "cumprod",
        "matmul",
        "bias_add",
        "add_n",
        "diff",
        "branch",
        "loop",
        "cast",
    ]
)


class Rejected(Exception):
    """A statement cannot be added. The text says why, in a few words that many statements share."""


def _lies_in_domain(case: Case) -> bool:
    for array, (_, domain, _) in zip(case.arrays, case.structure.slots, strict=True):
        dtype = dtype_name(array.dtype)
        if domain.dtype in dtypes.ALL and dtypes.kind(domain.dtype) != dtypes.kind(dtype):
            return False
        if (domain.bounds or domain.repair) and not identical(fit(array, domain, dtype), array).all():
            return False
    return True


def decided_answer(case: Case) -> Expectation:
    """Work out a statement's right answer, or raise `Rejected` if it has none that is beyond dispute."""
    if not _lies_in_domain(case):
        raise Rejected("outside the operation's domain")
    expectation = Expectation(case.structure.operation, case.inputs)
    if not expectation.values or not expectation.decides_everything:
        raise Rejected("the reference does not decide it")
    for values in expectation.values:
        if not 0 < values.size <= MAX_ELEMENTS:
            raise Rejected("the result is empty or too large")
        is_own = ~np.isfinite(values) & ~expectation.touches(lambda x: ~np.isfinite(x))
        if is_own.any() or (np.isnan(values) & ~expectation.touches(np.isnan)).any():
            raise Rejected("it makes a NaN or an infinity")
    return expectation


def as_integers(values: np.ndarray, dtype: str) -> np.ndarray:
    """Convert a reference's whole numbers to an integer or boolean dtype, wrapping those that do not fit."""
    return np.asarray(values != 0 if dtype == "bool" else wrap(values, dtype).astype(dtype))


def require_right(expectation: Expectation, arrays: list[np.ndarray]) -> None:
    """Raise `Rejected` unless these are the reference's outputs, and of a safe size."""
    assert expectation.values is not None
    names = tuple(dtype_name(each.dtype) for each in arrays)
    wraps = expectation.spec.name in RING and expectation.inputs.dtype not in dtypes.INEXACT
    for output, (array, expected, dtype) in enumerate(zip(arrays, expectation.values, names, strict=True)):
        if array.shape != expected.shape:
            is_right = False
        elif dtype in dtypes.INEXACT:
            is_right = bool(right_elements(expectation, Answer(tuple(arrays), names), output).all())
            size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            if size > min(_LARGEST, dtypes.precision(dtype).max ** 0.5):
                raise Rejected("the result is near overflow")
        else:
            is_right = bool((array == (as_integers(expected, dtype) if wraps else expected)).all())
        if not is_right:
            raise Rejected("its eager answer is not the reference's")
