"""Stand-in records for names that the catalog lacks. They say only what kind of input a function may take.

A record describes one operation, and a `Family` holds defaults for records (`operation.py`). These records have no
reference, so a result can only be compared with another library's.
"""

from functools import cache
from typing import Any

from opjury.catalog.defaults import draw_along_axis, draw_binary, draw_reduction, draw_unary
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Operation
from opjury.oracles.dtypes import COMMON_INTEGERS, REAL

MARK = "@"  # between a name and its family


def _draw_square(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(),) * 2)}


# Nothing is known of such a function, not even that it works element by element.
_UNKNOWN = Family("generic", dtypes=REAL)
# Of those that suit equally many APIs, the first is taken. So the ones that test more parameters come first.
FAMILIES = {
    "reduction": _UNKNOWN.but(draw=draw_reduction),
    "along_axis": _UNKNOWN.but(draw=draw_along_axis),
    "binary": _UNKNOWN.but(draw=draw_binary, domain=Domain(0.1, 2)),
    "unary": _UNKNOWN.but(draw=draw_unary, domain=Domain(-0.9, 2)),
    "matrix": _UNKNOWN.but(draw=_draw_square),
    "integer_binary": _UNKNOWN.but(draw=draw_binary, dtypes=COMMON_INTEGERS, domain=Domain(1, 9)),
    "integer_unary": _UNKNOWN.but(draw=draw_unary, dtypes=COMMON_INTEGERS, domain=Domain(0, 9)),
}


@cache
def generic(name: str) -> Operation:
    """Make the stand-in record for a name and a family, such as `softsign@unary`."""
    return FAMILIES[name.partition(MARK)[2]](name, None)


def is_generic(name: str) -> bool:
    return MARK in name
