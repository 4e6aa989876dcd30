"""Running reductions, differences and integrals along one axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.axes import HALF_PARTIAL_SUMS, maybe_long, partial_products, values_and_indexed
from opjury.catalog.copying import with_length
from opjury.catalog.defaults import draw_along_axis
from opjury.catalog.drawing import Domain, Draw, Slot
from opjury.catalog.operation import Family, Recipe, different
from opjury.oracles.dtypes import BOOL, FLOATS, INEXACT, NUMBERS, REAL
from opjury.oracles.rules import Rule

# Few APIs have these, so most cases go without.
_MOSTLY_OFF = (False, False, False, False, True)


def _draw_scan(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape), none=True)}


def _draw_long_scan(d: Draw) -> dict[str, Any]:
    drawn = _draw_scan(d)
    return drawn | {"x": d.tensor(maybe_long(d, drawn["x"].shape))}


def _draw_samples(d: Draw) -> dict[str, Any]:
    shape = d.shape(min_size=3)
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "axis": d.choice(axis, axis, axis, None, (-1, 0)[: len(shape)])}


def _borders(x: Slot, axis: int, n: int, **_: Any) -> list[Slot]:
    """List what may be joined to an end of the axis. Libraries differ on it if no difference is taken."""
    return [Slot(with_length(x.shape, axis, length)) for length in (1, 2) if n]


def _has_no_infinity(x: np.ndarray, axis: int, **_: Any) -> bool:
    """Summing all samples and taking off half of each end is as right. That makes NaN of an infinity, and keeps the NaN
    of a lone sample."""
    return not (np.isinf(x) if x.shape[axis] > 1 else ~np.isfinite(x)).any()


def _scan(ufunc: np.ufunc, *, skip_nan: bool = False) -> Callable[..., Any]:
    def reference(
        x: np.ndarray, axis: int | None, reverse: bool, exclusive: bool = False, include_initial: bool = False
    ) -> np.ndarray:
        if axis is None:
            x, axis = x.ravel(), 0
        if skip_nan:
            x = np.where(np.isnan(x), ufunc.identity, x)
        order = slice(None, None, -1 if reverse else 1)
        result = ufunc.accumulate(np.moveaxis(x, axis, 0)[order], axis=0)
        if exclusive:
            result = np.concatenate([np.full_like(result[:1], ufunc.identity), result[:-1]])
        if include_initial:
            result = np.concatenate([np.full((1, *result.shape[1:]), ufunc.identity, result.dtype), result])
        return np.moveaxis(result[order], 0, axis)

    return reference


def _running_extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x, **along: [_scan(ufunc)(x, **along)] * 2


def _trapezoids(x: np.ndarray, axis: int, dx: float) -> np.ndarray:
    samples = np.moveaxis(x, axis, 0)
    return np.moveaxis((samples[1:] + samples[:-1]) * (dx / 2), 0, axis)


_NOT_COMPLEX = Recipe("mindspore.numpy.*", "The dtypes of `mindspore.numpy` include no complex ones.", dtypes=REAL)

SCAN = Family(
    "reduction",
    draw=_draw_scan,
    dtypes=NUMBERS,
    params={"reverse": _MOSTLY_OFF, "exclusive": _MOSTLY_OFF},
    neutral={"reverse": False, "exclusive": False},
    recipes=(
        Recipe(
            "torch.* tensorflow.math.* jax.lax.* mindspore.ops.* mindspore.mint.*",
            "It needs an axis, and does not flatten.",
            when=lambda axis, **_: axis is not None,
        ),
        Recipe("jax.lax.*", "It takes a non-negative axis.", convert={"axis": lambda x, axis, **_: axis % x.ndim}),
        Recipe(
            "jax.numpy.cumulative_*",
            "It needs an axis, unless there is only one.",
            when=lambda x, axis, **_: axis is not None or x.ndim == 1,
        ),
        _NOT_COMPLEX,
    ),
)
PRODUCT = SCAN.but(domain=Domain(-2.5, 2.5), rules=(partial_products(_scan(np.multiply)),), same_kernel_as="cumprod")
EXTREME = SCAN.but(
    draw=draw_along_axis,
    dtypes=REAL,
    params={"reverse": _MOSTLY_OFF},
    accuracy="exact",
    witness=values_and_indexed(),
    same_kernel_as="cummax",
)
CALCULUS = Family(
    "reduction", draw=draw_along_axis, dtypes=INEXACT, recipes=(_NOT_COMPLEX,), rules=(HALF_PARTIAL_SUMS,)
)
INTEGRAL = CALCULUS.but(params={"dx": (1.0, 0.25, -3.0)}, defined=_has_no_infinity, same_kernel_as="trapezoid")
_FROM_IDENTITY = {"include_initial": (True,)}

_NUMPY_HALF = Rule(
    "numpy-half-sum",
    "Chainer returns what NumPy's cumsum does, and that keeps the running sum in float16.",
    "the source of chainer.functions.cumsum",
    lambda e: e.dtype == "float16" and e.actual == np.cumsum(e.args["x"].astype("float16"), e.args["axis"]),
    "chainer.*",
)

OPERATIONS = [
    SCAN(
        "cumsum cumulative_sum",
        _scan(np.add),
        _scan(np.add),
        draw=_draw_long_scan,
        dtypes=(*NUMBERS, *BOOL),
        options=_FROM_IDENTITY,
        rules=(HALF_PARTIAL_SUMS, _NUMPY_HALF),
    ),
    SCAN("nancumsum", _scan(np.add, skip_nan=True), dtypes=FLOATS, rules=(HALF_PARTIAL_SUMS,), same_kernel_as="cumsum"),
    PRODUCT("cumprod cumulative_prod", _scan(np.multiply), _scan(np.multiply), options=_FROM_IDENTITY),
    PRODUCT("nancumprod", _scan(np.multiply, skip_nan=True), dtypes=FLOATS),
    EXTREME("cummax", _running_extreme(np.maximum)),
    EXTREME("cummin", _running_extreme(np.minimum)),
    SCAN("logcumsumexp cumlogsumexp cumulative_logsumexp", _scan(np.logaddexp), dtypes=FLOATS, robust=True, floor=1),
    CALCULUS(
        "diff",
        np.diff,
        np.diff,
        dtypes=NUMBERS,
        params={"n": (1, 2, 3, 0)},
        options={"prepend": _borders, "append": _borders},
        recipes=(
            Recipe("paddle.*", "It documents a positive order.", when=lambda n, **_: n > 0),
            Recipe("mindspore.ops.diff", "It documents only the first order.", when=lambda n, **_: n == 1),
        ),
    ),
    CALCULUS(
        "ediff1d",
        np.ediff1d,
        draw=lambda d: {"x": d.tensor(d.shape())},
        dtypes=NUMBERS,
        options=dict.fromkeys(("to_begin", "to_end"), (Slot((2,)), Slot(()))),
        same_kernel_as="diff",
    ),
    CALCULUS(
        "gradient",
        lambda x, spacing=1.0, **along: np.gradient(x, spacing, **along),
        draw=_draw_samples,
        dtypes=FLOATS,
        params={"edge_order": (1, 1, 2)},
        options={"spacing": (0.25, -2.0)},
        recipes=(
            Recipe(
                "mindspore.*",
                "It stacks the gradients along several axes into one tensor.",
                when=lambda axis, **_: isinstance(axis, int),
            ),
            Recipe("jax.*", "It has only first-order edges, and refuses to be told so.", assume={"edge_order": 1}),
            different("paddle.Tensor.gradient", "It reads what backpropagation stored."),
        ),
    ),
    INTEGRAL("trapezoid trapz", lambda x, axis, dx: _trapezoids(x, axis, dx).sum(axis)),
    INTEGRAL("cumulative_trapezoid", lambda x, axis, dx: _trapezoids(x, axis, dx).cumsum(axis)),
]
