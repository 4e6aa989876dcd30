"""Normalisation layers.

Epsilons and other settings are powers of two, so that a library that stores them as float32 changes nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import MASK, Domain, Draw, Slot
from opjury.catalog.layers import CHANNELS_FIRST, HALF_STATISTICS, Sizes, channels_last, per_channel
from opjury.catalog.normalisation_classes import (
    CHAINER_BATCH_NORM,
    GROUP_NORM_LAYERS,
    INSTANCE_NORM_LAYERS,
    LAYER_NORM_LAYERS,
    RMS_NORM_LAYERS,
    batch_norm_layers,
    has_batch,
    is_by_rows,
    trailing,
)
from opjury.catalog.operation import Family, Recipe, arguments, different
from opjury.oracles.accuracy import no_hidden_terms
from opjury.oracles.conventions import HALF_NEAR_LIMIT, INTERMEDIATE_RANGE, TORCH_HALF_RANGE
from opjury.oracles.rules import Rule

VARIANCE = Domain(0.25, 4, edges=(0,), bounds=(0, 1e4))
Core = Callable[[np.ndarray, int | Sizes, float], Any]


def _affine(d: Draw, shape: Sizes) -> dict[str, Any]:
    """Present in the simplest case, because several APIs require them."""
    present = d.choice(("weight", "bias"), (), ("weight", "bias"), ("weight",), ("bias",))
    return {name: d.tensor(shape) if name in present else None for name in ("weight", "bias")}


def _has_weights(weight: Any, bias: Any = 0, **_: Any) -> bool:
    return weight is not None and bias is not None


def _scaled(x: np.ndarray, weight: Any, bias: Any) -> Any:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _scaled_channels(x: np.ndarray, weight: Any, bias: Any) -> Any:
    if 0 in x.shape[1:]:
        raise ValueError("only the batch may be empty")
    return _scaled(x, *(None if each is None else per_channel(each, x.ndim) for each in (weight, bias)))


def standardize(x: np.ndarray, axis: int | Sizes, eps: float) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    return centred / ((centred * centred).mean(axis, keepdims=True) + eps) ** 0.5


def _uncentred(x: np.ndarray, axis: int | Sizes, eps: float) -> Any:
    """A layer may be folded into `x * scale + shift`. With this for `standardize`, it gives the terms that cancel."""
    return x / (x.var(axis, keepdims=True) + eps) ** 0.5


def draw_layer_norm(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    normalized = shape[-d.integer(1, len(shape) - 1) :]
    if 0 in normalized:
        raise ValueError("there is nothing to take statistics of")
    shape = d.choice(shape, shape, shape, normalized)  # at times there is no batch axis
    return {"x": d.tensor(shape), "normalized_shape": normalized, **_affine(d, normalized)}


def layer_norm(
    x: np.ndarray, normalized_shape: Sizes, weight: Any, bias: Any, eps: float, core: Core = standardize
) -> Any:
    return _scaled(core(x, trailing(normalized_shape), eps), weight, bias)


def draw_rms_norm(d: Draw) -> dict[str, Any]:
    return {name: value for name, value in draw_layer_norm(d).items() if name != "bias"}


def rms_norm(x: np.ndarray, normalized_shape: Sizes, weight: Any, eps: float) -> Any:
    return _scaled(x / ((x * x).mean(trailing(normalized_shape), keepdims=True) + eps) ** 0.5, weight, None)


def _draw_images(d: Draw, channels: int, matrices: bool = False) -> Sizes:
    """Draw a shape with 1 to 3 spatial axes. With `matrices` it may have none, and then has several rows."""
    rank, lengths = d.choice(2, 1, 3, *[0] * matrices), (d.choice(3, 2, 5, 17), d.size(1, 4), d.size(1, 2))
    batch = d.size(1, 3)
    return (batch if rank else lengths[0], channels, *lengths[:rank])


def draw_batch_norm(d: Draw) -> dict[str, Any]:
    channels = d.size()
    statistics = {"mean": d.tensor((channels,)), "variance": d.tensor((channels,), VARIANCE)}
    return {"x": d.tensor(_draw_images(d, channels, matrices=True)), **statistics, **_affine(d, (channels,))}


def batch_norm(
    x: np.ndarray, mean: np.ndarray, variance: np.ndarray, weight: Any, bias: Any, eps: float, **_: Any
) -> Any:
    return _scaled_channels((x - per_channel(mean, x.ndim)) / per_channel(variance + eps, x.ndim) ** 0.5, weight, bias)


def batch_norm_training(x: np.ndarray, weight: Any, bias: Any, eps: float, core: Core = standardize, **_: Any) -> Any:
    if not len(x):
        raise ValueError("an empty batch has no statistics")
    return _scaled_channels(core(x, (0, *range(2, x.ndim)), eps), weight, bias)


def _chainer_training(x: np.ndarray, weight: Any, bias: Any, eps: float) -> Any:
    return arguments(x, weight, bias, eps=eps)


def _with_running_statistics(x: np.ndarray, weight: Any, bias: Any, eps: float) -> Any:
    """After the weights come `training`, the momentum and epsilon."""
    return arguments(x, np.zeros_like(weight), np.ones_like(weight), weight, bias, True, 0.5, eps)


def draw_group_norm(d: Draw) -> dict[str, Any]:
    groups = d.choice(2, 3, 1)
    channels = groups * d.size(1, 3)
    return {"x": d.tensor(_draw_images(d, channels)), "groups": groups, **_affine(d, (channels,))}


def group_norm(x: np.ndarray, groups: int, weight: Any, bias: Any, eps: float, core: Core = standardize) -> Any:
    return _scaled_channels(core(x.reshape(len(x), groups, -1), -1, eps).reshape(x.shape), weight, bias)


def draw_instance_norm(d: Draw, matrices: bool = False) -> dict[str, Any]:
    channels = d.size()
    return {"x": d.tensor(_draw_images(d, channels, matrices)), **_affine(d, (channels,))}


def instance_norm(x: np.ndarray, **args: Any) -> Any:
    return group_norm(x, x.shape[1], **args)


def local_response_norm(x: np.ndarray, size: int, alpha: float, beta: float, k: float) -> Any:
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    return x / (k + alpha * sum(squares[:, start : start + x.shape[1]] for start in range(size)) / size) ** beta


def vector_norm(x: np.ndarray, p: float, axis: int = -1, keepdims: bool = False) -> Any:
    return (np.abs(x) ** p).sum(axis, keepdims=keepdims) ** (1 / x.dtype.type(p))


def draw_vectors(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape))}


def _draw_axes(d: Draw) -> dict[str, Any]:
    args = draw_vectors(d)
    return args | {"axis": d.choice(args["axis"], args["axis"], args["axis"], (-1, 0), None)}


def _standardize_where(
    x: np.ndarray, axis: Any, eps: float, where: Any = True, variance: Any = None, centred: bool = True
) -> Any:
    """Without `centred` it gives the terms that cancel, as `_uncentred` does."""
    counts = np.broadcast_to(where, x.shape).sum(axis, keepdims=True)
    if not counts.all():
        raise ValueError("there is nothing to take statistics of")
    deviations = x - np.where(where, x, 0).sum(axis, keepdims=True) / counts
    if variance is None:
        variance = np.where(where, deviations * deviations, 0).sum(axis, keepdims=True) / counts
    return (deviations if centred else x) / (variance + eps) ** 0.5


def _no_infinity(*operands: Any, **args: Any) -> bool:
    """Scale and shift may be folded into one product and one sum, which changes where infinities cancel."""
    return not any(np.isinf(each).any() for each in (*operands, *args.values()) if isinstance(each, np.ndarray))


def _although_robust(rule: Rule) -> Rule:
    return replace(rule, covers=lambda e: rule.covers(e._replace(robust=False)))


# Dividing by a norm cancels nothing, so the tolerance must not grow with the input, or it would pass a result of
# all zeros. `robust` says so, but also withdraws the general rules on range, which do hold here.
SCALE_FREE: dict[str, Any] = {
    "robust": True,
    "rules": tuple(map(_although_robust, (INTERMEDIATE_RANGE, HALF_NEAR_LIMIT, TORCH_HALF_RANGE))),
}
NORMALISATION = Family("normalisation", category="nn")
LAYER = NORMALISATION.but(
    params={"eps": (2.0**-15, 2.0**-10)},
    defined=_no_infinity,
    spellings={
        "weight": "gamma scale",
        "bias": "beta offset",
        "mean": "running_mean",
        "variance": "running_var var",
        "eps": "variance_epsilon",
    },
)
# Unlike the layers above, these may lose digits to float16's range. They may not lose the whole result.
FORMULA = NORMALISATION.but(rules=(HALF_STATISTICS,))
_KERAS_AXES = Recipe(
    "keras.*",
    "It takes the axes in place of their shape.",
    rename={"normalized_shape": "axis"},
    convert={"normalized_shape": lambda **args: list(trailing(**args))},
)
_MLX_LAST_AXIS = Recipe(
    "mlx.core.fast.*",
    "It normalises the last axis.",
    call=lambda x, normalized_shape, eps, **affine: arguments(x, **affine, eps=eps),
    when=lambda normalized_shape, **_: len(normalized_shape) == 1,
)
_AGAINST_MODE = {"against_mode": (True,)}
_MINDSPORE_BATCHES = Recipe(
    "mindspore.ops.batch_norm",
    "It requires the scale and the shift, and takes no volumes.",
    when=lambda x, **args: x.ndim < 5 and _has_weights(**args),
)
_NEEDS_WEIGHT = Recipe("chainer.*", "It requires the scale and the shift.", when=_has_weights)

OPERATIONS = [
    LAYER(
        "layer_norm layer_normalization",
        layer_norm,
        layer_norm,
        draw=draw_layer_norm,
        floor=1,
        terms=partial(layer_norm, core=_uncentred),
        recipes=(
            *LAYER_NORM_LAYERS,
            _MLX_LAST_AXIS,
            _KERAS_AXES,
            _NEEDS_WEIGHT,
            Recipe(
                "chainer.*",
                "It normalises the rows of a matrix.",
                call=lambda x, weight, bias, eps, **_: arguments(x, weight, bias, eps),
                when=is_by_rows,
            ),
            Recipe("paddle.*", "It needs an axis before those that it normalises.", when=has_batch),
            Recipe("torch.native_layer_norm", "It also gives the statistics.", outputs="out[:1]"),
        ),
    ),
    LAYER(
        "rms_norm rms_normalization",
        rms_norm,
        rms_norm,
        draw=draw_rms_norm,
        **SCALE_FREE,
        recipes=(
            *RMS_NORM_LAYERS,
            _MLX_LAST_AXIS,
            _KERAS_AXES,
            Recipe(
                "mindspore.*",
                "It takes the axes from the shape of the scale.",
                call=lambda x, weight, eps, **_: arguments(x, weight, eps),
                when=_has_weights,
            ),
        ),
    ),
    LAYER(
        "batch_norm batch_normalization fixed_batch_normalization",
        batch_norm,
        batch_norm,
        draw=draw_batch_norm,
        options=_AGAINST_MODE,
        recipes=(
            _NEEDS_WEIGHT,
            _MINDSPORE_BATCHES,
            *batch_norm_layers(training=False),
            different(
                "chainer.functions.batch_normalization chainer.links.BatchNormalization",
                "It uses the statistics of the batch.",
            ),
            Recipe(
                "torch.batch_norm",
                "It has no defaults.",
                fixed={"training": False, "momentum": 0.1, "cudnn_enabled": False},
            ),
            Recipe(
                "torch.nn.functional.instance_norm",
                "Without `use_input_stats` it uses the given statistics.",
                fixed={"use_input_stats": False},
                when=lambda x, **_: x.ndim > 2,
            ),
            Recipe("keras.*", "It takes the axis of the channels.", fixed={"axis": 1}),
            Recipe(
                "tensorflow.*",
                "It broadcasts the statistics along the last axis.",
                convert={"x": channels_last},
                outputs=CHANNELS_FIRST,
            ),
        ),
    ),
    LAYER(
        "batch_norm_training",
        batch_norm_training,
        batch_norm_training,
        draw=partial(draw_instance_norm, matrices=True),
        options=_AGAINST_MODE,
        floor=1,
        terms=partial(batch_norm_training, core=_uncentred),
        same_kernel_as="batch_norm",
        recipes=(
            *batch_norm_layers(training=True),
            CHAINER_BATCH_NORM,
            _MINDSPORE_BATCHES,
            Recipe("chainer.functions.batch_normalization", "It uses the batch's statistics.", call=_chainer_training),
            _NEEDS_WEIGHT,
            Recipe(
                "torch.nn.functional.batch_norm",
                "With `training` it uses the batch's statistics.",
                fixed={"running_mean": None, "running_var": None, "training": True},
            ),
            Recipe(
                "paddle.nn.functional.batch_norm mindspore.ops.batch_norm",
                "With `training` it uses the batch's statistics, but still requires running ones to update.",
                call=_with_running_statistics,
                when=_has_weights,
            ),
        ),
    ),
    LAYER(
        "group_norm group_normalization",
        group_norm,
        group_norm,
        draw=draw_group_norm,
        floor=1,
        terms=partial(group_norm, core=_uncentred),
        recipes=(*GROUP_NORM_LAYERS, _NEEDS_WEIGHT),
    ),
    LAYER(
        "instance_norm",
        instance_norm,
        instance_norm,
        draw=draw_instance_norm,
        floor=1,
        terms=partial(instance_norm, core=_uncentred),
        recipes=(
            *INSTANCE_NORM_LAYERS,
            Recipe(
                "torch.instance_norm",
                "It has no defaults.",
                call=lambda x, weight, bias, eps: arguments(x, weight, bias, None, None, True, 0.1, eps, False),
            ),
        ),
    ),
    LAYER(
        "standardize",
        _standardize_where,
        _standardize_where,
        draw=_draw_axes,
        options={"where": lambda x, **_: [Slot(x.shape, MASK)], "variance": (Slot((), VARIANCE),)},
        floor=1,
        terms=partial(_standardize_where, centred=False),
        recipes=(
            Recipe("jax.*", "Its default algorithm is documented as less stable.", fixed={"algorithm": "stable"}),
        ),
    ),
    FORMULA(
        "local_response_norm local_response_normalization",
        local_response_norm,
        local_response_norm,
        draw=lambda d: {"x": d.tensor((d.size(1, 2), d.size(1, 9), d.size(1, 3), d.size(1, 3)))},
        terms=no_hidden_terms,
        # A running sum or a band matrix carries a NaN beyond its window.
        nonfinite="unspecified",
        # Libraries centre a window of even size differently. Each alpha divides exactly by each size.
        params={"size": (3, 5, 1), "alpha": (15 / 16, 15 / 2**17), "beta": (0.75, 0.5, 1.0), "k": (1.0, 2.0)},
        recipes=(
            Recipe(
                "tensorflow.*",
                "It takes channels last and the window's radius, and does not divide alpha by the size.",
                call=lambda x, size, alpha, beta, k: arguments(channels_last(x), size // 2, k, alpha / size, beta),
                outputs=CHANNELS_FIRST,
            ),
            Recipe(
                "chainer.*",
                "It does not divide alpha by the size.",
                call=lambda x, size, alpha, beta, k: arguments(x, size, k, alpha / size, beta),
            ),
        ),
    ),
]
