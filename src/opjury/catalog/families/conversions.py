"""Operations that keep a tensor's values, or its bits, and change how they are held."""

from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.copying import SHAPE
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import MASK, Domain, Draw
from opjury.catalog.operation import Recipe, arguments, different, step
from opjury.oracles.dtypes import BOOL, COMPLEX, FLOATS, INEXACT, INTEGERS, REAL, WIDE_FLOATS, integer_range, precision
from opjury.oracles.rules import Evidence, Rule

_NUMERIC_TARGETS = ("float64", "int32", "float16", "int64", "float32", "uint8", "bfloat16", "int8", "int16")
_SAME_WIDTH = {"float32": "int32", "float64": "int64", "float16": "int16", "int8": "uint8"}
_SAME_WIDTH |= {second: first for first, second in _SAME_WIDTH.items()}
_SAME_WIDTH |= {"uint16": "float16", "uint32": "float32", "uint64": "int64"}


def _draw_cast(d: Draw) -> dict[str, Any]:
    shape, target = d.shape(0, 3, empty=True), d.choice(*_NUMERIC_TARGETS, "bool", "complex64")
    # C leaves undefined what becomes of a float that the integer cannot hold.
    bounded = d.dtype in FLOATS and target in INTEGERS
    low, high = integer_range(target) if bounded else (0, 0)
    domain = Domain(bounds=(low, min(high, 2**62))) if bounded else None
    return {"x": d.tensor(shape, domain), "dtype": DType(target)}


def _cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    if dtype.name in INTEGERS:
        return np.trunc(x)
    if dtype.name == "bool":
        return x != 0
    narrow = x.astype("float64") if dtype.name == "bfloat16" else x
    return narrow.astype(dtype.name).astype("complex128" if dtype.name in COMPLEX else "float64")


def _saturate_cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    name = dtype.name
    low, high = integer_range(name) if name in INTEGERS else (-precision(name).max, precision(name).max)
    return _cast(np.clip(x, np.longdouble(low), np.longdouble(high)), dtype)


def _rounded_twice(e: Evidence) -> Any:
    if e.result_dtype not in INEXACT:
        return False
    result = precision(e.result_dtype)
    beside = np.abs(e.actual - e.expected) <= result.eps * np.abs(e.expected)
    return beside & (e.dtype == "float64" or e.dtype in INTEGERS)


def _limit_of_source(e: Evidence) -> Any:
    if e.dtype not in FLOATS:
        return False
    source, x = precision(e.dtype), e.args["x"]
    clipped = np.abs(x) > np.abs(e.expected)
    # The target's range may be the wider one. Then an infinity stays, or stops at the source's largest number.
    unclipped = np.isinf(x) & ((e.actual == x) | (e.actual == np.sign(x) * source.max))
    return unclipped | (clipped & (np.abs(e.actual - e.expected) <= source.eps * np.abs(e.expected)))


def _draw_bitcast(d: Draw) -> dict[str, Any]:
    shape, target = d.shape(), d.choice(_SAME_WIDTH[d.dtype], "uint8")
    return {"x": d.tensor(shape), "dtype": DType(target), "width": d.dtype}


def _bitcast(x: np.ndarray, dtype: DType, width: str) -> np.ndarray:
    if not x.ndim or not x.size:
        raise ValueError("there is no last axis along which the bytes lie")
    return np.ascontiguousarray(x.astype(width)).view(dtype.name).astype("longdouble")


def _view_as_complex(x: np.ndarray) -> np.ndarray:
    result = x[..., 0].astype(np.result_type(x, 1j))
    result.imag = x[..., 1]
    return result


_CAST = SHAPE.but(
    elementwise=True,
    keeps_precision=False,
    rules=(
        Rule(
            "rounded-twice",
            "A wide number may be narrowed in two steps, which can end on the neighbour of the nearest result.",
            "the C++ standard, [conv.double] and [conv.fpint], allows either adjacent value",
            _rounded_twice,
        ),
    ),
)

