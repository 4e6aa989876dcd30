"""Finds and replaces the arguments of a call, wherever in it they are. A site is an argument with its path."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, TypeVar

from opjury.calls import Argument, Call, DType, Mode, Program, Step, Syntax, Tensor
from opjury.calls.printing import named_tensors
from opjury.matching.apis import Api, Parameter
from opjury.matching.parameters import argument_paths, with_argument

# The indices and keys that lead from a call to one of its values.
Path = tuple[int | str, ...]
_ARGS, _KWARGS, _THEN = (Call._fields.index(name) for name in ("args", "kwargs", "then"))
_TENSORS_OF_A_LIST = 2
Code = TypeVar("Code", Program, Call)


class Site(NamedTuple):
    path: Path
    value: Any

    @property
    def kind(self) -> str:
        return kind_of(self.value)


def kind_of(value: Any) -> str:
    """Return the type by which mutation rules are chosen. It is empty for None, a dtype and a nested call."""
    kinds = {Tensor: "tensor", bool: "bool", int: "int", float: "float", str: "str", bytes: "str"}
    return "list" if type(value) in (list, tuple) else kinds.get(type(value), "")


def arguments_of(call: Call) -> Iterator[Site]:
    """Yield the call's own arguments, and those of its last step. Earlier steps only set a layer's weights."""
    holders: list[tuple[Path, Any]] = [((), call)]
    holders += [((_THEN, len(call.then) - 1), step) for step in call.then[-1:]]
    for start, holder in holders:  # a Step has its arguments at the same indices
        yield from (Site((*start, _ARGS, position), value) for position, value in enumerate(holder.args or ()))
        yield from (Site((*start, _KWARGS, name), value) for name, value in holder.kwargs.items())


def sites_of(call: Call, unchecked: str = "") -> list[Site]:
    """List the sites that can be mutated, in nested calls too, unless the nested API's name matches `unchecked`."""

    def within(site: Site) -> Iterator[Site]:
        if isinstance(site.value, Call) and not (unchecked and re.search(unchecked, site.value.api)):
            yield from (Site(site.path + inner.path, inner.value) for inner in sites_of(site.value, unchecked))
        elif site.kind:
            yield site
        for position, item in enumerate(site.value[:_TENSORS_OF_A_LIST] if site.kind == "list" else ()):
            if isinstance(item, Tensor | Call):
                yield from within(Site((*site.path, position), item))

    return [site for argument in arguments_of(call) for site in within(argument)]


def _rebuilt(holder: Any, items: list[Any]) -> Any:
    return type(holder)(items) if type(holder) in (list, tuple) else type(holder)(*items)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to every tensor, reference and literal in a program or a part of one."""
    if isinstance(value, dict):
        return {key: map_values(function, each) for key, each in value.items()}
    if type(value) in (Program, Call, Syntax, Argument, Step, Mode, list, tuple):
        return _rebuilt(value, [map_values(function, each) for each in value])
    return function(value)


def replaced(holder: Any, path: Path, value: Any) -> Any:
    """Return a copy of `holder` with `value` at `path`."""
    if not path:
        return value
    key = path[0]
    inner = replaced(holder[key], path[1:], value)
    if isinstance(key, str):
        return {**holder, key: inner}
    return _rebuilt(holder, [*holder[:key], inner, *holder[key + 1 :]])


def changed(code: Code, changes: Mapping[Path, Any]) -> Code:
    for path, value in changes.items():
        code = replaced(code, path, value)
    return code


def value_at(holder: Any, path: Path) -> Any:
    return reduce(getitem, path, holder)


def _walk(value: Any) -> Iterator[Any]:
    """Yield every call, tensor, dtype and literal in a value. A call comes before its arguments."""
    if isinstance(value, Program):
        parts = list(value.body)
    elif isinstance(value, Call):
        yield value
        steps = (Step("", value.args, value.kwargs), *value.then)
        parts = [each for step in steps for each in (*(step.args or ()), *step.kwargs.values())]
    elif isinstance(value, Argument):
        parts = list(value.values)
    elif type(value) in (list, tuple):
        parts = value
    else:
        yield value
        return
    for part in parts:
        yield from _walk(part)


def leaves(value: Any) -> Iterator[Any]:
    """Yield every tensor, dtype and literal, in lists, steps and nested calls too."""
    return (each for each in _walk(value) if not isinstance(each, Call))


def tensors_of(call: Program | Call | Tensor) -> list[Tensor]:
    return [leaf for leaf in leaves(call) if isinstance(leaf, Tensor)]


def tensors_by_path(call: Call) -> dict[Path, Tensor]:
    """Return a call's tensors by their paths, without a layer's weights."""
    return {path: value for path, value in sites_of(call) if isinstance(value, Tensor)}


def size_of(call: Call) -> int:
    return sum(math.prod(leaf.shape) if isinstance(leaf, Tensor) else 1 for leaf in leaves(call))


def apis_of(value: Any) -> Iterator[str]:
    """List the API of every call in a program or a value, the outermost first."""
    return (each.api for each in _walk(value) if isinstance(each, Call))


def form_of(value: Any) -> Any:
    """Return what makes two calls alike to mutation: types, dtypes, ranks and options, but no sizes or values."""
    if isinstance(value, Call):
        return tuple((site.path, form_of(site.value)) for site in arguments_of(value))
    if isinstance(value, Tensor):
        return value.dtype, len(value.shape)
    if type(value) in (list, tuple):
        return tuple(map(form_of, value[:1]))
    return value if isinstance(value, bool | str | DType) else type(value).__name__


def argument_tensors(call: Call) -> dict[int, Tensor]:
    """Return by position the tensors that the result is a function of. A layer's weights are not among them."""
    tensors, expressions = named_tensors(call)
    weight_count = len(named_tensors(call._replace(then=call.then[:-1]))[0]) if len(expressions) > 1 else 0
    return dict(list(enumerate(tensors.values()))[weight_count:])


def with_value(api: Api, call: Call, parameter: Parameter, value: Any) -> Call:
    """Set a parameter: where the call already passes it, or else as a further keyword."""
    path = argument_paths(api, call).get(parameter.name)
    return replaced(call, path, value) if path else with_argument(call, parameter, value)
