"""Pooling to a given size, and over whole channels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import MASK, Draw
from opjury.catalog.families.pooling import POOLING, WITH_INDICES, draw_resizing
from opjury.catalog.layer_classes import UNBATCHED, also_unbatched, bare, layer
from opjury.catalog.layers import CHANNELS_FIRST, Sizes, channels_last
from opjury.catalog.operation import Operation, Recipe, arguments


def adaptive_pool(reduce: Callable[..., Any], x: np.ndarray, output_size: Sizes, **_: Any) -> Any:
    if 0 in x.shape[1:]:
        raise ValueError("only the batch may be empty")
    for axis, count in enumerate(output_size, 2):
        length = x.shape[axis]
        parts = (range(at * length // count, -(-(at + 1) * length // count)) for at in range(count))
        x = np.stack([reduce(x.take(part, axis), axis) for part in parts], axis)
    return x


def adaptive_max_pool(x: np.ndarray, output_size: Sizes, return_indices: bool = False, **_: Any) -> Any:
    values = adaptive_pool(np.max, x, output_size)
    if not return_indices:
        return values
    # The largest rank in a window belongs to its maximum, and the sorting order leads back from it to the place.
    order = x.reshape(*x.shape[:2], -1).argsort(-1)
    ranks = adaptive_pool(np.max, order.argsort(-1).reshape(x.shape), output_size)
    return [values, np.take_along_axis(order, ranks.reshape(*x.shape[:2], -1), -1).reshape(ranks.shape)]


def _has_no_ties(x: np.ndarray, return_indices: bool = False, **_: Any) -> Any:
    """Find the channels whose values are all finite and distinct, so that every maximum has one index."""
    if not return_indices:
        return True
    ordered = np.sort(x.reshape(*x.shape[:2], -1))
    distinct = (np.diff(ordered) > 0).all(-1) & np.isfinite(ordered).all(-1)
    return distinct.reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def _inferred_sizes(x: np.ndarray, output_size: Sizes, **_: Any) -> Any:
    """Put None for a size that the input has already, where there are several."""
    pairs = zip(output_size, x.shape[2:], strict=True)
    return tuple(None if size == length else size for size, length in pairs) if x.ndim > 3 else output_size[0]


def _adaptive(rank: int, kind: str, word: str, reference: Callable[..., Any], **fields: Any) -> Operation:
    size = {"output_size": lambda output_size, **_: bare(output_size)}
    keras = f"keras.ops.adaptive_{word}_pool keras.layers.Adaptive{word.title()}Pooling{rank}D"
    torch = layer(f"torch.nn.Adaptive{kind.title()}Pool{rank}d", lambda **args: arguments(_inferred_sizes(**args)))
    return POOLING.but(options=UNBATCHED)(
        f"adaptive_{kind}_pool{rank}d" + (f" adaptive_max_pool{rank}d_with_indices" if kind == "max" else ""),
        reference,
        draw=partial(draw_resizing, rank, "output_size"),
        same_kernel_as=f"{kind}_pool{rank}d",
        recipes=(
            Recipe("*", "A single size is an integer.", convert=size),
            Recipe("paddle.nn.Adaptive*", "None keeps a length as it is.", convert={"output_size": _inferred_sizes}),
            also_unbatched(torch),
            Recipe(keras, "It takes channels last.", convert={"x": channels_last}, outputs=CHANNELS_FIRST),
        ),
        **fields,
    )


def _global(rank: int, kind: str, reduce: Callable[..., Any], **fields: Any) -> Operation:
    def reference(x: np.ndarray, keepdims: bool, mask: Any = None) -> Any:
        if 0 in x.shape[1:-1] or (mask is not None and not mask.any(1).all()):
            raise ValueError("there is nothing to pool")
        return reduce(
            x, tuple(range(1, rank + 1)), keepdims=keepdims, **({} if mask is None else {"where": mask[..., None]})
        )

    def draw(d: Draw) -> dict[str, Any]:
        return {"x": d.tensor((d.size(1, 2), *d.shape(rank, rank), d.size(1, 3))), "keepdims": d.flag()}

    name = f"keras.layers.Global{'MaxPool' if kind == 'max' else 'AveragePooling'}{rank}D"
    return POOLING(
        f"global_{kind}_pool{rank}d",
        reference,
        draw=draw,
        recipes=(layer(name, lambda x, keepdims: arguments(keepdims=keepdims)),),
        **fields,
    )


_MASKED: dict[str, Any] = {
    "options": {"mask": lambda x, **_: [x._replace(shape=x.shape[:2], domain=MASK)]},
    # The mask may be applied as a product, which keeps a NaN or an infinity that it hides.
    "defined": lambda x, mask=None, **_: mask is None or np.isfinite(x).all(),
}
_RANKS = (1, 2, 3)
OPERATIONS = [
    *(_adaptive(rank, "avg", "average", partial(adaptive_pool, np.mean)) for rank in _RANKS),
    *(
        _adaptive(rank, "max", "max", adaptive_max_pool, accuracy="exact", defined=_has_no_ties, **WITH_INDICES)
        for rank in _RANKS
    ),
    *(_global(rank, "avg", np.mean, same_kernel_as="mean", **(_MASKED if rank == 1 else {})) for rank in _RANKS),
    *(_global(rank, "max", np.max, same_kernel_as="max", accuracy="exact") for rank in _RANKS),
]
