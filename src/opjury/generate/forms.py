"""Calling forms: other ways to write a call that must give the same result, such as with `out=` or under `vmap`.

A form takes the `Plain` call of a case, and makes a `Variant` of it, or nothing if the form does not apply.
`form_cases.py` makes the cases that each form is tried on.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from opjury.calls import Call, DType, Mode, Outcome, Program, Ref, Tensor
from opjury.calls.printing import Dialect, named_tensors
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.catalog.values import ordinary_case
from opjury.generate.arguments import Path, argument_tensors, changed, replaced, sites_of, value_at
from opjury.generate.mode_cases import is_kernel
from opjury.matching.apis import Parameter, followed_function
from opjury.matching.binding import Binding
from opjury.matching.parameters import argument_paths, documented_strings, parameters_of, with_argument

# By a case's dtype: another that one operand is passed in, if that holds its values.
MIXED_WITH = {"float32": "int32", "float64": "float32", "complex64": "float32", "int64": "int8", "int8": "uint8"}
_STALE = 7  # what `out` holds before the call, so that a kernel that adds to it or skips a part shows
_OTHER_WIDTH = {"float32": "float64", "int32": "int64", "int64": "int32"}
_PER_AXIS = re.compile(r"strides?|dilations?|dilation_rate|kernel_size|pool_size|ksize|padding|output_(size|padding)")
_WITH_CHANNELS = ("strides", "ksize", "dilations", "output_shape")  # lists that may have an entry for every axis


class Plain(NamedTuple):
    """The plain call of a case, which has returned."""

    binding: Binding
    dialect: Dialect
    case: Case
    call: Call
    outcome: Outcome

    @property
    def tensors(self) -> dict[Path, Tensor]:
        """The call's tensors by their paths, without a layer's weights."""
        return {path: value for path, value in sites_of(self.call) if isinstance(value, Tensor)}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self.binding.api)


class Variant(NamedTuple):
    """A call in another form. `rewrite` is an expression that turns its outputs `out` into the plain call's.
    `documented` names the parameter whose documentation allows the form, and `dtype` is one that it asks for."""

    program: Program
    rewrite: str = ""
    documented: str = ""
    dtype: str = ""


class CallingForm(NamedTuple):
    """`kind` is part of its findings' ids, and `manner` follows the API's name in their titles. `cases` names the
    inputs that it is tried on. With `for_mirrors`, methods and layers get it as well as their function."""

    kind: str
    manner: str
    variant: Callable[[Plain], Variant | None]
    cases: Literal["plain", "varied", "equal", "constant first", "constant last", "mixed", "long"] = "varied"
    for_mirrors: bool = False


def _with_out(plain: Plain, layout: str = "contiguous", widened: bool = False) -> Variant | None:
    values = plain.outcome.values
    if "out" not in plain.parameters or plain.binding.api.is_derived:
        return None
    if (
        not values
        or (layout == "transposed" and len(values[0].shape) < 2)
        or (widened and values[0].dtype != "float32")
    ):
        return None
    outs = []
    for each in values:
        out = Tensor.filled(each.shape, _STALE, "float64" if widened and each.dtype == "float32" else each.dtype)
        outs.append(out._replace(layout=plain.case.structure.but(layout=layout).layout_of(each.array())))
    names = tuple(map(Ref, range(len(outs))))
    call = with_argument(plain.call, plain.parameters["out"], names if len(names) > 1 else names[0])
    return Variant(Program((*outs, call), names))


def _overwriting(plain: Plain, position: int) -> Variant | None:
    """Pass an operand of an elementwise call as its `out`."""
    tensors = list(plain.tensors.items())
    if not (plain.binding.operation.elementwise and len(plain.outcome.values) == 1 and _with_out(plain)):
        return None
    if position >= len(tensors) or tensors[position][1][:2] != plain.outcome.values[0][:2]:
        return None
    path, tensor = tensors[position]
    call = with_argument(replaced(plain.call, path, Ref(0)), plain.parameters["out"], Ref(0))
    return Variant(Program((tensor, call), (Ref(0),)))


def _in_place(plain: Plain) -> Variant | None:
    """Read an in-place call's result from its operand. With `inplace=True` that is allowed but not promised."""
    if "inplace" in plain.parameters and "inplace" not in argument_paths(plain.binding.api, plain.call):
        return Variant(Program.of(with_argument(plain.call, plain.parameters["inplace"], True)))
    first = plain.call.args[0] if plain.call.args else None
    if plain.binding.api.is_in_place and isinstance(first, Tensor) and len(plain.outcome.values) == 1:
        return Variant(Program((first, plain.call._replace(args=(Ref(0), *plain.call.args[1:]))), (Ref(0),)))
    return None


