"""Recipes for the methods and layers that stand in for a function of another name or form.

A `Recipe` (`operation.py`) says how to call an API on an operation's arguments. For a class, its `call` gives the
constructor's arguments, and its `then` the steps taken with the object; `step("", ...)` calls the object itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.operation import Recipe, arguments, step


def methods(*names: str) -> str:
    """Name these tensor methods in the three libraries that follow PyTorch's names."""
    return " ".join(f"{library}.Tensor.{name}" for library in ("torch", "paddle", "mindspore") for name in names)


def renamed(apis: str, **fields: Any) -> Recipe:
    return Recipe(apis, "It has another name.", **fields)


def shaped_like(apis: str, shape_of: Callable[..., tuple[int, ...]]) -> Recipe:
    return Recipe(
        apis,
        "It takes the shape from a second tensor.",
        call=lambda x, shape: arguments(x, np.zeros(shape_of(x, shape), x.dtype)),
    )


def primitive(name: str, **fields: Any) -> Recipe:
    return Recipe(
        f"mindspore.ops.{name}",
        "It is a primitive: an object without settings, which is called with the operands.",
        call=lambda **_: arguments(),
        then=lambda **operands: [step("", *operands.values())],
        **fields,
    )


def keras_merge(name: str, when: Callable[..., Any] | None = None, **settings: Any) -> tuple[Recipe, Recipe]:
    """Make the recipes for a merging layer, and for the function that makes and calls it."""
    reason = "It takes its operands as a list of batches, and aligns unequal ranks at the batch axis."

    def batches(x: np.ndarray, y: np.ndarray) -> bool:
        return x.ndim == y.ndim > 0 and len(x) == len(y) and (when is None or when(x, y))

    return (
        Recipe(
            f"keras.layers.{name.capitalize()}",
            reason,
            call=lambda x, y: arguments(**settings, dtype=DType(x.dtype.name)),
            then=lambda x, y: [step("", [x, y])],
            when=batches,
        ),
        Recipe(
            f"keras.layers.{name}",
            reason,
            call=lambda x, y: arguments([x, y], **settings, dtype=DType(x.dtype.name)),
            when=batches,
        ),
    )


def keras_on_one_sample(name: str, settings: Callable[..., tuple[Any, ...]], **fields: Any) -> Recipe:
    """Make the recipe that gives a Keras layer the input as a batch of one. `settings` gives its constructor's
    arguments."""
    return Recipe(
        f"keras.layers.{name}",
        "It keeps a batch axis in front.",
        call=lambda x, **rest: arguments(*settings(x, **rest), dtype=DType(x.dtype.name)),
        then=lambda x, **_: [step("", x[None])],
        outputs="[out[0][0]]",
        **fields,
    )
