"""Multi-head attention and the layers of a transformer, with their weights aligned. The batch axis is first.

`weights` holds a matrix and a bias for each dense layer, then a scale and a shift for each normalisation. An attention
has two dense layers: the projections of query, key and value stacked, and that of the output.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy

from opjury.calls import Step
from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.families.dense_layers import first_key
from opjury.catalog.families.recurrent import LEARNED, dtype_of
from opjury.catalog.operation import Operation, Recipe, arguments, step

Arrays = Sequence[np.ndarray]

_EPS = 2.0**-10
_REASON = "Its weights are set one by one, in its own layout."
_SETTERS = {"torch": "data.copy_", "mindspore": "set_data", "paddle": "set_value"}


def _dense(d: Draw, inputs: int, outputs: int) -> list[Slot]:
    return [d.tensor((outputs, inputs)), d.tensor((outputs,))]


def draw_attention(d: Draw) -> dict[str, Any]:
    rows, heads = d.size(1, 3), d.choice(2, 1, 3)
    width = heads * d.choice(2, 3, 4)
    return {
        "x": d.tensor((rows, d.size(1, 5), width)),
        "y": d.tensor((rows, d.size(1, 5), width)),
        "weights": [*_dense(d, width, 3 * width), *_dense(d, width, width)],
        "num_heads": heads,
        "causal": d.flag(),
    }


def draw_layer(attentions: int, d: Draw) -> dict[str, Any]:
    args = draw_attention(d)
    width, hidden = args["x"].shape[-1], d.size()
    norms = [d.tensor((width,))] * (2 * attentions + 2)
    args["weights"] = [*args["weights"] * attentions, *_dense(d, width, hidden), *_dense(d, hidden, width), *norms]
    return {name: value for name, value in args.items() if name != "y" or attentions == 2}


def _visible(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.tri(x.shape[1], y.shape[1], dtype=bool)


def attention(x: np.ndarray, y: np.ndarray, weights: Arrays, num_heads: int, causal: bool, **options: Any) -> Any:
    """`x` gives the queries, and `y` the keys and values. The masks among the options mark what is hidden."""
    query, key, value = (
        (source @ matrix.T + bias).reshape(*source.shape[:2], num_heads, -1).swapaxes(1, 2)
        for source, matrix, bias in zip((x, y, y), np.split(weights[0], 3), np.split(weights[1], 3), strict=True)
    )
    visible = _visible(x, y) | (not causal)
    if (hidden := options.get("key_padding_mask")) is not None:
        visible = visible & ~hidden[:, None, None]
    if (hidden := options.get("mask")) is not None:
        visible = visible & ~hidden
    scores = np.where(visible, query @ key.swapaxes(2, 3) / np.sqrt(x.dtype.type(key.shape[-1])), -np.inf)
    if options.get("add_zero_attn"):  # a further key and value of zeros, which every query sees
        scores, value = np.pad(scores, [(0, 0)] * 3 + [(0, 1)]), np.pad(value, [(0, 0), (0, 0), (0, 1), (0, 0)])
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    shares = shares / shares.sum(-1, keepdims=True)
    result = (shares @ value).swapaxes(1, 2).reshape(x.shape) @ weights[2].T + weights[3]
    return [result, shares] if options.get("scores_by_head") else result


def transformer_layer(
    x: np.ndarray,
    *memory: np.ndarray,
    weights: Arrays,
    num_heads: int,
    causal: bool,
    norm_first: bool,
    activation: str,
    **options: Any,
) -> Any:
    """With a `memory` to attend to, it is a decoder's layer."""
    start = 4 + 4 * len(memory)
    if not len(weights[start]):
        raise ValueError("the hidden layer needs a unit")
    of_memory: dict[str, Any] = {
        "mask": options.get("memory_mask"),
        "key_padding_mask": options.get("memory_key_padding_mask"),
    }

    def feed_forward(h: np.ndarray) -> Any:
        h = h @ weights[start].T + weights[start + 1]
        h = h * (h > 0 if activation == "relu" else scipy.special.ndtr(h))
        return h @ weights[start + 2].T + weights[start + 3]

    def normalised(h: np.ndarray, block: int) -> Any:
        scale, shift = weights[start + 4 + 2 * block :][:2]
        return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + _EPS) * scale + shift

    blocks: list[Callable[[np.ndarray], Any]] = [
        lambda h: attention(h, h, weights, num_heads, causal, key_padding_mask=options.get("key_padding_mask")),
        *(partial(attention, y=y, weights=weights[4:], num_heads=num_heads, causal=False, **of_memory) for y in memory),
        feed_forward,
    ]
    for place, block in enumerate(blocks):
        x = x + block(normalised(x, place)) if norm_first else normalised(x + block(x), place)
    return x


