"""Discrete Fourier and cosine transforms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step
from opjury.oracles.dtypes import COMPLEX, WIDE_FLOATS

FFT = Family("fft", category="signal", dtypes=WIDE_FLOATS)
# Butterflies spread a NaN or an infinity in a way that depends on the factorisation of the length.
TRANSFORM = FFT.but(accuracy="normwise", nonfinite="unspecified")
FOURIER = TRANSFORM.but(
    params={"norm": ("backward", "ortho", "backward", "forward")},
    spellings={"n": "fft_length", "s": "fft_length", "axes": "dim"},
)
_ANY = (*COMPLEX, *WIDE_FLOATS)
_SPLIT = {"x": lambda x, **_: (x.real.copy(), x.imag.copy())}
_JOINED = "[out[0] + 1j * out[1]]"
_PAIRS = Recipe(
    "keras.* chainer.*",
    "It takes and returns real and imaginary parts.",
    convert=_SPLIT,
    dtypes=COMPLEX,
    outputs=_JOINED,
)
_TAKES_PAIR = Recipe("keras.*", "It takes real and imaginary parts.", convert=_SPLIT)
_RETURNS_PAIR = Recipe("keras.*", "It returns real and imaginary parts.", outputs=_JOINED)


def _half_spectrum(shape: Sequence[int], axes: Sequence[int], lengths: Sequence[int] | None) -> Domain:
    """Half the spectrum of a real signal. No library promises what it makes of any other input."""
    *others, last = (axis % len(shape) for axis in axes)
    *sizes, final = lengths or [*(shape[axis] for axis in others), 2 * (shape[last] - 1)]
    # Only the zero and Nyquist frequencies of the last axis hold their own mirror images.
    planes = [k for k in {0, 0 if final % 2 else final // 2} if k < shape[last]]

    def repair(x: np.ndarray) -> np.ndarray:
        used, mirrored = [np.arange(n) for n in shape], [np.arange(n) for n in shape]
        used[last] = mirrored[last] = np.array(planes)
        x = x.copy()
        for axis, size in zip(others, sizes, strict=True):
            steps = np.arange(min(size, shape[axis]))
            paired = -steps % size < shape[axis]
            used[axis], mirrored[axis] = steps[paired], -steps[paired] % size
        symmetric = x[np.ix_(*used)] / 2 + np.conj(x[np.ix_(*mirrored)]) / 2
        # A frequency whose mirror image lies in the padding must be zero too.
        x[(slice(None),) * last + (planes,)] = 0
        x[np.ix_(*used)] = symmetric
        return x

    return Domain(repair=repair)


def _resized(d: Draw, length: int) -> int:
    return max(1, length + d.choice(1, -1, 0, 2, -2, length, -length // 2))


def _draw_line(d: Draw, half: bool = False) -> dict[str, Any]:
    shape = d.shape(min_size=1 + half)
    axis = d.choice(-1, d.axis(len(shape)))
    n = d.choice(None, _resized(d, 2 * shape[axis] - 2 if half else shape[axis]))
    domain = _half_spectrum(shape, [axis], None if n is None else [n]) if half else None
    return {"x": d.tensor(shape, domain), "n": n, "axis": axis}


def _draw_grid(d: Draw, count: int | None, half: bool = False) -> dict[str, Any]:
    """Transforms `count` axes, or any number of them."""
    rank = d.integer(count, max(3, count + 1)) if count else d.choice(2, 3, 1)
    shape = tuple(d.size(1 + half, 8) for _ in range(4))[:rank]
    chosen = d.permutation(rank)[: count or d.integer(1, rank)]
    default = tuple(range(-count, 0)) if count else None
    # TensorFlow's three-dimensional transforms, the only ones there are, take the last axes.
    axes = default if count == 3 else d.choice(default, chosen, default, tuple(axis - rank for axis in chosen))
    # Lengths without axes apply to the last axes, however few they are.
    partly = not count and axes is None and d.choice(False, False, True)
    transformed = axes or range(rank - len(chosen) if partly else 0, rank)
    natural = [shape[axis] for axis in transformed]
    if half:
        natural[-1] = 2 * natural[-1] - 2
    lengths = tuple(_resized(d, length) for length in natural)
    s = d.choice(lengths if partly else None, lengths)
    return {"x": d.tensor(shape, _half_spectrum(shape, transformed, s) if half else None), "s": s, "axes": axes}


def _with_size(name: str) -> Recipe:
    inverse, real = name.startswith("i"), "rfft" in name
    return Recipe(
        "mindspore.ops.FFTWithSize",
        "Its settings choose the transform. It takes the last axes, and neither pads nor crops them.",
        assume={"s": None},
        call=lambda **_: arguments(3, inverse, real),
        then=lambda x, **_: [step("", x)],
        dtypes=WIDE_FLOATS if real and not inverse else COMPLEX,
    )


def _forms(name: str, dtypes: tuple[str, ...], *recipes: Recipe, half: bool = False) -> list[Operation]:
    """The transform along one axis, along two, and along any number."""
    family = FOURIER.but(dtypes=dtypes, recipes=recipes)
    line, grid = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")
    listed = Recipe("tensorflow.signal.*", "It takes the length in a list.", convert={"n": lambda n, **_: n and [n]})
    defaults = {"n": None, "axis": -1, "norm": "backward"}
    forms = [
        family(name, line, draw=partial(_draw_line, half=half), neutral=defaults, recipes=(listed,)),
        family(f"{name}n", grid, draw=partial(_draw_grid, count=None, half=half), same_kernel_as=name),
    ]
    for count, names in {2: f"{name}2 {name}2d", 3: f"{name}3d"}.items():
        if count == 2 or "hfft" not in name:
            neutral = {"s": None, "axes": tuple(range(-count, 0)), "norm": "backward"}
            params = {"norm": ("backward",)} if count == 3 else {"norm": ("backward", "ortho", "backward", "forward")}
            draw = partial(_draw_grid, count=count, half=half)
            own = (_with_size(name),) if count == 3 else ()
            forms.append(
                family(names, grid, draw=draw, params=params, neutral=neutral, recipes=own, same_kernel_as=name)
            )
    return forms


def _draw_shift(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    some = d.permutation(len(shape))[: d.integer(1, len(shape))]
    return {"x": d.tensor(shape), "axes": d.choice(None, some, (-1,))}


def _draw_frequencies(d: Draw) -> dict[str, Any]:
    return {"n": d.size(1, 17), "d": d.choice(1.0, 0.5, 0.1, 3.0), "dtype": d.own_dtype()}


def _frequencies(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda n, d, dtype: function(n, d)


def _draw_cosine(d: Draw) -> dict[str, Any]:
    return _draw_line(d) | {"type": d.choice(2, 2, 2, 3, 4, 1)}


def _cosine(function: Callable[..., Any]) -> Callable[..., Any]:
    def reference(x: np.ndarray, n: int | None, axis: int, type: int, norm: str | None) -> Any:
        if type == 1 and (n or x.shape[axis]) < 2:
            raise ValueError("a transform of type 1 needs two points")
        return function(x, type, n, axis, norm)

    return reference


SHIFT = FFT.but(
    draw=_draw_shift,
    dtypes=(*WIDE_FLOATS, "complex64", "int32", "int64", "float16", "bool"),
    accuracy="exact",
    nonfinite="specified",
    spellings={"axes": "dim"},
)
COSINE = TRANSFORM.but(
    params={"norm": ("ortho", None, "backward")},
    recipes=(
        Recipe("jax.* mindspore.*", "It has only type 2.", when=lambda type=2, **_: type == 2),
        Recipe("mindspore.*", "It has only the orthonormal scaling.", when=lambda norm, **_: norm == "ortho"),
        Recipe("tensorflow.*", "It transforms only the last axis.", assume={"axis": -1}),
        Recipe(
            "tensorflow.*",
            "Its only named scaling is the orthonormal one, which it documents for every type but the first.",
            when=lambda norm, type=2, **_: norm is None or (norm == "ortho" and type != 1),
        ),
    ),
)

OPERATIONS = [
    *_forms("fft", _ANY, _PAIRS),
    *_forms("ifft", _ANY, _PAIRS),
    *_forms("rfft", WIDE_FLOATS, _RETURNS_PAIR),
    *_forms("irfft", COMPLEX, _TAKES_PAIR, half=True),
    *_forms("hfft", COMPLEX, half=True),
    *_forms("ihfft", WIDE_FLOATS),
    SHIFT("fftshift", np.fft.fftshift),
    SHIFT("ifftshift", np.fft.ifftshift, same_kernel_as="fftshift"),
    FFT("fftfreq", _frequencies(np.fft.fftfreq), draw=_draw_frequencies),
    FFT("rfftfreq", _frequencies(np.fft.rfftfreq), draw=_draw_frequencies, same_kernel_as="fftfreq"),
    COSINE("dct", _cosine(scipy.fft.dct), draw=_draw_cosine),
    COSINE(
        "idct",
        _cosine(scipy.fft.idct),
        draw=_draw_cosine,
        recipes=(
            Recipe(
                "tensorflow.signal.idct",
                "It takes no length, and without `norm` it leaves the scaling to the caller, as scipy.fftpack does.",
                assume={"n": None},
                outputs="[out[0] if norm else out[0] / (2 * (x.shape[-1] - (type == 1)))]",
            ),
        ),
    ),
    COSINE("dctn", scipy.fft.dctn, draw=partial(_draw_grid, count=None), same_kernel_as="dct"),
    COSINE("idctn", scipy.fft.idctn, draw=partial(_draw_grid, count=None), same_kernel_as="idct"),
]
