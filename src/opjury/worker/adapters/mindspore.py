"""MindSpore, in PyNative mode."""

import sys

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    # Launches are asynchronous by default, so a crash or an exception would land on a later call.
    prelude=("import mindspore", "mindspore.runtime.launch_blocking()"),
    tensor="mindspore.Tensor({0})",
    dtype="mindspore.{0}",
    to_bfloat16="{0}.astype(mindspore.bfloat16)",
    to_float32="{0}.astype(mindspore.float32)",
    to_numpy="{0}.asnumpy()",
    swap_axes="{0}.swapaxes(-1, -2)",
)


def after_fork() -> None:
    """Its pool of spinning threads ignores OMP_NUM_THREADS, and makes a long tensor five times as costly."""
    sys.modules["mindspore"].device_context.cpu.op_tuning.threads_num(1)
