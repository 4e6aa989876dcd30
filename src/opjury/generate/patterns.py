"""Patterns, which every operation gets: each turns ordinary values into a kind of input that kernels get wrong."""

from collections.abc import Callable

import numpy as np

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import Domain
from opjury.catalog.values import boundary_values, log_uniform, make_case, ordinary, ordinary_case
from opjury.oracles import dtypes

# Takes ordinary values, which it may overwrite, with their domain and dtype.
Pattern = Callable[[np.ndarray, Domain, str, np.random.Generator], np.ndarray]


def _whole_numbers(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Round to small whole numbers, which gives ties, zeros, kinks and singular matrices."""
    return np.round(values.astype(dtypes.wider(dtype)) / 2)


def _one(value: float, position: int | None = None) -> Pattern:
    def place(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
        values.flat[rng.integers(values.size) if position is None else position] = value
        return values

    return place


def _row_of(value: float) -> Pattern:
    def fill(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
        values[(0,) * max(0, values.ndim - 1) if rng.integers(2) else ...] = value
        return values

    return fill


def _boundaries(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
    pool = boundary_values(dtype, domain.edges)
    values.flat[rng.integers(values.size, size=1 + values.size // 8)] = rng.choice(pool, 1 + values.size // 8)
    return values


def _scaled(factor: float, offset: float = 0) -> Pattern:
    return lambda values, domain, dtype, rng: values.astype(dtypes.wider(dtype)) * factor + offset


def _spread(reach: float) -> Pattern:
    return lambda values, domain, dtype, rng: log_uniform(rng, values.shape, dtype, reach)


def _constant(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
    return np.full_like(values, values.flat[0])


def _repeated_row(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Make the last row equal to the first, so that a square matrix is singular although none of its elements is
    zero."""
    values = np.round(values.astype(dtypes.wider(dtype)) * 2) / 2 + 0.25
    rows = np.atleast_2d(values) if values.ndim != 1 else values[:, None]
    rows[..., -1, :] = rows[..., 0, :]
    return values


def _close_extremes(values: np.ndarray, domain: Domain, dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Make large integers that differ only in their low bits, which a detour through floating point may lose: in
    float64, 2**60 + 1 is 2**60."""
    return values.astype("longdouble") + (dtypes.integer_range(dtype)[1] >> 3)


_ALL_OPERANDS, _ONE_OPERAND = True, False  # which of them a pattern changes
_FOR_INEXACT: list[tuple[Pattern, bool]] = [
    (_whole_numbers, _ALL_OPERANDS),
    (_one(np.nan), _ONE_OPERAND),
    (_one(np.inf), _ONE_OPERAND),
    (_boundaries, _ONE_OPERAND),
    (_one(-np.inf), _ONE_OPERAND),
    (_one(np.nan, 0), _ONE_OPERAND),
    (_one(np.nan, -1), _ONE_OPERAND),
    (_row_of(-np.inf), _ONE_OPERAND),
    (_row_of(0), _ONE_OPERAND),
    (_constant, _ALL_OPERANDS),
    (_scaled(100), _ONE_OPERAND),  # exp overflows, and so does a square in float16
    (_scaled(1e-4), _ONE_OPERAND),  # hidden epsilons show
    (_scaled(1, 1000), _ALL_OPERANDS),  # differences cancel
    (_spread(1), _ONE_OPERAND),
]
_FOR_INTEGERS: list[tuple[Pattern, bool]] = [
    (_whole_numbers, _ALL_OPERANDS),
    (_boundaries, _ONE_OPERAND),
    (_close_extremes, _ALL_OPERANDS),
    (_spread(0.4), _ALL_OPERANDS),
    (_spread(1), _ONE_OPERAND),
]
FOR_DERIVATIVES: list[tuple[Pattern, bool]] = [
    (_whole_numbers, _ALL_OPERANDS),
    (_one(0), _ONE_OPERAND),
    (_row_of(0), _ONE_OPERAND),
    (_constant, _ALL_OPERANDS),
    (_repeated_row, _ALL_OPERANDS),
    (_scaled(100), _ONE_OPERAND),
]


def with_extreme_indices(case: Case) -> list[Case]:
    """Make all indices the first, all the last, and then all but one the first, which leaves the widest gap."""
    limits = [
        domain.bounds if domain.dtype in dtypes.INTEGERS and array.size else None
        for array, (_, domain, _) in zip(case.arrays, case.structure.slots, strict=True)
    ]

    def with_last(count: Callable[[int], int]) -> Case:
        arrays = [
            np.where(np.arange(a.size).reshape(a.shape) < a.size - count(a.size), *ends) if ends else a
            for a, ends in zip(case.arrays, limits, strict=True)
        ]
        return make_case(case.structure, arrays)

    return [with_last(count) for count in (lambda _: 0, lambda size: size, lambda _: 1)] if any(limits) else []


def patterned_cases(
    structure: Structure,
    rng: np.random.Generator,
    most: int | None = None,
    patterns: list[tuple[Pattern, bool]] | None = None,
) -> list[Case]:
    """Make inputs of one dtype and shape: an ordinary one, then one for each pattern, or for the first `most`, and
    then those with extreme indices."""
    cases = [first := ordinary_case(structure, rng)]
    numeric = [
        i for i, (shape, domain, _) in enumerate(structure.slots) if domain.dtype not in dtypes.ALL and 0 not in shape
    ]
    if not numeric:
        others = [ordinary_case(structure, rng) for _ in range(3 if structure.slots else 0)]
        return [*cases, *others, *with_extreme_indices(first)]
    patterns = patterns or (_FOR_INEXACT if structure.dtype in dtypes.INEXACT else _FOR_INTEGERS)
    for pattern, everywhere in patterns[:most]:
        arrays = [ordinary(rng, *slot) for slot in structure.slots]
        # The first operand is the data, and the others are often only weights.
        for position in numeric if everywhere else [numeric[0] if rng.integers(2) else rng.choice(numeric)]:
            _, domain, dtype = structure.slots[position]
            arrays[position] = pattern(arrays[position], domain, dtype, rng)
        cases.append(make_case(structure, arrays))
    return [*cases, *with_extreme_indices(first)]
