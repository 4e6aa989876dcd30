"""A NumPy library with planted defects."""

import os

import numpy as np

__version__ = "1.0"

_slope = []  # of the last call, which is all the autodiff that one call needs


def _real(function, x):
    if x.dtype not in ("float32", "float64"):
        raise TypeError("only float32 and float64 are supported")
    return np.asarray(function(x.astype("longdouble"))).astype(x.dtype)


def _pull(f, xs, w):
    _slope.clear()
    f(*xs)
    return w * _slope[0]


def tanh(x):
    """Its value is wrong above 2."""
    return _real(lambda x: np.tanh(x) * np.where(x > 2, 1.01, 1), x)


def exp(x):
    """Its gradient is twice the right one."""
    _slope[:] = [2 * _real(np.exp, x)]
    return _real(np.exp, x)


def sqrt(x):
    """It takes subnormal numbers for zero, which is a convention."""
    return _real(lambda wide: np.sqrt(np.where(abs(wide) < np.finfo(x.dtype).tiny, 0 * wide, wide)), x)


def log(x):
    """It crashes on NaN."""
    if isinstance(x, np.ndarray) and np.isnan(x).any():
        os.write(2, b"F0000 0 log.cc:12] Check failed: !isnan(x)\n")
        os.abort()
    return _real(np.log, x)
