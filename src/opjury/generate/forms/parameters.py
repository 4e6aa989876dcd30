"""The calling forms that set or respell a parameter. Each returns None where it does not apply."""

import re
from collections.abc import Callable
from typing import Any

from opjury.calls import DType, Program, Tensor
from opjury.generate.arguments import changed, replaced, value_at, with_value
from opjury.generate.forms.variant import Plain, Variant
from opjury.matching.apis import Parameter
from opjury.matching.parameters import argument_paths, documented_strings, with_argument

_OTHER_WIDTH = {"float32": "float64", "int32": "int64", "int64": "int32"}
_PER_AXIS = re.compile(r"strides?|dilations?|dilation_rate|kernel_size|pool_size|ksize|padding|output_(size|padding)")
_WITH_CHANNELS = ("strides", "ksize", "dilations", "output_shape")  # lists that may have an entry for every axis


def asking_dtype(plain: Plain) -> Variant | None:
    """Ask for the result in another width."""
    given = argument_paths(plain.binding.api, plain.call)
    free = [each for name, each in plain.parameters.items() if each.role == "dtype" and name not in given]
    wanted = _OTHER_WIDTH.get(plain.outcome.values[0].dtype) if plain.outcome.values else None
    if not free or not wanted or plain.binding.api.form == "class" or wanted in plain.binding.api.narrowed_dtypes:
        return None
    if any(f"`{name}`" in free[0].doc for name in plain.call.kwargs):  # its docs may let that argument overrule it
        return None
    return Variant(Program.of(with_argument(plain.call, free[0], DType(wanted))), dtype=wanted)


def _other_format(plain: Plain, current: str, rank: int) -> tuple[str, int, int] | None:
    """Find the documented `data_format` that has the channels elsewhere. Return it, and their axis before and after."""
    api, parameter = plain.binding.api, plain.parameters["data_format"]
    words = documented_strings(parameter)
    axes = {each: each.index("C") for each in words if re.fullmatch("[NDHWL]*C[DHWL]*", each) and len(each) == rank}
    is_single_image = plain.binding.operation.family == "image" and rank == 3  # which has no batch axis
    axes = axes or {"channels_last": rank - 1, "channels_first": 0 if is_single_image else 1}
    if current == "None":  # it stands for the one format that gives the same result
        outcomes = ((each, plain.worker.run([with_value(api, plain.call, parameter, each)])[0]) for each in axes)
        alike = [each for each, outcome in outcomes if outcome.values == plain.outcome.values]
        current = alike[0] if len(alike) == 1 else ""
    here = axes.get(current)
    other = next((each for each in words if axes.get(each, here) != here), None)
    return (other, here, axes[other]) if other and here is not None and rank > 2 else None


def data_format(plain: Plain) -> Variant | None:
    """Move the channels to the other end, and say so."""
    parameter, call, api = plain.parameters.get("data_format"), plain.call, plain.binding.api
    if parameter is None or not plain.tensors:
        return None
    paths, (first, x) = argument_paths(api, call), next(iter(plain.tensors.items()))
    current = str(value_at(call, paths["data_format"]) if "data_format" in paths else parameter.default).strip("'")
    found = _other_format(plain, current, len(x.shape))
    if found is None:
        return None
    name, here, there = found
    order = [axis for axis in range(len(x.shape)) if axis != here]
    order.insert(there, here)

    def moved(value: Any) -> Any:
        if isinstance(value, Tensor):
            return Tensor.of(value.array().transpose(order)) if value.dtype != "bfloat16" else value
        return (
            type(value)(value[axis] for axis in order)
            if type(value) in (list, tuple) and len(value) == len(order)
            else value
        )

    is_for_every_axis = any(type(each) is list and len(each) == 2 * len(order) for each in call.args)  # as padding is
    if x.dtype == "bfloat16" or is_for_every_axis:
        return None
    changes = {
        path: moved(value_at(call, path)) for each, path in paths.items() if each in (*_WITH_CHANNELS, "indices")
    }
    # A layer may have been built for the input's shape.
    steps = tuple(step._replace(args=(moved(x.shape),)) if step.args == (x.shape,) else step for step in call.then)
    call = changed(call._replace(then=steps), changes | {first: moved(x)})
    rewrite = f"[np.moveaxis(each, {there}, {here}) if each.ndim == {len(order)} else each for each in out]"
    return Variant(Program.of(with_value(api, call, parameter, name)), rewrite, "data_format")


def respelt(plain: Plain, spelling: Callable[[Plain, Parameter, Any], Any], word: str) -> Variant | None:
    """Write the first argument that has another `spelling` in that way, if its documentation has the pattern `word`."""
    for name, path in argument_paths(plain.binding.api, plain.call).items():
        parameter = plain.parameters.get(name)
        is_allowed = parameter and re.search(word, parameter.doc, re.IGNORECASE)
        if parameter and is_allowed and (value := spelling(plain, parameter, value_at(plain.call, path))):
            return Variant(Program.of(replaced(plain.call, path, value)), documented=name)
    return None


def _is_integers(value: Any) -> bool:
    return type(value) in (list, tuple) and all(type(each) is int for each in value)


def as_number(plain: Plain, parameter: Parameter, value: Any) -> int | None:
    is_per_axis = plain.binding.operation.family in ("convolution", "pooling") and _PER_AXIS.fullmatch(parameter.name)
    return value[0] if is_per_axis and _is_integers(value) and len(set(value)) == 1 and value[0] > 1 else None


def as_list(plain: Plain, parameter: Parameter, value: Any) -> list[int] | None:
    return list(value) if type(value) is tuple and _is_integers(value) else None


def as_tuple(plain: Plain, parameter: Parameter, value: Any) -> tuple[int, ...] | None:
    is_axis = plain.binding.operation.family == "reduction" and parameter.role == "axis" and type(value) is int
    return (value,) if is_axis else None
