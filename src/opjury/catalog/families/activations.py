"""Activation functions. Parameters are exact in binary, because several libraries hold them in float32."""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
import scipy.special as sp

from opjury.catalog.defaults import draw_along_axis, draw_unary
from opjury.catalog.drawing import MASK, Domain, Draw, Slot
from opjury.catalog.layer_classes import layer, link
from opjury.catalog.layers import log_softmax, no_double, per_channel, sigmoid
from opjury.catalog.operation import Family, Recipe, arguments, different
from opjury.oracles.dtypes import FLOATS, REAL
from opjury.oracles.rules import Evidence, Rule

_NARROW = (Recipe("mindspore.ops.*", "It is documented for float16 and float32 only.", dtypes=("float32", "float16")),)
_CLIPPED_LOGITS = Rule(
    "clipped-logits",
    "Paddle clips shifted logits at -64 on purpose, so no probability is below about 1e-28.",
    "ValueClip in Paddle's CPU softmax kernel",
    lambda e: (e.expected < np.exp(-64)) & (e.actual < 2 * np.exp(-64)),
    apis="paddle.*",
)

LAYER = Family("activation", category="nn", dtypes=FLOATS)
POINTWISE = LAYER.but(draw=draw_unary, elementwise=True, domain=Domain(edges=(0,)))
SOFTMAX = LAYER.but(draw=draw_along_axis, robust=True, recipes=_NARROW, same_kernel_as="softmax")
# The documented formulas subtract 1 from an exponential, or add 1 to an error function.
EXPONENTIAL = POINTWISE.but(floor=1, params={"alpha": (1.0, 0.5, 2.0)}, neutral={"alpha": 1.0}, recipes=_NARROW)
GELU = POINTWISE.but(floor=1, same_kernel_as="gelu")
# The documented formulas take the logarithm of 1 plus an exponential.
LOGARITHMIC = POINTWISE.but(floor=1)
# Documented as one value "if" a comparison holds and another "otherwise", which may or may not be meant for NaN.
BY_CASES = POINTWISE.but(defined=lambda x, **_: ~np.isnan(x), domain=Domain(edges=(-2, -0.5, 0, 0.5, 2)))
SHRINK = BY_CASES.but(params={"threshold": (0.5, 2.0, 0.0)}, spellings={"threshold": "lambd"})

_SELU_ALPHA, _SELU_SCALE = "1.6732632423543772848170429916717", "1.0507009873554804934193349852946"


def _softplus(x: np.ndarray, beta: float = 1, threshold: float = np.inf) -> np.ndarray:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _exp_of_minus(x: Any) -> Any:
    """For x >= 0. Far below every dtype's range it is zero, since mpmath is slow on huge exponents."""
    return mp.exp(-x) if x < 1e5 else mp.mpf(0)


def _exact_sigmoid(x: Any) -> Any:
    tail = _exp_of_minus(abs(x))
    return (1 if x > 0 else tail) / (1 + tail)


def _exact_softplus(x: Any, beta: float = 1, threshold: float = np.inf) -> Any:
    return x if beta * x > threshold else max(x, 0) + mp.log1p(_exp_of_minus(abs(beta * x))) / beta


def _elu(x: np.ndarray, alpha: Any) -> np.ndarray:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _exact_elu(x: Any, alpha: Any) -> Any:
    return x if x > 0 else alpha * mp.expm1(max(x, -1e5))


