"""The adapter for a user's NumPy code. NumPy is no library that a campaign tests, so this is not in `adapters/`."""

from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=(),
    tensor="{0}",
    dtype="np.{0}",
    to_bfloat16="{0}",
    to_float32='{0}.astype("float32")',
    to_numpy="np.asarray({0})",
    swap_axes="np.swapaxes({0}, -1, -2)",
    views={"padded": "{0}[..., 3:]"},
)
