"""Calls and their outcomes as plain data. Valid Python 3.9 with NumPy 1.23, because workers import it."""

from opjury.calls.model import Call, DType, Outcome, Status, Step, Tensor

__all__ = ["Call", "DType", "Outcome", "Status", "Step", "Tensor"]
