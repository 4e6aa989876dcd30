"""Tells whether a case's values are degenerate: tied, singular, or at an end of a distribution's range."""

import numpy as np

from opjury.catalog.cases import Case
from opjury.checks import traits
from opjury.oracles import dtypes

# A condition number that, times the dtype's eps, exceeds this leaves an answer three digits at most.
_ILL_FROM = 1e-3
_ENDS = (("min", "max"), ("low", "high"))


def condition_number(case: Case) -> float:
    """Return the condition number of a linear-algebra case's first operand (the worst in a batch) if it is too large
    for the dtype, and otherwise 0. That of a singular matrix is infinite."""
    structure, found = case.structure, 0.0
    if structure.operation.category != "linalg" or structure.dtype not in dtypes.INEXACT:
        return 0
    matrix = next(case.inputs.arrays(), np.zeros(0)).astype("complex128")
    if matrix.ndim >= 2 and matrix.size and np.isfinite(matrix).all():
        values = np.linalg.svd(matrix, compute_uv=False)
        # Rounding leaves the last singular value of a singular matrix near 1e-16, and not at 0.
        is_singular = (values[..., -1] <= 1e-15 * values[..., 0]).any()
        found = np.inf if is_singular else float((values[..., 0] / values[..., -1]).max())
    return found if found * dtypes.precision(structure.dtype).eps > _ILL_FROM else 0


def _has_equal_operands(case: Case) -> bool:
    operands = [each for each in case.inputs.arrays() if each.size]
    firsts = [each.flat[0] for each in operands if (each == each.flat[0]).all()]
    return case.structure.operation.elementwise and len(set(firsts)) < len(firsts)


def _is_at_an_end(case: Case) -> bool:
    operands = zip(case.arrays, case.structure.slots, strict=True)
    is_distribution = case.structure.operation.category == "distribution"
    return is_distribution and any(np.isin(array, domain.edges).any() for array, (_, domain, _) in operands)


def has_empty_range(case: Case) -> bool:
    """Tell whether two parameters that span a range, such as a histogram's, are equal."""
    given = case.structure.parameters
    pairs = [given.get("range"), *([given[low], given[high]] for low, high in _ENDS if {low, high} <= given.keys())]
    ends = (pair for pair in pairs if isinstance(pair, list | tuple) and len(pair) == 2)
    return any(isinstance(low, int | float) and low == high for low, high in ends)


def has_repeated_indices(case: Case) -> bool:
    named = zip(case.structure.slot_names, case.arrays, strict=True)
    rows = [each.reshape(len(each), -1) for name, each in named if name == "indices" and each.ndim and each.size]
    flat = np.concatenate([[], *rows], axis=None)
    return len(np.unique(rows[0], axis=0)) < len(rows[0]) if len(rows) == 1 else len(set(flat)) < len(flat)


def _has_negative_zero(case: Case) -> bool:
    floats = (each.astype("float64") for each in case.inputs.arrays() if case.structure.dtype in dtypes.FLOATS)
    return any((np.signbit(each) & (each == 0)).any() for each in floats)


def degeneracies(case: Case) -> set[str]:
    """Name the ways in which a case is degenerate, as traits."""
    holds = {
        traits.TIE: _has_equal_operands(case),
        traits.ILL_CONDITIONED: condition_number(case) > 0,
        traits.NEGATIVE_ZERO: _has_negative_zero(case),
        traits.DEGENERATE: _is_at_an_end(case),
    }
    return traits.holding(holds)