def _set_dense(library: str, name: str, matrix: np.ndarray, bias: np.ndarray) -> list[Step]:
    setter = _SETTERS[library]
    return [
        step(f"{name}.weight.{setter}", matrix.T if library == "paddle" else matrix),
        step(f"{name}.bias.{setter}", bias),
    ]


def _set_attention(library: str, prefix: str, weights: Arrays) -> list[Step]:
    if library == "paddle":
        parts = zip("qkv", np.split(weights[0], 3), np.split(weights[1], 3), strict=True)
        steps = [each for name, *pair in parts for each in _set_dense(library, f"{prefix}{name}_proj", *pair)]
    else:
        steps = [
            step(f"{prefix}in_proj_{name}.{_SETTERS[library]}", weights[at])
            for at, name in enumerate(("weight", "bias"))
        ]
    return steps + _set_dense(library, f"{prefix}out_proj", *weights[2:4])


def _prepare(library: str, x: np.ndarray) -> list[Step]:
    return [step("to", dtype=dtype_of(x))] if library == "paddle" else []


def _mask(library: str, x: np.ndarray, y: np.ndarray, causal: bool) -> np.ndarray | None:
    """Paddle marks what is visible, and the others what is hidden."""
    return _visible(x, y) == (library == "paddle") if causal else None


def _layout(library: str, x: np.ndarray) -> dict[str, Any]:
    return {} if library == "paddle" else {"batch_first": True, "dtype": dtype_of(x)}


def _attention_recipe(library: str, name: str) -> Recipe:
    is_paddle = library == "paddle"
    return Recipe(
        f"{library}.nn.{name}",
        _REASON,
        rename={"scores_by_head": "need_weights" if is_paddle else "average_attn_weights"},
        convert={"scores_by_head": lambda **_: is_paddle},
        assume={"need_weights": True} if is_paddle else {},
        call=lambda x, num_heads, **_: arguments(x.shape[-1], num_heads, **_layout(library, x)),
        then=lambda x, y, weights, causal, **_: [
            *_prepare(library, x),
            *_set_attention(library, "", weights),
            step("", x, y, y, attn_mask=_mask(library, x, y, causal)),
        ],
    )


def _keras_attention(x: np.ndarray, y: np.ndarray, weights: Arrays, num_heads: int, causal: bool) -> list[Step]:
    """Its kernels have an axis for the heads."""
    width = x.shape[-1]
    pairs = zip(np.split(weights[0], 3), np.split(weights[1], 3), strict=True)
    inner = [
        each for matrix, bias in pairs for each in (matrix.T.reshape(width, num_heads, -1), bias.reshape(num_heads, -1))
    ]
    return [
        step("build", x.shape, y.shape),
        step("set_weights", [*inner, weights[2].T.reshape(num_heads, -1, width), weights[3]]),
        step("", x, y, use_causal_mask=causal),
    ]


