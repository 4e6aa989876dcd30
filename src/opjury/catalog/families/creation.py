"""Operations that make a tensor from a few numbers: constants, ranges and windows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.copying import SHAPE, draw_offset, draw_scalar, rarely, small_shape
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.stand_ins import methods, renamed
from opjury.oracles.dtypes import FLOATS, WIDE_FLOATS


def draw_filled(d: Draw) -> dict[str, Any]:
    return {"shape": d.shape(0, 3, empty=True), "dtype": d.own_dtype()}


def draw_full(d: Draw) -> dict[str, Any]:
    return {"shape": d.shape(0, 3, empty=True), "fill_value": draw_scalar(d), "dtype": d.own_dtype()}


def draw_matrix_size(d: Draw) -> dict[str, Any]:
    return {"n": d.size(1, 9), "m": d.size(1, 9), "offset": draw_offset(d)}


def draw_matrix(d: Draw) -> dict[str, Any]:
    return draw_matrix_size(d) | ({"m": None} if rarely(d) else {}) | {"dtype": d.own_dtype()}


def _eye(n: int, m: int | None, offset: int, dtype: DType, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
    return np.ones((*batch_shape, 1, 1)) * np.eye(n, m, offset)


def _like(x: np.ndarray, fill_value: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    return np.full(x.shape if shape is None else shape, fill_value)


def draw_arange(d: Draw) -> dict[str, Any]:
    count = d.choice(5, 3, 1, 2, 17, 67, 0)
    if d.dtype in FLOATS:
        start, step = d.choice(0.0, 1.5, -3.0, 100.0), d.choice(1.0, 0.25, -0.5, 0.1, -0.3)
        # Rounding decides the length if the end falls on an inexact step, so that end is put between two.
        stop = start + step * (count if step % 0.25 == 0 or not count else count - 0.5)
    else:
        # The last start is more than a float of the same width holds exactly.
        start, step = d.choice(0, 2, -7, 2**24 + 1, 2**53 + 1 if d.dtype == "int64" else 2**30), d.choice(1, 3, -1, -2)
        stop = start + step * count - d.choice(0, int(step / 2) if count else 0)
    return {"start": start, "stop": stop, "step": step, "dtype": d.own_dtype()}


def arange(start: float, stop: float, step: float, dtype: DType) -> np.ndarray:
    return start + step * np.arange(np.ceil((stop - start) / step), dtype="longdouble")


def _spaced(starts: tuple[float, ...], stops: tuple[float, ...]) -> Callable[[Draw], dict[str, Any]]:
    def draw(d: Draw) -> dict[str, Any]:
        ends = {"start": d.choice(*starts), "stop": d.choice(*stops)}
        return ends | {"num": d.choice(5, 4, 1, 2, 17, 67, 0), "endpoint": not d.flag(), "dtype": d.own_dtype()}

    return draw


def linspace(start: float, stop: float, num: int, endpoint: bool, dtype: DType, retstep: Any = False) -> Any:
    return np.linspace(np.longdouble(start), np.longdouble(stop), num, endpoint, retstep)


def _draw_between(d: Draw) -> dict[str, Any]:
    shape = small_shape(d, 0, 2)
    ends = {"x": d.tensor(shape), "y": d.tensor(shape[1:] if rarely(d) else shape)}
    return ends | {"num": d.choice(5, 4, 1, 2, 17), "endpoint": not rarely(d), "axis": d.axis(len(shape) + 1)}


def _hamming(length: int, alpha: float = 0.54, beta: float = 0.46) -> np.ndarray:
    return np.ones(1) if length == 1 else alpha - beta * np.cos(2 * np.pi * np.arange(length) / (length - 1))


def geomspace(start: float, stop: float, num: int, endpoint: bool, dtype: DType) -> np.ndarray:
    return np.geomspace(np.longdouble(start), np.longdouble(stop), num, endpoint=endpoint)


def draw_geomspace(d: Draw) -> dict[str, Any]:
    drawn, sign = _spaced((1.0, 0.1, 1000.0, 1e-6), (8.0, 0.3, 1.0, 1e6))(d), d.choice(1, 1, -1)
    return drawn | {"start": sign * drawn["start"], "stop": sign * drawn["stop"]}


def draw_window(d: Draw) -> dict[str, Any]:
    return {"length": d.choice(8, 6, 5, 1, 2, 3, 17, 64, 255), "periodic": d.flag(), "dtype": d.own_dtype()}


def _window(symmetric: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A periodic window is the next longer symmetric one without its last point. A single point is always 1."""

    def reference(length: int, periodic: bool, dtype: DType, **shape: float) -> np.ndarray:
        return symmetric(length + (periodic and length > 1), **shape)[:length]

    return reference


