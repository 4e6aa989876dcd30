"""The adapter for Keras on TensorFlow.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

from opjury.calls.printing import Dialect
from opjury.worker.adapters.tensorflow import DIALECT as _BACKEND
from opjury.worker.adapters.tensorflow import HELPER_FRAMES, after_fork, device_of, synchronise  # noqa: F401 (its kernels are TensorFlow's)
from opjury.worker.reflection import parameter

DIALECT = Dialect(
    prelude=("import keras",),
    tensor="keras.ops.convert_to_tensor({0})",
    dtype='"{0}"',
    to_bfloat16='keras.ops.cast({0}, "bfloat16")',
    to_float32='keras.ops.cast({0}, "float32")',
    to_numpy="keras.ops.convert_to_numpy({0})",
    # Keras leaves gradients and compiling to its backend. It has no forward mode of its own.
    modes={name: f"import tensorflow\n{_BACKEND.modes[name]}" for name in ("reverse", "second", "compiled", "sparse")},
    variable="{0}.value",
    backends={name: f"import tensorflow\n{each}" for name, each in _BACKEND.backends.items()},
    faults=_BACKEND.faults,
    dynamic=_BACKEND.dynamic,
    syntax={
        "cond": "keras.ops.cond({condition}, lambda: {then}, lambda: {otherwise})",
        "loop": "keras.ops.fori_loop(0, {count}, lambda i, carry: {body}, {start})",
        "length": "keras.ops.shape({x})[{axis}]",
    },
    cuda=("import tensorflow", *_BACKEND.cuda),
)
# Keras promises the same on every backend, so what a TensorFlow kernel refuses is no refusal of Keras's.
INTERNAL_ERRORS = r"^(Internal|InvalidArgument|Unimplemented|OutOfRange)Error"
# Every layer takes this through `**kwargs`, and casts its inputs to float32 without it.
LAYER_SETTINGS = [parameter("dtype", "keyword", "None")]
ON_ANY_BACKEND = ("from keras import layers, ops", "keras.utils.set_random_seed(0)")  # the shared EXAMPLE_PRELUDE
EXAMPLE_PRELUDE = ("import tensorflow as tf", *ON_ANY_BACKEND)
VARIABLES = ("keras.Variable",)
# One model of each architecture that is small enough to build in a second or two.
MODELS = tuple(
    f"keras.applications.{name}(weights=None, input_shape=(32, 32, 3), classes=3)(np.ones((1, 32, 32, 3), 'float32'))"
    for name in ("MobileNet", "MobileNetV3Small", "EfficientNetB0", "ConvNeXtTiny")
)
