"""Programs and their outcomes as plain data. Valid Python 3.9 with NumPy 1.23, because workers import it."""

from opjury.calls.model import (
    Argument,
    Attempt,
    Call,
    DType,
    Metered,
    Mode,
    Outcome,
    Program,
    Ref,
    Snippet,
    Step,
    Syntax,
    Task,
    Tensor,
    Trace,
)

__all__ = [
    "Argument",
    "Attempt",
    "Call",
    "DType",
    "Metered",
    "Mode",
    "Outcome",
    "Program",
    "Ref",
    "Snippet",
    "Step",
    "Syntax",
    "Task",
    "Tensor",
    "Trace",
]
