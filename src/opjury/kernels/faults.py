"""What is wrong with a kernel on one input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from opjury.calls import Tensor
from opjury.kernels.inputs import KernelInput

FaultKind = Literal["value", "shape", "dtype", "write", "repeat", "memory", "gradient", "crash", "hang"]


@dataclass(frozen=True)
class AnswerPair:
    """Two answers for the `output` of that number, or for the gradient in the operand at that position. They differ by
    more than `allowed` at the flat index `element`. `expected` is NaN where it was not worked out."""

    output: int
    actual: np.ndarray
    expected: np.ndarray
    element: int
    allowed: float


@dataclass(frozen=True)
class Backward:
    """The gradient that was taken: of an output, in the operands at `positions`, for a cotangent."""

    output: int
    positions: tuple[int, ...]
    cotangent: Tensor


@dataclass(eq=False)
class Fault(Exception):
    """`what` ends a sentence that starts with the kernel's name. `assertion` is a line that fails, in terms of `result`
    and the arguments, where `difference` gives none."""

    input: KernelInput
    kind: FaultKind
    what: str
    difference: AnswerPair | None = None
    backward: Backward | None = None
    assertion: str = ""
    log: str = ""
    is_absent: bool = False  # of a gradient that is None
    paths: tuple[str, ...] = ()  # where each output stands in the result, such as `[0]`
