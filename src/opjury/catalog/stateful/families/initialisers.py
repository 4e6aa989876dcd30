"""Initialisers whose variance follows from a layer's fans. `laws.py` explains the lines."""

import math
from collections.abc import Sequence
from functools import partial

from scipy import stats

from opjury.catalog.stateful.laws import Law, Sampler

# A layer's inputs, outputs and kernel.
_LAYERS = ((200, 50), (10, 40, 3, 5), (30, 20, 7))
_TRUNCATED_DEVIATION = stats.truncnorm(-2, 2).std()


def _scaled(
    form: str, scale: float, usual: str, layer: Sequence[int], gain: float = 1, slope: float = 0, mode: str = ""
) -> Law:
    fan_in, fan_out = (each * math.prod(layer[2:]) for each in layer[:2])
    fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[mode or usual]
    deviation = gain * math.sqrt(scale / (1 + slope**2) / fan)
    distribution = {
        "uniform": stats.uniform(-math.sqrt(3) * deviation, 2 * math.sqrt(3) * deviation),
        "normal": stats.norm(0, deviation),
        "truncated": stats.truncnorm(-2, 2, 0, deviation / _TRUNCATED_DEVIATION),
    }[form]
    return Law({"x.ravel()": distribution}, event=(math.prod(layer),))


def _initialiser(name: str, form: str, scale: float, mode: str, lines: str) -> Sampler:
    parameters = {"layer": _LAYERS, "gain": (2.0,), "slope": (0.5, 0.0), "mode": ("fan_in", "fan_out")}
    law, flat = partial(_scaled, form, scale, mode), "x.reshape(len(x), -1)"
    return Sampler(f"{name}_{form}_initialiser", law, parameters, lines, arrangement=flat, family="initialiser")


def _torch(call: str) -> str:
    return "torch.nn.init." + call.format("zeros(out_first(layer))")


def _paddle(call: str) -> str:
    return f"initialised(paddle.nn.initializer.{call}, paddle_order(layer))"


def _mindspore(call: str) -> str:
    return f"initialised(mindspore.common.initializer.{call}, out_first(layer))"


def _chainer(call: str) -> str:
    return f"initialised(chainer.initializers.{call}, out_first(layer))"


def _like_keras(keras: str, others: str) -> str:
    return f"""\
        keras.initializers.{keras}(out_last(layer), dtype)
        tensorflow.compat.v1.initializers.{others}(out_last(layer), dtype)
        jax.nn.initializers.{others}(key, out_last(layer), dtype)"""


RECORDS = [
    _initialiser(
        "glorot",
        "uniform",
        1,
        "fan_avg",
        f"""
        {_torch("xavier_uniform_({}, gain)")}
        {_like_keras("GlorotUniform()", "glorot_uniform()")}
        {_paddle("XavierUniform(gain=gain)")}
        {_mindspore("XavierUniform(gain)")}
        {_chainer("GlorotUniform(gain)")}
        """,
    ),
    _initialiser(
        "glorot",
        "normal",
        1,
        "fan_avg",
        f"""
        {_torch("xavier_normal_({}, gain)")}
        {_paddle("XavierNormal(gain=gain)")}
        {_mindspore("XavierNormal(gain)")}
        {_chainer("GlorotNormal(gain)")}
        """,
    ),
    _initialiser("glorot", "truncated", 1, "fan_avg", _like_keras("GlorotNormal()", "glorot_normal()")),
    _initialiser(
        "he",
        "uniform",
        2,
        "fan_in",
        f"""
        {_torch("kaiming_uniform_({}, slope, mode)")}
        {_like_keras("HeUniform()", "he_uniform()")}
        {_paddle("KaimingUniform(None, slope, 'leaky_relu', mode)")}
        {_mindspore("HeUniform(slope, mode)")}
        {_chainer("HeUniform(gain)")}
        """,
    ),
    _initialiser(
        "he",
        "normal",
        2,
        "fan_in",
        f"""
        {_torch("kaiming_normal_({}, slope, mode)")}
        {_paddle("KaimingNormal(None, slope, 'leaky_relu', mode)")}
        {_mindspore("HeNormal(slope, mode)")}
        {_chainer("HeNormal(gain, fan_option=mode)")}
        """,
    ),
    _initialiser("he", "truncated", 2, "fan_in", _like_keras("HeNormal()", "he_normal()")),
    _initialiser(
        "lecun",
        "uniform",
        1,
        "fan_in",
        f"""
        {_like_keras("LecunUniform()", "lecun_uniform()")}
        {_like_keras("VarianceScaling(gain**2, mode, 'uniform')", "variance_scaling(gain**2, mode, 'uniform')")}
        {_chainer("LeCunUniform(gain)")}
        """,
    ),
    _initialiser("lecun", "normal", 1, "fan_in", _chainer("LeCunNormal(gain)")),
    _initialiser(
        "lecun",
        "truncated",
        1,
        "fan_in",
        f"""
        {_like_keras("LecunNormal()", "lecun_normal()")}
        {_mindspore("VarianceScaling(gain**2, mode)")}
        """,
    ),
]
