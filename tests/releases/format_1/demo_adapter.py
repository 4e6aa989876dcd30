from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=("import sys; sys.path.insert(0, '@PROJECT@')", "import demo"),
    tensor="{0}",  # its tensors are NumPy's arrays
    dtype='np.dtype("{0}")',
    to_bfloat16='{0}.astype("bfloat16")',  # raises, which marks the dtype as unsupported
    to_float32='{0}.astype("float32")',
    to_numpy="np.asarray({0})",
    swap_axes="{0}.swapaxes(-1, -2)",
    modes={"reverse": "result = [demo._pull(f, xs, w)]"},
)
