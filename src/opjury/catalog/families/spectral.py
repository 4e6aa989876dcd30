"""Tapering windows, the inverse short-time Fourier transform and mel filters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from opjury.calls import DType
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step
from opjury.oracles.dtypes import COMPLEX, WIDE_FLOATS

SIGNAL = Family("fft", category="signal", dtypes=WIDE_FLOATS, accuracy="normwise", nonfinite="unspecified")


def _draw_window(d: Draw) -> dict[str, Any]:
    return {"length": d.choice(8, 5, 1, 2, 3, 17, 64, 255, 0), "periodic": d.flag(), "dtype": d.own_dtype()}


def _cosine_sum(offsets: np.ndarray, a: tuple[float, ...]) -> Any:
    return np.cos(np.outer(np.pi * offsets / offsets[-1], np.arange(len(a)))) @ a


def _centres(length: int, periodic: bool, **_: Any) -> tuple[float, ...]:
    """A symmetric window has its peak in the middle."""
    return (0.0, 1.5) if periodic and length > 1 else ()


def _window(name: str, taper: Callable[..., Any], same_kernel_as: str = "", **params: tuple[Any, ...]) -> Operation:
    """`taper` gets each point's offset from the middle of the symmetric window."""

    def reference(length: int, periodic: bool, dtype: DType, center: float | None = None, **shape: Any) -> Any:
        count = length + periodic
        middle = (count - 1) / 2 if center is None else center
        return taper(np.arange(count) - middle, **shape)[:length] if length > 1 else np.ones(length)

    def paddle_call(length: int, periodic: bool, dtype: DType, **shape: Any) -> Any:
        centre = [None] if name == "exponential" else []
        return arguments((name, *centre, *shape.values()), length, periodic, dtype.name)

    return SIGNAL(
        f"{name}_window",
        reference,
        draw=_draw_window,
        params=params,
        options={"center": _centres} if name == "exponential" else {},
        floor=1,
        robust=True,
        same_kernel_as=same_kernel_as,
        recipes=(
            Recipe(
                f"torch.signal.windows.{name}",
                "It asks whether the window is symmetric.",
                rename={"length": "M", "periodic": "sym"},
                convert={"periodic": lambda periodic, **_: not periodic},
            ),
            Recipe("paddle.audio.functional.get_window", "It takes the name with the parameters.", call=paddle_call),
        ),
    )


