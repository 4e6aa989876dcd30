"""Recipes for layer classes. Each builds the layer, gives it the case's dtype, weights and mode, and applies it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import DType, Step
from opjury.catalog.layers import CHANNELS_FIRST, channels_last
from opjury.catalog.operation import Recipe, step

Weights = Mapping[str, str | Callable[..., Any]]
"""A layer's member, to the logical argument that it holds or to a function that gives its value."""

WEIGHT_AND_BIAS: Weights = {"weight": "weight", "bias": "bias"}
GAMMA_AND_BETA: Weights = {"gamma": "weight", "beta": "bias"}

_SETTERS = {"torch": "data.copy_", "paddle": "set_value", "mindspore": "set_data", "keras": "assign"}


class Layout(NamedTuple):
    """What is done to an input on its way into a layer, and the expression that undoes it on the output."""

    there: Callable[[np.ndarray], np.ndarray]
    back: str


CHANNELS_LAST = Layout(channels_last, CHANNELS_FIRST)


def own_dtype(x: np.ndarray) -> DType:
    return DType(x.dtype.name)


def _assignments(library: str, weights: Weights, args: Mapping[str, Any]) -> list[Step]:
    values = {member: args[source] if isinstance(source, str) else source(**args) for member, source in weights.items()}
    return [step(f"{member}.{_SETTERS[library]}", value) for member, value in values.items() if value is not None]


def _application(library: str, inputs: list[np.ndarray], training: bool | None) -> list[Step]:
    if training is None:
        return [step("", *inputs)]
    if library == "keras":
        return [step("", *inputs, training=training)]
    mode = step("set_train", training) if library == "mindspore" else step("train" if training else "eval")
    return [mode, step("", *inputs)]


def layer(
    apis: str,
    settings: Callable[..., Any],
    weights: Weights | None = None,
    *,
    training: bool | None = None,
    layout: Layout | None = None,
    **fields: Any,
) -> Recipe:
    """Make the recipe for layers of one library. `settings` gives the constructor's `arguments`, and `layout` how it
    takes `x`.

    A layer that holds `weights` is told the dtype, as is every layer of Keras, which casts its inputs.
    """
    library = apis.partition(".")[0]

    def call(**args: Any) -> Any:
        positional, keywords = settings(**args)
        told = library == "keras" or (weights and library != "paddle")
        return positional, keywords | ({"dtype": own_dtype(args["x"])} if told else {})

    def then(**args: Any) -> list[Step]:
        inputs = [layout.there(args[name]) if layout else args[name] for name in ("x", "y") if name in args]
        steps = []
        if weights and library == "keras":
            steps.append(step("build", inputs[0].shape))
        elif weights and library == "paddle" and args["x"].dtype != "float32":
            steps.append(step("to", dtype=own_dtype(args["x"])))
        return [*steps, *_assignments(library, weights or {}, args), *_application(library, inputs, training)]

    reason = "It is built for the case's shapes and settings" + (", and then given its weights." if weights else ".")
    return Recipe(apis, reason, call=call, then=then, **{"outputs": layout.back if layout else "", **fields})


def link(apis: str, settings: Callable[..., Any], **fields: Any) -> Recipe:
    """Make the recipe for a Chainer link. It takes its weights in the constructor, and by default holds float32."""
    return layer(apis, settings, **{"dtypes": ("float32",), **fields})


def paddle_attribute(value: Any) -> bool | None:
    """Return what Paddle's `weight_attr` or `bias_attr` must be for the layer to have this weight, or to lack it."""
    return False if value is None else None


def both_ends(padding: tuple[int, ...], **_: Any) -> tuple[int, ...]:
    return tuple(width for width in padding for _end in range(2))


def bare(sizes: tuple[int, ...]) -> Any:
    """Unwrap a tuple of one size, since many one-dimensional layers take only an integer."""
    return sizes[0] if len(sizes) == 1 else sizes
