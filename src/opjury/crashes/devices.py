"""Orion's second oracle: a seed or a mutant should give on the GPU what it gives on the CPU."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from opjury.calls import Call, Outcome, Tensor
from opjury.crashes.fuzzing import casualty_of
from opjury.crashes.mutants import Mutant, singles
from opjury.crashes.oracle import Signature
from opjury.crashes.rules import NO_RULE
from opjury.crashes.seeds import Casualty, Target
from opjury.oracles import dtypes
from opjury.runtime.client import Worker

_REPEATS = 4


class Mismatch(NamedTuple):
    """`element` is a flat index, or None if the shapes differ."""

    output: int
    element: int | None
    allowed: float = 0


def _element_mismatch(cpu: Tensor, gpu: Tensor, output: int, several: bool) -> Mismatch | None:
    """Among several outputs, signs and indices are often the library's choice, as in `svd` and `topk`."""
    expected, actual = cpu.array().ravel(), gpu.array().ravel()
    if cpu.dtype not in dtypes.INEXACT:
        allowed, apart = 0.0, (expected != actual) & (not several)
    else:
        expected, actual = (each.astype("complex128") for each in (expected, actual))
        if several:
            expected, actual = np.abs(expected), np.abs(actual)
        # Nothing says how well conditioned the call is, so half of the digits may go, and a result near 0 all.
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        allowed = float(np.sqrt(dtypes.precision(cpu.dtype).eps) * scale)
        apart = ~np.isclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
    return Mismatch(output, int(apart.argmax()), allowed) if apart.any() else None


def mismatch(cpu: Outcome, gpu: Outcome) -> Mismatch | None:
    """An exception on either side is no mismatch: devices differ in what they support and check."""
    if cpu.status != "ok" or gpu.status != "ok":
        return None
    for output, (first, second) in enumerate(zip(cpu.values, gpu.values, strict=False)):
        if first.shape != second.shape:
            return Mismatch(output, None)
        if found := _element_mismatch(first, second, output, len(cpu.values) > 1):
            return found
    return None


def calls_of(target: Target, unchecked: str, mutants: int) -> list[Casualty]:
    """Its seeds, and mutants that enlarge no size: whole results are read here."""
    seeds = (Mutant(seed, {}, (NO_RULE,), ("ordinary",)) for seed in target.seeds)
    small = (each for each in singles(target.seeds, unchecked) if each.rules == (6,) or not each.may_enlarge)
    return [casualty_of(each, Signature("differs")) for each in chain(seeds, islice(small, mutants))]


class Devices(NamedTuple):
    cpu: Worker
    gpu: Worker
    seconds: float

    def _run(self, calls: Sequence[Call]) -> Iterator[list[Outcome]]:
        return (worker.run(calls, seconds=self.seconds) for worker in (self.cpu, self.gpu))

    def suspects(self, casualties: Sequence[Casualty]) -> list[Casualty]:
        cpu, gpu = self._run([each.call for each in casualties])
        return [each for each, *pair in zip(casualties, cpu, gpu, strict=True) if mismatch(*pair)]

    def confirm(self, call: Call) -> tuple[Outcome, Outcome, Mismatch] | None:
        """Each device must agree with itself, or the call is random or reads memory that was never written."""
        cpu, gpu = self._run([call] * _REPEATS)
        found = mismatch(cpu[0], gpu[0])
        steady = all(each.values == runs[0].values for runs in (cpu, gpu) for each in runs)
        return (cpu[0], gpu[0], found) if found and steady else None
