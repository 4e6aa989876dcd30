"""Finds the mildest values on which a shrunk case still fails in the same way.

Shrinking prefers round numbers, such as -10 or 1e+20. A maintainer wants to know where the failure starts.
"""

from collections.abc import Callable

import numpy as np

from opjury.catalog.cases import Case
from opjury.catalog.values import make_case
from opjury.oracles import dtypes

_MAX_OPERANDS = 3
_PLAIN_UP_TO = 2  # a magnitude, or its inverse


def _ladder(extreme: float) -> list[float]:
    """List the numbers of one digit that lie between 1 and `extreme`, from the mildest."""
    exponents = range(int(np.log10(extreme)) + 1) if extreme > 1 else range(-1, int(np.log10(extreme)) - 2, -1)
    numbers = (float(f"{digit}e{exponent}") for exponent in exponents for digit in range(1, 10))
    return sorted((each for each in numbers if min(1, extreme) < each < max(1, extreme)), reverse=extreme < 1)


def _limited(case: Case, position: int, limit: float) -> Case:
    """Bring the finite magnitudes of one tensor down to a limit above 1, or up to one below 1."""
    array = case.arrays[position].astype("longdouble")
    beyond = np.isfinite(array) & (array != 0) & ((np.abs(array) > limit) if limit > 1 else (np.abs(array) < limit))
    limited = np.where(beyond, np.copysign(limit, array), array)
    return make_case(case.structure, [*case.arrays[:position], limited, *case.arrays[position + 1 :]])


def _bisected(case: Case, position: int, ladder: list[float], fails: Callable[[Case], bool]) -> Case:
    mildest, low, high = case, 0, len(ladder)
    while low < high:
        middle = (low + high) // 2
        if fails(proposal := _limited(case, position, ladder[middle])):
            mildest, high = proposal, middle
        else:
            low = middle + 1
    return mildest


def _without_negative_zeros(case: Case) -> Case:
    """Put -1 for each -0.0, with which a defect of all negative numbers would look like a curiosity."""
    arrays = [each.copy() for each in case.arrays]
    for part in (
        part for x in arrays if x.dtype.kind in "fc" for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))
    ):
        part[np.signbit(part) & (part == 0)] = -1
    return make_case(case.structure, arrays)


def mildest(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Move the largest and the smallest magnitudes of each real operand towards 1, for as long as the case `fails`."""
    if (plainer := _without_negative_zeros(case)).fingerprint != case.fingerprint and fails(plainer):
        case = plainer
    slots = enumerate(case.structure.slots)
    real = [at for at, (_, domain, dtype) in slots if domain.dtype not in dtypes.ALL and dtype not in dtypes.COMPLEX]
    for position in real[:_MAX_OPERANDS]:
        sizes = np.abs(case.arrays[position].astype("float64"))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        for extreme in (sizes.max(initial=1), sizes.min(initial=1)):
            if not 1 / _PLAIN_UP_TO <= extreme <= _PLAIN_UP_TO:
                case = _bisected(case, position, _ladder(float(extreme)), fails)
    return case