def _same_tensor(plain: Plain) -> Variant | None:
    tensors = plain.tensors
    first = next(iter(tensors.values()), None)
    paths = [path for path, tensor in tensors.items() if tensor == first]
    # An in-place operation that is not elementwise may overwrite what it has yet to read.
    if first is None or len(paths) < 2 or (plain.binding.api.is_in_place and not plain.binding.operation.elementwise):
        return None
    return Variant(Program((first, changed(plain.call, dict.fromkeys(paths, Ref(0))))))


def _promotes(operation: Operation) -> bool:
    """Tell whether an operation is elementwise, with an answer that does not depend on the dtype as a shift's does."""
    return is_kernel(operation) and operation.widen


def _scalar(plain: Plain, position: int) -> Variant | None:
    """Pass an operand whose elements are all equal as a Python number."""
    tensors = list(plain.tensors.items())
    if len(tensors) < 2 or not _promotes(plain.binding.operation) or (plain.call.method and position == 0):
        return None
    path, tensor = tensors.pop(position)
    flat = tensor.array().ravel()
    has_shape = any(other[:2] == tensor[:2] for _, other in tensors)  # another gives the result its shape and dtype
    if not has_shape or not flat.size or flat[1:].tobytes() != flat[:-1].tobytes():
        return None
    return Variant(Program.of(replaced(plain.call, path, flat[0].item())))


def _mixed(plain: Plain, position: int) -> Variant | None:
    """Pass one operand in another dtype, to an API that promotes them: one that is elementwise or follows NumPy."""
    case, operation = plain.case, plain.binding.operation
    dtype, named = case.structure.dtype, zip(case.structure.slot_names, case.tensors, strict=True)
    numbers = [tensor for name, tensor in named if name in case.structure.operands and tensor.dtype == dtype]
    tensors = [(path, tensor) for path, tensor in plain.tensors.items() if tensor in numbers]
    promotes = _promotes(operation) or (operation.widen and followed_function(plain.binding.api))
    if len(tensors) < 2 or dtype not in MIXED_WITH or not promotes:
        return None
    path, tensor = tensors[position]
    if position == 0 and not operation.elementwise:  # the first operand may rightly decide the result's dtype
        return None
    other = tensor.array().real.astype(MIXED_WITH[dtype])
    return (
        Variant(Program.of(replaced(plain.call, path, Tensor.of(other)))) if (other == tensor.array()).all() else None
    )


def _asking_dtype(plain: Plain) -> Variant | None:
    """Ask for the result in another width."""
    given = argument_paths(plain.binding.api, plain.call)
    free = [each for name, each in plain.parameters.items() if each.role == "dtype" and name not in given]
    wanted = _OTHER_WIDTH.get(plain.outcome.values[0].dtype) if plain.outcome.values else None
    if not free or not wanted or plain.binding.api.form == "class" or wanted in plain.binding.api.narrowed_dtypes:
        return None
    return Variant(Program.of(with_argument(plain.call, free[0], DType(wanted))), dtype=wanted)


def _in_mode(plain: Plain, mode: str, call: Call, positions: list[int], rewrite: str = "") -> Variant | None:
    has_it = positions and mode in plain.dialect.modes
    return Variant(Program((call,), mode=Mode(mode, tuple(positions))), rewrite) if has_it else None


