"""The adapter for Chainer, on NumPy arrays.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from opjury.calls.printing import Dialect

_VARIABLES = "xs = [chainer.Variable(x) for x in xs]\n"
_SECOND = f"""\
{_VARIABLES}first = chainer.grad([f(*xs)], xs, [chainer.Variable(w)], enable_double_backprop=True)
result = chainer.grad(first, xs, [chainer.Variable(v) for v in vs])"""
DIALECT = Dialect(
    prelude=("import chainer",),
    tensor="{0}",
    dtype='np.dtype("{0}")',
    to_bfloat16='{0}.astype("bfloat16")',  # raises: Chainer has no such dtype
    to_float32='{0}.astype("float32")',
    to_numpy="chainer.as_array({0})",
    swap_axes="{0}.swapaxes(-1, -2)",
    views={"channels_last": "np.moveaxis({0}, -1, 1)"},
    modes={"reverse": f"{_VARIABLES}result = chainer.grad([f(*xs)], xs, [chainer.Variable(w)])", "second": _SECOND},
)
EXAMPLE_PRELUDE = ("import chainer.functions as F, chainer.links as L", "from chainer import Variable")
MODELS = tuple(
    f"L.{name}(pretrained_model=None)(np.ones((1, 3, 224, 224), 'float32'))" for name in ("GoogLeNet", "ResNet50Layers")
)
