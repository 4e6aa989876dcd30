"""Recipes that build each library's normalisation layers.

A `Recipe` (`operation.py`) says how to call an API, and `layer` (`layer_classes.py`) makes one for a layer class. Each
function named after a library maps an input's arguments to those of that library's constructor.
"""

from typing import Any

import numpy as np

from opjury.catalog.layer_classes import (
    GAMMA_AND_BETA,
    WEIGHT_AND_BIAS,
    Layout,
    Weights,
    layer,
    link,
    own_dtype,
    paddle_attribute,
)
from opjury.catalog.layers import Sizes
from opjury.catalog.operation import Recipe, arguments

# The members that hold the running mean and variance.
_STATISTICS = {
    "torch": ("running_mean", "running_var"),
    "paddle": ("_mean", "_variance"),
    "keras": ("moving_mean", "moving_variance"),
    "mindspore": ("moving_mean", "moving_variance"),
}


def trailing(normalized_shape: Sizes, **_: Any) -> Sizes:
    """Return the last axes, as many as `normalized_shape` has, as negative numbers."""
    return tuple(range(-len(normalized_shape), 0))


def _of_rank(rank: int) -> dict[str, Any]:
    """Return the recipe fields for a layer of one spatial rank. The canonical inputs, on which an API is matched,
    include no volume. So a layer for volumes also gets images, as volumes of one slice."""
    if rank < 3:
        return {"when": lambda x, **_: x.ndim == rank + 2}
    volume = Layout(lambda x: x if x.ndim == 5 else x[:, :, None], "[out[0] if x.ndim == 5 else out[0].squeeze(2)]")
    return {"when": lambda x, **_: x.ndim >= 4, "layout": volume}


def _torch(x: np.ndarray, weight: Any, eps: float, groups: int = 0, **_: Any) -> Any:
    return arguments(*([groups] if groups else []), x.shape[1], eps=eps, affine=weight is not None)


def _paddle_settings(weight: Any, eps: float, **_: Any) -> dict[str, Any]:
    return {"epsilon": eps, **dict.fromkeys(("weight_attr", "bias_attr"), paddle_attribute(weight))}


def _paddle(x: np.ndarray, groups: int = 0, **args: Any) -> Any:
    return arguments(*([groups] if groups else []), x.shape[1], **_paddle_settings(**args))


def _keras_settings(weight: Any, eps: float, **_: Any) -> dict[str, Any]:
    return {"epsilon": eps, "center": weight is not None, "scale": weight is not None}


def _chainer_settings(weight: Any, bias: Any, eps: float, **_: Any) -> dict[str, Any]:
    return {"eps": eps, **({} if weight is None else {"initial_gamma": weight, "initial_beta": bias})}


def batch_norm_layers(training: bool) -> tuple[Recipe, ...]:
    """Make the recipes, mostly one class for each rank. For inference the layers get their running statistics."""

    def held(library: str, affine: Weights, inner: str = "") -> Weights:
        """Map a layer's attributes to the arguments that they hold. `inner` is the path to a sublayer that has them."""
        statistics = {} if training else dict(zip(_STATISTICS[library], ("mean", "variance"), strict=True))
        return {inner + member: source for member, source in {**affine, **statistics}.items()}

    def of_rank(rank: int) -> list[Recipe]:
        classes = (
            (f"torch.nn.BatchNorm{rank}d", _torch, held("torch", WEIGHT_AND_BIAS)),
            (f"mindspore.mint.nn.BatchNorm{rank}d", _torch, held("torch", WEIGHT_AND_BIAS)),
            (f"paddle.nn.BatchNorm{rank}D", _paddle, held("paddle", WEIGHT_AND_BIAS)),
            (f"mindspore.nn.BatchNorm{rank}d", _torch, held("mindspore", GAMMA_AND_BETA, "bn2d." if rank == 3 else "")),
        )
        return [layer(*each, training=training, **_of_rank(rank)) for each in classes]

    return (
        *(recipe for rank in (1, 2, 3) for recipe in of_rank(rank)),
        layer(
            "paddle.nn.BatchNorm",
            lambda x, eps, **_: arguments(x.shape[1], epsilon=eps),
            held("paddle", WEIGHT_AND_BIAS),
            training=training,
        ),
        layer(
            "keras.layers.BatchNormalization",
            lambda **args: arguments(axis=1, **_keras_settings(**args)),
            held("keras", GAMMA_AND_BETA),
            training=training,
        ),
    )


