"""Inputs and conventions that the records of elementwise and special functions share.

A record describes one operation (`operation.py`). A convention is a `Rule` (`oracles/rules.py`): on the output elements
that it `covers`, the answers that it `allows` are right too. With `reads` instead, the reference's answers to the
inputs that it lists are right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.defaults import draw_mutual, draw_unary
from opjury.catalog.drawing import Draw
from opjury.oracles.accuracy import Inputs
from opjury.oracles.dtypes import INEXACT, INTEGERS, Precision
from opjury.oracles.overflow import follows_from_range, has_extremes
from opjury.oracles.rules import Evidence, Rule


def draw_unary_with_width(d: Draw) -> dict[str, Any]:
    """Draw one operand, and pass its dtype as `width`. That is for the reference alone, which gets the values in a
    higher precision and could not tell the dtype otherwise."""
    return {**draw_unary(d), "width": d.dtype}


def draw_binary_with_width(d: Draw) -> dict[str, Any]:
    return {**draw_mutual(d), "width": d.dtype}


def for_floats(covers: Callable[[Evidence, Precision], Any]) -> Callable[[Evidence], Any]:
    """Adapt a rule's test that also takes the working precision. It covers nothing where there is none."""
    return lambda e: e.precision is not None and covers(e, e.precision)


def _term_limit(precision: Precision) -> float:
    """Return the size above which an operand may overflow: there is room for a square times a moderate factor."""
    return precision.max**0.4


def _as_result_dtype(e: Evidence) -> list[Inputs]:
    """List the input with its integers converted to the result's dtype, if that is floating or complex."""
    if e.dtype not in INTEGERS or e.result_dtype not in INEXACT:
        return []
    inputs = e.expectation.inputs
    return [inputs._replace(args=inputs.mapped(lambda x: x.astype(e.result_dtype)), dtype=e.result_dtype)]


EXTREME_TERMS = Rule(
    "extreme-terms",
    "The documented formula has several steps, and one may overflow or underflow on very large or small operands.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    for_floats(lambda e, precision: has_extremes(e, _term_limit(precision))),
    allows=for_floats(lambda e, precision: follows_from_range(e, _term_limit(precision))),
)
INTEGER_AS_FLOAT = Rule(
    "integer-as-float",
    "Integers are first converted to the result's dtype, which rounds large ones and so loses their phase and parity.",
    "each library's rules of type promotion",
    for_floats(lambda e, precision: e.dtype in INTEGERS and e.touches(lambda x: np.abs(x) > 2 / precision.eps)),
    reads=_as_result_dtype,
)
