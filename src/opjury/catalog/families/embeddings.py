"""Looking up rows of a table, one by one or in bags that are reduced."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.calls import Step
from opjury.catalog.axes import HALF_PARTIAL_SUMS
from opjury.catalog.copying import INDEXING, small_shape
from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.layer_classes import own_dtype
from opjury.catalog.layers import Sizes
from opjury.catalog.operation import Caveat, Family, Operation, Recipe, arguments, step
from opjury.catalog.positions import positions
from opjury.oracles.dtypes import FLOATS, WIDE_FLOATS
from opjury.oracles.rules import Rule


def draw_embedding(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 2)
    return {"indices": d.tensor(small_shape(d, 1, 2), positions(shape[0])), "weight": d.tensor(shape)}


def _is_row(indices: np.ndarray, table: np.ndarray, row: int | None) -> np.ndarray:
    """Find the indices of one row, which may be counted from the end, or of none."""
    return np.asarray(indices == (-1 if row is None else row % len(table)))


def _frequencies(indices: np.ndarray) -> np.ndarray:
    """Count how often each index occurs."""
    return np.asarray(np.bincount(indices.ravel())[indices])


def embedding(indices: np.ndarray, weight: np.ndarray, zeroed_index: int | None = None, **_: Any) -> Any:
    return np.where(_is_row(indices, weight, zeroed_index)[..., None], 0, weight[indices])


def _as_differentiated(
    indices: np.ndarray,
    weight: np.ndarray,
    padding_idx: int | None = None,
    zeroed_index: int | None = None,
    **args: Any,
) -> Any:
    rows = embedding(indices, weight, zeroed_index if padding_idx is None else padding_idx)
    return rows / _frequencies(indices)[..., None] if args.get("scale_grad_by_freq") else rows


def _special_rows(table: Slot) -> Sizes:
    return (0, table.shape[0] - 1, -1) if table.shape[0] else ()


def _look_up(indices: np.ndarray, **_: Any) -> list[Step]:
    return [step("", indices)]


def _embedding_layer(apis: str, table: str, settings: dict[str, Any] | None = None, **fields: Any) -> Recipe:
    def call(indices: np.ndarray, weight: np.ndarray, **limits: Any) -> Any:
        return arguments(*weight.shape, **{table: weight}, **limits, **settings or {}, dtype=own_dtype(weight))

    reason = "It is given its table, as a trainable weight."
    return Recipe(apis, reason, call=call, then=_look_up, **{"dtypes": FLOATS, **fields})


_FROZEN = {"_freeze": True}
_NO_PADDING = {"padding_idx": None}
_PADDLE_PADDING: dict[str, Any] = {"assume": _NO_PADDING, "rename": {"zeroed_index": "padding_idx"}}
_CHAINER_PADDING: dict[str, Any] = {
    "rename": {"zeroed_index": "ignore_label"},
    "convert": {"zeroed_index": lambda weight, zeroed_index, **_: zeroed_index % len(weight)},
}
_SPELLINGS = {"indices": "input x", "weight": "params"}

EMBEDDING = INDEXING(
    "embedding embed_id embedding_lookup",
    embedding,
    draw=draw_embedding,
    # The row `padding_idx` is looked up but gets no gradient. The row `zeroed_index` also reads as zeros.
    options={
        "padding_idx": lambda weight, **_: _special_rows(weight),
        "zeroed_index": lambda weight, **_: _special_rows(weight),
        "scale_grad_by_freq": (True,),
    },
    differentiated=_as_differentiated,
    spellings=_SPELLINGS,
    recipes=(
        _embedding_layer("torch.nn.Embedding mindspore.nn.EmbeddingExt", "_weight", _FROZEN),
        _embedding_layer("paddle.nn.Embedding", "_weight", _FROZEN, **_PADDLE_PADDING),
        _embedding_layer("keras.layers.Embedding", "weights"),
        _embedding_layer("mindspore.nn.Embedding", "embedding_table", assume=_NO_PADDING),
        _embedding_layer("mindspore.nn.EmbeddingLookup", "param_init"),
        Recipe("paddle.nn.functional.*", "Its padding row reads as zeros.", **_PADDLE_PADDING),
        Recipe("chainer.functions.*", "The row that it ignores reads as zeros.", **_CHAINER_PADDING),
        Recipe(
            "torch.embedding",
            "A negative `padding_idx` means that there is none.",
            when=lambda padding_idx=0, **_: padding_idx >= 0,
        ),
        Recipe(
            "chainer.links.EmbedID",
            "It is given its table, which it holds in float32. The row that it ignores reads as zeros.",
            call=lambda indices, weight: arguments(*weight.shape, initialW=weight),
            then=_look_up,
            dtypes=("float32",),
            **_CHAINER_PADDING,
        ),
    ),
)


def limited_embedding(indices: np.ndarray, weight: np.ndarray, max_norm: float, norm_type: float) -> Any:
    rows = weight[indices]
    norms = (np.abs(rows) ** norm_type).sum(-1, keepdims=True) ** (1 / np.longdouble(norm_type))
    return rows * (max_norm / np.maximum(norms, max_norm))


LIMITED = Family("indexing", dtypes=WIDE_FLOATS)(
    "embedding_with_max_norm",
    limited_embedding,
    draw=draw_embedding,
    params={"max_norm": (2.0, 0.5, 16.0), "norm_type": (2.0, 2.0, 1.0, 3.0)},
    neutral={"norm_type": 2.0},
    # An infinite norm scales by zero or by NaN.
    nonfinite="unspecified",
    spellings=_SPELLINGS,
    same_kernel_as="renorm",
    recipes=(
        Recipe(
            "torch.nn.functional.embedding paddle.nn.functional.embedding tensorflow.nn.embedding_lookup",
            "With `max_norm` it shortens the rows that are longer.",
        ),
        _embedding_layer("torch.nn.Embedding paddle.nn.Embedding", "_weight", _FROZEN),
    ),
    rules=(
        Rule(
            "padded-norm",
            "It adds 1e-07 to the norm on purpose, so that it never divides by zero.",
            "source of embedding_renorm_ in PyTorch and in Paddle",
            lambda e: np.abs(e.actual - e.expected) <= 2e-7 / e.args["max_norm"] * np.abs(e.expected),
            "torch.* paddle.*",
        ),
    ),
    caveats=(
        Caveat(
            "torch.* paddle.*",
            "It shortens the rows of the table in place, and that step is not differentiated.",
            "docstrings of embedding in PyTorch and in Paddle",
        ),
    ),
)


def _draw_bags(d: Draw) -> dict[str, Any]:
    shape, sizes = d.shape(2, 2), small_shape(d, 1, 3)
    # A bag may be empty, at either end or in between.
    sizes = d.choice(sizes, sizes, sizes, (0, *sizes), (*sizes, 0), (*sizes[:1], 0, *sizes[1:]))
    if not sizes:
        raise ValueError("there is no bag")
    return {"x": d.tensor(shape), "indices": d.tensor((sum(sizes),), positions(shape[0])), "sizes": sizes}


def _starts(sizes: Sizes, include_last_offset: bool = False) -> np.ndarray:
    return np.cumsum((0, *sizes))[: len(sizes) + include_last_offset]


def _bag_of_each(sizes: Sizes) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def _reduce_bags(
    reduce: Callable[..., Any], differentiated: bool, x: np.ndarray, indices: np.ndarray, sizes: Sizes, **options: Any
) -> np.ndarray:
    """The padding row belongs to no bag, and an empty bag gives zeros."""
    rows = x[indices]
    if "per_sample_weights" in options:
        rows = rows * options["per_sample_weights"][:, None]
    if differentiated and options.get("scale_grad_by_freq"):
        rows = rows / _frequencies(indices)[:, None]
    kept = ~_is_row(indices, x, options.get("padding_idx"))
    bags = (rows[kept & (_bag_of_each(sizes) == bag)] for bag in range(len(sizes)))
    return np.stack([reduce(bag, axis=0) if len(bag) else np.zeros(x.shape[1], x.dtype) for bag in bags])


def _torch_bags(mode: str) -> tuple[Recipe, ...]:
    def call(x: np.ndarray, indices: np.ndarray, sizes: Sizes, include_last_offset: bool = False) -> Any:
        further = {"include_last_offset": True} if include_last_offset else {}
        return arguments(indices, x, _starts(sizes, include_last_offset), mode=mode, **further)

    def then(indices: np.ndarray, sizes: Sizes, **_: Any) -> list[Step]:
        is_matrix = len(set(sizes)) == 1 and sizes[0] > 0
        return [step("", indices.reshape(len(sizes), -1)) if is_matrix else step("", indices, _starts(sizes))]

    return (
        Recipe("torch.nn.functional.embedding_bag", "It takes the position at which each bag starts.", call=call),
        Recipe(
            "torch.nn.EmbeddingBag",
            "It is given its table, and takes bags of one size as the rows of a matrix.",
            assume={"include_last_offset": False},
            call=lambda x, **_: arguments(*x.shape, mode=mode, _weight=x, dtype=own_dtype(x)),
            then=then,
        ),
    )


def _bags(mode: str, reduce: Callable[..., Any], *recipes: Recipe, **fields: Any) -> Operation:
    by_edges = Recipe(
        "paddle.geometric.send_u_recv",
        "It sends each row along an edge to its bag.",
        call=lambda x, indices, sizes: arguments(x, indices, _bag_of_each(sizes), mode, out_size=len(sizes)),
    )
    options: dict[str, Any] = {"padding_idx": lambda x, **_: _special_rows(x), "include_last_offset": (True,)}
    if mode != "max":
        # It scales the table's gradient alone, which one function cannot say where there are weights as well.
        options["scale_grad_by_freq"] = lambda **args: () if "per_sample_weights" in args else (True,)
    if mode == "sum":
        options["per_sample_weights"] = lambda indices, **args: (
            () if "scale_grad_by_freq" in args else [Slot(indices.shape)]
        )
    return Family("reduction", dtypes=FLOATS)(
        f"embedding_bag_{mode}",
        partial(_reduce_bags, reduce, False),
        differentiated=partial(_reduce_bags, reduce, True),
        draw=_draw_bags,
        options=options,
        recipes=(*_torch_bags(mode), by_edges, *recipes),
        **fields,
    )


OPERATIONS = [
    EMBEDDING,
    LIMITED,
    _bags("sum", np.sum, rules=(HALF_PARTIAL_SUMS,)),
    _bags(
        "mean",
        np.mean,
        Recipe(
            "mindspore.ops.sparse_segment_mean",
            "It takes the bag of each row, so it cannot know of an empty bag at the end.",
            call=lambda x, indices, sizes: arguments(x, indices, _bag_of_each(sizes)),
            when=lambda sizes, **_: sizes[-1] > 0,
        ),
        rules=(HALF_PARTIAL_SUMS,),
        same_kernel_as="embedding_bag_sum",
    ),
    # No library says whether a NaN wins these comparisons.
    _bags("max", np.max, accuracy="exact", defined=lambda x, **_: not np.isnan(x).any()),
]