def _keras_recipe(name: str, sizes: Callable[[int, int], tuple[int, ...]]) -> Recipe:
    """`sizes` maps the number of heads and the width of one to the constructor's first arguments."""
    return Recipe(
        f"keras.layers.{name}",
        _REASON,
        rename={"scores_by_head": "return_attention_scores", "key_padding_mask": "value_mask"},
        convert={"key_padding_mask": lambda key_padding_mask, **_: ~key_padding_mask},
        call=lambda x, num_heads, **_: arguments(*sizes(num_heads, x.shape[-1] // num_heads), dtype=dtype_of(x)),
        then=_keras_attention,
    )


def _layer_recipe(library: str, name: str, attentions: int) -> Recipe:
    start = 4 * attentions

    def call(x: np.ndarray, weights: Arrays, num_heads: int, norm_first: bool, activation: str, **_: Any) -> Any:
        order = {"normalize_before" if library == "paddle" else "norm_first": norm_first}
        sizes = (x.shape[-1], num_heads, len(weights[start]))
        return arguments(*sizes, 0.0, activation, layer_norm_eps=_EPS, **order, **_layout(library, x))

    def then(x: np.ndarray, weights: Arrays, causal: bool, y: Any = None, **_: Any) -> list[Step]:
        steps = _prepare(library, x) + _set_attention(library, "self_attn.", weights)
        if y is not None:
            steps += _set_attention(library, "cross_attn." if library == "paddle" else "multihead_attn.", weights[4:])
        dense, *affine = ("dense", "gamma", "beta") if library == "mindspore" else ("linear", "weight", "bias")
        steps += _set_dense(library, f"{dense}1", *weights[start : start + 2])
        steps += _set_dense(library, f"{dense}2", *weights[start + 2 : start + 4])
        for at, weight in enumerate(weights[start + 4 :]):
            steps.append(step(f"norm{1 + at // 2}.{affine[at % 2]}.{_SETTERS[library]}", weight))
        return [*steps, step("", *(x, y)[:attentions], _mask(library, x, x, causal))]

    def then_torch(frozen: bool = False, **args: Any) -> list[Step]:
        """A layer that is in evaluation mode and needs no gradient takes a fused kernel."""
        *before, last = then(**args)
        return [*before, *([step("eval"), step("requires_grad_", False)] if frozen else []), last]

    # Paddle marks what is visible.
    convert = {"memory_mask": lambda memory_mask, **_: ~memory_mask} if library == "paddle" else {}
    steps = then_torch if library == "torch" else then
    return Recipe(f"{library}.nn.{name}", _REASON, convert=convert, call=call, then=steps)


def _hiding(*shape: int) -> list[Slot]:
    return [Slot(shape, first_key(False))]


def _causal_hint(causal: bool, **_: Any) -> tuple[bool, ...]:
    return (True,) if causal else ()


_LAYER_OPTIONS = {
    "key_padding_mask": lambda x, **_: _hiding(*x.shape[:2]),
    "is_causal": _causal_hint,
    "frozen": (True,),
}
_MEMORY_OPTIONS = {
    "memory_mask": lambda x, y, **_: _hiding(x.shape[1], y.shape[1]),
    "memory_key_padding_mask": lambda y, **_: _hiding(*y.shape[:2]),
}


def _layer_record(half: str, attentions: int) -> Operation:
    return _TRANSFORMER(
        f"transformer_{half}_layer",
        transformer_layer,
        draw=partial(draw_layer, attentions),
        params={"norm_first": (False, True), "activation": ("relu", "gelu")},
        options=_LAYER_OPTIONS | (_MEMORY_OPTIONS if attentions == 2 else {}),
        spellings={"key_padding_mask": "src_key_padding_mask tgt_key_padding_mask", "is_causal": "tgt_is_causal"},
        same_kernel_as="layer_norm",
        recipes=tuple(_layer_recipe(library, f"Transformer{half.title()}Layer", attentions) for library in _SETTERS),
    )


_TRANSFORMER = LEARNED.but(accuracy="normwise")

OPERATIONS = [
    _TRANSFORMER(
        "multi_head_attention",
        attention,
        draw=draw_attention,
        options={
            "key_padding_mask": lambda y, **_: _hiding(*y.shape[:2]),
            "add_zero_attn": (True,),
            "scores_by_head": lambda need_weights=True, **_: (True,) if need_weights else (),
            "need_weights": lambda scores_by_head=False, **_: () if scores_by_head else (False,),
        },
        recipes=(
            _attention_recipe("torch", "MultiheadAttention"),
            _attention_recipe("mindspore", "MultiheadAttention"),
            _attention_recipe("paddle", "MultiHeadAttention"),
            _keras_recipe("MultiHeadAttention", lambda heads, width: (heads, width)),
            _keras_recipe("GroupQueryAttention", lambda heads, width: (width, heads, heads)),
        ),
    ),
    _layer_record("encoder", 1),
    _layer_record("decoder", 2),
]
