"""Polynomials, with the highest power first, orthogonal polynomials, and linear interpolation."""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
import scipy.special as sp

from opjury.catalog.defaults import UNARY
from opjury.catalog.drawing import Domain, Draw, Slot
from opjury.catalog.matrices import LINALG, length
from opjury.catalog.operation import Recipe, slow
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


def _interp_is_defined(x: np.ndarray, y: np.ndarray, z: np.ndarray, period: float | None = None, **_: Any) -> bool:
    """A slope between infinite values depends on how the formula is arranged. A period may make two points one."""
    if period and np.diff(np.sort(y % period), append=(y % period).min() + period).min() < 0.01:
        return False
    return bool(np.isfinite(z).all())


def _two_terms(second_kind: Callable[[int, Any], Any], sign: int) -> Callable[..., Any]:
    """Chebyshev's polynomials of the third and fourth kind are a difference and a sum of two of the second."""
    return lambda x, n: second_kind(n, x) + (sign * second_kind(n - 1, x) if n else 0)


def _shifted(function: Callable[[int, Any], Any]) -> Callable[..., Any]:
    return lambda x, n: function(n, 2 * x - 1)


def _degree_first(function: Callable[[int, Any], Any]) -> Callable[..., Any]:
    return lambda x, n: function(n, x)


# Recurrences add terms of either sign, which the floor allows for. Bounds keep them from overflowing.
ORTHOGONAL = UNARY.but(
    family="special",
    dtypes=WIDE_FLOATS,
    domain=Domain(-2, 2, bounds=(-100, 100)),
    params={"n": (2, 0, 1, 3, 7, 10)},
    floor=1,
)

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
    LINALG("polysub", np.polysub, draw=_draw_two, same_kernel_as="polyadd"),
    # A convolution may multiply its zero padding by an infinity.
    LINALG("polymul", np.convolve, draw=_draw_two, nonfinite="unspecified", same_kernel_as="convolve"),
    LINALG("polyder", np.polyder, draw=_draw_with_order, spellings={"x": "p"}),
    LINALG(
        "polyint",
        np.polyint,
        draw=_draw_with_order,
        options={"k": lambda m, **_: [2.5, Slot((m,))]},
        spellings={"x": "p"},
    ),
    LINALG(
        "interp",
        np.interp,
        draw=_draw_interp,
        dtypes=WIDE_FLOATS,
        params={"left": (None, -7.0), "right": (None, 9.0)},
        accuracy="normwise",
        options={"period": (8.0, 2.5)},
        defined=_interp_is_defined,
        recipes=(slow("mindspore.numpy.*", "It is composed of hundreds of small operations."),),
    ),
    ORTHOGONAL("chebyshev_polynomial_t", _degree_first(sp.eval_chebyt), _degree_first(mp.chebyt)),
    ORTHOGONAL("chebyshev_polynomial_u", _degree_first(sp.eval_chebyu), _degree_first(mp.chebyu)),
    ORTHOGONAL("chebyshev_polynomial_v", _two_terms(sp.eval_chebyu, -1), _two_terms(mp.chebyu, -1)),
    ORTHOGONAL("chebyshev_polynomial_w", _two_terms(sp.eval_chebyu, 1), _two_terms(mp.chebyu, 1)),
    ORTHOGONAL("shifted_chebyshev_polynomial_t", _shifted(sp.eval_chebyt), _shifted(mp.chebyt)),
    ORTHOGONAL("shifted_chebyshev_polynomial_u", _shifted(sp.eval_chebyu), _shifted(mp.chebyu)),
    ORTHOGONAL("hermite_polynomial_h", _degree_first(sp.eval_hermite), _degree_first(mp.hermite)),
    ORTHOGONAL(
        "hermite_polynomial_he",
        _degree_first(sp.eval_hermitenorm),
        lambda x, n: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
    ),
    ORTHOGONAL("laguerre_polynomial_l", _degree_first(sp.eval_laguerre), lambda x, n: mp.laguerre(n, 0, x)),
    ORTHOGONAL("legendre_polynomial_p", _degree_first(sp.eval_legendre), _degree_first(mp.legendre)),
]
