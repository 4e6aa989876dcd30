"""The usual tests of a kernel, on its `rand` example. Each gives True if it blames the kernel, and None if it does not
apply: `gradcheck` needs a result that has a gradient, and `opcheck` a custom operator."""

import sys

import numpy as np
import scipy.special


def _layer_norm(x, weight, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


# What a test would compare with, for each `like` in the set.
_LIKE = {
    "add": np.add,
    "cross_entropy": lambda x, target: -scipy.special.log_softmax(x, -1)[np.arange(len(x)), target].mean(),
    "gelu": lambda x: x * scipy.special.ndtr(x),
    "layer_norm": _layer_norm,
    "log_softmax": lambda x: scipy.special.log_softmax(x, -1),
    "logsumexp": scipy.special.logsumexp,
    "matmul": np.matmul,
    "softmax": lambda x, axis=-1: scipy.special.softmax(x, axis),
    "softplus": lambda x: np.logaddexp(0, x),
    "sum": lambda x: x.sum(-1),
    "tanh": np.tanh,
    "var": lambda x: x.var(-1),
}
_TOLERANCES = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}  # those of `assert_close`


def _array(value):
    return np.array(value.detach() if hasattr(value, "detach") else value) if hasattr(value, "shape") else value


def _fails(test):
    try:
        test()
    except Exception:
        return True
    return False


def _assert_close(case):
    args = case["args"]()
    expected = _array(case["reference"](*args)) if "reference" in case else _LIKE[case["like"]](*map(_array, args))
    actual = _array(case["function"](*args))
    return not np.allclose(actual, expected, *_TOLERANCES[actual.dtype.name])


def _gradcheck(case, torch):
    def widened(value):
        is_float = torch.is_tensor(value) and value.is_floating_point()
        return value.double().requires_grad_() if is_float else value

    args = tuple(map(widened, case["args"]()))
    if not _fails(lambda: case["function"](*args)) and not case["function"](*args).requires_grad:
        return None
    return _fails(lambda: torch.autograd.gradcheck(case["function"], args))


def verdict(case):
    found = {"assert_close": _assert_close(case), "gradcheck": None, "opcheck": None}
    if (torch := sys.modules.get("torch")) and torch.is_tensor(case["args"]()[0]):
        found["gradcheck"] = _gradcheck(case, torch)
        if isinstance(case["function"], torch.library.CustomOpDef):
            args = tuple(each.requires_grad_() for each in case["args"]())
            found["opcheck"] = _fails(lambda: torch.library.opcheck(case["function"], args))
    return found
