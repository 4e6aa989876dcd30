"""Inputs, recipes and conventions for the operations that reduce, scan or sort along axes.

A `Draw` (`drawing.py`), `d`, makes the decisions from which an input is built. They are replayed by position, so their
order matters.

`Recipe(apis, reason, ...)` (`operation.py`) says how to call the APIs named in `apis`: `convert` rewrites an argument,
`call` builds all of them, and `when` selects the inputs that the API gets.

A convention is a `Rule(name, reason, source, covers)` (`oracles/rules.py`): on the output elements that it `covers`,
the answers that it `allows` are right too. With no `allows`, any covered answer is right, so `covers` must test the
answer itself. Both return a mask of output elements, or one bool for all. Their `e` is the `Evidence`: `e.actual` is
the library's answer, `e.expected` the reference's, `e.args` the arguments and `e.dtype` the input's dtype.
`e.precision` has the largest (`max`) and smallest (`tiny`) normal number, or is None if nothing is floating.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.drawing import MASK, Draw, Slot
from opjury.catalog.operation import Recipe, arguments
from opjury.oracles.accuracy import apply
from opjury.oracles.overflow import follows_from_factor
from opjury.oracles.rules import Evidence, Rule

# Long enough that a sum of ones stalls if it is kept in half precision (2048 + 1 is 2048 in float16, and 256 + 1 is 256
# in bfloat16), and that kernels start to work in blocks.
_LONG_AXES = (2500, 4099)
_PAST_FLOAT16 = 70_001  # a count that is itself infinite in float16


def maybe_long(d: Draw, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape, or rarely one whose first or last axis is long."""
    where, length = d.integer(0, 15), d.choice(*_LONG_AXES)
    if d.is_longest():  # never true by chance: `generate/fixed_cases.py` asks for this input, in half precision
        return (*[1] * (len(shape) - 1), _PAST_FLOAT16)
    short = tuple(min(size, 2) for size in shape[1:])
    # Of the 16 values of `where`, one makes the last axis long, and one the first.
    return {14: (*short, length), 15: (length, *short)}.get(where, shape)


def draw_axes(d: Draw, *, long: bool = False) -> dict[str, Any]:
    """Draw a reduction over one axis, over all, or sometimes over two, in any order and counted from either end."""
    shape = d.shape(empty=True)
    axis, keepdims = d.axis(len(shape), none=True), d.flag()
    pair = d.choice(*[None] * 9, (0, len(shape) - 1), (-1, 0), (-2, -1))
    if pair and len(shape) > 1:
        axis = pair
    return {"x": d.tensor(maybe_long(d, shape) if long else shape), "axis": axis, "keepdims": keepdims}


def draw_long_axes(d: Draw) -> dict[str, Any]:
    return draw_axes(d, long=True)


def masks(x: Slot, **_: Any) -> list[Slot]:
    """List the values of the option `where`: a mask of the operand's shape, and one that broadcasts to it."""
    return [Slot(shape, MASK) for shape in dict.fromkeys((x.shape, x.shape[-1:]))]


def one_axis_at_most(apis: str) -> Recipe:
    return Recipe(apis, "It reduces one axis or all.", when=lambda axis, **_: not isinstance(axis, tuple))


def listed_axes(x: np.ndarray, axis: Any, **_: Any) -> tuple[int, ...]:
    """Return `axis`, which may be None, a number or several, as a tuple of non-negative axes."""
    return tuple(range(x.ndim)) if axis is None else tuple(int(each) % x.ndim for each in np.atleast_1d(axis))


def wants_listed_axes(apis: str) -> Recipe:
    return Recipe(apis, "It takes a list of non-negative axes.", convert={"axis": listed_axes})


def overloaded_for_all_axes(apis: str) -> Recipe:
    return Recipe(
        apis,
        "One overload reduces everything, and another reduces one axis.",
        call=lambda x, axis, keepdims: arguments(x) if axis is None else arguments(x, axis, keepdims),
        when=lambda axis, keepdims, **_: isinstance(axis, int) or (axis is None and not keepdims),
    )


def slices_without_nan(x: np.ndarray, axis: Any, keepdims: bool = True, **_: Any) -> Any:
    """Find the slices with no NaN. NaN has no place in an order, and the array API standard leaves it open."""
    return ~np.isnan(x).any(axis, keepdims=keepdims)


def values_and_indexed(axis: str = "axis") -> str:
    """Return a `witness` for an operation that gives values and indices, as `sort` does.

    A witness (`oracles/accuracy.py`) is an expression in the outputs `out` and the arguments, which is compared with
    the reference in place of outputs that are not unique. Sorting [5, 5] may give the indices [0, 1] or [1, 0], so this
    one gives the values and what the indices point at.
    """
    return f"[out[0], np.take_along_axis(x, out[1], {axis}) if len(out) > 1 else out[0]]"


def partial_products(product: Callable[..., Any]) -> Rule:
    """Make the `Rule` that a product of some factors may overflow or underflow, in the order that a library takes them:
    in float32, 1e30 * 1e30 * 1e-30 is infinite from the left. `product` is the operation's reference."""

    def covers(e: Evidence) -> Any:
        if e.precision is None:
            return False
        size = np.abs(e.args["x"])
        size = np.where(np.isfinite(size) & (size != 0), size, 1)
        # The extremes that a partial product can reach: that of all factors above 1, and that of all below 1.
        largest, least = (apply(product, {**e.args, "x": side(size, 1)}) for side in (np.maximum, np.minimum))
        return (largest > e.precision.max / 2) | (least < e.precision.tiny * 2)

    return Rule(
        "partial-product-range",
        "The product of some of these factors overflows or underflows, so the result depends on their order.",
        "PyTorch's note on numerical accuracy, under 'Extremal values'",
        covers,
        # A factor that is NaN makes the product NaN in any order.
        allows=lambda e: follows_from_factor(e) & ~(np.isnan(e.expected) & e.touches(np.isnan)),
    )


HALF_PARTIAL_SUMS = Rule(
    "float16-partial-sums",
    "A partial sum of these float16 values can overflow on the way to a result that fits, as it does in NumPy.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    lambda e: (
        (e.dtype == "float16")
        & ~np.isfinite(e.actual)
        & np.isfinite(e.expected)
        # The magnitudes add up to more than about a quarter of float16's largest number.
        & (np.nansum(np.abs(e.args["x"])) > 2**14)
    ),
)
