"""Tells whether a maintainer could fairly dispute a wrong result, since nothing that the library promises settles it.
Such a finding is still a defect, with the verdict `inaccurate`."""

import numpy as np

from opjury.calls import Tensor
from opjury.checks.cases.degeneracy import has_empty_range, has_repeated_indices
from opjury.checks.cases.observation import CaseObservation
from opjury.oracles import dtypes
from opjury.oracles.expectation import largest_finite

_CANCELLATION = 1e-3  # the absolute error that a derivative's terms may leave near zero


def _is_largest_for_infinity(seen: CaseObservation) -> bool:
    """Tell whether an infinity has become the largest finite number, although no operand is that."""
    failure, near_largest = seen.failure, 0.99 * dtypes.precision("float32").max
    if (failure.symptom, failure.trigger) != ("finite", "infinity") or not np.isinf(failure.expected):
        return False
    return bool(max(map(largest_finite, seen.expectation.operands)) < near_largest < abs(failure.actual))


def _has_subnormals(seen: CaseObservation) -> bool:
    dtype = seen.case.structure.dtype
    tiny = dtypes.precision(dtype).tiny if dtype in dtypes.WIDE_FLOATS else 0
    return any(((each != 0) & (np.abs(each) < tiny)).any() for each in seen.expectation.operands)


def _has_undocumented_dtype(seen: CaseObservation) -> bool:
    dtype = seen.case.structure.dtype
    names = (name for name, each in seen.arguments.items() if isinstance(each, Tensor) and each.dtype == dtype)
    return any(listed and dtype not in listed for listed in map(seen.check.documentation.dtypes_of, names))


def doubt(seen: CaseObservation) -> str:
    """Give the reason for a dispute as the end of a sentence, or return "" if there is none."""
    failure, spec = seen.failure, seen.expectation.spec
    is_index = failure.symptom == "value" and seen.result_dtype in dtypes.INTEGERS
    if failure.trigger == "nan" and spec.accuracy == "exact" and (failure.symptom == "finite" or is_index):
        return "a comparison may also pass over a NaN, as C's fmax does"
    if _is_largest_for_infinity(seen):
        return "many kernels let the largest finite number stand for infinity"
    if seen.case.structure.dtype in dtypes.COMPLEX and failure.trigger in ("nan", "infinity"):
        return "no library promises anything of complex numbers that are not finite"
    if not seen.is_typical and _has_subnormals(seen):
        return "it needs a subnormal number"
    if has_empty_range(seen.case):
        return "the range is a single point"
    if seen.derivative and failure.symptom == "value" and spec.accuracy == "exact" and has_repeated_indices(seen.case):
        return "an index is repeated, so that one write hides another"
    if seen.derivative and failure.trigger == "small" and abs(failure.actual - failure.expected) < _CANCELLATION:
        return "the error is small, and comes of terms that cancel near zero"
    return "its documentation does not list this dtype" if _has_undocumented_dtype(seen) else ""
