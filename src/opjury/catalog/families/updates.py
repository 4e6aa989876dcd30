"""Operations that overwrite part of a tensor, or combine it with updates. Indices are always in range."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.axes import partial_products
from opjury.catalog.copying import INDEXING, draw_scalar, rarely, small_shape, with_length
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.families.scattering import reducing_along
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different, step
from opjury.catalog.positions import (
    along,
    averaged,
    distinct_positions,
    draw_along,
    positions,
    slices_at,
    without_nan,
    written,
)
from opjury.oracles.dtypes import FLOATS, NUMBERS, REAL
from opjury.oracles.rules import Evidence


def _draw_put(d: Draw) -> dict[str, Any]:
    shape, accumulate = d.shape(), d.flag()
    size, count = math.prod(shape), d.size()
    chosen = (
        d.tensor((count,), positions(size)) if accumulate else d.tensor((min(count, size),), distinct_positions(size))
    )
    return {"x": d.tensor(shape), "indices": chosen, "updates": d.tensor(chosen.shape), "accumulate": accumulate}


def _draw_index_put(d: Draw) -> dict[str, Any]:
    drawn = _draw_put(d)
    return drawn | {"updates": d.tensor(d.choice((), (1,)))} if rarely(d) else drawn


def _put(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, accumulate: bool) -> np.ndarray:
    flat = x.flatten()
    if accumulate:
        np.add.at(flat, indices, updates)
    else:
        flat[indices] = updates
    return flat.reshape(x.shape)


def _coordinates(x: np.ndarray, indices: np.ndarray, **_: Any) -> tuple[np.ndarray, ...]:
    return tuple(np.ascontiguousarray(each) for each in np.unravel_index(indices, x.shape))


def _draw_fill_diagonal(d: Draw) -> dict[str, Any]:
    matrix, side = (d.size(1, 9), d.size()), d.size(1, 4)
    shape = (matrix, matrix, (side,) * 3)[d.integer(0, 2)]
    return {"x": d.tensor(shape), "value": draw_scalar(d), "wrap": d.flag()}


def _diagonal_offsets(x: Slot, wrap: bool, **_: Any) -> tuple[int, ...]:
    """Paddle does not say how an offset meets the rows below a tall matrix's square, or a third axis."""
    return (1, -1, 2) if len(x.shape) == 2 and x.shape[0] <= x.shape[1] and not wrap else ()


def _fill_diagonal(x: np.ndarray, value: Any, wrap: bool, offset: int = 0) -> np.ndarray:
    result = x.copy()
    np.fill_diagonal(result[max(-offset, 0) :, max(offset, 0) :], np.asarray(value), wrap)
    return result