def _batched(plain: Plain, mode: str, axis: int, count: int | None) -> Variant | None:
    """Map the call over a batch of two, of which the case is the second. `count` operands are batched, or all."""
    other = ordinary_case(plain.case.structure, np.random.default_rng(0))
    if plain.call.then or not plain.binding.accepts(other):
        return None
    (own, text), (others, other_text) = named_tensors(plain.call), named_tensors(plain.binding.call(other))
    tensors = plain.tensors
    if (
        text != other_text
        or list(own.values()) != list(tensors.values())
        or "bfloat16" in (t.dtype for t in own.values())
    ):
        return None
    pairs = list(zip(tensors, others.values(), strict=True))[:count]
    stacked = {path: Tensor.of(np.stack([first.array(), tensors[path].array()], axis)) for path, first in pairs}
    return _in_mode(plain, mode, changed(plain.call, stacked), list(range(len(stacked))), "[each[1] for each in out]")


def _sparse(plain: Plain, mode: str, which: slice) -> Variant | None:
    """Pass some operands as sparse tensors. Their absent elements absorb a NaN, so the input must be finite."""
    dtype, least = plain.case.structure.dtype, 2 if mode == "csr" else 1
    own = {at: each for at, each in argument_tensors(plain.call).items() if each.dtype == dtype}
    chosen = list(own)[which] if len(own) > 1 or which == slice(1) else []
    is_finite = all(np.isfinite(each.array()).all() for each in (*own.values(), *plain.outcome.values))
    keeps_pattern = re.search("fill|_like", plain.binding.operation.name)  # these set only the elements that are there
    if plain.call.then or keeps_pattern or not is_finite or any(len(own[at].shape) < least for at in chosen):
        return None
    return _in_mode(plain, mode, plain.call, chosen)


def _threads(plain: Plain) -> Variant | None:
    return _in_mode(plain, "threads", plain.call, list(argument_tensors(plain.call)))


def _other_format(parameter: Parameter, current: str, rank: int, is_image: bool) -> tuple[str, int, int] | None:
    """Find the documented `data_format` that has the channels elsewhere. Return it, and their axis before and after."""
    words = documented_strings(parameter)
    axes = {each: each.index("C") for each in words if re.fullmatch("[NDHWL]*C[DHWL]*", each) and len(each) == rank}
    # A single image has no batch axis.
    axes = axes or {"channels_last": rank - 1, "channels_first": 0 if is_image and rank == 3 else 1}
    here = next(iter(axes.values())) if current == "None" else axes.get(current)  # docs list the default first
    other = next((each for each in words if axes.get(each, here) != here), None)
    return (other, here, axes[other]) if other and here is not None and rank > 2 else None


def _data_format(plain: Plain) -> Variant | None:
    """Move the channels to the other end, and say so."""
    parameter, call, api = plain.parameters.get("data_format"), plain.call, plain.binding.api
    if parameter is None or not plain.tensors:
        return None
    paths, (first, x) = argument_paths(api, call), next(iter(plain.tensors.items()))
    current = str(value_at(call, paths["data_format"]) if "data_format" in paths else parameter.default).strip("'")
    found = _other_format(parameter, current, len(x.shape), plain.binding.operation.family == "image")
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
    call = (
        replaced(call, paths["data_format"], name) if "data_format" in paths else with_argument(call, parameter, name)
    )
    rewrite = f"[np.moveaxis(each, {there}, {here}) if each.ndim == {len(order)} else each for each in out]"
    return Variant(Program.of(call), rewrite, "data_format")


def _respelt(plain: Plain, spelling: Callable[[Plain, Parameter, Any], Any], word: str) -> Variant | None:
    """Write the first argument that has another `spelling` in that way, if its documentation has the pattern `word`."""
    for name, path in argument_paths(plain.binding.api, plain.call).items():
        parameter = plain.parameters.get(name)
        is_allowed = parameter and re.search(word, parameter.doc, re.IGNORECASE)
        if parameter and is_allowed and (value := spelling(plain, parameter, value_at(plain.call, path))):
            return Variant(Program.of(replaced(plain.call, path, value)), documented=name)
    return None


