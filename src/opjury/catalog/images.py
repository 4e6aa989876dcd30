"""What the records of images share: single images, images without pixels, and the options of resizing.

Images have the axes batch, channel, and then the spatial ones, as in `layers.py`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from opjury.catalog.layers import Sizes, channels_last
from opjury.catalog.operation import Operation, Recipe

# No API has such a parameter. A recipe that names this option passes the only image without its batch axis.
UNBATCHED = {"unbatched": lambda x, **_: (True,) if x.shape[0] == 1 else ()}
# For a recipe's `outputs`: it moves the channels of one image, or of a batch, back in front of the rows.
PLANES_FIRST = "[np.moveaxis(out[0], -1, -3)]"


def pixels(x: np.ndarray, unbatched: bool = False) -> np.ndarray:
    """Lay images out with their channels last."""
    return channels_last(x)[0] if unbatched else channels_last(x)


def _of_images(reference: Callable[..., Any]) -> Callable[..., Any]:
    def checked(x: np.ndarray, *others: Any, unbatched: bool = False, **args: Any) -> Any:
        if 0 in x.shape[1:] or 0 in args.get("size", ())[-2:]:
            raise ValueError("an image has at least one channel and one pixel")
        result = reference(x, *others, **args)
        return result[0] if unbatched else result

    return checked


def of_images(operations: Iterable[Operation]) -> list[Operation]:
    """Make the records' references refuse an image without pixels, and understand the option `unbatched`."""
    return [replace(each, reference=each.reference and _of_images(each.reference)) for each in operations]


def _scale_factors(x: Any, size: Sizes, **_: Any) -> list[tuple[float, ...]]:
    """Factors that give `size` once the product is rounded down: the least and the greatest in 64ths."""
    axes = list(zip(x.shape[2:], size, strict=True))
    if 0 in x.shape[2:]:
        return []
    least = tuple(math.ceil(64 * count / length) / 64 for length, count in axes)
    return [least, tuple((math.ceil(64 * (count + 1) / length) - 1) / 64 for length, count in axes)]


SCALING = {
    "scale_factor": _scale_factors,
    "recompute_scale_factor": (True, False),
}
BY_FACTOR = (
    Recipe(
        "torch.* paddle.*",
        "It takes either a size or factors, and only factors can be recomputed.",
        convert={"size": lambda size, scale_factor=None, **_: None if scale_factor else size},
        when=lambda scale_factor=None, recompute_scale_factor=None, **_: scale_factor or recompute_scale_factor is None,
    ),
    Recipe("mindspore.*", "It takes factors in only a few modes.", assume=dict.fromkeys(SCALING)),
)


def extents(x: np.ndarray, size: Sizes, scale_factor: Any = None, recompute_scale_factor: bool = False) -> list[float]:
    """Return how many output pixels the whole input covers on each axis. A factor can make that more than `size`."""
    if scale_factor is None or recompute_scale_factor:
        return list(size)
    return [length * factor for length, factor in zip(x.shape[2:], scale_factor, strict=True)]
