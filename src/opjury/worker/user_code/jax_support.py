"""A user's JAX code: functions, `custom_vjp` rules and Pallas kernels."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from opjury.worker.adapters.jax import DIALECT, device_of
from opjury.worker.user_code.support import Support

_CARRIED_OVER = ("jax_enable_x64", "jax_default_matmul_precision", "jax_numpy_rank_promotion")


def _compiled_if_possible(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whole, and without optimising its machine code. That is several times quicker than compiling
    each of its operations."""
    compiled = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})

    def call(*args: Any) -> Any:
        try:
            return compiled(*args)
        except (TypeError, IndexError):  # it may look at values, which a trace does not have
            return function(*args)

    return call


class JaxSupport(Support):
    name = "jax"
    dialect = DIALECT._replace(prelude=("import jax",))
    compiles_each_shape = True
    malformed_gradient = "Custom [VJ][JV]P (bwd |fwd )?rule"

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def float_dtypes(self) -> tuple[str, ...]:
        return ("float32", "float16", "bfloat16", *["float64"] * jax.config.jax_enable_x64)

    def device_of(self, tensor: Any) -> str:
        return device_of(tensor)

    def settings(self) -> Any:
        return {name: getattr(jax.config, name) for name in _CARRIED_OVER}

    def preloads(self) -> list[str]:
        return [name for name in ("jax.experimental.pallas",) if name in sys.modules]

    def reduce(self, value: Any) -> Any:
        if isinstance(value, (jax.custom_vjp, jax.custom_jvp)):  # their `__new__` wants the function
            return object.__new__, (type(value),), vars(value)
        return super().reduce(value)

    @contextmanager
    def mode(self, settings: Any, is_wide: bool) -> Iterator[None]:
        for name, value in (settings | ({"jax_enable_x64": True} if is_wide else {})).items():
            jax.config.update(name, value)
        yield

    def start_as_script(self) -> None:
        jax.config.update("jax_enable_x64", False)

    def without_compiling(self) -> Any:
        return jax.disable_jit()

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _compiled_if_possible(function)

    def gradient(self, f: Callable[..., Any], xs: list[Any], w: Any, weights: list[Any]) -> tuple[list[Any], bool]:
        result, backward = jax.vjp(f, *xs)
        return list(backward(w.astype(result.dtype))), True


SUPPORT = JaxSupport()