def _is_integers(value: Any) -> bool:
    return type(value) in (list, tuple) and all(type(each) is int for each in value)


def _as_number(plain: Plain, parameter: Parameter, value: Any) -> int | None:
    is_per_axis = plain.binding.operation.family in ("convolution", "pooling") and _PER_AXIS.fullmatch(parameter.name)
    return value[0] if is_per_axis and _is_integers(value) and len(set(value)) == 1 and value[0] > 1 else None


def _as_list(plain: Plain, parameter: Parameter, value: Any) -> list[int] | None:
    return list(value) if type(value) is tuple and _is_integers(value) else None


def _as_tuple(plain: Plain, parameter: Parameter, value: Any) -> tuple[int, ...] | None:
    is_axis = plain.binding.operation.family == "reduction" and parameter.role == "axis" and type(value) is int
    return (value,) if is_axis else None


FORMS = {
    "out": CallingForm("out", "with `out`", _with_out),
    "out_strided": CallingForm("out", "with a strided `out`", partial(_with_out, layout="strided")),
    "out_transposed": CallingForm("out", "with a transposed `out`", partial(_with_out, layout="transposed")),
    "out_wider": CallingForm("out", "with an `out` of a wider dtype", partial(_with_out, widened=True), "plain"),
    "out_is_first": CallingForm("out", "with its first operand as `out`", partial(_overwriting, position=0), "plain"),
    "out_is_second": CallingForm("out", "with its second operand as `out`", partial(_overwriting, position=1), "plain"),
    "in_place": CallingForm("in-place", "in place", _in_place, "plain", True),
    "same_tensor": CallingForm("aliased", "given one tensor twice", _same_tensor, "equal", True),
    "scalar_last": CallingForm("scalar", "with a Python number", partial(_scalar, position=-1), "constant last", True),
    "scalar_first": CallingForm("scalar", "with a Python number first", partial(_scalar, position=0), "constant first"),
    "mixed_last": CallingForm("mixed", "with mixed dtypes", partial(_mixed, position=-1), "mixed"),
    "mixed_first": CallingForm("mixed", "with mixed dtypes", partial(_mixed, position=0), "mixed"),
    "dtype": CallingForm("dtype", "with `dtype`", _asking_dtype, "plain", True),
    "vmap": CallingForm("vmap", "under vmap", partial(_batched, mode="vmap", axis=0, count=None), "plain"),
    "vmap_last": CallingForm(
        "vmap", "under vmap along the last axis", partial(_batched, mode="vmap_last", axis=-1, count=1), "plain"
    ),
    "sparse_first": CallingForm("sparse", "with a sparse operand", partial(_sparse, mode="sparse", which=slice(1))),
    "sparse_last": CallingForm(
        "sparse", "with a sparse operand", partial(_sparse, mode="sparse", which=slice(-1, None))
    ),
    "sparse_all": CallingForm("sparse", "with sparse operands", partial(_sparse, mode="sparse", which=slice(None))),
    "csr_first": CallingForm("csr", "with a CSR operand", partial(_sparse, mode="csr", which=slice(1))),
    "csr_all": CallingForm("csr", "with CSR operands", partial(_sparse, mode="csr", which=slice(None))),
    "threads": CallingForm("threads", "on two threads", _threads, "long"),
    "data_format": CallingForm("data-format", "with the other `data_format`", _data_format, for_mirrors=True),
    "one_number": CallingForm(
        "spelling",
        "with one number for all axes",
        partial(_respelt, spelling=_as_number, word=r"\bint"),
        for_mirrors=True,
    ),
    "list": CallingForm(
        "spelling", "with a list for a tuple", partial(_respelt, spelling=_as_list, word="list|sequence")
    ),
    "one_axis": CallingForm(
        "spelling", "with a tuple of one axis", partial(_respelt, spelling=_as_tuple, word="tuple|sequence"), "plain"
    ),
}