def _draw_istft(d: Draw) -> dict[str, Any]:
    n_fft = d.choice(4, 6, 2, 8, 3, 5, 9)

    def of_real_frames(x: np.ndarray) -> np.ndarray:
        self_conjugate = 2 * np.arange(n_fft // 2 + 1) % n_fft == 0
        return np.where(self_conjugate[:, None], x.real, x)

    return {
        "x": d.tensor((*d.choice((), (2,)), n_fft // 2 + 1, d.size(2, 6)), Domain(repair=of_real_frames)),
        "n_fft": n_fft,
        "hop_length": n_fft + 1 - d.integer(1, n_fft),
        "window": d.choice(None, d.tensor((n_fft,), between(0.25, 1, dtype="real"))),
        "center": d.flag(),
        "normalized": d.choice(False, False, True),
    }


def _istft(
    x: np.ndarray, n_fft: int, hop_length: int, window: Any, center: bool, normalized: bool, length: int | None = None
) -> Any:
    frames = scipy.fft.irfft(x.swapaxes(-1, -2), n_fft, norm="ortho" if normalized else None)
    window = np.ones(n_fft) if window is None else window.astype(frames.dtype)
    total = (x.shape[-1] - 1) * hop_length + n_fft
    signal, envelope = np.zeros((*x.shape[:-2], total), frames.dtype), np.zeros(total, frames.dtype)
    for i in range(x.shape[-1]):
        signal[..., i * hop_length : i * hop_length + n_fft] += frames[..., i, :] * window
        envelope[i * hop_length : i * hop_length + n_fft] += window**2
    margin = center * (n_fft // 2)
    return (signal / envelope)[..., margin : total - margin if length is None else margin + length]


def _signal_lengths(x: Any, n_fft: int, hop_length: int, center: bool, **_: Any) -> tuple[int, ...]:
    """A single sample, and all that the frames cover after the margin at the start."""
    return (x.shape[-1] - 1) * hop_length + n_fft - center * (n_fft // 2), 1


def _draw_mel(d: Draw) -> dict[str, Any]:
    return {
        "bands": d.size(1, 12),
        "bins": d.choice(17, 9, 33, 40),
        "rate": d.choice(8000, 16000, 22050),
        "low": d.choice(125.0, 0.0, 300.0),
        "high": d.choice(3800.0, 4000.0, 2500.0),
        "dtype": d.own_dtype(),
    }


def _mel_weights(bands: int, bins: int, rate: int, low: float, high: float, dtype: DType) -> Any:
    """Triangles that are straight on the mel scale. Its constant factor cancels."""
    if not bands:
        raise ValueError("there are no bands")
    edges, spacing = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, retstep=True)
    pitches = np.log1p(np.linspace(0, rate / 2, bins) / 700)
    return np.maximum(1 - np.abs(pitches[:, None] - edges[1:-1]) / spacing, 0)


_COSINE_SUM = "general_cosine_window"
OPERATIONS = [
    _window("cosine", lambda offsets: np.cos(np.pi * offsets / len(offsets))),
    _window("gaussian", lambda offsets, std: np.exp(-((offsets / std) ** 2) / 2), std=(1.5, 0.5, 20.0)),
    _window("exponential", lambda offsets, tau: np.exp(-np.abs(offsets) / tau), tau=(3.0, 0.5, 40.0)),
    _window("general_cosine", _cosine_sum, a=((0.5, 0.375, 0.125), (0.46, 0.23, 0.31), (1.0,), (1, 1.9, 1.3, 0.4))),
    _window(
        "general_hamming",
        lambda offsets, alpha: _cosine_sum(offsets, (alpha, 1 - alpha)),
        _COSINE_SUM,
        alpha=(0.75, 0.6, 1.0),
    ),
    _window("nuttall", lambda offsets: _cosine_sum(offsets, (0.3635819, 0.4891775, 0.1365995, 0.0106411)), _COSINE_SUM),
    SIGNAL(
        "istft",
        _istft,
        draw=_draw_istft,
        options={"length": _signal_lengths},
        dtypes=COMPLEX,
        recipes=(
            Recipe(
                "jax.scipy.signal.istft",
                "It follows SciPy, which scales by the window's sum and returns the times too.",
                assume={"normalized": False},
                call=lambda x, n_fft, hop_length, window, center, **_: arguments(
                    x, 1.0, "boxcar" if window is None else window, n_fft, n_fft - hop_length, boundary=center
                ),
                outputs="[out[1] / (n_fft if window is None else window.sum())]",
            ),
            Recipe(
                "keras.ops.istft",
                "It takes rows of real and imaginary parts, and weighs the ends as if frames overlapped there too.",
                assume={"normalized": False},
                call=lambda x, n_fft, hop_length, window, center, **_: arguments(
                    (x.swapaxes(-1, -2).real.copy(), x.swapaxes(-1, -2).imag.copy()),
                    n_fft,
                    hop_length,
                    n_fft,
                    window=window,
                    center=center,
                ),
                when=lambda n_fft, hop_length, **_: hop_length == n_fft,
            ),
        ),
    ),
    SIGNAL(
        "mel_weight_matrix",
        _mel_weights,
        draw=_draw_mel,
        # A pitch is up to this many bands from zero.
        floor=16,
        recipes=(
            Recipe(
                "tensorflow.signal.linear_to_mel_weight_matrix",
                "Its parameters have other names.",
                call=lambda **args: arguments(*args.values()),
            ),
            Recipe(
                "keras.layers.MelSpectrogram",
                "The layer builds the matrix in a method.",
                call=lambda **_: arguments(),
                then=lambda **args: [step("linear_to_mel_weight_matrix", *args.values())],
            ),
        ),
    ),
]