def _new(name: str) -> Recipe:
    return Recipe(
        methods(f"new_{name}"),
        "It takes the dtype from the tensor that it is called on.",
        call=lambda shape, dtype, **value: arguments(np.zeros(1, dtype.name), shape, *value.values()),
    )


_CONSTANT = SHAPE.but(family="creation")
_LIKE = _CONSTANT.but(
    draw=draw_unary,
    options={"shape": ((2, 3), (), (0,))},
    recipes=(Recipe("tensorflow.*", "It declares a shape, but does not support one.", assume={"shape": None}),),
)
_MATRIX = _CONSTANT.but(
    draw=draw_matrix, neutral={"offset": 0}, spellings={"n": "num_rows row", "m": "num_columns col", "offset": "k"}
)
_TRIANGLE = _MATRIX.but(
    draw=draw_matrix_size,
    dtypes=("int64",),
    recipes=(
        Recipe("torch.* paddle.* mindspore.ops.*", "It gives rows and columns as one tensor.", outputs="list(out[0])"),
    ),
)
# An API without a dtype is held to the single precision that most libraries default to.
_COMPUTED = _CONSTANT.but(accuracy="normwise", dtypes=WIDE_FLOATS, robust=True, neutral={"dtype": DType("float32")})
_SPACED = _COMPUTED.but(neutral={"endpoint": True}, spellings={"stop": "end", "num": "steps"})
_WINDOW = _COMPUTED.but(
    draw=draw_window,
    dtypes=FLOATS,
    floor=1,
    neutral={"periodic": False},
    spellings={"length": "window_length M x"},
    recipes=(
        Recipe(
            "torch.signal.windows.*",
            "It asks whether the window is symmetric.",
            rename={"periodic": "sym"},
            convert={"periodic": lambda periodic, **_: not periodic},
        ),
    ),
)

_TENSOR_LENGTH = Recipe(
    "mindspore.ops.*", "It takes the length as a tensor.", convert={"length": lambda length, **_: np.array(length)}
)