def _draw_slice_update(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    lengths = tuple(d.size(1, length) for length in shape)
    start = tuple(d.integer(0, whole - part) for whole, part in zip(shape, lengths, strict=True))
    return {"x": d.tensor(shape), "updates": d.tensor(lengths), "start": start}


def _ends(updates: np.ndarray, start: tuple[int, ...]) -> list[int]:
    return [first + length for first, length in zip(start, updates.shape, strict=True)]


def _slice_update(x: np.ndarray, updates: np.ndarray, start: tuple[int, ...]) -> np.ndarray:
    if not x.ndim:
        raise ValueError("there is no axis to cut")
    result = x.copy()
    result[tuple(map(slice, start, _ends(updates, start)))] = updates
    return result


def _draw_rows(d: Draw) -> dict[str, Any]:
    """Mostly along the first axis, because MindSpore offers no other."""
    shape, count = d.shape(), d.size()
    axis = d.choice(0, d.axis(len(shape)), 0)
    chosen = d.tensor((count,), positions(shape[axis]))
    return {"x": d.tensor(shape), "indices": chosen, "updates": d.tensor(with_length(shape, axis, count)), "axis": axis}


def _combined(
    combine: np.ufunc, x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, include_self: bool = True
) -> np.ndarray:
    return written(x, slices_at(x, indices, axis), updates, combine, include_self)


def _index_reduce(family: Family, name: str, combine: np.ufunc, *recipes: Recipe, **fields: Any) -> Operation:
    reference = partial(_combined, combine)
    if combine in (np.maximum, np.minimum):
        fields["defined"] = without_nan(reference)
    return family(name, reference, draw=_draw_rows, recipes=recipes, **fields)


def _index_mean(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, include_self: bool = True) -> Any:
    return averaged(x, slices_at(x, indices, axis), updates, include_self)


def _products_leave_range(e: Evidence) -> Any:
    if e.precision is None:
        return False
    x, updates = (np.where(np.isfinite(each) & (each != 0), np.abs(each), 1) for each in e.operands)
    largest, least = (
        _combined(np.multiply, side(x, 1), e.args["indices"], side(updates, 1), e.args["axis"])
        for side in (np.maximum, np.minimum)
    )
    return (largest > e.precision.max / 2) | (least < e.precision.tiny * 2)


def _reducing(torch_name: str, mindspore_name: str) -> tuple[Recipe, ...]:
    return (
        Recipe("torch.index_reduce", "It has several reductions.", fixed={"reduce": torch_name}),
        Recipe(f"mindspore.ops.scatter_{mindspore_name}", _ALONG_THE_FIRST, assume={"axis": 0}),
        different("mindspore.Tensor.scatter_*", "Unlike the function, it takes coordinates."),
    )


def _scatter_mean(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, include_self: bool) -> Any:
    return averaged(x, along(x, indices, axis), updates, include_self)


def _resize(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    return np.append(x, np.zeros(size, x.dtype))[:size].reshape(shape)


_WRITE = INDEXING.but(spellings={"updates": "source src values value update v", "value": "fill_value val"})
_COMBINE = _WRITE.but(accuracy="componentwise", nonfinite="propagates", dtypes=NUMBERS)
_AFRESH = {"include_self": (False,)}
_COMPARE = _WRITE.but(dtypes=REAL, options=_AFRESH)
_PARTIAL_PRODUCTS = replace(partial_products(np.prod), covers=_products_leave_range)
_ALONG_THE_FIRST = "It writes whole slices along the first axis."
_NOT_IN_PLACE = Recipe("jax.numpy.*", "JAX arrays cannot be changed in place.", fixed={"inplace": False})
_PUT = _COMBINE.but(draw=_draw_put, neutral={"accumulate": False}, spellings={"indices": "ind"})

OPERATIONS = [
    _WRITE(
        "fill fills",
        lambda x, value: np.full(x.shape, value),
        draw=lambda d: draw_unary(d) | {"value": draw_scalar(d)},
        recipes=(
            different("tensorflow.fill mindspore.ops.fill", "It makes a tensor from a shape."),
            Recipe("mindspore.Tensor.fill mindspore.Tensor.fill_", "Unlike the function, it fills a tensor."),
        ),
    ),
    _WRITE(
        "fill_diagonal",
        _fill_diagonal,
        draw=_draw_fill_diagonal,
        options={"offset": _diagonal_offsets},
        recipes=(_NOT_IN_PLACE,),
    ),
    _PUT("put", _put, recipes=(_NOT_IN_PLACE,)),
    _PUT(
        "index_put",
        _put,
        draw=_draw_index_put,
        recipes=(
            Recipe("*", "It takes one tensor of coordinates for each axis.", convert={"indices": _coordinates}),
            Recipe("mindspore.*", "Its values are a vector.", when=lambda updates, **_: updates.ndim),
        ),
    ),
    _WRITE(
        "slice_update dynamic_update_slice",
        _slice_update,
        draw=_draw_slice_update,
        spellings={"start": "start_indices"},
        recipes=(
            Recipe(
                "paddle.slice_scatter",
                "It takes the axes, both ends and the steps.",
                call=lambda x, updates, start: arguments(
                    x, updates, list(range(x.ndim)), list(start), _ends(updates, start), [1] * x.ndim
                ),
            ),
        ),
    ),
    _index_reduce(
        _COMBINE, "index_prod", np.multiply, *_reducing("prod", "mul"), rules=(_PARTIAL_PRODUCTS,), options=_AFRESH
    ),
    _COMBINE(
        "index_mean",
        _index_mean,
        draw=_draw_rows,
        dtypes=FLOATS,
        options=_AFRESH,
        recipes=(Recipe("torch.index_reduce", "It has several reductions.", fixed={"reduce": "mean"}),),
    ),
    _COMBINE(
        "index_sum",
        partial(_combined, np.add, include_self=False),
        draw=_draw_rows,
        recipes=(
            Recipe(
                "paddle.scatter",
                "Unless it overwrites, it replaces each slice that is named by the sum of its updates.",
                fixed={"overwrite": False},
                assume={"axis": 0},
            ),
        ),
    ),
    _index_reduce(_COMPARE, "index_amax", np.maximum, *_reducing("amax", "max")),
    _index_reduce(_COMPARE, "index_amin", np.minimum, *_reducing("amin", "min"), same_kernel_as="index_amax"),
    _index_reduce(
        _COMBINE,
        "index_sub",
        np.subtract,
        Recipe("torch.index_add", "It scales the updates on request.", fixed={"alpha": -1}),
        Recipe(
            "mindspore.ops.ScatterSub",
            _ALONG_THE_FIRST,
            assume={"axis": 0},
            call=lambda **_: arguments(),
            then=lambda x, indices, updates, **_: [step("", x, indices, updates)],
        ),
        same_kernel_as="index_add",
    ),
    _COMBINE(
        "scatter_mean",
        _scatter_mean,
        draw=partial(draw_along, write=True),
        dtypes=FLOATS,
        params={"include_self": (True, False)},
        recipes=reducing_along("mean"),
    ),
    _WRITE(
        "resize_with_zeros",
        _resize,
        draw=lambda d: {"x": d.tensor(small_shape(d)), "shape": small_shape(d)},
        recipes=(
            Recipe("mindspore.Tensor.resize", "It has another name.", call=lambda x, shape: arguments(x, shape)),
            Recipe("paddle.Tensor.resize_", "It leaves new elements undefined by default.", fixed={"fill_zero": True}),
        ),
    ),
]
