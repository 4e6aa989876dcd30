# demo.exp has the gradient 2.0 instead of 1.0 for float32 0.0 (demo 1.0). The function's own value is right here. The
# expected derivative is from differences in mpmath. The slopes from both sides agree, so the derivative exists, and the
# dtype can hold it.
import numpy as np
import sys; sys.path.insert(0, '@PROJECT@')
import demo

t0 = np.array([0.0], dtype="float32")
w = np.array([1.0], dtype="float32")
def f(t0):
    return demo.exp(t0)
xs = [t0]
result = [demo._pull(f, xs, w)]
actual = np.asarray(result[0])[0].item()
expected = 1.0
np.testing.assert_allclose(actual, expected, rtol=0, atol=0.006)
