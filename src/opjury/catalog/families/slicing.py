"""Slices of a tensor along all its axes at once."""

from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.copying import SHAPE
from opjury.catalog.drawing import Draw, Slot, between
from opjury.catalog.operation import Recipe, arguments, step

PerAxis = tuple[int, ...]


def _draw_cut(d: Draw, length: int, first: int, last: int, stride: int) -> PerAxis:
    """Draw a variant of one axis's slice: counted from the end, hanging over it, backwards, or empty."""
    return d.choice(
        (first, last, stride),
        (first - length, last - length or length, stride),
        (first, length + 3, stride),
        (last - 1, first - 1 - length, -stride),
        (first, first, stride),
    )


def draw_slice(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    start = tuple(d.integer(0, length - 1) for length in shape)
    stop = tuple(length - d.integer(0, length - first - 1) for length, first in zip(shape, start, strict=True))
    strides = tuple(d.integer(1, 3) for _ in shape)
    if d.choice(False, False, True):
        cuts = [_draw_cut(d, *each) for each in zip(shape, start, stop, strides, strict=True)]
        start, stop, strides = zip(*cuts, strict=True)
    return {"x": d.tensor(shape), "start": start, "stop": stop, "step": strides}


def _slice(x: np.ndarray, start: PerAxis, stop: PerAxis, step: PerAxis, **masks: int) -> np.ndarray:
    """Each of TensorFlow's masks has one bit for each entry of the index, and changes what that entry is."""
    if not x.ndim:
        raise ValueError("there is no axis to cut")
    index: list[Any] = []
    for entry, (first, last, stride) in enumerate(zip(start, stop, step, strict=True)):
        marked = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> entry & 1}
        cut = slice(None if "begin" in marked else first, None if "end" in marked else last, stride)
        special = {"ellipsis": ..., "new_axis": None, "shrink_axis": first}
        if len(marked) > 1 and marked & special.keys():
            raise ValueError("the masks disagree on an entry")
        index.append(next((special[name] for name in marked & special.keys()), cut))
    return x[tuple(index)]


def _first_or_all(x: Slot, **_: Any) -> PerAxis:
    return 1, 2 ** len(x.shape) - 1


def _by_size(x: np.ndarray, start: PerAxis, stop: PerAxis, **_: Any) -> Any:
    return arguments(x, start, _sizes(start, stop))


def _sizes(start: PerAxis, stop: PerAxis) -> PerAxis:
    return tuple(last - first for first, last in zip(start, stop, strict=True))


def _unit_steps(step: PerAxis, **_: Any) -> bool:
    return set(step) == {1}


def _within(x: np.ndarray, start: PerAxis, stop: PerAxis, **_: Any) -> bool:
    return all(0 <= first <= last <= length for first, last, length in zip(start, stop, x.shape, strict=True))


def _cropping(count: int) -> Recipe:
    def margins(x: np.ndarray, start: PerAxis, stop: PerAxis, **_: Any) -> Any:
        cut = [(first, length - last) for first, last, length in zip(start, stop, x.shape, strict=True)]
        return arguments([(0, 0)] * (count - x.ndim) + cut, data_format="channels_first", dtype=DType(x.dtype.name))

    return Recipe(
        f"keras.layers.Cropping{count}D",
        "It takes the margins to remove from the axes after a batch and channels, has no steps, and leaves something.",
        call=margins,
        then=lambda x, **_: [step("", x[(None,) * (count + 2 - x.ndim)])],
        when=lambda x, start, stop, step: (
            x.ndim <= count and _unit_steps(step) and _within(x, start, stop) and all(_sizes(start, stop))
        ),
        outputs="[out[0][(0,) * (out[0].ndim - x.ndim)]]",
    )


_BY_SIZE = "tensorflow.slice keras.ops.slice mindspore.ops.slice jax.lax.dynamic_slice"


def _draw_starts(d: Draw) -> tuple[Slot, PerAxis, list[Slot]]:
    """Draw a tensor, the sizes of a window in it, and a start on each axis that may lie beyond either end."""
    shape = d.shape()
    starts = [d.tensor((), between(-length - 2, length + 2, dtype="int32")) for length in shape]
    return d.tensor(shape), tuple(d.size(1, length) for length in shape), starts


def _draw_clamped_slice(d: Draw) -> dict[str, Any]:
    x, sizes, start = _draw_starts(d)
    return {"x": x, "start": start, "sizes": sizes}


def _draw_clamped_update(d: Draw) -> dict[str, Any]:
    x, sizes, start = _draw_starts(d)
    return {"x": x, "updates": d.tensor(sizes), "start": start}


def _clamped_window(shape: PerAxis, start: list[np.ndarray], sizes: PerAxis) -> tuple[slice, ...]:
    """A negative start counts from the end. The window is then moved until it lies within the tensor."""
    if not shape:
        raise ValueError("there is no axis to cut")
    window = []
    for length, first, size in zip(shape, map(int, start), sizes, strict=True):
        clamped = min(max(first + length if first < 0 else first, 0), length - size)
        window.append(slice(clamped, clamped + size))
    return tuple(window)


def _clamped_update(x: np.ndarray, updates: np.ndarray, start: list[np.ndarray]) -> np.ndarray:
    result = x.copy()
    result[_clamped_window(x.shape, start, updates.shape)] = updates
    return result


OPERATIONS = [
    SHAPE(
        "clamped_slice",
        lambda x, start, sizes: x[_clamped_window(x.shape, start, sizes)],
        draw=_draw_clamped_slice,
        recipes=(
            Recipe(
                "jax.lax.dynamic_slice",
                "Its starts may be tensors, and are clamped.",
                rename={"start": "start_indices", "sizes": "slice_sizes"},
            ),
        ),
        same_kernel_as="slice",
    ),
    SHAPE(
        "clamped_slice_update",
        _clamped_update,
        draw=_draw_clamped_update,
        recipes=(
            Recipe(
                "jax.lax.dynamic_update_slice",
                "Its starts may be tensors, and are clamped.",
                rename={"start": "start_indices", "updates": "update"},
            ),
        ),
        same_kernel_as="slice_update",
    ),
    SHAPE(
        "slice strided_slice",
        _slice,
        draw=draw_slice,
        spellings={"start": "begin start_indices", "stop": "end limit_indices", "step": "strides"},
        options={
            "begin_mask": _first_or_all,
            "end_mask": _first_or_all,
            "ellipsis_mask": (1,),
            "new_axis_mask": (1,),
            "shrink_axis_mask": lambda step, **_: (1,) if step and step[0] > 0 else (),
        },
        recipes=(
            Recipe(_BY_SIZE, "It takes the size of the result, and has no steps.", call=_by_size, when=_unit_steps),
            Recipe(f"{_BY_SIZE} jax.lax.slice paddle.crop", "Its limits must lie within the tensor.", when=_within),
            Recipe(
                "paddle.crop",
                "It takes the size of the result, which must be positive, and then the start. It has no steps.",
                call=lambda x, start, stop, step: arguments(x, list(_sizes(start, stop)), list(start)),
                when=lambda x, start, stop, step: _unit_steps(step) and all(_sizes(start, stop)),
            ),
            Recipe(
                "paddle.slice",
                "It takes the axes to cut, and has no steps.",
                call=lambda x, start, stop, step: arguments(x, list(range(x.ndim)), start, stop),
                when=_unit_steps,
            ),
            Recipe(
                "paddle.strided_slice",
                "It takes the axes to cut.",
                call=lambda x, start, stop, step: arguments(x, list(range(x.ndim)), start, stop, step),
            ),
            _cropping(2),
            _cropping(3),
        ),
    ),
]
