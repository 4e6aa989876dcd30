"""The adapter for MindSpore, in PyNative (eager) mode.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

import inspect
import re
import sys
from contextlib import suppress
from typing import Any

from opjury.calls.printing import Dialect
from opjury.worker.reflection import operand

_GRADIENT = "gradient = mindspore.ops.GradOperation(get_all=True, sens_param=True)(f)\n"
_SECOND = f"""\
{_GRADIENT}def slope(*xs):
    return sum((g * v).sum() for g, v in zip(gradient(*xs, w), vs))
result = mindspore.ops.GradOperation(get_all=True)(slope)(*xs)"""
DIALECT = Dialect(
    # Launches are asynchronous by default, so a crash or an exception would be blamed on a later call.
    prelude=("import mindspore", "mindspore.runtime.launch_blocking()"),
    tensor="mindspore.Tensor({0})",
    dtype="mindspore.{0}",
    to_bfloat16="{0}.astype(mindspore.bfloat16)",
    to_float32="{0}.astype(mindspore.float32)",
    to_numpy="{0}.asnumpy()",
    swap_axes="{0}.swapaxes(-1, -2)",
    # Its forward mode is reverse mode twice, which `second` tests.
    modes={
        "reverse": f"{_GRADIENT}result = gradient(*xs, w)",
        "second": _SECOND,
        "compiled": "compiled = mindspore.jit(f)",
    },
    views={"channels_last": "{0}.movedim(-1, 1)"},
    backends={"jit": "compiled = mindspore.jit(f{0})"},
    dynamic=", dynamic=1",
    # No `storage`: in a graph, indexing makes views and writes in place only under MS_DEV_TENSOR_INDEX_BOOST.
    syntax={"cond": "{then} if {condition} else {otherwise}"},
)
EXAMPLE_PRELUDE = ("import mindspore as ms", "from mindspore import Tensor, nn, ops, mint", "ms.set_seed(0)")
VARIABLES = ("mindspore.Parameter",)
SPINS_WHEN_IDLE = True  # for a fifth of a second after each oneDNN kernel
AVOIDED = {
    r"(?i)_csr_ops|\.csr_?(gather|mul|div|mv|mm|reduce|softmax|2coo)|coo2csr": "it starts an external compiler",
    r"\.comm_(func|ops)\.": "it reaches other processes",
}
# Matches the start of native utility functions' names. A crash in one is blamed on its caller:
# here logging, the thread pool, and the tensor class of kernels.
HELPER_FRAMES = r"mindspore::(LogWriter|ThreadPool|Worker|ParallelWorker|kernel::(ParallelLaunch|KernelTensor))"


def platforms(docstring: str) -> list[str]:
    """Read the platforms of all of an API's overloads."""
    listed = " ".join(re.findall(r"Supported Platforms:\s*(.*)", docstring)).lower().replace("gpu", "cuda")
    return sorted(set(re.findall("ascend|cuda|cpu|deprecated", listed)))


def is_internal(name: str, docstring: str) -> bool:
    """Tell whether a name is the primitive class or the `_ext` operator behind a function, or has no docstring."""
    return bool(re.match(r"mindspore\.ops\.[A-Z]|.*_ext$", name)) or not (docstring or name.endswith("__"))


def after_fork() -> None:
    """Use one thread. The pool ignores OMP_NUM_THREADS, and its spinning makes a long tensor five times as costly."""
    sys.modules["mindspore"].device_context.cpu.op_tuning.threads_num(1)


def operator_schemas(name: str, target: Any) -> list[dict[str, Any]]:
    """Describe a `Primitive` class. It declares its inputs in `__call__`, or in a list in its constructor."""
    if not (inspect.isclass(target) and issubclass(target, sys.modules["mindspore"].ops.Primitive)):
        return []
    settings = list(inspect.signature(target.__init__).parameters.values())[1:]
    inputs = list(inspect.signature(target.__call__).parameters.values())[1:]
    names = [each.name for each in inputs if each.default is each.empty and each.kind is not each.VAR_POSITIONAL]
    if not names:
        with suppress(OSError, TypeError):
            listed = re.search(r"inputs=\[(.*?)\]", inspect.getsource(target.__init__), re.DOTALL)
            names = re.findall(r"\w+", listed[1]) if listed else []
    required = [operand(each.name, "any") for each in settings if each.default is each.empty]
    return [{"operands": required, "inputs": [operand(each, "any") for each in names]}] if names else []
