"""The values that fill tensors: ordinary, boundary, non-finite and log-uniform, for any dtype and domain. A case is one
input to an operation, and its structure is all of it but these values.

A `Domain` (`drawing.py`) gives a tensor's ordinary range, the edges worth trying, and what makes values valid.
"""

import math
import random
import zlib
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from opjury.calls.model import dtype_name
from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import Domain
from opjury.catalog.operation import Operation
from opjury.oracles import dtypes
from opjury.oracles.failures import trigger_levels

Keep = Literal["first", "last", "oddest"]


class Randomness:
    """Generators that derive from the seed, the operation and a purpose alone, so no job's draws affect another's."""

    def __init__(self, seed: int, operation: Operation, purpose: str) -> None:
        key = zlib.crc32(f"{operation.name}/{purpose}".encode())
        self.arrays = np.random.default_rng([seed, key])
        self.scalars = random.Random(seed << 32 | key)  # several times quicker for a single number


def _cast(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype_name(values.dtype) == dtype:
        return values
    if dtype not in dtypes.COMPLEX:
        values = values.real
    if dtype not in dtypes.INEXACT:
        wide = np.nan_to_num(values.astype("longdouble"))
        low, high = map(np.longdouble, dtypes.integer_range(dtype))
        values = np.asarray(np.clip(np.rint(wide), low, high))
    return values.astype("float64").astype(dtype) if dtype == "bfloat16" else values.astype(dtype)


def fit(values: np.ndarray, domain: Domain, dtype: str) -> np.ndarray:
    """Return the nearest tensor of that dtype that is valid in the domain. The result may be `values` itself."""
    if domain.bounds is None and domain.repair is None:
        return _cast(values, dtype)
    wide = _cast(values, dtype).astype("complex128" if dtype in dtypes.COMPLEX else "float64")
    if domain.bounds is not None:
        low, high = _bounds_in(domain.bounds, dtype)
        for part in (wide.real, wide.imag) if dtype in dtypes.COMPLEX else (wide,):
            part[...] = np.clip(np.where(np.isnan(part), domain.high, part), low, high)
    return _cast(np.asarray(domain.repair(wide)) if domain.repair else wide, dtype)


@lru_cache(maxsize=4096)
def _bounds_in(bounds: tuple[float, float], dtype: str) -> tuple[float, float]:
    """Round bounds inwards to the dtype, so that casting cannot carry a value over them."""
    if dtype not in dtypes.INEXACT:
        return float(np.ceil(bounds[0])), float(np.floor(bounds[1]))
    ends = np.array(bounds, "float64").astype(dtypes.real_of(dtype))
    # The ends that rounding has moved outwards, or to an infinity. The signs turn both comparisons the same way.
    outside = (ends.astype("float64") * [-1, 1] > np.multiply(bounds, [-1, 1])) | np.isinf(ends)
    low, high = np.where(outside, np.nextafter(ends, ends[::-1]), ends).astype("float64")
    return low, high


def ordinary(rng: np.random.Generator, shape: tuple[int, ...], domain: Domain, dtype: str) -> np.ndarray:
    """Draw values uniformly from the domain's ordinary range."""
    if dtype in dtypes.INEXACT:
        values: Any = rng.uniform(domain.low, domain.high, shape)
        if dtype in dtypes.COMPLEX:
            values = values + 1j * rng.uniform(domain.low, domain.high, shape)
        return np.asarray(values).astype(dtype)
    least, most = dtypes.integer_range(dtype)
    low = min(max(math.ceil(domain.low), least), most)
    high = max(low, min(math.floor(domain.high), most))
    return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(dtype)


def log_uniform(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, reach: float = 1) -> np.ndarray:
    """Draw values of both signs, with exponents spread evenly over the share `reach` of the dtype's range."""
    if dtype in dtypes.COMPLEX:
        values = np.empty(shape, dtype)
        values.real, values.imag = (log_uniform(rng, shape, dtypes.real_of(dtype), reach) for _ in range(2))
        return values
    signs = rng.integers(2, size=shape) * 2.0 - 1
    if dtype in dtypes.FLOATS:
        info = dtypes.precision(dtype)
        exponents = rng.uniform(math.log2(info.tiny), math.log2(info.max) - 0.01, shape)
        return _cast(np.asarray(signs * np.exp2(exponents * reach)), dtype)
    low, high = dtypes.integer_range(dtype)
    magnitudes = np.exp2(rng.uniform(0, math.log2(high) * reach, shape)).astype("longdouble")
    return _cast(np.asarray((signs if low else 1) * (magnitudes + rng.integers(-1, 2, shape))), dtype)


def _float_boundaries(dtype: str, edges: tuple[float, ...]) -> np.ndarray:
    info = dtypes.precision(dtype)
    points = np.array([1, -1, 0.5, -0.5, 2, -2, *edges], "float64").astype(dtype)
    neighbours = [np.nextafter(points, np.array(side, dtype)) for side in (-np.inf, np.inf)]
    # Where exp, a square or a sum leaves the range, and where floats stop having fractions or odd values.
    overflow = math.log(info.max)
    magnitudes = [1.5, 2.5, 3, 4, 10, 100, math.pi / 2, math.pi, overflow - 0.5, overflow + 0.5, 2 * overflow]
    magnitudes += [info.eps, info.eps**0.5, 1 / info.eps, 2 / info.eps + 2, 2.0**31, 2.0**63]
    magnitudes += [info.tiny, info.tiny / 4, info.tiny**0.5 / 4, info.max**0.5 * 2, info.max / 1.5, info.max]
    signed = np.array([0.0, -0.0, *(sign * m for m in magnitudes if m <= info.max for sign in (1, -1))])
    return np.concatenate([points, signed.astype(dtype), *neighbours])


def _distinct(values: np.ndarray) -> np.ndarray:
    """Drop repeats, keeping the order. Values are compared by their bytes, so 0.0 and -0.0 both stay."""
    first = {value.tobytes(): value for value in values[::-1]}
    return np.array([first[key] for key in dict.fromkeys(value.tobytes() for value in values)], values.dtype)


def _complex_grid(real: np.ndarray, imaginary: np.ndarray, dtype: str) -> np.ndarray:
    grid = np.empty((len(real), len(imaginary)), dtype)
    grid.real, grid.imag = real[:, None], imaginary
    return grid.ravel()


@lru_cache(maxsize=4096)
def boundary_values(dtype: str, edges: tuple[float, ...]) -> np.ndarray:
    """Return finite values at the limits of the dtype, and on and beside the domain's edges."""
    if dtype in dtypes.FLOATS:
        return _distinct(_float_boundaries(dtype, edges))
    if dtype in dtypes.COMPLEX:
        info = dtypes.precision(dtype)
        parts = np.array([0, 1, -1, 0.5, -2, info.eps, 30, -30, math.log(info.max) + 0.5, info.max**0.5 * 2])
        return _complex_grid(parts, parts, dtype)
    low, high = dtypes.integer_range(dtype)
    # Past 2**24 and 2**53, an integer does not survive float32 and float64.
    magnitudes = [0, 1, 2, 3, 7, 100, 2**11 + 1, 2**24, 2**24 + 1, 2**31, 2**53, 2**53 + 1]
    magnitudes += [high // 2 + 1, high - 1, high]
    wanted = [*(sign * m for m in magnitudes for sign in (1, -1)), low, *map(int, edges)]
    return np.array([value for value in dict.fromkeys(wanted) if low <= value <= high], dtype)


@lru_cache(maxsize=32)
def nonfinite_values(dtype: str) -> np.ndarray:
    values = np.array([np.nan, np.inf, -np.inf])
    if dtype in dtypes.COMPLEX:
        finite = np.array([0.0, 1.0])
        return np.concatenate([_complex_grid(values, finite, dtype), _complex_grid(finite[:1], values, dtype)])
    return values.astype(dtype) if dtype in dtypes.FLOATS else np.array([], dtype)


def make_case(structure: Structure, arrays: list[np.ndarray]) -> Case:
    """Make a valid case from any arrays of the right shapes."""
    if structure.layout == "expanded":  # only the first tensor, or too few of the values would differ
        arrays = [np.repeat(a[:1], len(a), 0) if at == 0 < np.ndim(a) else a for at, a in enumerate(arrays)]
    slots = zip(arrays, structure.slots, strict=True)
    return Case(structure, tuple(fit(np.asarray(array), domain, dtype) for array, (_, domain, dtype) in slots))


def ordinary_case(structure: Structure, rng: np.random.Generator) -> Case:
    return make_case(structure, [ordinary(rng, *slot) for slot in structure.slots])


def _resized(array: np.ndarray, shape: tuple[int, ...], keep: Keep) -> np.ndarray:
    """Crop or repeat an array to `shape`, keeping its first, last or oddest element. The oddest is a NaN if there is
    one, or else an infinity, a large value or a tiny one, in that order."""
    if array.shape == shape:
        return array
    if array.size == 0:
        return np.ones(shape, array.dtype)
    array = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    flat = trigger_levels(array.astype(dtypes.wider(dtype_name(array.dtype)))).argmax() if keep == "oddest" else 0
    anchor = np.unravel_index(array.size - 1 if keep == "last" else flat, array.shape)
    for axis, length in enumerate((1,) * (array.ndim - len(shape)) + shape):
        start = max(0, int(anchor[axis]) + 1 - length)
        array = array.take(np.arange(start, start + length), axis, mode="wrap")
    return array.reshape(shape)


def carried_over(case: Case, structure: Structure, keep: Keep = "first") -> Case:
    """Put the case's values in another structure: repeated, or cropped around the element to `keep`."""
    # A tensor that only the new structure has is filled with ones.
    arrays = [*case.arrays, *[np.ones(1)] * len(structure.slots)]
    return make_case(structure, [_resized(a, to, keep) for a, to in zip(arrays, structure.shapes, strict=False)])


def canonical_cases(operation: Operation) -> list[Case]:
    """Make the cases on which APIs are matched: two of ordinary values for each plain structure, whatever the seed."""
    rng = Randomness(0, operation, "canonical").arrays
    structures = [Structure.drawn(operation, operation.dtypes[0], plain=variant) for variant in range(3)]
    return [ordinary_case(structure, rng) for structure in structures for _ in range(2)]