OPERATIONS = [
    SHAPE(
        "copy clone deepcopy detach stop_gradient contiguous asarray array as_tensor convert_to_tensor asanyarray "
        "detach_copy resolve_conj resolve_neg to_tensor",
        lambda x, ndmin=0: np.array(x, ndmin=ndmin),
        options={"ndmin": (1, 4)},
        draw=draw_unary,
        recipes=(
            Recipe(
                "tensorflow.identity jax.nn.identity chainer.functions.identity paddle.assign torch.alias_copy "
                "torch.asarray torch.tensor tensorflow.constant",
                "It has another name.",
                call=lambda x: arguments(x),
            ),
            Recipe("chainer.functions.copy", "It takes a device.", fixed={"dst": -1}),
            Recipe(
                "torch.nn.Identity paddle.nn.Identity mindspore.nn.Identity keras.layers.Identity",
                "It has another name.",
            ),
            different("*.Tensor.copy_", "It overwrites one tensor with another."),
        ),
    ),
    _CAST(
        "cast astype convert_element_type",
        _cast,
        draw=_draw_cast,
        dtypes=(*REAL, *BOOL),
        spellings={"dtype": "new_dtype typ"},
        recipes=(
            Recipe(
                "torch.Tensor.to torch.Tensor.type paddle.Tensor.to mindspore.Tensor.to mindspore.Tensor.type",
                "It has another name.",
                call=lambda x, dtype: arguments(x, dtype),
            ),
            Recipe(
                "torch.Tensor.type_as paddle.Tensor.type_as",
                "It takes the dtype from a second tensor.",
                call=lambda x, dtype: arguments(x, np.zeros(1, dtype.name)),
            ),
        ),
    ),
    _CAST(
        "saturate_cast",
        _saturate_cast,
        draw=lambda d: draw_unary(d) | {"dtype": DType(d.choice("uint8", *_NUMERIC_TARGETS))},
        dtypes=REAL,
        domain=Domain(-300, 300, edges=(127, -128, 255, 32767, 65504)),
        defined=lambda x, dtype: ~np.isnan(x) | (dtype.name in FLOATS),
        rules=(
            Rule(
                "limit-in-source-dtype",
                "It clips in the input's dtype, so it stops at the last number of that dtype within the range.",
                "comments in the sources of tf.saturate_cast and keras.ops.saturate_cast",
                _limit_of_source,
            ),
        ),
    ),
    SHAPE(
        "bitcast",
        _bitcast,
        draw=_draw_bitcast,
        dtypes=tuple(_SAME_WIDTH),
        # The bits of a NaN need not survive the way to the reference.
        defined=lambda x, **_: not np.isnan(x).any(),
        recipes=(
            Recipe(
                "torch.Tensor.view keras.ops.view jax.Array.view paddle.view",
                "A view with another dtype has the same bits.",
                call=lambda x, dtype, **_: arguments(x, dtype),
            ),
            Recipe(
                "tensorflow.bitcast jax.lax.bitcast_convert_type",
                "It puts the parts of a wider number on a new axis.",
                call=lambda x, dtype, **_: arguments(x, dtype),
                outputs="[out[0].reshape(*x.shape[:-1], -1)]",
            ),
        ),
    ),
    SHAPE(
        "view_as_real as_real view_as_real_copy",
        lambda x: np.stack([x.real, x.imag], -1),
        draw=draw_unary,
        dtypes=COMPLEX,
    ),
    SHAPE(
        "view_as_complex as_complex view_as_complex_copy",
        _view_as_complex,
        draw=lambda d: {"x": d.tensor((*d.shape(0, 2), 2))},
        dtypes=WIDE_FLOATS,
        recipes=(
            Recipe("keras.*", "Keras makes complex64 on purpose.", dtypes=("float32",)),
            Recipe("torch.*", "Its last stride must be 1, which an empty tensor's need not be.", when=lambda x: x.size),
        ),
    ),
    SHAPE(
        "packbits",
        lambda x, bitorder="big": np.packbits(x, -1, bitorder=bitorder),
        options={"bitorder": ("little",)},
        draw=lambda d: {"x": d.tensor((*d.shape(0, 2), 8 * d.size(1, 3) + d.choice(0, 0, 3)), MASK)},
        dtypes=BOOL,
        recipes=(
            Recipe("jax.numpy.packbits", "It flattens by default.", fixed={"axis": -1}),
            Recipe(
                "mindspore.ops.CompareAndBitpack",
                "It packs the comparisons with a threshold, and only whole bytes.",
                when=lambda x: x.shape[-1] % 8 == 0,
                call=lambda x: arguments(),
                then=lambda x: [step("", x.astype("float32"), np.array(0.5, "float32"))],
            ),
        ),
    ),
]
