"""Dense layers and attention."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, Slot, between
from opjury.catalog.layer_classes import WEIGHT_AND_BIAS, layer, link, paddle_attribute
from opjury.catalog.layers import (
    ACTIVATIONS,
    HALF_PRODUCTS,
    activated,
    optional,
)
from opjury.catalog.operation import Family, Recipe, arguments, different, step


def draw_linear(d: Draw) -> dict[str, Any]:
    shape, outputs = d.shape(2, 3), d.size(1, 9)
    return {"x": d.tensor(shape), "weight": d.tensor((outputs, shape[-1])), "bias": optional(d, (outputs,))}


def linear(x: np.ndarray, weight: np.ndarray, bias: Any, activation: str | None = None) -> Any:
    return activated(x @ weight.T + (0 if bias is None else bias), activation)


def draw_bilinear(d: Draw) -> dict[str, Any]:
    batch, left, right, outputs = d.size(), d.size(), d.size(), d.size()
    return {
        "x": d.tensor((batch, left)),
        "y": d.tensor((batch, right)),
        "weight": d.tensor((outputs, left, right)),
        "bias": optional(d, (outputs,)),
    }


def bilinear(x: np.ndarray, y: np.ndarray, weight: np.ndarray, bias: Any) -> Any:
    return np.einsum("ni,oij,nj->no", x, weight, y) + (0 if bias is None else bias)


def draw_attention(d: Draw) -> dict[str, Any]:
    batch, heads, queries, keys, depth = d.size(1, 2), d.size(1, 3), d.size(), d.size(), d.size(1, 8)
    causal = d.flag()
    square, shared = d.choice(True, True, False), d.choice(1, 1, 1, 2, 3)  # `shared` query heads have the same keys
    memory = (batch, queries if causal and square else keys, heads, depth)
    query = d.tensor((batch, queries, heads * shared, depth))
    return {"x": query, "y": d.tensor(memory), "z": d.tensor(memory), "is_causal": causal}


def first_key(value: bool) -> Any:
    """Return the domain of masks that have this value for the first key, so that every query sees some key."""
    return between(0, 1, dtype="bool", repair=lambda mask: np.where(np.arange(mask.shape[-1]) == 0, value, mask))


def _visible_keys(queries: int, keys: int, is_causal: bool, **options: Any) -> np.ndarray:
    visible, ahead = options.get("mask", True), np.arange(keys) - np.arange(queries)[:, None]
    before, after = options.get("local_window_size", (queries, keys))
    visible = visible & (-before <= ahead) & (ahead <= (0 if is_causal else after))
    if "key_value_seq_lengths" in options:
        visible = visible & (np.arange(keys) < options["key_value_seq_lengths"][:, None, None, None])
    if not visible.any(-1).all():
        raise ValueError("libraries differ on a query that sees no key")
    return np.asarray(visible)


def attention(
    query: np.ndarray, key: np.ndarray, value: np.ndarray, scale: float | None, bias: Any = 0, **masking: Any
) -> Any:
    if 0 in (*key.shape[1:], query.shape[1]):
        raise ValueError("only the batch may be empty")
    key, value = (each.repeat(query.shape[2] // key.shape[2], 2) for each in (key, value))
    scores = np.einsum("bqhd,bkhd->bhqk", query, key)
    scores = scores / np.sqrt(query.dtype.type(query.shape[-1])) if scale is None else scores * scale
    scores = np.where(_visible_keys(*scores.shape[2:], **masking), scores + bias, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), value)


def _like_scores(domain: Any, x: Slot, y: Slot, **_: Any) -> list[Slot]:
    """List a tensor with the shape of the scores, and two that broadcast to it."""
    (batch, queries, heads, _depth), keys = x.shape, y.shape[1]
    return [
        Slot(shape, domain) for shape in ((batch, heads, queries, keys), (1, 1, queries, keys), (batch, 1, 1, keys))
    ]


def _torch_attention(x: np.ndarray, y: np.ndarray, z: np.ndarray, **settings: Any) -> Any:
    grouped = {"enable_gqa": True} if x.shape[2] != y.shape[2] else {}
    return arguments(*(each.swapaxes(1, 2) for each in (x, y, z)), **settings, **grouped)


def _has_one_mask(is_causal: bool, mask: Any = None, bias: Any = None, **_: Any) -> bool:
    return is_causal + (mask is not None) + (bias is not None) <= 1


LAYER = Family("convolution", category="nn")


def _features(flag: str) -> Callable[..., Any]:
    """The sizes of each input and of the output, and the setting `flag` that says whether there is a bias."""

    def settings(weight: np.ndarray, bias: Any, **_: Any) -> Any:
        present = paddle_attribute(bias) if flag == "bias_attr" else bias is not None
        return arguments(*weight.shape[1:], len(weight), **{flag: present})

    return settings


def _transposed(weight: np.ndarray, **_: Any) -> Any:
    return weight.T


def _row(bias: Any, **_: Any) -> Any:
    return None if bias is None else bias[None]


def _outputs_last(weight: np.ndarray, **_: Any) -> Any:
    return np.moveaxis(weight, 0, -1)


_LINEAR_LAYERS = (
    layer("torch.nn.Linear", _features("bias"), WEIGHT_AND_BIAS),
    layer("mindspore.nn.Linear", _features("bias"), WEIGHT_AND_BIAS),
    layer("mindspore.nn.Dense", _features("has_bias"), WEIGHT_AND_BIAS),
    layer("paddle.nn.Linear", _features("bias_attr"), {"weight": _transposed, "bias": "bias"}),
    layer(
        "keras.layers.Dense",
        lambda x, weight, bias: arguments(len(weight), use_bias=bias is not None),
        {"kernel": _transposed, "bias": "bias"},
    ),
    Recipe(
        "chainer.links.Linear",
        "It takes its weights as initial values, holds them in float32, and is told the number of batch axes.",
        call=lambda x, weight, bias: arguments(*weight.shape[::-1], bias is None, weight, bias),
        then=lambda x, **_: [step("", x, n_batch_axes=x.ndim - 1)],
        dtypes=("float32",),
    ),
)
_BILINEAR_LAYERS = (
    layer("torch.nn.Bilinear", _features("bias"), WEIGHT_AND_BIAS),
    layer("mindspore.nn.BiDense", _features("has_bias"), WEIGHT_AND_BIAS),
    layer("paddle.nn.Bilinear", _features("bias_attr"), {"weight": "weight", "bias": _row}),
    link(
        "chainer.links.Bilinear",
        lambda weight, **_: arguments(*weight.shape[1:], len(weight), nobias=True, initialW=_outputs_last(weight)),
        assume={"bias": None},
    ),
)

OPERATIONS = [
    LAYER(
        "linear dense",
        linear,
        linear,
        draw=draw_linear,
        options=ACTIVATIONS,
        # What an activation makes of a NaN is for its own record to judge.
        defined=lambda x, activation=None, **args: not activation or ~np.isnan(linear(x, **args)),
        same_kernel_as="matmul",
        rules=(HALF_PRODUCTS,),
        spellings={"bias": "b"},
        recipes=(
            *_LINEAR_LAYERS,
            different("keras.activations.linear", "It is the identity activation."),
            Recipe("paddle.*", "Its weight has the inputs first.", convert={"weight": _transposed}),
            Recipe(
                "chainer.*",
                "It flattens every axis after the batch axes.",
                call=lambda x, weight, bias: arguments(x, weight, bias, n_batch_axes=x.ndim - 1),
            ),
        ),
    ),
    LAYER(
        "bilinear",
        bilinear,
        bilinear,
        draw=draw_bilinear,
        rules=(HALF_PRODUCTS,),
        # Where an infinity meets terms of both signs, the order of the two sums decides between it and NaN.
        nonfinite="unspecified",
        recipes=(
            *_BILINEAR_LAYERS,
            Recipe("paddle.*", "Its bias is a row.", convert={"bias": _row}),
            Recipe(
                "chainer.*",
                "Its weight has the outputs last, and it takes a bias only with two linear terms.",
                assume={"bias": None},
                convert={"weight": _outputs_last},
            ),
        ),
    ),
    LAYER(
        "dot_product_attention scaled_dot_product_attention",
        attention,
        draw=draw_attention,
        rules=(HALF_PRODUCTS,),
        params={"scale": (None, 0.5, 2.0)},
        options={
            "mask": partial(_like_scores, first_key(True)),
            "bias": partial(_like_scores, None),
            "local_window_size": ((1, 0), (2, 1), (0, 0)),
            "key_value_seq_lengths": lambda y, **_: [Slot(y.shape[:1], between(1, y.shape[1], dtype="int32"))],
        },
        accuracy="normwise",
        nonfinite="unspecified",
        recipes=(
            Recipe(
                "torch.*",
                "It takes the heads before the sequence.",
                call=_torch_attention,
                outputs="[out[0].swapaxes(1, 2)]",
            ),
            Recipe(
                "torch.* paddle.*",
                "One parameter takes a mask or a bias, and it does not go with `is_causal`.",
                rename={"mask": "attn_mask", "bias": "attn_mask"},
                when=_has_one_mask,
            ),
            Recipe(
                "paddle.* mindspore.* mlx.*",
                "It may align a causal mask that is not square with the last key, and not with the first.",
                when=lambda x, y, is_causal, **_: not is_causal or x.shape[1] == y.shape[1],
            ),
            Recipe(
                "jax.* keras.*",
                "JAX carries out the softmax in float32 on purpose, whatever the input's dtype.",
                dtypes=("float32", "float16", "bfloat16"),
            ),
        ),
    ),
]
