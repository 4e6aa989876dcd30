"""Chainer, on NumPy arrays."""

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=("import chainer",),
    tensor="{0}",
    dtype='np.dtype("{0}")',
    to_bfloat16='{0}.astype("bfloat16")',  # raises: Chainer has no such dtype
    to_float32='{0}.astype("float32")',
    to_numpy="chainer.as_array({0})",
    swap_axes="{0}.swapaxes(-1, -2)",
)
EXAMPLE_PRELUDE = ("import chainer.functions as F, chainer.links as L", "from chainer import Variable")
MODELS = tuple(
    f"L.{name}(pretrained_model=None)(np.ones((1, 3, 224, 224), 'float32'))" for name in ("GoogLeNet", "ResNet50Layers")
)
