"""Recipes that build each library's normalisation layers.

A `Recipe` (`operation.py`) says how to call an API, and `layer` (`layer_classes.py`) makes one for a layer class. Each
function named after a library maps an input's arguments to those of that library's constructor.
"""

from collections.abc import Callable
from dataclasses import replace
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


def has_batch(x: np.ndarray, normalized_shape: Sizes, **_: Any) -> bool:
    return x.ndim > len(normalized_shape)


def is_by_rows(x: np.ndarray, normalized_shape: Sizes, **_: Any) -> bool:
    """Say whether each row of a matrix is normalised."""
    return x.ndim == 2 and len(normalized_shape) == 1


def _of_rank(rank: int) -> dict[str, Any]:
    """Return the recipe fields for a layer of one spatial rank. The canonical inputs, on which an API is matched,
    include no volume. So a layer for volumes also gets images, as volumes of one slice."""
    if rank < 3:
        return {"when": lambda x, **_: max(x.ndim, 3) == rank + 2}
    volume = Layout(lambda x: x if x.ndim == 5 else x[:, :, None], "[out[0] if x.ndim == 5 else out[0].squeeze(2)]")
    return {"when": lambda x, **_: x.ndim >= 4, "layout": volume}


def _is_affine(weight: Any, bias: Any = None, **_: Any) -> bool:
    """Say whether a layer needs its weights. One that the case lacks keeps its first value, which changes nothing."""
    return weight is not None or bias is not None


def _like_torch(x: np.ndarray, eps: float, groups: int = 0, **args: Any) -> Any:
    return arguments(*([groups] if groups else []), x.shape[1], eps=eps, affine=_is_affine(**args))


def _with(settings: Callable[..., Any], **further: Any) -> Callable[..., Any]:
    """Add keywords to a function that gives a constructor's arguments."""

    def extended(**args: Any) -> Any:
        positional, keywords = settings(**args)
        return positional, keywords | further

    return extended


def _unshifted(settings: Callable[..., Any]) -> Callable[..., Any]:
    """Add PyTorch's `bias=False` where the case has a scale but no shift."""
    return lambda **a: (_with(settings, bias=False) if _is_affine(**a) and a["bias"] is None else settings)(**a)


_torch = _unshifted(_like_torch)


def _paddle_settings(weight: Any, bias: Any, eps: float, **_: Any) -> dict[str, Any]:
    return {"epsilon": eps, "weight_attr": paddle_attribute(weight), "bias_attr": paddle_attribute(bias)}


def _paddle(x: np.ndarray, groups: int = 0, **args: Any) -> Any:
    return arguments(*([groups] if groups else []), x.shape[1], **_paddle_settings(**args))


def _paddle_instance(weight: Any, bias: Any, **args: Any) -> Any:
    """Its layers must have both weights or neither."""
    either = bias if weight is None else weight
    return _paddle(weight=either, bias=either, **args)


def _keras_settings(weight: Any, bias: Any, eps: float, **_: Any) -> dict[str, Any]:
    return {"epsilon": eps, "center": bias is not None, "scale": weight is not None}


def _chainer_settings(weight: Any, bias: Any, eps: float, **_: Any) -> dict[str, Any]:
    given = {"initial_gamma": weight, "initial_beta": bias}
    return {"eps": eps, **{name: value for name, value in given.items() if value is not None}}


def _in_either_mode(
    apis: str, settings: Callable[..., Any], weights: Weights, override: dict[str, Any], training: bool, **fields: Any
) -> Recipe:
    """Make a layer's recipe with the option `against_mode`. With it the layer is put in the other mode, and the
    settings in `override` make it choose the same statistics all the same."""
    usual = layer(apis, settings, weights, training=training, **fields)
    if not override:
        return usual
    other = layer(apis, _with(settings, **override), weights, training=not training, **fields)

    def either(member: str) -> Callable[..., Any]:
        return lambda against_mode=False, **args: getattr(other if against_mode else usual, member)(**args)

    return replace(usual, call=either("call"), then=either("then"))


