"""Padding with values that are computed from the tensor, as NumPy's further modes do."""

from typing import Any

import numpy as np

from opjury.catalog.copying import pad_by_mode, small_shape
from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments
from opjury.oracles.dtypes import REAL, WIDE_FLOATS

PADDING = Family("shape", dtypes=WIDE_FLOATS)
# These subtract values from one another, and the order of the steps decides what becomes of an infinity.
_NO_INFINITY: dict[str, Any] = {"defined": lambda x, **_: not np.isinf(x).any()}
_LENGTHS = {"stat_length": (None, 2, 1)}


def _draw_padding(d: Draw) -> dict[str, Any]:
    shape = tuple(length + 1 for length in small_shape(d, 1, 2))
    widths = [(d.choice(1, 0, 2, 3), d.choice(2, 1, 0, 7)) for _ in range(2)]
    return {"x": d.tensor(shape), "padding": tuple(widths[: len(shape)])}


def _padding(name: str, mode: str, settings: dict[str, Any] | None = None, **fields: Any) -> Operation:
    def reference(x: np.ndarray, padding: Any, **options: Any) -> np.ndarray:
        return pad_by_mode(x, padding, mode, **options, **settings or {})

    recipe = Recipe(
        "jax.numpy.pad mindspore.numpy.pad",
        "Its `mode` says how the values are computed.",
        call=lambda x, padding, **options: arguments(x, padding, mode, **options, **settings or {}),
    )
    return PADDING(f"pad_{name}", reference, draw=_draw_padding, recipes=(recipe,), **fields)


OPERATIONS = [
    _padding("maximum", "maximum", params=_LENGTHS, dtypes=REAL, accuracy="exact"),
    _padding("minimum", "minimum", params=_LENGTHS, dtypes=REAL, accuracy="exact", same_kernel_as="pad_maximum"),
    _padding("mean", "mean", params=_LENGTHS, same_kernel_as="pad_maximum"),
    # A ramp towards a NaN may rightly start with its end value, where NumPy has a NaN.
    _padding("linear_ramp", "linear_ramp", params={"end_values": (0, 2, -3)}, floor=1, nonfinite="unspecified"),
    _padding("odd_reflect", "reflect", {"reflect_type": "odd"}, **_NO_INFINITY),
    _padding("odd_symmetric", "symmetric", {"reflect_type": "odd"}, same_kernel_as="pad_odd_reflect", **_NO_INFINITY),
]
