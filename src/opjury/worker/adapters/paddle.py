"""The adapter for PaddlePaddle, in dynamic (eager) mode.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

import ast
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from opjury.calls.model import Call
from opjury.calls.printing import Dialect
from opjury.worker.reflection import operand

_WATCH = "for x in xs:\n    x.stop_gradient = False\n"
_THREADS = "paddle.base.core.set_num_threads"
DIALECT = Dialect(
    prelude=("import paddle",),
    tensor="paddle.to_tensor({0})",
    dtype="paddle.{0}",
    to_bfloat16='{0}.astype("bfloat16")',
    to_float32='{0}.astype("float32")',
    to_numpy="{0}.numpy()",
    swap_axes="paddle.swapaxes({0}, -1, -2)",
    before_crash="paddle.disable_signal_handler()  # which can hang on a damaged heap",
    # Its forward mode is reverse mode twice, which `second` tests.
    modes={
        "reverse": f"{_WATCH}result = paddle.grad(f(*xs), xs, w, allow_unused=True)",
        "second": f"{_WATCH}first = paddle.grad(f(*xs), xs, w, create_graph=True)\n"
        "result = paddle.grad(first, xs, vs, allow_unused=True)",
        "compiled": "compiled = paddle.jit.to_static(f, full_graph=True)",
        "threads": f"{_THREADS}(2)\ntry:\n    result = f(*xs)\nfinally:\n    {_THREADS}(1)",
    },
    views={"channels_last": "paddle.moveaxis({0}, -1, 1)"},
    variable="{0}",
    backends={"to_static": "compiled = paddle.jit.to_static(f, full_graph=True)"},
    # No `keeps_aliasing`: a static program warns that an in-place API does not write in place.
    storage="{0}.data_ptr() - {0}._offset()",
    syntax={"cond": "{then} if {condition} else {otherwise}"},
)
# Paddle reads NumPy's uint16 as the bits of bfloat16, which NumPy lacks.
MISREAD_DTYPES = ("uint16",)
EXAMPLE_PRELUDE = ("paddle.seed(0)",)
MODELS = tuple(
    f"paddle.vision.models.{name}(num_classes=3)(paddle.ones([1, 3, 64, 64]))"
    for name in ("resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_25", "squeezenet1_1", "densenet121", "googlenet")
)
UNCHECKED = r"sparse_\w+_tensor"  # constructors that trust their input: as in PyTorch, indices may exceed the shape
# Matches the start of native utility functions' names. A crash in one is blamed on its caller:
# here the classes for tensors, memory, contexts and checks, and the kernels that fill or copy.
HELPER_FRAMES = (
    r"(common|paddle::(memory|optional|Tensor|small_vector\w*)|phi::(\w*Tensor(Meta)?|TypeInfo\w*|\w*Context|enforce))::"
    r"|phi::(funcs::SetConstant|FullKernel|Copy)$"
)
_BRACES = str.maketrans("{}", "[]")
# The kind of operand for each C++ type. Any other is "fixed": it takes only the values in its `options`.
_KINDS = {
    "Tensor": "tensor",
    "std::vector<Tensor>": "tensors",
    "DataType": "dtype",
    "std::string": "str",
    "bool": "bool",
    "int": "int",
    "int64_t": "int",
    "float": "float",
    "double": "float",
    "Scalar": "float",
    "IntArray": "ints",
    "std::vector<int>": "ints",
    "std::vector<int64_t>": "ints",
    "std::vector<float>": "floats",
}


def is_readable(tensor: Any) -> bool:
    """Say whether a tensor is dense and has its memory. Reading any other kills the process."""
    return not hasattr(tensor, "is_dense") or bool(tensor.is_dense() and tensor._is_initialized())


def hidden_names() -> list[str]:
    return [f"paddle._C_ops.{name}" for name in _declarations()]


@lru_cache(maxsize=None)  # noqa: UP033
def _declarations() -> dict[str, str]:
    """Read each operator's parameters from the C++ header that is generated from the operators' definitions."""
    header = Path(sys.modules["paddle"].sysconfig.get_include()) / "paddle" / "phi" / "api" / "include" / "api.h"
    return dict(re.findall(r"^PADDLE_API .*? (\w+)\((.+)\);$", header.read_text(), re.M))


def _operand(declaration: str) -> dict[str, Any]:
    declared, _, default = declaration.partition(" = ")
    kind, name = re.sub(r"const |&", "", declared).rsplit(" ", 1)
    inner = re.sub(r"^paddle::optional<(.*)>$", r"\1", kind)
    options: list[Any] = [None] if inner != kind else []  # an optional parameter may be None
    if kind == "Place":
        options.append(Call("paddle.CPUPlace", (), {}))
    with suppress(ValueError, SyntaxError):
        options.append(ast.literal_eval({"true": "True", "false": "False"}.get(default, default.translate(_BRACES))))
    return operand(name, _KINDS.get(inner, "fixed"), options=options)


def operator_schemas(name: str, target: Any) -> list[dict[str, Any]]:
    if not name.startswith("paddle._C_ops."):
        return []
    # Drop the trailing `predefined_out` parameter, then split at the commas that are outside a default's braces.
    text = re.sub(r", paddle::optional<[^=]*\*>+ predefined_out.*", "", _declarations()[name.rpartition(".")[2]])
    return [{"operands": [_operand(each) for each in re.split(r", (?![^{]*})", text)], "exact": True}]
