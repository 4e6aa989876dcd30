# demo.tanh returns 1.0050053012235978 instead of 0.9950547536867305 for float64 3.0 (demo 1.0). The expected value is
# from mpmath. The error is 0.01; rounding and conditioning explain at most 9.1e-13.
import numpy as np
import sys; sys.path.insert(0, '@PROJECT@')
import demo

t0 = np.array([3.0], dtype="float64")
result = demo.tanh(t0)
actual = np.asarray(result)[0].item()
expected = 0.9950547536867305
np.testing.assert_allclose(actual, expected, rtol=0, atol=9.05e-13)
