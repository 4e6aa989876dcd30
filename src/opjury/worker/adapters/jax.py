"""JAX, called as users call it: one operation at a time, with XLA's optimisation on."""

import os
import signal
import sys
from typing import Any

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    # Without x64 mode, JAX narrows 64-bit inputs.
    prelude=("import jax", 'jax.config.update("jax_enable_x64", True)'),
    tensor="jax.device_put({0})",
    dtype='jax.numpy.dtype("{0}")',
    to_bfloat16='{0}.astype("bfloat16")',
    to_float32='{0}.astype("float32")',
    to_numpy="np.asarray({0})",
)
_COMPILE_EVENTS = "/jax/core/compile/"
_MIN_COMPILE_SECONDS = 5
_seconds_left: list[float] = []  # of the call's time limit, for each step of compiling that is under way


def _stop_clock(event: str, *_: Any, **__: Any) -> None:
    """Compiling has a time limit of its own, so that a call's can be short."""
    if event.startswith(_COMPILE_EVENTS):
        _seconds_left.append(signal.getitimer(signal.ITIMER_PROF)[0])
        if len(_seconds_left) == 1 and _seconds_left[0]:
            signal.setitimer(signal.ITIMER_PROF, max(_seconds_left[0], _MIN_COMPILE_SECONDS))


def _start_clock(event: str, *_: Any, **__: Any) -> None:
    if event.startswith(_COMPILE_EVENTS) and _seconds_left:
        left = _seconds_left.pop()
        if not _seconds_left:
            signal.setitimer(signal.ITIMER_PROF, left)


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