OPERATIONS = [
    _CONSTANT("zeros", lambda shape, dtype: np.zeros(shape), draw=draw_filled, recipes=(_new("zeros"),)),
    _CONSTANT(
        "ones", lambda shape, dtype: np.ones(shape), draw=draw_filled, recipes=(_new("ones"),), same_kernel_as="zeros"
    ),
    _CONSTANT(
        "full",
        lambda shape, fill_value, dtype: np.full(shape, fill_value),
        draw=draw_full,
        recipes=(
            _new("full"),
            different("mindspore.Tensor.fill*", "It keeps its tensor's shape, as full_like does."),
            Recipe(
                "tensorflow.fill",
                "It takes the dtype from the value.",
                call=lambda shape, fill_value, dtype: arguments(shape, np.array(fill_value, dtype.name)),
            ),
            Recipe(
                "mindspore.ops.fill",
                "It takes the dtype first.",
                call=lambda shape, fill_value, dtype: arguments(dtype, shape, fill_value),
            ),
        ),
    ),
    _LIKE("zeros_like", partial(_like, fill_value=0), recipes=(renamed(f"torch.zero_ {methods('zero_')}"),)),
    _LIKE("ones_like", partial(_like, fill_value=1), same_kernel_as="zeros_like"),
    _LIKE(
        "full_like",
        _like,
        draw=lambda d: draw_unary(d) | {"fill_value": draw_scalar(d)},
        recipes=(renamed(f"torch.fill {methods('fill_')}", call=lambda x, fill_value: arguments(x, fill_value)),),
        same_kernel_as="full",
    ),
    _MATRIX(
        "eye",
        _eye,
        options={"batch_shape": ((2,), (1, 3), (0,))},
        recipes=(
            Recipe(
                "torch.eye",
                "Its square form is another overload.",
                call=lambda n, m, dtype, **_: arguments(*((n,) if m is None else (n, m)), dtype=dtype),
                assume={"offset": 0},
            ),
        ),
    ),
    _CONSTANT(
        "identity",
        lambda n, dtype: np.eye(n),
        draw=lambda d: {"n": d.size(1, 9), "dtype": d.own_dtype()},
        same_kernel_as="eye",
        recipes=(
            different(
                "tensorflow.identity jax.nn.identity mindspore.ops.identity chainer.functions.identity *.Identity",
                "It returns its input.",
            ),
        ),
    ),
    _MATRIX("tri", lambda n, m, offset, dtype: np.tri(n, m, offset)),
    _TRIANGLE("tril_indices", lambda n, m, offset: np.tril_indices(n, offset, m)),
    _TRIANGLE("triu_indices", lambda n, m, offset: np.triu_indices(n, offset, m), same_kernel_as="tril_indices"),
    _COMPUTED(
        "arange range",
        arange,
        draw=draw_arange,
        dtypes=(*WIDE_FLOATS, "int32", "int64"),
        spellings={"stop": "end limit", "step": "delta"},
        recipes=(different("torch.range paddle.range", "It includes the end."),),
    ),
    _SPACED(
        "linspace",
        linspace,
        draw=_spaced((0.0, -2.5, 0.1, 1000.0), (1.0, 3.0, -0.7, 0.1, 2e4)),
        dtypes=FLOATS,
        options={"retstep": lambda num, **_: (True,) if num > 1 else ()},
    ),
    _CONSTANT(
        "linspace_between",
        lambda x, y, num, endpoint, axis: np.linspace(x, y, num, endpoint, axis=axis),
        draw=_draw_between,
        dtypes=WIDE_FLOATS,
        accuracy="normwise",
        nonfinite="unspecified",
        domain=Domain(bounds=(-1e30, 1e30)),
        neutral={"endpoint": True},
        spellings={"x": "start", "y": "stop"},
        same_kernel_as="linspace",
        recipes=(
            Recipe("tensorflow.linspace jax.numpy.linspace mindspore.numpy.linspace", "Its ends may be tensors."),
            Recipe(
                "keras.ops.linspace tensorflow.experimental.numpy.linspace",
                "Its ends may be tensors, but their dtype is not the default of the result.",
                call=lambda x, y, **spacing: arguments(x, y, **spacing, dtype=DType(x.dtype.name)),
            ),
            Recipe("tensorflow.linspace", "Its ends must have one shape.", when=lambda x, y, **_: x.shape == y.shape),
        ),
    ),
    _SPACED(
        "logspace",
        lambda base, **spacing: np.longdouble(base) ** linspace(**spacing),
        draw=_spaced((0.0, -2.5, 0.1, 3.0), (1.0, 3.0, -0.7, 0.1)),
        params={"base": (10, 2, 0.5, 2.7)},
        accuracy="componentwise",
    ),
    _SPACED("geomspace", geomspace, draw=draw_geomspace, accuracy="componentwise"),
    _WINDOW("hanning hann hann_window", _window(np.hanning)),
    _WINDOW(
        "hamming hamming_window",
        _window(_hamming),
        options={"alpha": (0.5, 1.0), "beta": (0.25,)},
        same_kernel_as="hanning",
    ),
    _WINDOW("blackman blackman_window", _window(np.blackman), recipes=(_TENSOR_LENGTH,)),
    _WINDOW("bartlett bartlett_window", _window(np.bartlett), recipes=(_TENSOR_LENGTH,)),
    _WINDOW("kaiser kaiser_window", _window(np.kaiser), params={"beta": (12.0, 5.0, 0.0, 8.6)}, dtypes=WIDE_FLOATS),
]
