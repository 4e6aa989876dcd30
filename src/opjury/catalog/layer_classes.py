"""Recipes for layer classes. A `Recipe` says how to call an API on a case (one input). Each of these builds the layer,
gives it the case's dtype, weights and mode, and applies it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import DType, Step
from opjury.catalog.layers import CHANNELS_FIRST, channels_last
from opjury.catalog.operation import Recipe, step

Weights = Mapping[str, str | Callable[..., Any]]
"""Maps a layer's attribute to the name of the case's argument that it holds, or to a function that gives its value."""

WEIGHT_AND_BIAS: Weights = {"weight": "weight", "bias": "bias"}
GAMMA_AND_BETA: Weights = {"gamma": "weight", "beta": "bias"}
UNBATCHED = {"unbatched": lambda x, **_: (True,) if x.shape[0] == 1 else ()}

_CALL_LAYER = ""  # a step with no method's name calls the layer itself
_SETTERS = {"torch": "data.copy_", "paddle": "set_value", "mindspore": "set_data", "keras": "assign"}


class Layout(NamedTuple):
    """A function that rearranges a layer's input, and the expression (a recipe's `outputs`) that undoes it."""

    there: Callable[[np.ndarray], np.ndarray]
    back: str


CHANNELS_LAST = Layout(channels_last, CHANNELS_FIRST)


def own_dtype(x: np.ndarray) -> DType:
    return DType(x.dtype.name)


def _assignments(library: str, weights: Weights, args: Mapping[str, Any]) -> list[Step]:
    """Return the steps that copy the case's weights into the layer. A weight that is None is left out."""
    values = {member: args[source] if isinstance(source, str) else source(**args) for member, source in weights.items()}
    return [step(f"{member}.{_SETTERS[library]}", value) for member, value in values.items() if value is not None]


def _application(library: str, inputs: list[np.ndarray], training: bool | None) -> list[Step]:
    """Return the steps that set the layer's mode, unless `training` is None, and apply it to the inputs."""
    if training is None:
        return [step(_CALL_LAYER, *inputs)]
    if library == "keras":
        return [step(_CALL_LAYER, *inputs, training=training)]
    mode = step("set_train", training) if library == "mindspore" else step("train" if training else "eval")
    return [mode, step(_CALL_LAYER, *inputs)]


def layer(
    apis: str,
    settings: Callable[..., Any],
    weights: Weights | None = None,
    *,
    training: bool | None = None,
    layout: Layout | None = None,
    **fields: Any,
) -> Recipe:
    """Make the recipe for layers of one library. `apis` has their names or patterns, separated by spaces.

    `settings` maps the case's arguments to the constructor's `(positional, keywords)`. `layout` rearranges the inputs
    and the output, and `fields` go to `Recipe`. The constructor gets `dtype` if the layer holds `weights`, and always
    in Keras, which casts its inputs. Paddle's layers are converted after construction instead.
    """
    library = apis.partition(".")[0]

    def call(**args: Any) -> Any:
        positional, keywords = settings(**args)
        takes_dtype = library == "keras" or (weights and library != "paddle")
        return positional, keywords | ({"dtype": own_dtype(args["x"])} if takes_dtype else {})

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


def also_unbatched(recipe: Recipe) -> Recipe:
    """Give a layer's recipe the option `UNBATCHED`, with which the layer gets one sample without a batch axis."""

    def then(x: np.ndarray, unbatched: bool = False, **args: Any) -> list[Step]:
        assert recipe.then
        *before, last = recipe.then(x=x, **args)
        return [*before, last._replace(args=(x[0],)) if unbatched else last]

    return replace(recipe, then=then, outputs="[each if each.ndim == x.ndim else each[None] for each in out]")


def link(apis: str, settings: Callable[..., Any], **fields: Any) -> Recipe:
    """Make the recipe for a Chainer link. It takes its weights in the constructor, and by default holds float32."""
    return layer(apis, settings, **{"dtypes": ("float32",), **fields})


def paddle_attribute(value: Any) -> bool | None:
    """Return what Paddle's `weight_attr` or `bias_attr` must be for the layer to have this weight, or to lack it."""
    return False if value is None else None


def both_ends(padding: tuple[int, ...], **_: Any) -> tuple[int, ...]:
    """Repeat each axis's padding for its two ends: (1, 2) gives (1, 1, 2, 2)."""
    return tuple(width for width in padding for _end in range(2))


def bare(sizes: tuple[int, ...]) -> Any:
    """Unwrap a tuple of one size, since many one-dimensional layers take only an integer."""
    return sizes[0] if len(sizes) == 1 else sizes
