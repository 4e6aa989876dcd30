"""Dropout and other noise in training, applied to tensors of ones. `laws.py` explains the lines."""

import math
from functools import partial

from scipy import stats

from opjury.catalog.stateful.laws import Law, Sampler, scalar

_RATES = {"p": (0.3125, 0.0, 2**-10, 1 - 2**-7)}
_UP_TO_ALL = {"p": (*_RATES["p"], 1.0)}
_SELU_LIMIT = -1.7580993408473766  # what SELU tends to, and alpha dropout puts in place of a dropped element


def _dropout(p: float, element: str = "x") -> Law:
    scaled = f"({element} != 0) & (abs({element} * {1 - p} - 1) > 4 * eps)"
    return Law({f"{element} == 0": stats.bernoulli(p)}, {"a kept value that is not scaled by 1 / (1 - p)": scaled})


def _channels(axes: int, p: float) -> Law:
    margins, violations, _ = _dropout(p, "x[:, 0]")
    return Law(margins, {**violations, "a channel that is partly dropped": "x.min(1) != x.max(1)"}, (2 * axes,))


def _alpha_dropout(p: float) -> Law:
    """It keeps a mean of 0 and a variance of 1."""
    scale = ((1 - p) * (1 + p * _SELU_LIMIT**2)) ** -0.5
    kept, dropped = (scale * (each - p * _SELU_LIMIT) for each in (1, _SELU_LIMIT))
    neither = f"np.minimum(abs(x - {kept}), abs(x - {dropped})) > {16 * scale} * eps"
    return Law({f"x < {(kept + dropped) / 2}": stats.bernoulli(p)}, {"a value that is neither of its two": neither})


def _whole_channels(axes: int, lines: str) -> Sampler:
    """`{}` in a line stands for its input. Each channel has two elements along its first axis, and `axes` in all."""
    ones = f"full(np.ones({(2, *[1] * (axes - 2), axes) if axes > 1 else (2,)}))"
    flat = "x.reshape(*x.shape[:3], -1)"
    law = partial(_channels, axes)
    return Sampler(
        f"channel_dropout_{axes}d", law, _UP_TO_ALL, lines.replace("{}", ones), arrangement=flat, family="dropout"
    )


RECORDS = [
    Sampler(
        "dropout",
        _dropout,
        _UP_TO_ALL,
        """
        torch.nn.functional.dropout(full(1), p)
        torch.nn.Dropout(p, inplace=True)(full(1))
        torch.native_dropout(full(1), p, True)[0]
        tensorflow.nn.dropout(full(1), p)
        tensorflow.nn.experimental.stateless_dropout(full(1), p, seed)
        keras.random.dropout(full(1), p)
        keras.layers.Dropout(p, dtype=dtype)(full(1), training=True)
        paddle.nn.functional.dropout(full(1), p)
        paddle.nn.Dropout(p)(full(1))
        mindspore.ops.dropout(full(1), p)
        mindspore.nn.Dropout(p=p).set_train()(full(1))
        chainer.functions.dropout(full(1), p)
        mlx.nn.Dropout(p)(full(1))
        """,
        family="dropout",
    ),
    _whole_channels(
        1,
        """
        torch.nn.functional.dropout1d({}, p)
        torch.nn.Dropout1d(p)({})
        keras.layers.SpatialDropout1D(p, dtype=dtype)(keras.ops.swapaxes({}, 1, 2), training=True) -> x.swapaxes(2, 3)
        paddle.nn.functional.dropout1d({}, p)
        mindspore.ops.dropout1d({}, p)
        """,
    ),
    _whole_channels(
        2,
        """
        torch.nn.functional.dropout2d({}, p)
        torch.nn.Dropout2d(p)({})
        keras.layers.SpatialDropout2D(p, "channels_first", dtype=dtype)({}, training=True)
        paddle.nn.functional.dropout2d({}, p)
        paddle.nn.Dropout2D(p)({})
        mindspore.ops.dropout2d({}, p)
        """,
    ),
    _whole_channels(
        3,
        """
        torch.nn.functional.dropout3d({}, p)
        torch.nn.Dropout3d(p)({})
        keras.layers.SpatialDropout3D(p, "channels_first", dtype=dtype)({}, training=True)
        paddle.nn.functional.dropout3d({}, p)
        paddle.nn.Dropout3D(p)({})
        mindspore.ops.dropout3d({}, p)
        """,
    ),
    Sampler(
        "alpha_dropout",
        _alpha_dropout,
        _RATES,
        """
        torch.nn.functional.alpha_dropout(full(1), p, training=True)
        torch.nn.functional.feature_alpha_dropout(full(1), p, training=True)
        torch.nn.AlphaDropout(p)(full(1))
        keras.layers.AlphaDropout(p, dtype=dtype)(full(1), training=True)
        paddle.nn.functional.alpha_dropout(full(1), p)
        paddle.nn.AlphaDropout(p)(full(1))
        paddle.nn.functional.feature_alpha_dropout(full(1), p)
        """,
        family="dropout",
    ),
    Sampler(
        "gaussian_dropout",
        scalar(lambda p: stats.norm(1, math.sqrt(p / (1 - p)))),
        _RATES,
        "keras.layers.GaussianDropout(p, dtype=dtype)(full(1), training=True)",
        family="dropout",
    ),
    Sampler(
        "random_slope",
        scalar(lambda low, high: stats.uniform(-high, high - low)),
        {"low": (0.125, 0.0), "high": (0.375, 0.875)},
        """
        torch.nn.functional.rrelu(full(-1), low, high, training=True)
        torch.nn.RReLU(low, high)(full(-1))
        paddle.nn.functional.rrelu(full(-1), low, high)
        paddle.nn.RReLU(low, high)(full(-1))
        mindspore.ops.rrelu(full(-1), low, high)
        chainer.functions.rrelu(full(-1), low, high)
        """,
        family="dropout",
    ),
]
