"""What the records of losses share: reductions, and the ways in which libraries spell them.

A record describes one operation, and a `Recipe` says how to call an API for it (both in `operation.py`). A function
that takes `**_` or `**args` is called with all of an input's arguments by keyword.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, Slot, between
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


def _if_averaged(reduction: str, **_: Any) -> tuple[bool, ...]:
    return (False,) if reduction == "mean" else ()


# PyTorch's losses keep two older switches, which override `reduction`. People leave that at its default beside them.
SWITCHED = LOSS.but(
    options={"size_average": _if_averaged, "reduce": _if_averaged},
    recipes=(Recipe("chainer.*", "Its `reduce` is the reduction itself.", assume={"reduce": None}),),
)
# A factor for each of the separate losses. Their mean still divides by their number.
SAMPLE_WEIGHT = {"sample_weight": lambda x, **_: [Slot(x.shape, WEIGHT)]}


def chosen_reduction(reduction: str, size_average: bool = True, reduce: bool = True, **_: Any) -> str:
    return "none" if not reduce else reduction if size_average else "sum"


def reduce(losses: np.ndarray, reduction: str) -> Any:
    if reduction == "none":
        return losses
    return losses.sum() / (len(losses) if reduction == "batchmean" else losses.size if reduction == "mean" else 1)


def reduced(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a formula for the separate losses into a reference that also takes `reduction`, and the options above."""

    def reference(*operands: Any, sample_weight: Any = None, **args: Any) -> Any:
        switches = {name: args.pop(name) for name in ("reduction", "size_average", "reduce") if name in args}
        losses = formula(*operands, **args)
        return reduce(losses if sample_weight is None else losses * sample_weight, chosen_reduction(**switches))

    return reference


def draw_batch(d: Draw) -> tuple[int, ...]:
    """Draw the shape of a batch of samples. It is () for a single sample without a batch axis."""
    rows = d.shape(1, 1)
    return d.choice(rows, rows, rows, ())


def batched(apis: str) -> Recipe:
    return Recipe(apis, "It is documented only for a batch of samples.", when=lambda x, **_: x.ndim > 1)


def smoothed(target: np.ndarray, label_smoothing: float, classes: int = 2) -> Any:
    """Mix the target with the uniform distribution."""
    return target * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else target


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

    def then(x: np.ndarray, target: np.ndarray, reduction: str, sample_weight: Any = None, **_: Any) -> Any:
        if sample_weight is not None:
            return [step("", *(each if classes else each[..., None] for each in (target, x)), sample_weight)]
        as_it_is = classes or (reduction == "mean" and x.ndim > 0)
        return [step("", *(each if as_it_is else each[..., None] for each in (target, x)))]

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
