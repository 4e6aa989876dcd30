"""The adapter for JAX, called as users call it: one operation at a time, with XLA's optimisation on.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.calls.printing import Dialect

_REVERSE = "result = [g.conj() for g in jax.vjp(f, *xs)[1](w.conj())]  # for complex numbers, JAX's is the conjugate"
_SECOND = "result = jax.vjp(lambda *xs: jax.vjp(f, *xs)[1](w), *xs)[1](tuple(vs))"
DIALECT = Dialect(
    # Without x64 mode, JAX narrows 64-bit inputs.
    prelude=("import jax", 'jax.config.update("jax_enable_x64", True)'),
    tensor="jax.device_put({0})",
    dtype='jax.numpy.dtype("{0}")',
    to_bfloat16='{0}.astype("bfloat16")',
    to_float32='{0}.astype("float32")',
    to_numpy="np.asarray({0})",
    wait="jax.block_until_ready({0})",
    real_reverse="result = jax.vjp(f, *xs)[1](w)",
    modes={
        "reverse": _REVERSE,
        "forward": "result = jax.jvp(f, xs, vs)[1]",
        "second": _SECOND,
        # A derivative is compiled whole, as in training. One operation at a time would take three times as long.
        "stage": "compiled = jax.jit(derivative)",
        "compiled": "compiled = jax.jit(f)",
        "vmap": "result = jax.vmap(f)(*xs)",
        "vmap_last": "result = jax.vmap(f, in_axes=-1)(*xs)",
    },
    backends={"jit": "compiled = jax.jit(f)"},
    syntax={
        "cond": "jax.lax.cond({condition}, lambda: {then}, lambda: {otherwise})",
        "loop": "jax.lax.fori_loop(0, {count}, lambda i, carry: {body}, {start})",
        "update": "{x}.at[{key}].set({y})",
    },
    cuda=(
        'import os; os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"',
        'jax.config.update("jax_platforms", "cuda,cpu")  # so that a missing GPU is an error',
        'jax.config.update("jax_default_matmul_precision", "highest")',
    ),
)
INTERNAL_ERRORS = "^(MLIRError|\\w+RuntimeError: (INTERNAL|UNKNOWN))"
EXAMPLE_PRELUDE = ("import jax.numpy as jnp", "from jax import lax, random")
# Matches the start of native utility functions' names. A crash in one is blamed on its caller:
# here LLVM, MLIR, and XLA's shapes, literals and other shared classes.
HELPER_FRAMES = r"(llvm|mlir::detail|xla::(Shape\w*|Layout\w*|Literal\w*|HloInstruction|internal|ffi))::"
_COMPILE_EVENTS = "/jax/core/compile/"
_MIN_COMPILE_SECONDS = 5  # the least CPU time that compiling gets, however short the call's limit
_seconds_left: list[float] = []  # a stack of the time left (0: no limit) when each nested compile step began
_spent = {"compiling": 0.0}  # CPU seconds; "before" is the process's CPU time when the current compile began


def _stop_clock(event: str, *_: Any, **__: Any) -> None:
    """Pause the call's time limit when compiling starts. Compiling has its own limit, so that a call's can be short."""
    if event.startswith(_COMPILE_EVENTS):
        _seconds_left.append(signal.getitimer(signal.ITIMER_PROF)[0])
        if len(_seconds_left) == 1:
            _spent["before"] = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, _seconds_left[0] and max(_seconds_left[0], _MIN_COMPILE_SECONDS))


def _start_clock(event: str, *_: Any, **__: Any) -> None:
    """Resume the call's time limit when the outermost step of compiling ends."""
    if event.startswith(_COMPILE_EVENTS) and _seconds_left:
        left = _seconds_left.pop()
        if not _seconds_left:
            _spent["compiling"] += time.process_time() - _spent["before"]
            signal.setitimer(signal.ITIMER_PROF, left)


def compile_seconds() -> float:
    return _spent["compiling"]


def after_fork() -> None:
    config, monitoring = sys.modules["jax"].config, sys.modules["jax"].monitoring
    if hasattr(monitoring, "register_scalar_listener"):  # older releases do not say when a compile starts
        monitoring.register_scalar_listener(_stop_clock)
        monitoring.register_event_duration_secs_listener(_start_clock)
    # Compiling is the largest cost of a campaign, so all jobs share what any has compiled.
    config.update("jax_compilation_cache_dir", os.environ["OPJURY_COMPILE_CACHE"])
    config.update("jax_persistent_cache_min_compile_time_secs", 0)
    config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    config.update("jax_cpu_enable_async_dispatch", False)


def device_of(array: Any) -> str:
    return "cpu" if next(iter(array.devices())).platform == "cpu" else "cuda"


def _run_harness(harness: Any) -> None:
    harness.dyn_fun(*harness.dyn_args_maker(np.random.RandomState(0)))


def shipped_tests() -> list[Callable[[], None]]:
    """List JAX's own test harnesses: only one of each group, float32 if possible, because each is compiled."""
    harnesses = importlib.import_module("jax._src.internal_test_util.test_harnesses").all_harnesses
    chosen: dict[str, Any] = {}
    for harness in sorted(harnesses, key=lambda each: each.dtype != np.float32):
        if harness.group_name not in chosen and harness.filter("cpu"):
            chosen[harness.group_name] = harness
    return [partial(_run_harness, each) for each in chosen.values()]
