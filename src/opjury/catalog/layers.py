"""What the records of neural-network layers and losses share: windows, layouts and documented epsilons.

A record describes one operation, and a `Recipe` says how to call an API for it (both in `operation.py`). A `Draw`
(`drawing.py`) makes the decisions from which an input is built. Tensors here have the axes batch, channel, and then the
spatial ones, whatever a library wants. `padding` is a width for both ends of each axis, or "same". A function that
takes `**_` is called with all of an input's arguments by keyword.

A convention is a `Rule` (`oracles/rules.py`), which makes another answer than the reference's right. Its `covers`
selects output elements, and its `allows` says which answers are right there; without `allows`, all that it covers is
right. Both get an `Evidence`, `e`, with the input's `args`, the reference's `expected` and the API's `actual`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot
from opjury.catalog.operation import Recipe
from opjury.oracles.accuracy import apply
from opjury.oracles.dtypes import precision
from opjury.oracles.overflow import follows_from_range
from opjury.oracles.rules import Evidence, Rule

Sizes = tuple[int, ...]
Padding = Sizes | str

# For a recipe's `outputs`: it moves the channels of an API's first output from the last axis back to axis 1.
CHANNELS_FIRST = "[np.moveaxis(out[0], -1, 1)]"
# The option of layers that apply an activation to their result.
ACTIVATIONS = {"activation": ("relu",)}


def no_double(apis: str, reason: str = "It is not documented for float64.") -> Recipe:
    """Make the recipe that keeps float64 inputs from these APIs.

    A layer class normally inherits the recipes of the library's function for the same operation, but loses them once
    any recipe gives its exact name (`matching/binding.py`). To keep them, match the class with a wildcard in `apis`.
    """
    return Recipe(apis, reason, dtypes=("float32", "float16", "bfloat16"))


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def log_softmax(x: np.ndarray, axis: int = 1) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def channels_last(x: np.ndarray, **_: Any) -> np.ndarray:
    return np.moveaxis(x, 1, -1)


def optional(d: Draw, shape: Sizes, domain: Domain | None = None) -> Slot | None:
    """Draw a tensor that may be absent, such as a bias."""
    return d.tensor(shape, domain) if d.flag() else None


def per_channel(values: np.ndarray, rank: int) -> np.ndarray:
    """Reshape a vector to broadcast along axis 1 of a tensor of this rank."""
    return values.reshape(-1, *[1] * (rank - 2))


def spans(kernel_size: Sizes, dilation: Sizes) -> Sizes:
    """Return the length that a dilated kernel reaches across, on each axis."""
    return tuple((size - 1) * gap + 1 for size, gap in zip(kernel_size, dilation, strict=True))


def draw_steps(d: Draw, rank: int, most: int) -> Sizes:
    """Draw strides or dilations. They are often all 1, because many APIs take only that for one of the two, and often
    equal, because some take only that."""
    kind, steps = d.choice("ones", "varied", "equal"), tuple(d.integer(1, most) for _ in range(rank))
    return steps if kind == "varied" else (1 if kind == "ones" else max(2, *steps),) * rank


def draw_kernel(d: Draw, rank: int) -> Sizes:
    """Draw a kernel's size on each spatial axis: 1 to 5, or 1 to 3 for a volume."""
    # The first option is the default. It alternates between 3 and 2, so the default kernel is not square.
    return tuple(
        d.choice(*((2, 3, 1) if axis % 2 else (3, 2, 1)), *((4, 5) if rank < 3 else ())) for axis in range(rank)
    )


def draw_lengths(d: Draw, least: Sizes) -> Sizes:
    """Draw spatial lengths of at least `least`, the lengths that hold one window."""
    # An axis gains up to 17 cells if it is the only spatial one, up to 6 if there are two, and up to 2 if three.
    return tuple(length + d.size(0, (17, 6, 2)[len(least) - 1]) for length in least)


