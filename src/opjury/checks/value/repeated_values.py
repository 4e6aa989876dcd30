"""Cuts a long elementwise case that only repeats a few values down to one of each, for the oracles.

Special values are repeated to fill a tensor, so that they pass through vector code and need no new compile. They
are also the slowest to judge.
"""

from collections.abc import Mapping

from opjury.calls import Outcome, Tensor
from opjury.catalog.cases import Case

_MIN_LENGTH = 2048
_MIN_REPEATS = 4
_PROBE_ELEMENTS = 32


def _period(case: Case) -> int:
    """Return after how many elements the first operand's opening comes again, or 0 if it does not."""
    data, width = case.contents[0], case.arrays[0].itemsize
    found = data.find(data[: _PROBE_ELEMENTS * width], width, len(data) // _MIN_REPEATS)
    return max(found, 0) // width


def _cut(tensor: Tensor, length: int, period: int) -> Tensor | None:
    """Cut a tensor to its first `period` elements. Return None unless it has `length` and repeats bit for bit."""
    size = len(tensor.data) // length * period
    if tensor.shape != (length,) or not tensor.data.startswith(memoryview(tensor.data)[size:]):
        return None
    return tensor._replace(shape=(period,), data=tensor.data[:size])


def one_period(case: Case, returned: Mapping[str, Outcome]) -> tuple[Case, Mapping[str, Outcome]]:
    """Cut a case and its answers to one period. They stay whole unless every operand and every answer repeats, so that
    an answer which depends on its position shows."""
    structure = case.structure
    length = structure.shape[0] if structure.operation.elementwise and structure.shape and case.arrays else 0
    period = _period(case) if length >= _MIN_LENGTH and case.twin is None else 0
    if not period or not all(_cut(tensor, length, period) for tensor in case.tensors):
        return case, returned
    shortened = {}
    for name, outcome in returned.items():
        values = tuple(filter(None, (_cut(tensor, length, period) for tensor in outcome.values)))
        if len(values) < len(outcome.values):
            return case, returned
        shortened[name] = outcome._replace(values=values)
    return Case(structure.but(shape=(period,)), tuple(array[:period] for array in case.arrays)), shortened
