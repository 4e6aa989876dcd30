"""What a user's function tells of itself, without being called."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from opjury.worker.user_code.arguments import leaves
from opjury.worker.user_code.support import Support

_MAX_CONSTANTS = 8


def _is_apply(function: Any) -> bool:
    """Say whether this is the `apply` of an `autograd.Function`."""
    return getattr(function, "__name__", "") == "apply" and hasattr(getattr(function, "__self__", None), "forward")


def _body_of(function: Any) -> Any:
    """Return the Python function that does the work of a module, a custom operator or an `autograd.Function`."""
    owner = function.__self__ if _is_apply(function) else function
    return getattr(owner, "forward", None) or getattr(function, "_init_fn", function)


def signature_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters that a caller sees, or none if the function does not tell."""
    with suppress(TypeError, ValueError):
        found = inspect.signature(_body_of(function)).parameters.values()
        named = (each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        return {each.name: each for each in named if not (_is_apply(function) and each.name == "ctx")}
    return {}


def _held_by(function: Any) -> Iterator[Any]:
    """Yield the objects that a function names, closes over or is bound to, and its literals."""
    yield function
    if isinstance(function, partial):
        yield from leaves((function.args, function.keywords))
        yield from _held_by(function.func)
    body = inspect.unwrap(_body_of(function))
    yield getattr(body, "__self__", None)
    if inspect.isfunction(body) or inspect.ismethod(body):
        with suppress(ValueError):  # a variable of the closure is not yet set
            variables = inspect.getclosurevars(body)
            yield from leaves((body.__code__.co_consts, variables.nonlocals, variables.globals))


def constants_of(function: Any) -> list[float]:
    """List the sizes of the numbers that stand in a function's code."""
    sizes = (abs(float(each)) for each in _held_by(function) if type(each) in (int, float) and each)
    return list(dict.fromkeys(sizes))[:_MAX_CONSTANTS]


def shapes_of_weights(function: Any, support: Support) -> list[tuple[int, ...]]:
    """List the shapes of the tensors that a function holds, itself or in a layer. They stay as they are."""
    found = []
    for each in _held_by(function):
        if hasattr(type(each), "compute_dtype"):  # a Keras layer, which casts its input even if it has no weights
            found += [(), *(tuple(weight.shape) for weight in each.weights)]
        elif not (inspect.ismodule(each) or inspect.isclass(each)):
            found += [tuple(x.shape) for x in ([each] if support.is_tensor(each) else support.weights(each).values())]
    return found


def name_of(function: Any) -> str:
    """Return a function's own name, or "" if it has none."""
    owner = getattr(function, "__self__", None)
    name = getattr(getattr(function, "_init_fn", function), "__name__", "")
    name = f"{owner.__name__}.{name}" if isinstance(owner, type) else name
    return name if re.fullmatch(r"[\w.]+", name) else ""


def expression_for(function: Any, caller: FrameType) -> str:
    """Write a function in the caller's own variables, or return "" if none of them leads to it."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if type(function).__module__ == "torch._ops":
        return f"torch.ops.{function}"
    variables = [*caller.f_globals.items(), *caller.f_locals.items()]
    for variable, value in (each for each in variables if each[0].isidentifier()):
        if value is function:
            return variable
        is_owner = value is owner or (inspect.ismodule(value) and vars(value).get(name) is function)
        if is_owner and value is not None and name.isidentifier():
            return f"{variable}.{name}"
    return ""
