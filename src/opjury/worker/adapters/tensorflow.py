"""TensorFlow, in eager mode."""

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=("import tensorflow",),
    tensor="tensorflow.constant({0})",
    dtype="tensorflow.{0}",
    to_bfloat16="tensorflow.cast({0}, tensorflow.bfloat16)",
    to_float32="tensorflow.cast({0}, tensorflow.float32)",
    to_numpy="np.asarray({0})",
)
