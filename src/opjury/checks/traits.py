"""The traits of a finding: facts of its example that make a maintainer more or less likely to act on it.
`triage/scoring.py` weighs them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.oracles import dtypes

TYPICAL = "typical input"  # random, ordinary values fail too
IGNORED_OPTION = "ignored option"  # the result is the same without an option that should change it
SELF_CONTRADICTION = "self-contradiction"  # the library is right when it is called in another way
ACCIDENT = "accidental exception"  # one of Python's own, which no check of an input raises
TIE = "tie"  # it needs a kink, or operands that are equal
ILL_CONDITIONED = "ill-conditioned"
DEGENERATE = "degenerate parameter"  # it needs a value at an end of its range, or a range that is one point
NEGATIVE_ZERO = "negative zero"
DISPUTABLE = "disputable"  # nothing that the library promises settles it
LIMITATION = "stated limitation"  # the exception says that something is not supported
EXTREME = "extreme values"
NON_FINITE = "non-finite input"
HALF_PRECISION = "half precision"
RARE_DTYPE = "rare dtype"
LONG = "long input"
SEVERAL_CONDITIONS = "several conditions"  # it needs two or more options or ways of use at once
SMALL_ERROR = "small error"
INTERNAL = "internal API"
DEPRECATED = "deprecated API"
PERIPHERAL = "peripheral API"  # one in a namespace for what is old or unfinished

LONG_FROM = 65  # elements
_EXTREME_FROM = 1e5  # a magnitude, or its inverse
_COMMON_DTYPES = ("float32", "float64", "int32", "int64", "bool")
# An error under the first, or under the second as a share of the right answer, would go unnoticed in a model.
_SMALL_ABSOLUTE, _SMALL_RELATIVE = 1e-4, 1e-3


def holding(conditions: Mapping[str, object]) -> set[str]:
    """Return the traits whose conditions hold."""
    return {trait for trait, holds in conditions.items() if holds}


def of_dtype(dtype: str) -> set[str]:
    if dtype in ("float16", "bfloat16"):
        return {HALF_PRECISION}
    return set() if dtype in _COMMON_DTYPES else {RARE_DTYPE}


def of_tensors(tensors: Iterable[Tensor]) -> set[str]:
    found = set()
    for tensor in tensors:
        sizes = np.abs(tensor.array().astype("complex128" if tensor.dtype in dtypes.COMPLEX else "float64"))
        finite = sizes[np.isfinite(sizes) & (sizes > 0)]
        holds = {
            NON_FINITE: not np.isfinite(sizes).all(),
            EXTREME: ((finite > _EXTREME_FROM) | (finite < 1 / _EXTREME_FROM)).any(),
            LONG: sizes.size >= LONG_FROM,
        }
        found |= holding(holds) | of_dtype(tensor.dtype)
    return found


def of_error(expected: Any, actual: Any) -> set[str]:
    if not all(isinstance(each, float | complex | np.inexact) for each in (expected, actual)):
        return set()
    is_small = abs(actual - expected) < max(_SMALL_ABSOLUTE, _SMALL_RELATIVE * abs(expected))
    return {SMALL_ERROR} if is_small and np.isfinite(expected) else set()
