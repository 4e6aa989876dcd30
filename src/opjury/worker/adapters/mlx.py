"""The adapter for MLX, on the CPU.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

import os
import sys
import tempfile
from typing import Any

from opjury.calls.printing import Dialect
from opjury.worker.reflection import Signature, from_docstring

DIALECT = Dialect(
    prelude=(
        "import mlx.core",
        'dtypes = {**vars(mlx.core), "bool": mlx.core.bool_}',
        "def to_mlx(array): return mlx.core.array(array, dtypes[array.dtype.name])  # or float64 is narrowed",
    ),
    tensor="to_mlx({0})",
    dtype='dtypes["{0}"]',
    to_bfloat16="{0}.astype(mlx.core.bfloat16)",
    to_float32="{0}.astype(mlx.core.float32)",
    # MLX is lazy. If NumPy is the first to ask for the values, an ordinary exception aborts the process.
    to_numpy="np.array(mlx.core.eval({0}) or {0})",
    swap_axes="{0}.swapaxes(-1, -2)",
    wait="mlx.core.eval({0})",
    modes={
        "reverse": "result = mlx.core.vjp(f, xs, [w])[1]",
        "forward": "result = mlx.core.jvp(f, xs, vs)[1][0]",
        "second": "result = mlx.core.vjp(lambda *xs: mlx.core.vjp(f, xs, [w])[1], xs, vs)[1]",
        "compiled": "compiled = mlx.core.compile(f)",
        "vmap": "result = mlx.core.vmap(f)(*xs)",
    },
    views={
        "expanded": "mlx.core.broadcast_to((whole := {0})[:1], whole.shape)",
        "channels_last": "{0}.moveaxis(-1, 1)",
    },
)
EXAMPLE_PRELUDE = ("import mlx.core as mx, mlx.nn as nn", "mx.random.seed(0)")
IDLE_SECONDS = 60  # the activations of mlx.nn are always compiled, by g++


def after_fork() -> None:
    """Give each server its own folder of compiled kernels, since MLX would load one that another is still writing."""
    os.environ["TMPDIR"] = os.path.join(tempfile.gettempdir(), f"mlx-{os.getppid()}")
    os.makedirs(os.environ["TMPDIR"], exist_ok=True)
    # A script may fork again, and would wait for ever for the old stream's thread.
    core = sys.modules["mlx.core"]
    os.register_at_fork(after_in_child=lambda: core.set_default_stream(core.new_stream(core.cpu)))


def schemas(target: Any) -> list[Signature]:
    """Read a builtin's docstring, which lists `self` too. Leave out `stream`, which only says where to run."""
    signatures = from_docstring(getattr(target, "__name__", ""), target.__doc__ or "")
    return [[each for each in signature if each["name"] != "stream"] for signature in signatures]
