# demo, subnormal-flush: demo.sqrt gives -0.0 for float32 -3.000000645916e-39, not nan (demo 1.0). Subnormal inputs,
# intermediate values and results may be treated as zero. Source: https://github.com/jax-ml/jax/issues/16200,
# https://github.com/tensorflow/tensorflow/issues/11902.
import numpy as np
import sys; sys.path.insert(0, '@PROJECT@')
import demo

t0 = np.array([-3e-39], dtype="float32")
result = demo.sqrt(t0)
actual = np.asarray(result)[0].item()
expected = np.nan
np.testing.assert_array_equal(actual, expected)