def _tanh_gelu(sigmoid: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


def _gelu_form(tanh: bool) -> tuple[Recipe, ...]:
    reason = "`approximate` selects the formula."
    return (
        Recipe("torch.* mindspore.*", reason, fixed={"approximate": "tanh" if tanh else "none"}),
        Recipe("tensorflow.* keras.* jax.* paddle.* mindspore.nn.GELU", reason, fixed={"approximate": tanh}),
        different("mlx.nn.gelu" if tanh else "mlx.nn.gelu_approx", "Each formula has a function of its own."),
        Recipe("mlx.nn.gelu_approx" if tanh else "mlx.nn.gelu", "Each formula has a function of its own."),
    )


def _ramp(x: Any, half_width: float) -> Any:
    """Rises from 0 to 1 between -half_width and half_width, for arrays and for mpmath's numbers."""
    return np.minimum(np.maximum((x + half_width) / (2 * half_width), 0), 1)


def _squareplus(x: Any, b: float) -> Any:
    root = (x * x + b) ** 0.5
    return np.where(x >= 0, (x + root) / 2, b / 2 / (root + abs(x)))[()]


def _squareplus_formula(e: Evidence) -> Any:
    assert e.precision is not None
    size = np.abs(e.args["x"])
    return (size > e.precision.max**0.5 / 2) | _squareplus_cancels(e)


def _squareplus_cancels(e: Evidence) -> Any:
    assert e.precision is not None
    return np.abs(e.actual - e.expected) < 4 * e.precision.eps * np.abs(e.args["x"])


def _sparsemax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = np.moveaxis(x - x.max(axis, keepdims=True), axis, -1)
    levels = (np.sort(shifted)[..., ::-1].cumsum(-1) - 1) / np.arange(1, x.shape[axis] + 1)
    return np.moveaxis(np.maximum(shifted - levels.max(-1, keepdims=True), 0), -1, axis)


def _draw_halves(d: Draw) -> dict[str, Any]:
    shape = list(d.shape())
    axis = d.axis(len(shape))
    shape[axis] += shape[axis] % 2
    return {"x": d.tensor(shape), "axis": axis}


def _glu(x: np.ndarray, axis: int) -> np.ndarray:
    values, gates = np.split(x, 2, axis)
    return np.asarray(values * sigmoid(gates))


def _draw_prelu(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4)
    return {"x": d.tensor(shape), "weight": d.tensor(d.choice(shape[1:2], shape[1:2], (1,)))}


def _prelu(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, x * per_channel(weight, x.ndim))


def _finite_slopes(x: np.ndarray, weight: np.ndarray) -> Any:
    """`max(0, x) + weight * min(0, x)` is NaN for any x if the weight is not finite."""
    return per_channel(np.isfinite(weight), x.ndim)


def _has_every_slope(x: np.ndarray, weight: np.ndarray) -> bool:
    return weight.shape == x.shape[1:2]


def _one_slope_each(weight: np.ndarray, **_: Any) -> Any:
    return arguments(len(weight))


_PRELU_LAYERS = (
    layer("torch.nn.PReLU", _one_slope_each, {"weight": "weight"}),
    layer("paddle.nn.PReLU", _one_slope_each, {"_weight": "weight"}),
    layer("mindspore.nn.PReLUExt", _one_slope_each, {"weight": "weight"}),
    layer("mindspore.nn.PReLU", lambda x, weight: arguments(len(weight), weight)),
    layer(
        "keras.layers.PReLU",
        lambda x, weight: arguments(shared_axes=list(range(1 if len(weight) == 1 else 2, x.ndim)) or None),
        {"alpha": lambda x, weight: per_channel(weight, x.ndim)},
    ),
    link("chainer.links.PReLU", lambda x, weight: arguments(weight.shape, weight), when=_has_every_slope),
    Recipe("chainer.* mindspore.ops.prelu", "It takes a slope for each channel.", when=_has_every_slope),
)


def _leaky_relu(x: Any, negative_slope: float, threshold: float = 0, max_value: float = np.inf) -> Any:
    return np.where(x > threshold, np.minimum(x, max_value), negative_slope * (x - threshold))


def _masked_log_softmax(x: np.ndarray, axis: int, where: Any = True, several_axes: Any = ()) -> np.ndarray:
    """`several_axes` stands in for `axis` where an API takes a tuple."""
    return np.where(where, log_softmax(np.where(where, x, -np.inf), several_axes or axis), -np.inf)


# A mask may be applied as a large negative logit, which hides nothing from logits of that size.
MASKED_SOFTMAX = SOFTMAX.but(
    options={
        "where": lambda x, **_: [Slot(x.shape, MASK), Slot(x.shape[-1:], MASK)],
        "several_axes": lambda x, **_: ((0, len(x.shape) - 1), (-1, 0)) if len(x.shape) > 1 else (),
    },
    spellings={"where": "mask"},
    defined=lambda x, where=None, **_: where is None or (np.abs(x) < 1e4).all(),
    recipes=(Recipe("jax.nn.*", "Its axis may be a tuple.", rename={"several_axes": "axis"}),),
)


def _both(formula: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A formula of arithmetic and comparisons alone is its own `exact`."""
    return formula, lambda x, **params: np.asarray(formula(x, **params), object)[()]


OPERATIONS = [
    POINTWISE("relu", *_both(lambda x: np.maximum(x, 0)), dtypes=REAL, accuracy="exact"),
    POINTWISE(
        "relu6",
        *_both(lambda x: np.minimum(np.maximum(x, 0), 6)),
        dtypes=REAL,
        accuracy="exact",
        domain=Domain(-4, 8, edges=(0, 6)),
    ),
    POINTWISE(
        "leaky_relu",
        *_both(_leaky_relu),
        options={"threshold": (0.5,), "max_value": (2.0, 6.0)},
        # The documents differ on the side to which the threshold itself belongs.
        defined=lambda x, threshold=np.nan, **_: x != threshold,
        recipes=(Recipe("keras.activations.relu keras.layers.ReLU", "It has a slope, a threshold and a limit."),),
        params={"negative_slope": (0.25, 0.5, 2.0, 0.0)},
        spellings={"negative_slope": "alpha slope"},
    ),
    POINTWISE(
        "hard_tanh",
        *_both(lambda x, min, max: np.minimum(np.maximum(x, min), max)),
        accuracy="exact",
        params={"min": (-1.0, -2.5, -1.0), "max": (1.0, 0.5, 1.0)},
        neutral={"min": -1.0, "max": 1.0},
        recipes=(no_double("mindspore.nn.*"),),
    ),
    EXPONENTIAL("elu", _elu, _exact_elu),
    EXPONENTIAL("celu", lambda x, alpha: alpha * _elu(x / alpha, 1), lambda x, alpha: alpha * _exact_elu(x / alpha, 1)),
    POINTWISE(
        "selu",
        lambda x, scale=_SELU_SCALE, alpha=_SELU_ALPHA: float(scale) * _elu(x, float(alpha)),
        lambda x, scale=_SELU_SCALE, alpha=_SELU_ALPHA: mp.mpf(scale) * _exact_elu(x, mp.mpf(alpha)),
        options={"scale": (1.25,), "alpha": (0.5, 0.0)},
        floor=2,  # the documented formula subtracts terms of this size
    ),
    GELU("gelu", lambda x: x * sp.ndtr(x), lambda x: x * mp.ncdf(max(min(x, 500), -500)), recipes=_gelu_form(False)),
    GELU("gelu_tanh gelu", _tanh_gelu(sigmoid), _tanh_gelu(_exact_sigmoid), recipes=_gelu_form(True)),
    POINTWISE("sigmoid expit logistic", sigmoid, _exact_sigmoid, category="general"),
    LOGARITHMIC(
        "log_sigmoid",
        lambda x: -_softplus(-x),
        lambda x: -_exact_softplus(-x),
        recipes=_NARROW,
    ),
    POINTWISE(
        "silu swish",
        lambda x, beta=1: x * sigmoid(beta * x),
        lambda x, beta=1: x * _exact_sigmoid(beta * x),
        options={"beta": (2.0, 0.5)},
        recipes=(
            different("chainer.functions.swish", "It has a tensor of learned slopes."),
            no_double("mindspore.nn.*"),
        ),
        rules=(
            Rule(
                "subnormal-gate",
                "The sigmoid in the documented formula is subnormal in float16 here, and may be zero.",
                "the documented formula, x * sigmoid(x)",
                lambda e: (
                    (e.dtype == "float16")
                    & (e.args.get("beta", 1) * e.args["x"] < -9.7)
                    & (np.abs(e.actual) < 1e-3 / min(e.args.get("beta", 1), 1))
                ),
            ),
        ),
    ),
    LOGARITHMIC("mish", lambda x: x * np.tanh(_softplus(x)), lambda x: x * mp.tanh(min(_exact_softplus(x), 500))),
    LOGARITHMIC(
        "softplus",
        _softplus,
        _exact_softplus,
        domain=Domain(edges=(0, 20)),
        params={"beta": (1, 2, 1, 0.5)},
        options={"threshold": (2, 8)},
        neutral={"beta": 1},
        recipes=(different("mindspore.nn.probability.*", "It is a bijector, whose call is told a method's name."),),
        rules=(
            Rule(
                "softplus-threshold",
                "Where `beta * x` passes the threshold of 20, the result is documented to be x.",
                "docstrings of softplus in PyTorch, Paddle and MindSpore",
                lambda e: (e.args["beta"] * e.args["x"] >= 20) & (e.actual == e.args["x"]),
                apis="torch.* paddle.* mindspore.*",
            ),
            Rule(
                "scaled-argument",
                "The documented formula multiplies by `beta` first, which overflows at the top of the range.",
                "the documented formula, log(1 + exp(beta * x)) / beta",
                lambda e: e.precision and np.isinf(e.actual) & (e.args["beta"] * e.args["x"] > e.precision.max),
            ),
        ),
    ),
    POINTWISE("softsign", *_both(lambda x: x / (1 + abs(x)))),
    POINTWISE(
        "hard_sigmoid",
        *_both(lambda x, slope=1 / 6: _ramp(x, 0.5 / slope)),
        options={"slope": (0.25, 0.5)},
        domain=Domain(edges=(-3, 3)),
        recipes=(different("chainer.*", "Its documented slope is 0.2, not 1/6."),),
        rules=(
            Rule(
                "rounded-slope",
                "The default slope is 1/6 rounded to seven digits.",
                "docstring of paddle.nn.functional.hardsigmoid",
                lambda e: np.abs(e.actual - e.expected) < 2e-7,
                apis="paddle.*",
            ),
        ),
    ),
    POINTWISE(
        "hard_sigmoid_fifth",
        *_both(lambda x: _ramp(x, 2.5)),
        domain=Domain(edges=(-2.5, 2.5)),
        recipes=(Recipe("chainer.functions.hard_sigmoid", "Its documented slope is 0.2."),),
    ),
    POINTWISE("hard_silu hard_swish", *_both(lambda x: x * _ramp(x, 3)), domain=Domain(edges=(-3, 0, 3))),
    POINTWISE("sparse_sigmoid", *_both(lambda x: _ramp(x, 1))),
    POINTWISE("sparse_plus", *_both(lambda x: np.where(x >= 1, x, _ramp(x, 1) ** 2))),
    POINTWISE(
        "squareplus",
        _squareplus,
        _squareplus,
        params={"b": (4, 1, 0.25)},
        rules=(
            Rule(
                "squareplus-formula",
                "The documented formula squares x, which may overflow, and cancels where x is negative.",
                "docstrings of jax.nn.squareplus and keras.ops.squareplus",
                _squareplus_formula,
                allows=lambda e: ~np.isfinite(e.actual) | _squareplus_cancels(e),
            ),
        ),
    ),
    SHRINK("hard_shrink", *_both(lambda x, threshold: np.where(abs(x) <= threshold, 0, x)), accuracy="exact"),
    SHRINK("soft_shrink", *_both(lambda x, threshold: x - np.minimum(np.maximum(x, -threshold), threshold))),
    POINTWISE("tanh_shrink", lambda x: x - np.tanh(x), lambda x: x - mp.tanh(max(min(x, 500), -500)), floor=1),
    BY_CASES(
        "threshold thresholded_relu",
        *_both(lambda x, threshold, value: np.where(x <= threshold, value, x)),
        accuracy="exact",
        params={"threshold": (0.5, -2.0, 0.0), "value": (0.0, 3.0, -1.5)},
        spellings={"threshold": "thr", "value": "default_value"},
        recipes=_NARROW,
    ),
    POINTWISE(
        "log1mexp",
        lambda x: np.where(x < 1, np.log(-np.expm1(-x)), np.log1p(-np.exp(-x))),
        lambda x: mp.log(-mp.expm1(-max(x, -1))) if x < 1 else mp.log1p(-_exp_of_minus(x)),
        domain=Domain(0.1, 4, edges=(0,)),
    ),
    LAYER("prelu", _prelu, draw=_draw_prelu, defined=_finite_slopes, robust=True, recipes=_PRELU_LAYERS),
    LAYER(
        "crelu",
        lambda x, axis: np.maximum(np.concatenate([x, -x], axis), 0),
        draw=draw_along_axis,
        same_kernel_as="relu",
    ),
    LAYER("glu", _glu, draw=_draw_halves),
    MASKED_SOFTMAX(
        "softmax",
        lambda x, **args: np.exp(_masked_log_softmax(x, **args)),
        recipes=(layer("keras.layers.Softmax", lambda x, axis: arguments(axis=axis), rename={"several_axes": "axis"}),),
        rules=(_CLIPPED_LOGITS,),
    ),
    SOFTMAX("softmin", lambda x, axis: np.exp(log_softmax(-x, axis))),
    MASKED_SOFTMAX("log_softmax", _masked_log_softmax, floor=1, same_kernel_as=""),
    LAYER("sparsemax", _sparsemax, draw=draw_along_axis, floor=1, nonfinite="unspecified"),
]
