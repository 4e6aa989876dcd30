"""Relates a call's arguments to an API's parameters, and says which optional parameters can change a result."""

import re
from functools import reduce
from operator import getitem
from typing import Any, cast

from opjury.calls import Call, Step
from opjury.matching.apis import Api, Parameter

_ARGS, _KWARGS, _THEN = (Call._fields.index(name) for name in ("args", "kwargs", "then"))
# Each reason why a parameter leaves the result of one call as it is, with a pattern of such parameters' names.
_INERT = {
    "it initialises or trains weights, which the inputs set": r".*(_init|_initializer|_regularizer|_constraint|_attr)"
    r"|init|initial_(avg_\w+|bias)|trainable\w*|lora_\w+|quantization_config|unit_forget_bias|moving_\w+_name",
    "it updates state for later calls": "(renorm_)?momentum|decay|stateful|synchronized|do_model_average\\w+|cache\\w*",
    "it makes the result random": r"seed|rngs?|(\w+_)?dropout(_p|_rate)?",
    "it steers the execution": r"_\w+|use_(cudnn|magma|lock\w*)|cudnn_\w+|non_blocking|debug|validate_\w+|check_\w+"
    r"|overwrite_\w+|lwork|turbo|unroll|subok|\w+_is_sparse|grad_[ab]|backend|flash_attention|enable_double_backprop",
}


def inert_reason(parameter: Parameter) -> str:
    """Say why a parameter cannot change a result, or return "" if it may."""
    if parameter.role == "control":
        return "it steers the execution"
    return next((reason for reason, names in _INERT.items() if re.fullmatch(names, parameter.name)), "")


def optional_parameters(api: Api) -> dict[str, Parameter]:
    """Map the names of an API's parameters that have a default to those parameters, over all its overloads."""
    return {each.name: each for signature in reversed(api.signatures) for each in signature if each.default is not None}


def argument_paths(api: Api, call: Call) -> dict[str, tuple[int | str, ...]]:
    """Locate a call's arguments, and for a class those of its last step too, by their names in the first overload that
    fits. A path is the indices and keys that lead from the call to the argument."""
    step = (_THEN, len(call.then) - 1)
    last = call.then[-1] if call.then and not call.then[-1].member else Step("", (), {})
    paths: dict[str, tuple[int | str, ...]] = {name: (_KWARGS, name) for name in call.kwargs}
    paths |= {name: (*step, _KWARGS, name) for name in last.kwargs}
    for signature in api.signatures:
        by_position = [each for each in signature if each.kind != "keyword"]
        own = [each.name for each in by_position if each.setting == (api.form == "class")][: len(call.args)]
        inputs = [each.name for each in by_position if not each.setting][: len(last.args or ())]
        if paths.keys() <= {each.name for each in signature} - set(own):
            paths |= {name: (*step, _ARGS, at) for at, name in enumerate(inputs)}
            return paths | {name: (_ARGS, at) for at, name in enumerate(own)}
    return paths


def arguments_by_name(api: Api, call: Call) -> dict[str, Any]:
    return {name: reduce(getitem, path, cast(Any, call)) for name, path in argument_paths(api, call).items()}


def parameters_of(api: Api) -> dict[str, Parameter]:
    """Map names to an API's parameters, over all its overloads."""
    return {each.name: each for signature in reversed(api.signatures) for each in signature}


def documented_strings(parameter: Parameter) -> list[str]:
    """List the words that a parameter's documentation quotes, which are mostly the values that it takes."""
    return list(dict.fromkeys(re.findall(r"""["'`]([A-Za-z][\w-]*)["'`]""", parameter.doc)))


def non_default(api: Api, call: Call) -> set[str]:
    """Name the optional parameters to which a call gives another value than their default."""
    optional, given = optional_parameters(api), arguments_by_name(api, call)
    return {name for name in given.keys() & optional.keys() if not _is_spelt(given[name], optional[name].default or "")}


def _is_spelt(value: Any, default: str) -> bool:
    if type(value) in (list, tuple) and value and all(type(each) is int for each in value):
        return all(repr(each) == default for each in value) or default.strip("[]()") == repr(list(value))[1:-1]
    return isinstance(value, bool | int | float | str | None) and repr(value) in (default, f"{default}.0")


def with_argument(call: Call, parameter: Parameter, value: Any) -> Call:
    """Pass a further keyword: to a layer's last step if it is one of the layer's inputs, and else to the call."""
    if not call.then or parameter.setting:
        return call._replace(kwargs=call.kwargs | {parameter.name: value})
    *before, last = call.then
    return call._replace(then=(*before, last._replace(kwargs=last.kwargs | {parameter.name: value})))
