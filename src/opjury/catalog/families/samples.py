"""Operations on samples that have positions, weights or phases of their own."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Family, Recipe, arguments
from opjury.oracles.dtypes import WIDE_FLOATS


def _increasing(positions: np.ndarray) -> np.ndarray:
    """At least an eighth apart, on a grid on which their differences are exact."""
    steps = np.arange(len(positions))
    return (np.maximum.accumulate(np.sort(np.rint(positions * 8)) - steps) + steps) / 8


def _draw_spaced(d: Draw) -> dict[str, Any]:
    shape = d.shape(min_size=3)
    axis = d.axis(len(shape))
    positions = d.tensor((shape[axis],), Domain(bounds=(-64, 64), repair=_increasing))
    return {"x": d.tensor(shape), "positions": positions, "axis": axis}


def _areas(x: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    last = np.moveaxis(x, axis, -1)
    return np.moveaxis((last[..., 1:] + last[..., :-1]) * np.diff(positions) / 2, -1, axis)


def _with_positions(apis: str, axis_name: str) -> Recipe:
    return Recipe(
        apis,
        "The positions are its optional second operand.",
        call=lambda x, positions, axis: arguments(x, positions, **{axis_name: axis}),
    )


def _draw_weighted(d: Draw) -> dict[str, Any]:
    count = d.size(3, 9)
    return {
        "x": d.tensor((d.size(2, 4), count)),
        "fweights": d.tensor((count,), between(1, 4, dtype="int64")),
        "aweights": d.tensor((count,), between(0.25, 4)),
        "ddof": d.choice(1, 0),
    }


def _draw_phases(d: Draw) -> dict[str, Any]:
    shape = d.shape(min_size=2)
    return {"x": d.tensor(shape, between(-40, 40)), "discont": d.choice(np.pi, 5.0), "axis": d.axis(len(shape))}


def _clear_of_jumps(x: np.ndarray, discont: float, axis: int, period: float = 2 * np.pi) -> Any:
    """Rounding decides for a step that is beside the threshold, or halfway between two turns."""
    steps = np.abs(np.diff(x, axis=axis))
    close = (np.abs(steps - discont) < 1e-4) | (np.abs(steps % period - period / 2) < 1e-4)
    return ~close.any(axis, keepdims=True)


SAMPLES = Family("reduction", dtypes=WIDE_FLOATS, draw=_draw_spaced)
# An infinity gives NaN or not, as the sum is arranged.
AREAS = SAMPLES.but(defined=lambda x, **_: not np.isinf(x).any(), same_kernel_as="trapezoid")

OPERATIONS = [
    AREAS(
        "uneven_trapezoid",
        lambda x, positions, axis: _areas(x, positions, axis).sum(axis),
        recipes=(
            _with_positions("torch.trapezoid mindspore.ops.trapz", "dim"),
            _with_positions("jax.numpy.trapezoid keras.ops.trapezoid paddle.trapezoid mindspore.numpy.trapz", "axis"),
        ),
    ),
    AREAS(
        "uneven_cumulative_trapezoid",
        lambda x, positions, axis: _areas(x, positions, axis).cumsum(axis),
        recipes=(
            _with_positions("torch.cumulative_trapezoid", "dim"),
            _with_positions("paddle.cumulative_trapezoid", "axis"),
        ),
    ),
    SAMPLES(
        "uneven_gradient",
        lambda x, positions, axis: np.gradient(x, positions, axis=axis),
        # The middle sample has a weight of zero between even steps, and a formula may leave it out.
        nonfinite="unspecified",
        same_kernel_as="gradient",
        recipes=(
            _with_positions("jax.numpy.gradient", "axis"),
            Recipe(
                "torch.gradient",
                "It takes the positions of each axis as its spacing.",
                call=lambda x, positions, axis: arguments(x, spacing=[positions], dim=[axis]),
            ),
        ),
    ),
    SAMPLES(
        "weighted_cov",
        np.cov,
        draw=_draw_weighted,
        accuracy="normwise",
        same_kernel_as="cov",
        recipes=(
            Recipe(
                "torch.cov jax.numpy.cov paddle.linalg.cov mindspore.ops.cov mindspore.numpy.cov",
                "It weighs the observations on request.",
            ),
            Recipe("paddle.*", "Its `ddof` is a flag.", convert={"ddof": lambda ddof, **_: bool(ddof)}),
        ),
    ),
    SAMPLES(
        "unwrap",
        np.unwrap,
        options={"period": (4.0, 15.0)},
        draw=_draw_phases,
        accuracy="normwise",
        floor=40,
        defined=_clear_of_jumps,
        spellings={"x": "p"},
    ),
]
