"""A small array library with a compiler, whose defects are chosen by name."""

LIBRARY = """
import builtins
from numpy.lib.mixins import NDArrayOperatorsMixin

_state = {"compiling": False}


def _has(defect):
    return _state["compiling"] and defect in DEFECTS


def _plain(value):
    return value.values if isinstance(value, Tensor) else value


class Tensor(NDArrayOperatorsMixin):
    def __init__(self, values, before_relu=None):
        self.values, self.before_relu = np.asarray(values), before_relu
        self.dtype, self.shape = self.values.dtype, self.values.shape

    def __array_ufunc__(self, ufunc, method, *operands, out=None):
        result = Tensor(_rounded(ufunc, *map(_plain, operands)))
        if out:
            out[0].values[...] = result.values.astype(out[0].dtype, casting="same_kind")
        return out[0] if out else result

    def __getitem__(self, key):
        part = self.values[(*key, ...) if isinstance(key, tuple) and ... not in key else key]
        return Tensor(np.array(part) if _has("copied views") else part)

    def __setitem__(self, key, value):
        self.values[_plain(key)] = _plain(value)


def _rounded(function, *operands, **settings):
    # Compiled code rounds the other way wherever a result is inexact, as it is free to.
    result = np.asarray(function(*operands, **settings))
    if not _state["compiling"] or result.dtype not in ("float16", "float32"):
        return result
    exact = function(*(x.astype("float64") if isinstance(x, np.ndarray) else x for x in operands), **settings)
    beyond = np.where(exact > result, np.inf, -np.inf).astype(result.dtype)
    return np.where((exact > result) | (exact < result), np.nextafter(result, beyond), result)


def _unary(function):
    return lambda x: Tensor(_rounded(function, x.values))


exp, log, tanh, sqrt, ceil, floor, abs = map(_unary, (np.exp, np.log, np.tanh, np.sqrt, np.ceil, np.floor, np.abs))


def relu(x):
    return Tensor(np.maximum(x.values, 0), x)


def sum(x, axis=None, keepdims=False):
    if _has("error") and x.before_relu is not None:
        raise RuntimeError("INTERNAL: the fusion of 2 nodes has no layout")
    return Tensor(_rounded(np.sum, x.values, axis=axis, keepdims=keepdims))


def cumsum(x, axis):
    if _state["compiling"]:
        raise RuntimeError("INTERNAL: cumsum is not supported yet")
    return Tensor(np.cumsum(x.values, axis))


def argmin(x, axis):
    if _has("dropped relu") and x.before_relu is not None:
        x = x.before_relu
    return Tensor(np.argmin(x.values, axis))


def _address(x):
    values = x.values
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values.ctypes.data


def _jit(f):
    first = {}

    def run(*xs):
        _state["compiling"] = True
        try:
            is_stale = [_has("stale scalar") and isinstance(x, float) for x in xs]
            return f(*(first.setdefault(at, x) if is_stale[at] else x for at, x in enumerate(xs)))
        finally:
            _state["compiling"] = False

    return run
"""
# With a mode `traced` it counts as slow, and so gets several programs in one graph.
ADAPTER = """
DIALECT = DIALECT._replace(
    tensor="{name}.Tensor({{0}})",
    to_bfloat16='{{0}}.values.astype("no bfloat16 here")',
    to_numpy="{{0}}.values",
    swap_axes="",
    modes={{"compiled": "compiled = {name}._jit(f)", "traced": "compiled = f"}},
    backends={{"tracer": "compiled = f", "jit": "compiled = {name}._jit(f)"}},
    storage="{name}._address({{0}})",
    keeps_aliasing=True,
)
INTERNAL_ERRORS = "INTERNAL"
"""
