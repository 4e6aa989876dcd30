"""Keras, on the backend that KERAS_BACKEND names."""

from opjury.calls.printing import Dialect
from opjury.worker.reflection import parameter

DIALECT = Dialect(
    prelude=("import keras",),
    tensor="keras.ops.convert_to_tensor({0})",
    dtype='"{0}"',
    to_bfloat16='keras.ops.cast({0}, "bfloat16")',
    to_float32='keras.ops.cast({0}, "float32")',
    to_numpy="keras.ops.convert_to_numpy({0})",
)
# Every layer takes this through `**kwargs`, and casts its inputs to float32 without it.
LAYER_SETTINGS = [parameter("dtype", "keyword", "None")]
