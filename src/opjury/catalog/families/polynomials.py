"""Polynomials, with the highest power first, and linear interpolation."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.matrices import LINALG, length
from opjury.catalog.operation import Recipe
from opjury.oracles.dtypes import WIDE_FLOATS

# Higher powers of moderate numbers overflow on the way.
_MAX_COEFFICIENTS = 5


def _draw_two(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(),)), "y": d.tensor((d.size(),))}


def _draw_with_order(d: Draw) -> dict[str, Any]:
    count = d.size(2, 7)
    return {"x": d.tensor((count,)), "m": d.integer(1, min(3, count - 1))}


def _polyval(x: np.ndarray, y: np.ndarray) -> Any:
    return np.polyval(x, y)


def _increasing(points: np.ndarray) -> np.ndarray:
    """Far enough apart to stay distinct in float32."""
    points = np.sort(points)
    for i in range(1, len(points)):
        if points[i] - points[i - 1] < 0.01:
            points[i] = points[i - 1] + 0.25
    return points


def _draw_interp(d: Draw) -> dict[str, Any]:
    count = d.size(2, 9)
    return {
        "x": d.tensor((length(d),)),
        "y": d.tensor((count,), Domain(-3, 3, bounds=(-2000, 2000), repair=_increasing)),
        "z": d.tensor((count,)),
    }


OPERATIONS = [
    LINALG(
        "polyval",
        _polyval,
        _polyval,
        draw=lambda d: {"x": d.tensor((d.size(1, _MAX_COEFFICIENTS),)), "y": d.tensor(d.shape(1, 2))},
        # Horner's rule may start from zero or from the first coefficient, and 0 * inf is NaN.
        defined=lambda x, y: np.isfinite(y),
        spellings={"x": "p coeffs"},
        recipes=(
            Recipe(
                "tensorflow.math.polyval",
                "It takes a list of coefficients, and returns a lone one as it is.",
                convert={"x": lambda x, y: [np.asarray(each) for each in x]},
                when=lambda x, y: len(x) > 1,
            ),
        ),
    ),
    LINALG("polyadd", np.polyadd, draw=_draw_two),
    LINALG("polysub", np.polysub, draw=_draw_two, kin="polyadd"),
    # A convolution may multiply its zero padding by an infinity.
    LINALG("polymul", np.convolve, draw=_draw_two, nonfinite="unspecified", kin="convolve"),
    LINALG("polyder", np.polyder, draw=_draw_with_order, spellings={"x": "p"}),
    LINALG("polyint", np.polyint, draw=_draw_with_order, spellings={"x": "p"}),
    LINALG(
        "interp",
        lambda x, y, z, left, right: np.interp(x, y, z, left, right),
        draw=_draw_interp,
        dtypes=WIDE_FLOATS,
        params={"left": (None, -7.0), "right": (None, 9.0)},
        accuracy="normwise",
        # A slope between infinite values depends on how the formula is arranged.
        defined=lambda x, y, z, **_: np.isfinite(z).all(),
    ),
]
