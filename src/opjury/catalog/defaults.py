"""The common families (sets of defaults for records), and the functions that draw their arguments.

A record describes one operation (`operation.py`). A `Draw` (`drawing.py`) makes the decisions from which an input is
built.
"""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.operation import Family, Recipe
from opjury.oracles.dtypes import NUMBERS


def draw_unary(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(0, 3, empty=True))}


def draw_binary(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape))}


def broadcast_among(d: Draw, operands: dict[str, Slot]) -> dict[str, Any]:
    """Return the operands, of which `x` has the result's shape. Sometimes `x` trades shapes with the last instead, or
    each of the two is stretched along an axis."""
    x, (name, last) = operands["x"], list(operands.items())[-1]
    crossed = ((1, *x.shape[1:]), (*x.shape[:-1], 1)) if len(x.shape) > 1 else (last.shape, x.shape)
    own, other = d.choice(*[(x.shape, last.shape)] * 6, (last.shape, x.shape), crossed)
    return operands | {"x": x._replace(shape=own), name: last._replace(shape=other)}


def draw_mutual(d: Draw) -> dict[str, Any]:
    """Draw two operands, either of which may be broadcast."""
    return broadcast_among(d, draw_binary(d))


def draw_ternary(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    operands = {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape)), "z": d.tensor(d.broadcastable(shape))}
    return broadcast_among(d, operands)


def draw_along_axis(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "axis": d.axis(len(shape))}


def draw_reduction(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape), none=True), "keepdims": d.flag()}


IN_PLACE = Recipe(
    "*[!_]_ *.__i[!n]*__",
    "It writes into its first operand, which must have the result's shape.",
    when=lambda x, **others: x.shape == np.broadcast_shapes(x.shape, *map(np.shape, others.values())),
)
UNARY = Family("elementwise", draw=draw_unary, elementwise=True, dtypes=NUMBERS)
BINARY = UNARY.but(draw=draw_mutual, recipes=(IN_PLACE,))
REDUCTION = Family("reduction", draw=draw_reduction, dtypes=NUMBERS, neutral={"axis": None, "keepdims": False})
