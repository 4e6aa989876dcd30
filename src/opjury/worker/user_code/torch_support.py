"""A user's PyTorch code: functions, modules, `autograd.Function`s, custom operators and Triton kernels."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from opjury.calls import Tensor
from opjury.worker.adapters.torch import DIALECT, device_of
from opjury.worker.user_code import triton_support
from opjury.worker.user_code.support import NoGradient, Support

_FORMULAS = ("_abstract_fn", "_setup_context_fn", "_backward_fn")  # of a custom operator
_restored: list[Any] = []  # an operator is unregistered when its definition is collected


class _InDouble(torch.overrides.TorchFunctionMode):
    """Makes a reference compute in float64, whatever its own weights are and wherever it asks for float32."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                return value.double()
            return torch.float64 if value is torch.float32 else value

        if function is torch.autograd.grad:  # it must get the weights themselves
            return function(*args, **kwargs)
        args, kwargs = torch.utils._pytree.tree_map(widened, (args, kwargs or {}))
        return (torch.Tensor.double if function is torch.Tensor.float else function)(*args, **kwargs)


def _custom_operators() -> Any:
    return sys.modules["torch._library.custom_ops"]


def _operator(namespace: str, name: str, overload: str = "") -> Any:
    packet = getattr(getattr(torch.ops, namespace), name)
    return getattr(packet, overload) if overload else packet


def _defined(namespace: str, name: str, schema: str) -> Any:
    _restored.append(_custom_operators().CustomOpDef(namespace, name, schema, None))
    return _restored[-1]


def _implement(operator: Any, state: tuple[dict[Any, Any], dict[str, Any]]) -> None:
    kernels, formulas = state
    for device, kernel in kernels.items():
        operator.register_kernel(device)(kernel)
    vars(operator).update(formulas)


def _reduce_custom_operator(operator: Any) -> Any:
    wrappers = operator._backend_fns.items()
    kernels = {device: inspect.getclosurevars(inspect.unwrap(each)).nonlocals["fn"] for device, each in wrappers}
    state = kernels, {name: getattr(operator, name) for name in _FORMULAS}
    return _defined, (operator._namespace, operator._name, operator._schema), state, None, None, _implement


class _NativeOperators:
    """Loads, when it is unpickled, a shared library that the user's process has loaded."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __reduce__(self) -> Any:
        return _load_library, (self._path,)


def _load_library(path: str) -> None:
    torch.ops.load_library(path)


def _has_own_backward(result: Any) -> bool:
    """Say whether a backward pass that was written by hand lies behind a result."""
    pending, seen = [result.grad_fn], {None}
    while pending:
        if (node := pending.pop()) not in seen:
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                return True
            seen.add(node)
            pending += [each for each, _ in node.next_functions]
    return False


class TorchSupport(Support):
    name = "torch"
    dialect = DIALECT._replace(views={**DIALECT.views, "padded": "{0}[..., 3:]"})
    malformed_gradient = "returned an invalid gradient|incorrect number of gradients|modified by an inplace operation"

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def float_dtypes(self) -> tuple[str, ...]:
        # Triton's interpreter does arithmetic on the bits of bfloat16, as if they were integers.
        return super().float_dtypes() + (() if triton_support.is_interpreted() else ("bfloat16",))

    def device_of(self, tensor: Any) -> str:
        return device_of(tensor)

    def asks_for_gradient(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad)

    def settings(self) -> Any:
        return torch.get_default_dtype()

    def preloads(self) -> list[str]:
        slow = [name for name in ("triton.language", "triton.runtime.interpreter") if name in sys.modules]
        has_operators = any(not each._init_fn.__module__.startswith("torch.") for each in self._definitions())
        # Autograd imports the first when it is given a cotangent, and a custom operator the second at its first call.
        return [*slow, "torch.fx.experimental.symbolic_shapes", *["torch._dynamo"] * has_operators]

    def _definitions(self) -> list[Any]:
        return list(_custom_operators().OPDEFS.values())

    def wrapped(self, value: Any) -> Any:
        if isinstance(value, _custom_operators().CustomOpDef):
            return value._init_fn
        while type(value).__module__.startswith("triton.") and hasattr(value, "fn"):  # as under `autotune`
            if inspect.isfunction(value := value.fn):
                return value
        return super().wrapped(value)

    def reduce(self, value: Any) -> Any:
        if isinstance(value, _custom_operators().CustomOpDef):
            return _reduce_custom_operator(value)
        if isinstance(value, torch._ops.OpOverloadPacket):
            return _operator, tuple(value._qualified_op_name.split("::"))
        if isinstance(value, torch._ops.OpOverload):
            return _operator, (*value._schema.name.split("::"), value._overloadname)
        # Its Python function alone is sent, without what Triton has cached for it.
        return (triton_support.kernel_of, (value.fn,)) if triton_support.is_kernel(value) else super().reduce(value)

    def registrations(self, pickled: bytes) -> list[Any]:
        named = [each for each in self._definitions() if each._name.encode() in pickled]
        native = [_NativeOperators(path) for path in sorted(torch.ops.loaded_libraries)]
        return [*native, *(each for each in named if each._namespace.encode() in pickled)]

    @contextmanager
    def mode(self, settings: Any, is_wide: bool) -> Iterator[None]:
        torch.set_default_dtype(torch.float64 if is_wide else settings)
        with _InDouble() if is_wide else nullcontext():
            yield

    def start_as_script(self) -> None:
        torch.manual_seed(0)

    def without_compiling(self) -> Any:
        return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()

    def watching_memory(self) -> AbstractContextManager[list[str]]:
        return triton_support.watching_memory() if triton_support.is_interpreted() else nullcontext([])

    def weights(self, function: Any) -> dict[str, Any]:
        named = function.named_parameters() if isinstance(function, torch.nn.Module) else ()
        return {name: each for name, each in named if each.requires_grad}

    def assign(self, weight: Any, tensor: Tensor) -> None:
        weight.data.copy_(self.make(tensor))

    def gradient(self, f: Callable[..., Any], xs: list[Any], w: Any, weights: list[Any]) -> tuple[list[Any], bool]:
        xs = [x.requires_grad_() for x in xs]
        launches = triton_support.launches()
        result = f(*xs)
        if not getattr(result, "requires_grad", False):
            raise NoGradient("its result does not require a gradient")
        is_written = _has_own_backward(result)
        if triton_support.launches() > launches and not is_written:
            raise NoGradient("it launches a Triton kernel, and has no backward pass")
        return list(torch.autograd.grad(result, [*xs, *weights], w, allow_unused=True)), is_written


SUPPORT = TorchSupport()
