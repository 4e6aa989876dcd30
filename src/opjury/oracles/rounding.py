"""Bounds what rounding may do to a computation of many steps, by repeating it with its results moved."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from opjury.oracles import dtypes

Move = Callable[[np.ndarray], np.ndarray]
# A sign or a comparison that rounding decides goes the other way in one of these, but for a chance of 2 ** -23.
_REPLAYS = 24


class Rounded(np.ndarray):
    """An array of float64 whose every arithmetic result is passed through `move`, as if it were rounded."""

    move: Move

    @classmethod
    def of(cls, values: Any, move: Move) -> Self:
        array = np.asarray(move(np.asarray(values))).view(cls)
        array.move = move
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.move = getattr(source, "move", np.asarray)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        plain = [np.asarray(each) if isinstance(each, Rounded) else each for each in inputs]
        result = np.asarray(getattr(ufunc, method)(*plain, **options))
        return self.of(result, self.move) if result.dtype.kind in "fc" else result


def _nearest(dtype: str, values: np.ndarray) -> np.ndarray:
    rounded = values.astype(dtype).astype("float64")
    if (np.isinf(rounded) & np.isfinite(values)).any():
        raise OverflowError
    return rounded


def _flushed(dtype: str, values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < dtypes.precision(dtype).tiny, 0, _nearest(dtype, values))


def _shaken(dtype: str, rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Move each value by up to a unit in the last place, unless the dtype holds it exactly."""
    eps, tiny, *_ = dtypes.precision(dtype)
    error = rng.uniform(-eps, eps, values.shape) * np.maximum(abs(values), tiny)
    return np.where(_nearest(dtype, values) == values, values, values + error)


def _on_parts(move: Move, values: np.ndarray) -> np.ndarray:
    return move(values.real) + 1j * move(values.imag) if values.dtype.kind == "c" else move(values)


def moves(dtype: str) -> Iterator[Move]:
    """Yield ways to round to a real dtype: to the nearest, with subnormals flushed, and then at random. Each
    raises `OverflowError` for a value that is too large for the dtype."""
    rng = np.random.default_rng(0)
    for move in (partial(_nearest, dtype), partial(_flushed, dtype), *[partial(_shaken, dtype, rng)] * _REPLAYS):
        yield partial(_on_parts, move)
