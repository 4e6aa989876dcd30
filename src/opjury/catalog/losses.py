"""What the records of losses share: reductions, and the ways in which libraries spell them.

A record describes one operation, and a `Recipe` says how to call an API for it (both in `operation.py`). A function
that takes `**_` or `**args` is called with all of an input's arguments by keyword.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, between
from opjury.catalog.layer_classes import own_dtype
from opjury.catalog.layers import no_double
from opjury.catalog.operation import Family, Recipe, arguments, step

REDUCTIONS = ("none", "mean", "sum")
PROBABILITY = between(0, 1, edges=(0, 1))
WEIGHT = between(0.25, 4)
SIGN = between(-1, 1, repair=lambda values: np.where(values < 0, -1, 1).astype(values.dtype))

# Nearly every documented formula has terms near 1 that cancel, such as a margin or log(1 + x). With `floor=1` the error
# of a smaller result is measured against 1.
LOSS = Family("loss", category="nn", floor=1)


def reduce(losses: np.ndarray, reduction: str) -> Any:
    return losses if reduction == "none" else losses.sum() / (losses.size if reduction == "mean" else 1)


def reduced(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a formula for the separate losses into a reference that also takes `reduction`."""
    return lambda *operands, reduction, **args: reduce(formula(*operands, **args), reduction)


def draw_targets(d: Draw, reductions: tuple[str, ...] = REDUCTIONS) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "target": d.tensor(shape), "reduction": d.choice(*reductions)}


def numbered(apis: str) -> Recipe:
    return Recipe(
        apis,
        "It takes the reduction as a number.",
        convert={"reduction": lambda **args: REDUCTIONS.index(args["reduction"])},
    )


def keras_loss(apis: str, *settings: str, folds: str = "mean", **fixed: Any) -> Recipe:
    """Make the recipe for a Keras loss function, which always reduces its last axis, by the reduction `folds`.

    So for no reduction the tensors get a last axis of length 1, and for the whole they are flattened. `settings` names
    the arguments that it takes under their own names, and `fixed` adds constants.
    """

    def call(x: np.ndarray, target: np.ndarray, reduction: str, **args: Any) -> Any:
        pair = [each[..., None] if reduction == "none" else each.ravel() for each in (target, x)]
        return arguments(*pair, **{name: args[name] for name in settings}, **fixed)

    return Recipe(
        apis,
        f"It takes the target first, and gives the {folds} along the last axis.",
        call=call,
        when=lambda reduction, **_: reduction in ("none", folds),
    )


def keras_loss_class(apis: str, *settings: str, classes: bool = False, **fields: Any) -> Recipe:
    """Make the recipe for a Keras loss class. That first reduces the last axis, and then applies `reduction`.

    With `classes` the last axis holds the classes, and is meant to go. Otherwise Keras takes its mean, so unless the
    mean is wanted anyway, the tensors get a last axis of length 1. `settings` names the arguments that it takes under
    their own names. `fields` go to `Recipe`, except `fixed`, which adds constants to the constructor's arguments.
    """
    fixed = fields.pop("fixed", {})

    def call(x: np.ndarray, reduction: str, **args: Any) -> Any:
        named = {name: args[name] for name in settings}
        spelt = "sum_over_batch_size" if reduction == "mean" else reduction
        return arguments(**named, **fixed, reduction=spelt, dtype=own_dtype(x))

    def then(x: np.ndarray, target: np.ndarray, reduction: str, **_: Any) -> Any:
        return [step("", *(each if classes or reduction == "mean" else each[..., None] for each in (target, x)))]

    return Recipe(apis, "It takes the target first, and folds the last axis.", call=call, then=then, **fields)


SINGLE_PRECISION_CLASS = no_double(
    "mindspore.nn.*", "The class cannot be told a dtype, and casts its losses to float32 to reduce them."
)
CHAINER_REDUCTION = Recipe(
    "chainer.*",
    "It spells no reduction as 'no', and has no sum.",
    convert={"reduction": lambda reduction, **_: "no" if reduction == "none" else reduction},
    when=lambda reduction, **_: reduction != "sum",
)
