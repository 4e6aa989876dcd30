"""The adapter for Keras on JAX. It combines those two adapters; `worker/adapter.py` explains the names."""

from opjury.worker.adapters import jax, keras

DIALECT = keras.DIALECT._replace(
    prelude=(*jax.DIALECT.prelude, "import keras"),
    wait=jax.DIALECT.wait,
    modes=jax.DIALECT.modes,
    cuda=(),
    variable="",
    backends=jax.DIALECT.backends,
    dynamic="",
)
NARROWED_DTYPES = ("float64", "int64")  # BIT64_TO_BIT32_DTYPE in keras/src/backend/common/dtypes.py
LAYER_SETTINGS, VARIABLES, EXAMPLE_PRELUDE = keras.LAYER_SETTINGS, keras.VARIABLES, keras.ON_ANY_BACKEND
HELPER_FRAMES, after_fork, compile_seconds = jax.HELPER_FRAMES, jax.after_fork, jax.compile_seconds
