"""The calling forms that change how a call gets its tensors or gives its result. Each returns None where it does not
apply."""

import re

import numpy as np

from opjury.calls import Call, Mode, Program, Ref, Tensor
from opjury.calls.printing import named_tensors
from opjury.catalog.operation import Operation
from opjury.catalog.values import ordinary_case
from opjury.generate.arguments import argument_tensors, changed, replaced, tensors_by_path
from opjury.generate.forms.variant import Plain, Variant
from opjury.generate.mode_cases import is_kernel
from opjury.matching.apis import followed_function
from opjury.matching.parameters import argument_paths, with_argument
from opjury.runtime.client import Worker

# By a case's dtype: another that one operand is passed in, if that holds its values.
MIXED_WITH = {"float32": "int32", "float64": "float32", "complex64": "float32", "int64": "int8", "int8": "uint8"}
_STALE = 7  # what `out` holds before the call, so that a kernel that adds to it or skips a part shows


def with_out(plain: Plain, layout: str = "contiguous", widened: bool = False) -> Variant | None:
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


def overwriting(plain: Plain, position: int) -> Variant | None:
    """Pass an operand of an elementwise call as its `out`."""
    tensors = list(plain.tensors.items())
    if not (plain.binding.operation.elementwise and len(plain.outcome.values) == 1 and with_out(plain)):
        return None
    if position >= len(tensors) or tensors[position][1][:2] != plain.outcome.values[0][:2]:
        return None
    path, tensor = tensors[position]
    call = with_argument(replaced(plain.call, path, Ref(0)), plain.parameters["out"], Ref(0))
    return Variant(Program((tensor, call), (Ref(0),)))


def in_place(plain: Plain) -> Variant | None:
    """Read an in-place call's result from its operand. With `inplace=True` that is allowed but not promised."""
    if "inplace" in plain.parameters and "inplace" not in argument_paths(plain.binding.api, plain.call):
        return Variant(Program.of(with_argument(plain.call, plain.parameters["inplace"], True)))
    first = plain.call.args[0] if plain.call.args else None
    if plain.binding.api.is_in_place and isinstance(first, Tensor) and len(plain.outcome.values) == 1:
        return Variant(Program((first, plain.call._replace(args=(Ref(0), *plain.call.args[1:]))), (Ref(0),)))
    return None


def overwrites_operand(call: Call, worker: Worker) -> bool:
    """Run a call, and tell whether it has changed one of its tensors."""
    tensors = tensors_by_path(call)
    names = tuple(map(Ref, range(len(tensors))))
    program = Program((*tensors.values(), changed(call, dict(zip(tensors, names, strict=True)))), names)
    (after,) = worker.run([program], seconds=1)
    return any(
        old.array().tobytes() != new.array().tobytes() for old, new in zip(tensors.values(), after.values, strict=False)
    )


def same_tensor(plain: Plain) -> Variant | None:
    tensors = plain.tensors
    first = next(iter(tensors.values()), None)
    paths = [path for path, tensor in tensors.items() if tensor == first]
    if first is None or len(paths) < 2:
        return None
    if not plain.binding.operation.elementwise and overwrites_operand(plain.call, plain.worker):
        return None  # it may overwrite what it has yet to read
    return Variant(Program((first, changed(plain.call, dict.fromkeys(paths, Ref(0))))))


def _promotes(operation: Operation) -> bool:
    """Tell whether an operation is elementwise, with an answer that does not depend on the dtype as a shift's does."""
    return is_kernel(operation) and operation.widen


def scalar(plain: Plain, position: int) -> Variant | None:
    """Pass an operand whose elements are all equal as a Python number."""
    tensors = list(plain.tensors.items())
    if len(tensors) < 2 or not _promotes(plain.binding.operation) or (plain.call.method and position == 0):
        return None
    path, tensor = tensors.pop(position)
    flat = tensor.array().ravel()
    names = [
        name
        for name, at in argument_paths(plain.binding.api, plain.call).items()
        if at == path and name in plain.parameters
    ]
    if position == 0 and any(re.match(r"\w+ \(Tensor\)", plain.parameters[name].doc) for name in names):
        return None  # its docs rule out a number, which then rightly gets the library's default dtype
    has_shape = any(other[:2] == tensor[:2] for _, other in tensors)  # another gives the result its shape and dtype
    if not has_shape or not flat.size or flat[1:].tobytes() != flat[:-1].tobytes():
        return None
    return Variant(Program.of(replaced(plain.call, path, flat[0].item())))


def mixed(plain: Plain, position: int) -> Variant | None:
    """Pass one operand in another dtype, to an API that promotes them: one that is elementwise or follows NumPy."""
    case, operation = plain.case, plain.binding.operation
    dtype, named = case.structure.dtype, zip(case.structure.slot_names, case.tensors, strict=True)
    numbers = [tensor for name, tensor in named if name in case.structure.operands and tensor.dtype == dtype]
    tensors = [(path, tensor) for path, tensor in plain.tensors.items() if tensor in numbers]
    promotes = _promotes(operation) or (operation.widen and followed_function(plain.binding.api))
    depends_on_dtype = "width" in case.args  # as the next float does
    if len(tensors) < 2 or dtype not in MIXED_WITH or not promotes or depends_on_dtype:
        return None
    path, tensor = tensors[position]
    if position == 0 and not operation.elementwise:  # the first operand may rightly decide the result's dtype
        return None
    other = tensor.array().real.astype(MIXED_WITH[dtype])
    return (
        Variant(Program.of(replaced(plain.call, path, Tensor.of(other)))) if (other == tensor.array()).all() else None
    )


def _in_mode(plain: Plain, mode: str, call: Call, positions: list[int], rewrite: str = "") -> Variant | None:
    has_it = positions and mode in plain.dialect.modes
    return Variant(Program((call,), mode=Mode(mode, tuple(positions))), rewrite) if has_it else None


def batched(plain: Plain, mode: str, axis: int, count: int | None) -> Variant | None:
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


def sparse(plain: Plain, mode: str, which: slice) -> Variant | None:
    """Pass some operands as sparse tensors. Their absent elements absorb a NaN, so the input must be finite."""
    dtype, least = plain.case.structure.dtype, 2 if mode == "csr" else 1
    own = {at: each for at, each in argument_tensors(plain.call).items() if each.dtype == dtype}
    chosen = list(own)[which] if len(own) > 1 or which == slice(1) else []
    is_finite = all(np.isfinite(each.array()).all() for each in (*own.values(), *plain.outcome.values))
    # These are documented to leave out the elements that are absent.
    keeps_pattern = re.search("fill|_like|bincount|i0e", plain.binding.operation.name)
    is_formula = plain.binding.operation.category == "distribution"
    if (
        plain.call.then
        or is_formula
        or keeps_pattern
        or not is_finite
        or any(len(own[at].shape) < least for at in chosen)
    ):
        return None
    return _in_mode(plain, mode, plain.call, chosen)


def threads(plain: Plain) -> Variant | None:
    return _in_mode(plain, "threads", plain.call, list(argument_tensors(plain.call)))
