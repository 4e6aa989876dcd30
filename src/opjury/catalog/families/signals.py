"""Convolution of signals, framing, and the short-time Fourier transform."""

from typing import Any

import numpy as np
import scipy
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Family, Recipe, arguments, different
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, WIDE_FLOATS

SIGNAL = Family("fft", category="signal", dtypes=WIDE_FLOATS)
_FRAMING = {"frame_length": "sequence_length", "hop_length": "frame_step sequence_stride"}


def _meets_no_padding(x: np.ndarray, y: np.ndarray, mode: str) -> bool:
    """Zero padding may be multiplied out or skipped, which shows only against NaN and infinity."""
    return mode == "valid" or bool(np.isfinite(x).all() and np.isfinite(y).all())


def _draw_lines(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 1)), "y": d.tensor((d.size(1, 9),))}


def _draw_planes(d: Draw) -> dict[str, Any]:
    kernel = (d.size(1, 4), d.size(1, 4))
    return {"x": d.tensor([n + d.integer(0, 4) for n in kernel]), "y": d.tensor(kernel)}


# `scipy.signal` takes most of a second to import, so it is looked up only when one of these runs.
def _convolve(x: np.ndarray, y: np.ndarray, mode: str) -> Any:
    return scipy.signal.convolve(x, y, mode, method="direct")


def _correlate2d(x: np.ndarray, y: np.ndarray, mode: str) -> Any:
    return scipy.signal.correlate2d(x, y, mode)


def _frames(x: np.ndarray, frame_length: int, hop_length: int) -> np.ndarray:
    return sliding_window_view(x, frame_length, -1)[..., ::hop_length, :]


def _draw_frames(d: Draw) -> dict[str, Any]:
    length = d.size(1, 8)
    shape = (*d.choice((), (2,)), length + d.size(0, 20))
    return {"x": d.tensor(shape), "frame_length": length, "hop_length": d.integer(1, 9)}


def _draw_overlap_add(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((*d.choice((), (2,)), d.size(), d.size())), "hop_length": d.integer(1, 7)}


def _overlap_add(x: np.ndarray, hop_length: int) -> np.ndarray:
    *leading, count, length = x.shape
    signal = np.zeros((*leading, (count - 1) * hop_length + length), x.dtype)
    for i in range(count):
        signal[..., i * hop_length : i * hop_length + length] += x[..., i, :]
    return signal


def _draw_stft(d: Draw) -> dict[str, Any]:
    n_fft = d.size(2, 9)
    return {
        "x": d.tensor((*d.choice((), (2,)), n_fft + d.size(0, 20))),
        "n_fft": n_fft,
        "hop_length": d.integer(1, n_fft),
        "window": d.choice(None, d.tensor((n_fft,))),
        "center": d.flag(),
        "normalized": d.choice(False, False, True),
    }


def _stft(x: np.ndarray, n_fft: int, hop_length: int, window: Any, center: bool, normalized: bool) -> Any:
    if center:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], "reflect")
    frames = _frames(x, n_fft, hop_length) * (1 if window is None else window)
    return scipy.fft.rfft(frames, norm="ortho" if normalized else None).mT


CONVOLUTION = SIGNAL.but(dtypes=INEXACT, params={"mode": ("full", "valid", "same")}, defined=_meets_no_padding)
LINES = CONVOLUTION.but(
    draw=_draw_lines,
    recipes=(different("jax.scipy.signal.*", "It follows SciPy, whose `same` mode differs from NumPy's."),),
)

OPERATIONS = [
    LINES("convolve", np.convolve, np.convolve),
    LINES(
        "correlate",
        np.correlate,
        recipes=(Recipe("keras.ops.correlate", "It is documented to discard imaginary parts.", dtypes=FLOATS),),
    ),
    CONVOLUTION(
        "convolve2d",
        _convolve,
        draw=_draw_planes,
        recipes=(Recipe("jax.scipy.signal.convolve", "It takes any number of axes."),),
    ),
    CONVOLUTION(
        "correlate2d",
        _correlate2d,
        draw=_draw_planes,
    ),
    CONVOLUTION(
        "fftconvolve",
        _convolve,
        draw=_draw_planes,
        dtypes=(*WIDE_FLOATS, *COMPLEX),
        accuracy="normwise",
        nonfinite="unspecified",
    ),
    SIGNAL(
        "frame extract_sequences",
        _frames,
        draw=_draw_frames,
        dtypes=(*WIDE_FLOATS, "float16", "int32", "int64"),
        accuracy="exact",
        nonfinite="specified",
        spellings=_FRAMING,
        recipes=(Recipe("paddle.signal.frame", "Its frames are columns.", outputs="[out[0].mT]"),),
    ),
    SIGNAL(
        "overlap_add overlap_and_add",
        _overlap_add,
        _overlap_add,
        draw=_draw_overlap_add,
        spellings=_FRAMING,
        recipes=(
            Recipe("paddle.signal.overlap_add", "Its frames are columns.", convert={"x": lambda x, **_: x.mT.copy()}),
        ),
    ),
    SIGNAL(
        "stft",
        _stft,
        draw=_draw_stft,
        accuracy="normwise",
        nonfinite="unspecified",
        recipes=(
            different("jax.scipy.signal.stft", "It follows SciPy, which scales by the window's sum."),
            Recipe("torch.* mindspore.*", "It can also return real pairs.", fixed={"return_complex": True}),
            Recipe(
                "tensorflow.signal.stft",
                "Its frames are rows, it does not centre them, and it takes its window as a function.",
                assume={"window": None, "center": False, "normalized": False},
                call=lambda x, n_fft, hop_length, **_: arguments(x, n_fft, hop_length, n_fft, window_fn=None),
                outputs="[out[0].mT]",
            ),
            Recipe(
                "keras.ops.stft",
                "Its frames are rows, and it returns real and imaginary parts.",
                assume={"normalized": False},
                call=lambda x, n_fft, hop_length, window, center, **_: arguments(
                    x, n_fft, hop_length, n_fft, window=window, center=center
                ),
                outputs="[(out[0] + 1j * out[1]).mT]",
            ),
        ),
    ),
]
