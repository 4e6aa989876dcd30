"""What a program writes in Python's own syntax: operators, indices, assignments, sizes and control flow.

An operator is an operation of the catalog. The rest have the records here, whose parameter `form` is source that NumPy
can run. So the reference of `{x}[1:]` is that same text.
"""

from functools import reduce
from typing import Any

import numpy as np

from opjury.catalog.defaults import draw_unary
from opjury.catalog.operation import Family

# By operation: its symbol, and the name of its special method.
BINARY_OPERATORS = {
    "add": ("+", "add"),
    "subtract": ("-", "sub"),
    "multiply": ("*", "mul"),
    "divide": ("/", "truediv"),
    "floor_divide": ("//", "floordiv"),
    "remainder": ("%", "mod"),
    "power": ("**", "pow"),
    "bitwise_and": ("&", "and"),
    "bitwise_or": ("|", "or"),
    "bitwise_xor": ("^", "xor"),
    "less": ("<", "lt"),
    "less_equal": ("<=", "le"),
    "greater": (">", "gt"),
    "greater_equal": (">=", "ge"),
}
NEGATION = "-{x}"


def _run(form: str, operands: tuple[Any, ...], more: dict[str, Any], is_assignment: bool = False) -> Any:
    scope = dict(zip("xyz", operands, strict=False)) | more
    source, scope["reduce"] = form.format(**{name: name for name in scope}), reduce
    if not is_assignment:
        return eval(source, scope)
    scope["x"] = np.array(scope["x"])
    exec(source, scope)
    return scope["x"]


def _evaluated(*operands: Any, form: str, **more: Any) -> Any:
    return _run(form, operands, more)


def _assigned(*operands: Any, form: str, **more: Any) -> Any:
    return _run(form, operands, more, is_assignment=True)


_SYNTAX = Family("syntax", draw=draw_unary, accuracy="exact", nonfinite="specified", robust=True)
GET_ITEM = _SYNTAX("getitem", _evaluated)
SET_ITEM = _SYNTAX("setitem", _assigned)
SCALAR = _SYNTAX("scalar", _evaluated, keeps_precision=False)  # a size, or arithmetic on Python numbers
# The branches and bodies only add and multiply.
_CONTROL = Family("syntax", draw=draw_unary)
COND = _CONTROL("branch", _evaluated)
LOOP = _CONTROL("loop", _evaluated)
