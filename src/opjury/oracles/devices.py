"""Compares a result on the GPU with the same build's on the CPU. This is the second oracle of the Orion paper."""

from typing import NamedTuple

import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.oracles import dtypes


class Mismatch(NamedTuple):
    """Where two results differ. `element` is a flat index, or None if the shapes differ."""

    output: int
    element: int | None
    allowed: float = 0


def _element_mismatch(cpu: Tensor, gpu: Tensor, output: int, several: bool) -> Mismatch | None:
    """Compare one output. If the call has `several`, only magnitudes are compared, and integer and bool outputs not at
    all: `svd` may choose its signs, and `topk` its indices."""
    expected, actual = cpu.array().ravel(), gpu.array().ravel()
    if cpu.dtype not in dtypes.INEXACT:
        allowed, apart = 0.0, (expected != actual) & (not several)
    else:
        expected, actual = (each.astype("complex128") for each in (expected, actual))
        if several:
            expected, actual = np.abs(expected), np.abs(actual)
        # Nothing says how well conditioned the call is, so the tolerance is loose: half of the digits of the largest
        # element, or of 1 if that is more. In float32 that is at least 3e-4, so 1e-5 and -1e-5 count as equal.
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        allowed = float(np.sqrt(dtypes.precision(cpu.dtype).eps) * scale)
        apart = ~np.isclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
    return Mismatch(output, int(apart.argmax()), allowed) if apart.any() else None


def mismatch(cpu: Outcome, gpu: Outcome) -> Mismatch | None:
    """Return the first difference, or None. Unless both calls returned a result, there is no difference to report:
    devices differ in what they support and check."""
    if cpu.status != "ok" or gpu.status != "ok":
        return None
    for output, (first, second) in enumerate(zip(cpu.values, gpu.values, strict=False)):
        if first.shape != second.shape:
            return Mismatch(output, None)
        if found := _element_mismatch(first, second, output, len(cpu.values) > 1):
            return found
    return None