def batch_norm_layers(training: bool) -> tuple[Recipe, ...]:
    """Make the recipes, mostly one class for each rank. For inference the layers get their running statistics."""

    def held(library: str, affine: Weights, inner: str = "") -> Weights:
        """Map a layer's attributes to the arguments that they hold. `inner` is the path to a sublayer that has them."""
        statistics = {} if training else dict(zip(_STATISTICS[library], ("mean", "variance"), strict=True))
        return {inner + member: source for member, source in {**affine, **statistics}.items()}

    def of_rank(rank: int) -> list[Recipe]:
        torch, mindspore = held("torch", WEIGHT_AND_BIAS), held("mindspore", GAMMA_AND_BETA, "bn2d." * (rank == 3))
        classes: tuple[tuple[str, Any, Weights, dict[str, bool]], ...] = (
            (f"torch.nn.BatchNorm{rank}d", _torch, torch, {"track_running_stats": False} if training else {}),
            (f"mindspore.mint.nn.BatchNorm{rank}d", _like_torch, torch, {}),
            (
                f"paddle.nn.BatchNorm{rank}D",
                _paddle,
                held("paddle", WEIGHT_AND_BIAS),
                {"use_global_stats": not training},
            ),
            (f"mindspore.nn.BatchNorm{rank}d", _like_torch, mindspore, {"use_batch_statistics": training}),
        )
        recipes = [_in_either_mode(*each, training, **_of_rank(rank)) for each in classes]
        if not training:
            # With running statistics it is this operation, but it takes a matrix for one sample without a batch axis.
            fields: dict[str, Any] = _of_rank(rank) | ({"when": lambda x, **_: x.ndim == 3} if rank == 1 else {})
            tracking = _with(_torch, track_running_stats=True)
            recipes.append(layer(f"torch.nn.InstanceNorm{rank}d", tracking, torch, training=False, **fields))
        return recipes

    return (
        *(recipe for rank in (1, 2, 3) for recipe in of_rank(rank)),
        layer(
            "paddle.nn.BatchNorm",
            lambda x, eps, **_: arguments(x.shape[1], epsilon=eps),
            held("paddle", WEIGHT_AND_BIAS),
            training=training,
        ),
        _in_either_mode(
            "keras.layers.BatchNormalization",
            lambda **args: arguments(axis=1, **_keras_settings(**args)),
            held("keras", GAMMA_AND_BETA),
            {} if training else {"trainable": False},
            training,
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
        (f"paddle.nn.InstanceNorm{rank}D", _paddle_instance, {"scale": "weight", "bias": "bias"}),
        (f"mindspore.nn.InstanceNorm{rank}d", _like_torch, GAMMA_AND_BETA),
    )
)

GROUP_NORM_LAYERS = (
    layer("torch.nn.GroupNorm", _torch, WEIGHT_AND_BIAS),
    layer("mindspore.mint.nn.GroupNorm", _like_torch, WEIGHT_AND_BIAS),
    layer("mindspore.nn.GroupNorm", _like_torch, GAMMA_AND_BETA),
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


def _torch_trailing(normalized_shape: Sizes, eps: float, **args: Any) -> Any:
    return arguments(normalized_shape, eps=eps, elementwise_affine=_is_affine(**args))


def _mindspore_trailing(x: np.ndarray, normalized_shape: Sizes, eps: float, **_: Any) -> Any:
    first = x.ndim - len(normalized_shape)
    return arguments(normalized_shape, begin_norm_axis=first, begin_params_axis=first, epsilon=eps)


LAYER_NORM_LAYERS = (
    layer("torch.nn.LayerNorm", _unshifted(_torch_trailing), WEIGHT_AND_BIAS),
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
        when=has_batch,
    ),
    layer(
        "keras.layers.LayerNormalization",
        lambda **args: arguments(axis=list(trailing(**args)), **_keras_settings(**args)),
        GAMMA_AND_BETA,
    ),
    link(
        "chainer.links.LayerNormalization",
        lambda **args: arguments(**_chainer_settings(**args)),  # given a size too, it refuses arrays as weights
        when=is_by_rows,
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
