"""What the records of elementwise and special functions share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.defaults import draw_binary, draw_unary
from opjury.catalog.drawing import Draw
from opjury.oracles.dtypes import INTEGERS, Precision
from opjury.oracles.rules import Evidence, Rule


def draw_unary_with_width(d: Draw) -> dict[str, Any]:
    """References get widened values, so one that depends on the dtype is told it. No API gets `width`."""
    return {**draw_unary(d), "width": d.dtype}


def draw_binary_with_width(d: Draw) -> dict[str, Any]:
    return {**draw_binary(d), "width": d.dtype}


def for_floats(covers: Callable[[Evidence, Precision], Any]) -> Callable[[Evidence], Any]:
    """A rule's test that also takes the working precision, and covers nothing where there is none."""
    return lambda e: e.precision is not None and covers(e, e.precision)


def _extreme(e: Evidence, precision: Precision) -> Any:
    limit = precision.max**0.4
    return e.touches(lambda x: np.isfinite(x) & (x != 0) & ((np.abs(x) > limit) | (np.abs(x) < 1 / limit)))


EXTREME_TERMS = Rule(
    "extreme-terms",
    "The documented formula has several steps, and one may overflow or underflow on very large or small operands.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    for_floats(_extreme),
)
INTEGER_AS_FLOAT = Rule(
    "integer-as-float",
    "Integers are first converted to the result's dtype, which rounds large ones and so loses their phase and parity.",
    "each library's rules of type promotion",
    for_floats(lambda e, precision: e.dtype in INTEGERS and e.touches(lambda x: np.abs(x) > 2 / precision.eps)),
)
