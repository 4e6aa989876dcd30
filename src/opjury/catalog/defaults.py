"""The common families (sets of defaults for records), and the functions that draw their arguments.

A record describes one operation (`operation.py`). A `Draw` (`drawing.py`) makes the decisions from which an input is
built.
"""

from typing import Any

from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Family
from opjury.oracles.dtypes import NUMBERS


def draw_unary(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(0, 3, empty=True))}


def draw_binary(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape))}


def draw_ternary(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape)), "z": d.tensor(d.broadcastable(shape))}


def draw_along_axis(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "axis": d.axis(len(shape))}


def draw_reduction(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape), none=True), "keepdims": d.flag()}


UNARY = Family("elementwise", draw=draw_unary, elementwise=True, dtypes=NUMBERS)
BINARY = UNARY.but(draw=draw_binary)
REDUCTION = Family("reduction", draw=draw_reduction, dtypes=NUMBERS, neutral={"axis": None, "keepdims": False})
