"""What the example says of each tensor: whether it holds numbers, indices or a mask, and what keeps it valid.

Only a property that random values do not have by chance is kept. That `rand` is positive says nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from opjury.catalog.drawing import Domain
from opjury.catalog.values import fit
from opjury.oracles import dtypes

Repair = Callable[[np.ndarray], np.ndarray]
Role = Literal["numbers", "indices", "mask", "fixed"]
_LEAST_EVIDENCE = 8  # elements, below which an order or a pattern may be chance
_HIDING = 1e4  # an additive mask hides with a number at least this far below zero
_IGNORED_SHARE = 0.2


def _symmetric(x: np.ndarray) -> np.ndarray:
    return np.triu(x) + np.swapaxes(np.triu(x, 1), -1, -2)


def _positive_definite(x: np.ndarray) -> np.ndarray:
    beside = _symmetric(x) * (1 - np.eye(x.shape[-1]))
    least = 1.25 * np.abs(beside).sum(-1, keepdims=True)
    return beside + np.eye(x.shape[-1]) * np.maximum(np.abs(x), np.where(least > 0, least, 1))


def _probabilities(x: np.ndarray) -> np.ndarray:
    sizes = np.abs(x) + (~x.any(-1, keepdims=True))
    return sizes / sizes.sum(-1, keepdims=True)


def _log_probabilities(x: np.ndarray) -> np.ndarray:
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def _unit_rows(x: np.ndarray) -> np.ndarray:
    nonzero = x + (~x.any(-1, keepdims=True))
    return nonzero / np.linalg.norm(nonzero, axis=-1, keepdims=True)


def _repair_for(example: np.ndarray) -> Repair | None:
    """Find a repair that leaves the example as it is, which is then a property that the user has built in."""
    x = example.astype("float64")
    if x.size < _LEAST_EVIDENCE or x.shape[-1] < 2 or not np.ptp(x):
        return None
    repairs: list[Repair] = [_probabilities, _log_probabilities, _unit_rows]
    if x.ndim > 1 and min(x.shape[-2:]) > 2:
        repairs += [np.tril, np.triu]
        if x.shape[-1] == x.shape[-2] and np.isfinite(x).all() and np.allclose(x, _symmetric(x), 1e-3, 0):
            return _positive_definite if (np.linalg.eigvalsh(x) > 0).all() else _symmetric
    tolerance = 4 * max(dtypes.precision(example.dtype.name).eps, 1e-6)
    return next((each for each in repairs if np.allclose(each(x), x, tolerance, 0)), None)


def _is_mask(name: str, example: np.ndarray) -> bool:
    if example.dtype.kind == "b" or ("mask" in name.lower() and example.any() and np.isin(example, (0, 1)).all()):
        return True
    if example.dtype.name not in dtypes.FLOATS:
        return False
    values = set(np.unique(example.astype("float64")))
    return len(values) == 2 and 0 in values and (1 in values or min(values) <= -_HIDING)


@dataclass(frozen=True, eq=False)
class KernelOperand:
    """One tensor among the arguments. `argument` is the position and the name of the argument that holds it."""

    name: str
    argument: tuple[int | None, str]
    example: np.ndarray
    role: Role
    asks_for_gradient: bool = False
    domain: Domain = field(default_factory=Domain)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, name: str, argument: tuple[int | None, str], example: np.ndarray, asks: bool) -> "KernelOperand":
        if _is_mask(name, example):
            return cls(name, argument, example, "mask")
        if example.dtype.name not in dtypes.INEXACT:
            return cls(name, argument, example, "indices")
        repair = _repair_for(example) if example.dtype.name in dtypes.FLOATS else None
        return cls(name, argument, example, "numbers", asks, Domain(repair=repair))

    def within(self, domain: Domain) -> "KernelOperand":
        """Keep the values in a record's domain too. What the user has said of them comes first."""
        if self.role != "numbers" or domain.dtype in dtypes.ALL:
            return self
        bounds, repair = self.domain.bounds or domain.bounds, self.domain.repair or domain.repair
        return replace(self, domain=Domain(edges=domain.edges, bounds=bounds, repair=repair))

    def as_numbers(self) -> "KernelOperand":
        """Take integers for plain numbers, as those of a kernel without any floating tensor are."""
        return replace(self, role="numbers") if self.role == "indices" else self

    @cached_property
    def span(self) -> tuple[float, float]:
        """Return a range of values like the example's, even if those are all equal."""
        finite = self.example[np.isfinite(self.example)].real.astype("float64")
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        if low < high:
            return low, high
        return (min(low / 2, low * 1.5), max(low / 2, low * 1.5)) if low else (-1, 1)

    def _index_range(self, lengths: Mapping[int, int]) -> tuple[int, int]:
        """Return the least and the largest index. Any axis that the example's fit into may be the one that they index,
        so the shortest of those decides. If the largest is an axis's length, they may be counts."""
        values = self.example[self.example >= 0]
        least, most = int(values.min(initial=1)), int(values.max(initial=0))
        limits = [new - (most < old) for old, new in lengths.items() if most <= old]
        # An axis that is no longer than it was leaves the range as it was, in case it is not that one either.
        high = min([*limits, most] if len(limits) != 1 or 2 * most < max(lengths) else limits)
        return min(least, high), high

    def _valid_indices(self, values: np.ndarray, lengths: Mapping[int, int]) -> np.ndarray:
        example, (low, high) = self.example, self._index_range(lengths)
        special = np.unique(example[example < 0])
        if len(special) > 1:  # one negative value marks what is ignored, but several are plain numbers
            return np.clip(values, example.min(), example.max())
        if example.ndim == 1 and len(example) > 3 and (np.sort(example) == np.arange(len(example))).all():
            return np.argsort(np.argsort(values, kind="stable"))
        values = np.where(np.isin(values, special), values, low + (values - low) % (high - low + 1))
        if example.ndim == 1 and len(example) > 3 and np.ptp(example) and (example[1:] >= example[:-1]).all():
            values = np.sort(values)
            if example[0] == 0 and example[-1] in lengths:  # offsets, which span a whole axis
                values[0], values[-1] = 0, lengths[example[-1]]
        return values

    def _valid_mask(self, is_set: np.ndarray) -> np.ndarray:
        """Keep a triangle if the example is one. Else give each row both values, so that none is hidden whole."""
        example = self.example.astype("float64") != 0
        for triangle in (np.tril, np.triu) if example.ndim > 1 and min(example.shape[-2:]) > 2 else ():
            for is_inverted in (False, True):
                if (example == triangle(np.ones_like(example)) ^ is_inverted).all():
                    return triangle(np.ones_like(is_set)) ^ is_inverted
        if not is_set.ndim:
            return np.broadcast_to(example.flat[0], is_set.shape)
        is_set, first = is_set.copy(), example[..., 0].mean() > 0.5
        is_set[..., -1], is_set[..., 0] = not first, first
        return is_set

    def valid(self, values: np.ndarray, lengths: Mapping[int, int], dtype: str) -> np.ndarray:
        """Return the nearest tensor of that dtype that is valid for this operand."""
        if self.role == "fixed":
            return self.example.astype(dtype)
        if self.role == "mask":
            wide = self.example.astype("float64")
            is_set = self._valid_mask(np.asarray(values.astype("float64") != 0))
            return np.where(is_set, wide.flat[np.abs(wide).argmax()] or 1, 0).astype(dtype)
        if self.role == "indices":
            return np.asarray(self._valid_indices(values.astype("int64"), lengths)).astype(dtype)
        return np.asarray(fit(np.asarray(values), self.domain, dtype))

    def drawn(self, rng: np.random.Generator, shape: Sequence[int], lengths: Mapping[int, int]) -> np.ndarray:
        """Draw values like the example's, which are not yet made valid."""
        if self.role == "mask":
            return np.asarray(rng.random(shape) < 0.6)
        if self.role != "indices":
            return np.asarray(rng.uniform(*self.span, shape))
        special = np.unique(self.example[self.example < 0])
        low, high = (self.example.min(), self.example.max()) if len(special) > 1 else self._index_range(lengths)
        values = np.asarray(rng.integers(low, high, shape, endpoint=True))
        return np.where(rng.random(shape) < _IGNORED_SHARE, special[0], values) if len(special) == 1 else values
