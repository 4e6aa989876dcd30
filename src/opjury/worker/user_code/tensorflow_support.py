"""A user's TensorFlow code: functions, `tf.function`s and custom gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow

from opjury.worker.adapters.tensorflow import DIALECT, device_of
from opjury.worker.user_code.support import NoGradient, Support


class TensorFlowSupport(Support):
    name = "tensorflow"
    dialect = DIALECT
    malformed_gradient = "custom_gradient function expected to return"

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, (tensorflow.Tensor, tensorflow.Variable))

    def float_dtypes(self) -> tuple[str, ...]:
        return (*super().float_dtypes(), "bfloat16")

    def device_of(self, tensor: Any) -> str:
        return device_of(tensor)

    def asks_for_gradient(self, tensor: Any) -> bool:
        return isinstance(tensor, tensorflow.Variable) and bool(tensor.trainable)

    def start_as_script(self) -> None:
        tensorflow.random.set_seed(0)

    @contextmanager
    def without_compiling(self) -> Iterator[None]:
        tensorflow.config.run_functions_eagerly(True)
        try:
            yield
        finally:
            tensorflow.config.run_functions_eagerly(False)

    def gradient(self, f: Callable[..., Any], xs: list[Any], w: Any, weights: list[Any]) -> tuple[list[Any], bool]:
        with tensorflow.GradientTape() as tape:
            tape.watch(xs)
            result = f(*xs)
        found = tape.gradient(result, xs, tensorflow.cast(w, result.dtype))
        if all(each is None for each in found):
            raise NoGradient("the tape has no gradient for it")
        return [each if each is None else tensorflow.convert_to_tensor(each) for each in found], True


SUPPORT = TensorFlowSupport()
