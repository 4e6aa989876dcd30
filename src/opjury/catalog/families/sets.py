"""Operations that ask which values are equal. Libraries differ, on purpose, on whether NaNs are one value or many."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.copying import cut_or_padded, rarely, small_shape
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Recipe
from opjury.oracles.dtypes import REAL, WIDE_FLOATS


def _without_nan(*operands: np.ndarray, **_: Any) -> bool:
    return not any(np.isnan(operand).any() for operand in operands)


def _whole_near_zero(values: np.ndarray) -> np.ndarray:
    """Random floats never repeat, so ordinary ones are rounded."""
    return np.where((np.abs(values) > 0.01) & (np.abs(values) < 3), np.rint(values), values)


def _few(d: Draw, low: float = -2, high: float = 2) -> Domain:
    """Integers repeat as they are, and a repair would round the widest."""
    return Domain(low, high, repair=_whole_near_zero if "float" in d.dtype else None)


def _draw_vector(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(1, 12) + d.choice(4, 0, 30),), _few(d))}


def _draw_two_sets(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.choice(4, 1, 7),), _few(d)), "y": d.tensor((d.choice(3, 1, 7),), _few(d))}


def _draw_slices(d: Draw) -> dict[str, Any]:
    shape = small_shape(d, 2, 3)
    return {"x": d.tensor(shape, _few(d, 0, 1)), "axis": d.axis(len(shape))}


def _unique_slices(x: np.ndarray, axis: int, return_inverse: bool = False, return_counts: bool = False) -> list[Any]:
    """By the ranks of the values, because NumPy compares slices of long doubles with their padding."""
    if not x.size:
        raise ValueError("slices without elements cannot be told apart")
    values, ranks = np.unique(x, return_inverse=True)
    kept, inverse, counts = np.unique(ranks.reshape(x.shape), axis=axis, return_inverse=True, return_counts=True)
    return [values[kept], *[inverse.ravel()] * return_inverse, *[counts] * return_counts]


def _draw_runs(d: Draw) -> dict[str, Any]:
    vector, slices = _draw_vector(d) | {"axis": None}, _draw_slices(d)
    return slices if rarely(d) else vector


def _run_lengths(x: np.ndarray, axis: int | None) -> list[np.ndarray]:
    slices = np.moveaxis(x, axis or 0, 0).reshape(x.shape[axis or 0], -1)
    if not slices.size:
        raise ValueError("slices without elements cannot be told apart")
    starts = np.append(True, (slices[1:] != slices[:-1]).any(1))
    runs = starts.cumsum() - 1
    return [x.compress(starts, axis), runs, np.bincount(runs)]


def _sized(combine: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda x, y, size=None, fill_value=None: cut_or_padded(combine(x, y), size, fill_value)


def _intersect(x: np.ndarray, y: np.ndarray, return_indices: bool = False, **sized: Any) -> Any:
    if return_indices and sized.get("size") is not None:
        raise ValueError("the indices may be padded with any that is out of range")
    return np.intersect1d(x, y, return_indices=True) if return_indices else _sized(np.intersect1d)(x, y, **sized)


def _draw_mode(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape, _few(d, -1, 1)), "axis": d.axis(len(shape)), "keepdims": d.flag()}


def _highest_count(x: np.ndarray, axis: int, keepdims: bool) -> np.ndarray:
    if not x.size:
        raise ValueError("nothing is the most common")
    last = np.moveaxis(x, axis, -1)
    counts = np.moveaxis((last[..., None] == last[..., None, :]).sum(-1), -1, axis)
    return counts.max(axis, keepdims=keepdims)


def _draw_equivalents(d: Draw) -> dict[str, Any]:
    shape = small_shape(d)
    other = d.choice(d.broadcastable(shape), (*shape[:-1], shape[-1] + 1))
    domain = _few(d, 1, d.choice(1.4, 2))
    return {"x": d.tensor(shape, domain), "y": d.tensor(other, domain)}


def _on_request(apis: str, *flags: str) -> Recipe:
    return Recipe(apis, "It gives these outputs on request.", fixed=dict.fromkeys(flags, True))


SETS = Family("sorting", dtypes=REAL, accuracy="exact", nonfinite="specified", defined=_without_nan)
_UNIQUE = SETS.but(draw=_draw_vector, same_kernel_as="unique")
# Few dtypes, because JAX compiles each step anew for every length that the values give it.
_TWO_SETS = _UNIQUE.but(
    draw=_draw_two_sets,
    dtypes=(*WIDE_FLOATS, "int32", "int64"),
    spellings={"x": "ar1", "y": "ar2"},
    options={"size": (1, 9), "fill_value": (7,)},
)

OPERATIONS = [
    _TWO_SETS("intersect1d", _intersect, options={"return_indices": (True,)}),
    _TWO_SETS("setdiff1d", _sized(np.setdiff1d)),
    _TWO_SETS("union1d", _sized(np.union1d)),
    _UNIQUE(
        "unique_inverse",
        lambda x: [np.unique(x), x],
        # Not every API sorts the values, so the indices are judged by what they rebuild.
        witness="[np.sort(out[0]), out[0].take(out[1], mode='clip')]",
        recipes=(
            _on_request("torch.unique paddle.unique mindspore.mint.unique mindspore.numpy.unique", "return_inverse"),
            Recipe("tensorflow.unique mindspore.ops.unique", "It always gives the inverse."),
        ),
    ),
    _UNIQUE(
        "unique_first_indices",
        lambda x: np.unique(x, return_index=True),
        recipes=(_on_request("jax.numpy.unique paddle.unique", "return_index"),),
    ),
    SETS(
        "unique_slices",
        _unique_slices,
        draw=_draw_slices,
        options={"return_inverse": (True,), "return_counts": (True,)},
        recipes=(
            Recipe("torch.unique jax.numpy.unique paddle.unique mindspore.mint.unique", "It takes an axis on request."),
            Recipe(
                "paddle.unique",
                "It swaps the axis with the first, so it orders the slices of a later axis by other elements.",
                when=lambda x, axis: axis % x.ndim < 2,
            ),
        ),
    ),
    SETS(
        "run_lengths",
        _run_lengths,
        draw=_draw_runs,
        same_kernel_as="unique_consecutive",
        recipes=(
            _on_request(
                "torch.unique_consecutive paddle.unique_consecutive mindspore.ops.unique_consecutive",
                "return_inverse",
                "return_counts",
            ),
        ),
    ),
    SETS(
        "mode",
        _highest_count,
        draw=_draw_mode,
        # Any of several equally common values will do, so the answer is judged by how often it occurs.
        witness="[(x == (out[0] if keepdims else np.expand_dims(out[0], axis))).sum(axis, keepdims=keepdims)]",
        recipes=(Recipe("jax.scipy.stats.mode", "It is among the statistics."),),
    ),
    SETS("array_equiv", np.array_equiv, draw=_draw_equivalents, defined=None, spellings={"x": "a1", "y": "a2"}),
]
