"""What running a user's code needs to know of its library. The base class is for NumPy, and the modules beside this one
are for the others. The user's process uses the same class, to read the example and to send the function."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.worker.user_code.numpy_adapter import DIALECT

# By the package that defines a tensor's class.
LIBRARIES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "tensorflow": "tensorflow", "numpy": "numpy"}


class NoGradient(Exception):
    """The function cannot be differentiated, which is no defect. The text says why."""


def _layer(kind: Any, config: Any, built_for: Any, weights: list[np.ndarray]) -> Any:
    layer = kind.from_config(config)
    if built_for:
        layer.build_from_config(built_for)
    layer.set_weights(weights)
    return layer


class Support:
    name = "numpy"
    dialect = DIALECT
    compiles_each_shape = False
    # The exceptions by which the library says that a backward pass returned the wrong thing, as a pattern.
    malformed_gradient = "(?!)"

    def __init__(self) -> None:
        self._scope = {"np": np, self.name: importlib.import_module(self.name)}

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def make(self, tensor: Tensor) -> Any:
        source = self.dialect.tensor_template(tensor.dtype, tensor.layout).format("array")
        return eval(source, {**self._scope, "array": tensor.array().copy()})

    def read(self, value: Any) -> Tensor:
        """Copy a tensor of the library, or anything else that NumPy takes for an array of numbers."""
        is_bfloat16 = "bfloat16" in str(getattr(value, "dtype", ""))
        if self.is_tensor(value):
            source = self.dialect.array_template("bfloat16" if is_bfloat16 else "float32").format("value")
            value = eval(source, {**self._scope, "value": value})
        array = np.asarray(value, "float32" if is_bfloat16 else None)
        if array.dtype.kind not in "biufc":
            raise TypeError(f"{type(value).__name__} of dtype {array.dtype} is no tensor of numbers")
        if is_bfloat16:
            return Tensor.of_bfloat16(np.array(array))
        return Tensor(array.dtype.name, array.shape, array.tobytes())

    # In the user's process

    def float_dtypes(self) -> tuple[str, ...]:
        return ("float32", "float64", "float16")

    def device_of(self, tensor: Any) -> str:
        return "cpu"

    def asks_for_gradient(self, tensor: Any) -> bool:
        return False

    def settings(self) -> Any:
        """Return the state of the library that changes what a function computes. `mode` gets it in the worker."""

    def preloads(self) -> list[str]:
        """List the slow modules that the user's code needs, which the fork server then imports only once."""
        return []

    def wrapped(self, value: Any) -> Any:
        """Return the function of which a decorator has made this object, or None."""
        return inspect.getattr_static(value, "__wrapped__", None)

    def reduce(self, value: Any) -> Any:
        """Pickle an object of the library that cannot pickle itself, as `Pickler.reducer_override` does."""
        kind, keras = type(value), sys.modules.get("keras")
        # Keras pickles a layer by the name of its class, which it finds again only if that is registered.
        if keras and isinstance(value, keras.layers.Layer) and not kind.__module__.startswith("keras."):
            return _layer, (kind, value.get_config(), value.get_build_config(), value.get_weights())
        return NotImplemented

    def registrations(self, pickled: bytes) -> list[Any]:
        """List the objects that pickled code may reach through the library, and that the worker must load first."""
        return []

    # In the worker

    def mode(self, settings: Any, is_wide: bool) -> AbstractContextManager[Any]:
        """Give the library the user's `settings`. With `is_wide`, it is to compute in float64."""
        return nullcontext()

    def start_as_script(self) -> None:
        """Undo the adapter's settings that a user's script would not have, and seed the library's generator."""

    def without_compiling(self) -> AbstractContextManager[Any]:
        """Return a context in which compiled functions run one call at a time, on real values."""
        return nullcontext()

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function of tensors in the form that is cheapest to call on many shapes."""
        return function

    def watching_memory(self) -> AbstractContextManager[list[str]]:
        """Return a context whose list gets a description of each access outside the function's tensors."""
        return nullcontext([])

    def weights(self, function: Any) -> dict[str, Any]:
        """Return the tensors that a module trains, by name."""
        return {}

    def assign(self, weight: Any, tensor: Tensor) -> None:
        """Give one of a module's `weights` other values."""
        raise NotImplementedError

    def gradient(self, f: Callable[..., Any], xs: list[Any], w: Any, weights: list[Any]) -> tuple[list[Any], bool]:
        """Return the gradients of `f(*xs)` in `xs` and then in `weights`, for the cotangent `w`. One that does not
        exist is None. The second result says whether the user's code means to have them all."""
        raise NoGradient("NumPy has no gradients")


@cache
def support_for(library: str) -> Support:
    if library == Support.name:
        return Support()
    support: Support = importlib.import_module(f"{__package__}.{library}_support").SUPPORT
    return support
