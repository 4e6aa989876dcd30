"""JAX, called as users call it: one operation at a time, with XLA's optimisation on."""

import os
import sys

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


def after_fork() -> None:
    """Compiling is the largest cost of a campaign, so all jobs share what any has compiled."""
    config = sys.modules["jax"].config
    config.update("jax_compilation_cache_dir", os.environ["OPJURY_COMPILE_CACHE"])
    config.update("jax_persistent_cache_min_compile_time_secs", 0)
    config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    config.update("jax_cpu_enable_async_dispatch", False)
