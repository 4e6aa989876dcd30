"""Products that are scaled and added to a further operand, as in BLAS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.families.products import PRODUCT, all_finite, bmm_shapes, mm_shapes, outer_shapes
from opjury.catalog.operation import Operation, Recipe
from opjury.oracles.dtypes import INEXACT
from opjury.oracles.rules import Rule

_FEW_AXES = Recipe(
    "paddle.*",
    "The first operand may lack only one of the product's axes, as its error message says.",
    when=lambda x, y, **_: x.ndim >= y.ndim - 1,
)
_READS_X = Rule(
    "zero-times-non-finite",
    "Only PyTorch promises to ignore the first operand when beta is zero. By the formula, its infinities give NaN.",
    "docstrings of torch.addmm and paddle.addmm",
    lambda e: e.args["beta"] == 0 and ~np.isfinite(np.broadcast_to(e.args["x"], e.expected.shape)),
    "paddle.* mindspore.* mlx.*",
    allows=lambda e: np.isnan(e.actual),
)


def _accumulating(name: str, product: Callable[..., Any], shapes: Callable[[Draw], Any], **fields: Any) -> Operation:
    """beta * x + alpha * product(y, z)."""

    def draw(d: Draw) -> dict[str, Any]:
        left, right = shapes(d)
        result = product(np.zeros(left), np.zeros(right)).shape
        half = 0.5 if d.dtype in INEXACT else 3
        return {
            "x": d.tensor(d.choice(result, result, result[-1:], (*result[:-1], 1), ())),
            "y": d.tensor(left),
            "z": d.tensor(right),
            "beta": d.choice(1, 2, 0, half, -1),
            "alpha": d.choice(1, 2, half, -1, 0),
        }

    def reference(x: np.ndarray, y: np.ndarray, z: np.ndarray, beta: float, alpha: float) -> Any:
        return (beta * x if beta else 0) + alpha * product(y, z)

    def defined(x: np.ndarray, y: np.ndarray, z: np.ndarray, beta: float, alpha: float) -> Any:
        """BLAS does not multiply when alpha is zero, while the formula makes NaN of the product's infinities."""
        return alpha != 0 or all_finite([y, z])

    in_place = Recipe(
        "*[!_]_",
        "The result is written over the first operand, which therefore cannot be broadcast.",
        when=lambda x, y, z, **_: x.shape == product(np.zeros(y.shape), np.zeros(z.shape)).shape,
    )
    return PRODUCT(
        name,
        reference,
        reference,
        draw=draw,
        defined=defined,
        recipes=(in_place, _FEW_AXES),
        rules=(_READS_X,),
        **fields,
    )


def _mv_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    left, right = mm_shapes(d)
    return left, right[:1]


OPERATIONS = [
    _accumulating("addmm", np.matmul, mm_shapes, same_kernel_as="matmul"),
    _accumulating("baddbmm", np.matmul, bmm_shapes, same_kernel_as="matmul"),
    _accumulating("addbmm", lambda y, z: (y @ z).sum(0), bmm_shapes, same_kernel_as="matmul"),
    _accumulating("addmv", np.matmul, _mv_shapes, same_kernel_as="matmul"),
    _accumulating("addr", np.outer, outer_shapes),
]
