"""Convolution of signals, framing, and the short-time Fourier transform."""

from typing import Any

import numpy as np
import scipy
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from opjury.catalog.drawing import Draw, between
from opjury.catalog.operation import Family, Recipe, arguments, different
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, WIDE_FLOATS

SIGNAL = Family("fft", category="signal", dtypes=WIDE_FLOATS)
_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "constant": "constant", "replicate": "edge", "circular": "wrap"}
_COLUMNS = "Along the last axis, its frames are columns."
_FRAMING = {"frame_length": "sequence_length", "hop_length": "frame_step sequence_stride"}


def _meets_no_padding(x: np.ndarray, y: np.ndarray, mode: str, **_: Any) -> bool:
    """Zero padding may be multiplied out or skipped, which shows only against NaN and infinity."""
    return mode == "valid" or bool(np.isfinite(x).all() and np.isfinite(y).all())


def _draw_lines(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 1)), "y": d.tensor((d.size(1, 9),))}


def _draw_planes(d: Draw) -> dict[str, Any]:
    kernel = (d.size(1, 4), d.size(1, 4))
    larger, smaller = d.tensor([n + d.integer(0, 4) for n in kernel]), d.tensor(kernel)
    return d.choice(*[{"x": larger, "y": smaller}] * 3, {"x": smaller, "y": larger})


# `scipy.signal` takes most of a second to import, so it is looked up only when one of these runs.
def _convolve(x: np.ndarray, y: np.ndarray, mode: str, axes: tuple[int] | None = None) -> Any:
    if not x.size or not y.size:
        raise ValueError("a signal has at least one sample")
    if axes is None:
        return scipy.signal.convolve(x, y, mode, method="direct")
    across = 1 - axes[0] % 2
    lines = zip(np.moveaxis(x, across, 0), np.moveaxis(y, across, 0), strict=True)
    return np.stack([_convolve(*pair, mode) for pair in lines], across)


def _single_axes(x: Any, y: Any, **_: Any) -> list[tuple[int]]:
    """Either axis can be convolved alone if the operands agree on the other."""
    return [(axis,) for axis, other in ((0, 1), (-1, 0)) if x.shape[other] == y.shape[other]]


def _correlate2d(x: np.ndarray, y: np.ndarray, mode: str) -> Any:
    if not x.size or not y.size:
        raise ValueError("a signal has at least one sample")
    return scipy.signal.correlate2d(x, y, mode)


def _frames(
    x: np.ndarray, frame_length: int, hop_length: int, axis: int = -1, pad_end: bool = False, pad_value: int = 0
) -> np.ndarray:
    """The axis is replaced by two, of the frames and of their samples. With `pad_end` a frame starts at every hop."""
    if frame_length < 1:
        raise ValueError("a frame has at least one sample")
    x = np.moveaxis(x, axis, -1)
    if pad_end:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, frame_length - 1)], constant_values=pad_value)
    frames = sliding_window_view(x, frame_length, -1)[..., ::hop_length, :]
    return frames if axis else np.moveaxis(frames, (-2, -1), (0, 1))


def _draw_frames(d: Draw) -> dict[str, Any]:
    length = d.size(1, 8)
    shape = (*d.choice((), (2,), (2, 3)), length + d.size(0, 20))
    hop_length, axis = d.integer(1, 9), d.choice(-1, -1, 0)
    return {
        "x": d.tensor(shape if axis else shape[::-1]),
        "frame_length": length,
        "hop_length": hop_length,
        "axis": axis,
    }


def _draw_overlap_add(d: Draw) -> dict[str, Any]:
    batch, frames = d.choice((), (2,), (2, 3)), (d.size(), d.size())
    hop_length, axis = d.integer(1, 7), d.choice(-1, -1, 0)
    return {"x": d.tensor((*batch, *frames) if axis else (*frames, *batch)), "hop_length": hop_length, "axis": axis}


def _overlap_add(x: np.ndarray, hop_length: int, axis: int) -> np.ndarray:
    x = x if axis else np.moveaxis(x, (0, 1), (-2, -1))
    *leading, count, length = x.shape
    if not count or not length:
        raise ValueError("there are no samples to add")
    signal = np.zeros((*leading, (count - 1) * hop_length + length), x.dtype)
    for i in range(count):
        signal[..., i * hop_length : i * hop_length + length] += x[..., i, :]
    return np.moveaxis(signal, -1, axis)