def draw_padding(d: Draw, most: Sizes, *, same: bool = True) -> Padding:
    kind = d.choice("none", "explicit", "same" if same else "explicit")
    widths = tuple(d.integer(0, width) for width in most)
    return "same" if kind == "same" else widths if kind == "explicit" else (0,) * len(most)


def draw_shortened(d: Draw, lengths: Sizes, span: Sizes, padding: Padding) -> Sizes:
    """Sometimes cut the lengths to the least that hold a window with the padding, so that the kernel exceeds them."""
    if not d.choice(False, False, False, True):
        return lengths
    if isinstance(padding, str):
        return tuple(max(1, size // 2) for size in span)
    return tuple(max(1, size - 2 * width) for size, width in zip(span, padding, strict=True))


def activated(x: np.ndarray, activation: str | None) -> np.ndarray:
    """Apply a layer's own `activation`, which is one of `ACTIVATIONS` or None."""
    return np.maximum(x, 0) if activation else x


def is_named(padding: Padding, **_: Any) -> bool:
    """Say whether the padding is one of those called VALID and SAME."""
    return padding == "same" or not any(padding)


def is_explicit(padding: Padding, **_: Any) -> bool:
    return padding != "same"


def padding_name(padding: Padding, **_: Any) -> str:
    return "SAME" if padding == "same" else "VALID"


def same_at_unit_stride(padding: Padding, stride: Sizes, **_: Any) -> bool:
    """Say whether an input suits an API that takes "same" padding only with strides of 1."""
    return padding != "same" or max(stride) == 1


def transposed_lengths(
    x: np.ndarray, weight: np.ndarray, stride: Sizes, padding: Sizes, output_padding: Sizes, dilation: Sizes, **_: Any
) -> Sizes:
    """Return the spatial lengths of a transposed convolution's output."""
    axes = zip(x.shape[2:], stride, spans(weight.shape[2:], dilation), padding, output_padding, strict=True)
    return tuple((length - 1) * step + span - 2 * width + extra for length, step, span, width, extra in axes)


def filter_last(weight: np.ndarray) -> np.ndarray:
    """Reorder a weight's axes from (output, input, *spatial) to (*spatial, input, output)."""
    return np.moveaxis(weight, (0, 1), (-1, -2))


def by_channel(weight: np.ndarray, groups: int) -> np.ndarray:
    """Reshape a depthwise weight to the axes multiplier, input channel, height and width."""
    return weight.reshape(groups, -1, *weight.shape[2:]).swapaxes(0, 1)


def pad_widths(lengths: Sizes, span: Sizes, stride: Sizes, padding: Padding) -> list[tuple[int, int]]:
    """Return the padding before and after each axis. "same" pads for ceil(length / stride) windows, and if the total is
    odd, the extra cell goes at the end."""
    if not isinstance(padding, str):
        return [(width, width) for width in padding]
    totals = [max((n - 1) // step * step + size - n, 0) for n, size, step in zip(lengths, span, stride, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def padded(x: np.ndarray, widths: list[tuple[int, int]], value: float = 0) -> np.ndarray:
    return np.pad(x, [(0, 0), (0, 0), *widths], constant_values=value)


def windows(x: np.ndarray, kernel_size: Sizes, stride: Sizes, dilation: Sizes) -> np.ndarray:
    """Return the sliding windows, by batch, channel, position along each spatial axis, and flattened cell."""
    view: Any = np.lib.stride_tricks.sliding_window_view(x, spans(kernel_size, dilation), tuple(range(2, x.ndim)))
    view = view[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    return np.asarray(view.reshape(*view.shape[: x.ndim], math.prod(kernel_size)))


def cells(kernel_size: Sizes, counts: Sizes, stride: Sizes, dilation: Sizes) -> Iterator[tuple[Any, ...]]:
    """Yield, for each cell of a kernel, the index of the places that it covers in `counts` windows."""
    for cell in np.ndindex(kernel_size):
        axes = zip(cell, counts, stride, dilation, strict=True)
        yield (..., *(slice(at * gap, at * gap + (count - 1) * step + 1, step) for at, count, step, gap in axes))


def guarded(name: str, reason: str, source: str, apis: str, formula: Callable[..., Any]) -> Rule:
    """Make the `Rule` for APIs that clamp a value or add an epsilon on purpose, which is called a guard here.

    `formula` is the reference with that guard put in. Where the guard shifts the result, a finite answer is right if it
    is within twice that shift of the reference. `covers` tests the answer itself, so the rule needs no `allows`.
    """

    def covers(e: Evidence) -> Any:
        with_guard = apply(formula, e.args)
        shift = np.abs(with_guard - e.expected)
        # Where the reference is infinite, so is the shift, and twice the shift would let any answer pass. There the
        # answer may differ from the guarded value by at most that value's own size.
        near = np.where(
            np.isinf(shift),
            np.abs(e.actual - with_guard) <= np.abs(with_guard),
            np.abs(e.actual - e.expected) <= 2 * shift,
        )
        return np.isfinite(e.actual) & (shift > 0) & near

    return Rule(name, reason, source, covers, apis)


def _power(e: Evidence) -> float:
    """Return the highest power in the formula: a square, or the order of its norm if that is higher."""
    return max(2, e.args.get("p", 2), e.args.get("norm_type", 2))


def _follows_from_half_range(e: Evidence) -> Any:
    """Find the elements of the answer that an overflow or underflow of a power in float16 explains."""
    # The limit is the operand size at which `_powers_leave_half` starts to expect an overflow.
    return follows_from_range(e, (precision("float16").max / 8) ** (1 / _power(e)))


def _powers_leave_half(e: Evidence) -> Any:
    """Say whether a power of the operands may overflow float16, or be subnormal in it."""
    if e.dtype != "float16":
        return False
    half, power = precision("float16"), _power(e)
    # `touches` finds the outputs that depend on such an operand element. The factor of 8 leaves room for a difference
    # of two operands, or a short sum.
    large = e.touches(lambda x: np.isfinite(x) & (8 * np.abs(x) ** power > half.max))
    # A norm loses its digits when even the largest power under the root is subnormal. For Lp pooling, which has a
    # `norm_type`, each window's result stands in for its largest element.
    peaks = [e.expected] if "norm_type" in e.args else [np.abs(x).max(e.args.get("axis", -1)) for x in e.operands]
    return large or any(((peak != 0) & (peak**power < half.tiny)).any() for peak in peaks)


HALF_PRODUCTS = Rule(
    "half-products",
    "A product or power in the documented formula does not fit float16, although the result may.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    _powers_leave_half,
    allows=_follows_from_half_range,
)


def _statistics_leave_half(e: Evidence) -> Any:
    """Find what `_powers_leave_half` does, less the NaNs, infinities and zeros that float32 sums would have avoided."""
    half = precision("float16")
    # The outputs whose operand elements are all at most 1/32 of float16's largest number (about 2047), and not NaN.
    # Past that size the norm itself may not fit float16, however it was summed.
    moderate = ~e.touches(lambda x: ~(np.abs(x) <= half.max / 32))
    ordinary = np.isfinite(e.expected) & (np.abs(e.expected) >= half.tiny)
    # `collapsed` is where the answer is NaN, infinite or zero. That is not excused where the operands are moderate and
    # the right result is a normal float16 number.
    return _powers_leave_half(e) & ~(moderate & ordinary & e.collapsed)


HALF_STATISTICS = Rule(
    "half-statistics",
    "A power in the documented formula leaves float16's range. That does not excuse a NaN, an infinity or a zero "
    "where input and result are ordinary numbers, because sums of powers are normally kept in float32.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    _statistics_leave_half,
    allows=_follows_from_half_range,
)
