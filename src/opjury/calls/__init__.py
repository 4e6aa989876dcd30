"""Programs and their outcomes as plain data. Valid Python 3.9 with NumPy 1.23, because workers import it."""

from opjury.calls.model import Attempt, Call, DType, Mode, Outcome, Program, Ref, Step, Task, Tensor, Trace

__all__ = ["Attempt", "Call", "DType", "Mode", "Outcome", "Program", "Ref", "Step", "Task", "Tensor", "Trace"]