def _draw_stft(d: Draw) -> dict[str, Any]:
    n_fft = d.size(2, 9)
    win_length = d.choice(None, None, n_fft - 1, (n_fft + 1) // 2)
    return {
        "x": d.tensor((*d.choice((), (2,)), n_fft + d.size(0, 20))),
        "n_fft": n_fft,
        "hop_length": d.integer(1, n_fft),
        "win_length": win_length,
        "window": d.choice(None, d.tensor((win_length or n_fft,))),
        "center": d.flag(),
        "normalized": d.choice(False, False, True),
    }


def _stft(x: np.ndarray, n_fft: int, hop_length: int, win_length: int | None, window: Any, **args: Any) -> Any:
    """A short window lies in the middle of its frame."""
    if args["center"]:
        mode = _PAD_MODES[args.get("pad_mode", "reflect")]
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], mode)
    spare = n_fft - (win_length or n_fft)
    window = np.pad(np.ones(n_fft - spare) if window is None else window, (spare // 2, spare - spare // 2))
    frames = _frames(x, n_fft, hop_length, pad_end=args.get("pad_end", False)) * window
    transform = scipy.fft.rfft if args.get("onesided", True) else scipy.fft.fft
    return transform(frames, norm="ortho" if args["normalized"] else None).swapaxes(-1, -2)


def _draw_trend(d: Draw) -> dict[str, Any]:
    shape = d.shape(min_size=2)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape))}


def _detrend(x: np.ndarray, axis: int, type: str, bp: Any = 0) -> Any:
    return scipy.signal.detrend(x.astype("float64"), axis, type, bp)


def _breakpoints(x: Any, axis: int, type: str) -> list[tuple[int]]:
    return [(2,)] if type == "linear" and x.shape[axis] > 3 else []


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
        recipes=(
            Recipe(
                "jax.scipy.signal.correlate",
                "It takes any number of axes, and centres an even kernel differently.",
                when=lambda y, mode, **_: mode != "same" or all(n % 2 for n in y.shape),
            ),
        ),
    ),
    CONVOLUTION(
        "fftconvolve",
        _convolve,
        draw=_draw_planes,
        dtypes=(*WIDE_FLOATS, *COMPLEX),
        accuracy="normwise",
        nonfinite="unspecified",
        options={"axes": _single_axes},
        recipes=(Recipe("jax.scipy.signal.convolve", "`method` chooses the algorithm.", fixed={"method": "fft"}),),
    ),
    SIGNAL(
        "frame extract_sequences",
        _frames,
        draw=_draw_frames,
        dtypes=(*WIDE_FLOATS, "float16", "int32", "int64"),
        accuracy="exact",
        nonfinite="specified",
        spellings=_FRAMING,
        neutral={"axis": -1},
        options={"pad_end": (True,), "pad_value": (3,)},
        recipes=(Recipe("paddle.signal.frame", _COLUMNS, outputs="[out[0].swapaxes(-1, -2) if axis else out[0]]"),),
    ),
    SIGNAL(
        "overlap_add overlap_and_add",
        _overlap_add,
        _overlap_add,
        draw=_draw_overlap_add,
        spellings=_FRAMING,
        neutral={"axis": -1},
        recipes=(
            Recipe(
                "paddle.* tensorflow.*",
                "It documents that frames leave no gaps.",
                when=lambda x, hop_length, axis: hop_length <= x.shape[-1 if axis else 1],
            ),
            Recipe(
                "paddle.signal.overlap_add",
                _COLUMNS,
                convert={"x": lambda x, axis, **_: x.swapaxes(-1, -2).copy() if axis else x},
            ),
        ),
    ),
    SIGNAL(
        "stft",
        _stft,
        draw=_draw_stft,
        accuracy="normwise",
        nonfinite="unspecified",
        options={
            "pad_mode": lambda center, **_: ("constant", "replicate", "circular") if center else (),
            "onesided": (False,),
            "pad_end": (True,),
        },
        recipes=(
            Recipe(
                "paddle.*", "It pads in two ways only.", when=lambda pad_mode="constant", **_: pad_mode == "constant"
            ),
            Recipe("mindspore.*", "It has other names for the ways of padding.", assume={"pad_mode": "reflect"}),
            different("jax.scipy.signal.stft", "It follows SciPy, which scales by the window's sum."),
            Recipe("torch.* mindspore.*", "It can also return real pairs.", fixed={"return_complex": True}),
            Recipe(
                "tensorflow.signal.stft",
                "Its frames are rows, it does not centre them, and it takes its window as a function.",
                assume={"window": None, "win_length": None, "center": False, "normalized": False},
                call=lambda x, n_fft, hop_length, **_: arguments(x, n_fft, hop_length, n_fft, window_fn=None),
                outputs="[out[0].swapaxes(-1, -2)]",
            ),
            Recipe(
                "keras.ops.stft",
                "Its frames are rows, and it returns real and imaginary parts. Only a window shortens its frames.",
                assume={"normalized": False},
                call=lambda x, n_fft, hop_length, win_length, window, center, **_: arguments(
                    x, win_length or n_fft, hop_length, n_fft, window=window, center=center
                ),
                when=lambda win_length, window, **_: win_length is None or window is not None,
                outputs="[(out[0] + 1j * out[1]).swapaxes(-1, -2)]",
            ),
        ),
    ),
    SIGNAL(
        "detrend",
        _detrend,
        draw=_draw_trend,
        domain=between(-4, 4),
        params={"type": ("linear", "constant")},
        options={"bp": _breakpoints},
        accuracy="normwise",
        floor=16,  # the trend cancels most of the signal
    ),
]