# Its mode is a global setting, which is training unless a context changes it.
CHAINER_BATCH_NORM = layer(
    "chainer.links.BatchNormalization",
    lambda x, **args: arguments(x.shape[1], dtype=own_dtype(x), **_chainer_settings(**args)),
)

INSTANCE_NORM_LAYERS = tuple(
    layer(*each, **_of_rank(rank))
    for rank in (1, 2, 3)
    for each in (
        (f"torch.nn.InstanceNorm{rank}d", _torch, WEIGHT_AND_BIAS),
        (f"paddle.nn.InstanceNorm{rank}D", _paddle, {"scale": "weight", "bias": "bias"}),
        (f"mindspore.nn.InstanceNorm{rank}d", _torch, GAMMA_AND_BETA),
    )
)

GROUP_NORM_LAYERS = (
    layer("torch.nn.GroupNorm", _torch, WEIGHT_AND_BIAS),
    layer("mindspore.mint.nn.GroupNorm", _torch, WEIGHT_AND_BIAS),
    layer("mindspore.nn.GroupNorm", _torch, GAMMA_AND_BETA),
    layer("paddle.nn.GroupNorm", _paddle, WEIGHT_AND_BIAS),
    layer(
        "keras.layers.GroupNormalization",
        lambda groups, **args: arguments(groups, axis=1, **_keras_settings(**args)),
        GAMMA_AND_BETA,
    ),
    link(
        "chainer.links.GroupNormalization",
        lambda x, groups, **args: arguments(groups, x.shape[1], **_chainer_settings(**args)),
    ),
)


def _torch_trailing(normalized_shape: Sizes, weight: Any, eps: float, **_: Any) -> Any:
    return arguments(normalized_shape, eps=eps, elementwise_affine=weight is not None)


def _mindspore_trailing(x: np.ndarray, normalized_shape: Sizes, eps: float, **_: Any) -> Any:
    first = x.ndim - len(normalized_shape)
    return arguments(normalized_shape, begin_norm_axis=first, begin_params_axis=first, epsilon=eps)


LAYER_NORM_LAYERS = (
    layer("torch.nn.LayerNorm", _torch_trailing, WEIGHT_AND_BIAS),
    layer("mindspore.nn.LayerNormExt", _torch_trailing, WEIGHT_AND_BIAS),
    layer("mindspore.nn.LayerNorm", _mindspore_trailing, GAMMA_AND_BETA),
    layer(
        "paddle.nn.LayerNorm",
        lambda normalized_shape, **args: arguments(list(normalized_shape), **_paddle_settings(**args)),
        # It holds its weights flat.
        {
            name: lambda name=name, **args: None if args[name] is None else args[name].ravel()
            for name in WEIGHT_AND_BIAS
        },
    ),
    layer(
        "keras.layers.LayerNormalization",
        lambda **args: arguments(axis=list(trailing(**args)), **_keras_settings(**args)),
        GAMMA_AND_BETA,
    ),
    link(
        "chainer.links.LayerNormalization",
        lambda **args: arguments(**_chainer_settings(**args)),  # given a size too, it refuses arrays as weights
        when=lambda x, **_: x.ndim == 2,
    ),
)

RMS_NORM_LAYERS = (
    layer("torch.nn.RMSNorm", _torch_trailing, {"weight": "weight"}),
    layer(
        "keras.layers.RMSNormalization",
        lambda eps, **args: arguments(axis=list(trailing(**args)), epsilon=eps),
        {"scale": "weight"},
    ),
)
