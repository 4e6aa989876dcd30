"""PaddlePaddle, in dynamic mode."""

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=("import paddle",),
    tensor="paddle.to_tensor({0})",
    dtype="paddle.{0}",
    to_bfloat16='{0}.astype("bfloat16")',
    to_float32='{0}.astype("float32")',
    to_numpy="{0}.numpy()",
    swap_axes="paddle.swapaxes({0}, -1, -2)",
)
# Paddle reads NumPy's uint16 as the bits of bfloat16, which NumPy lacks.
MISREAD_DTYPES = ("uint16",)
