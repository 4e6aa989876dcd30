"""Simplifies the input on which a kernel fails, until it can be read and pasted."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from opjury.checks.protocol import Budget
from opjury.kernels.exploring import Exploration, Lengths
from opjury.kernels.faults import Fault
from opjury.kernels.inputs import KernelInput
from opjury.kernels.judging import KernelJudge
from opjury.kernels.references import in_double

_SIZES = (1, 2, 3, 4, 5, 9, 17, 33, 65, 129, 257, 513, 1025, 2049)
_PERIODS = (2, 3, 7)
_SHORT = 16  # elements, up to which a tensor is printed whole anyway


def _cropped(array: np.ndarray, shape: tuple[int, ...], around: str) -> np.ndarray:
    """Cut an array down to `shape`, keeping its first, last, largest or smallest element."""
    real = in_double(array).real
    flat = {"first": 0, "last": array.size - 1, "largest": int(real.argmax()), "smallest": int(real.argmin())}[around]
    anchor = np.unravel_index(flat, array.shape) if array.ndim else ()
    starts = [max(0, int(at) + 1 - length) for at, length in zip(anchor, shape, strict=True)]
    return np.asarray(array[tuple(slice(at, at + length) for at, length in zip(starts, shape, strict=True))])


def _rounded(x: np.ndarray, digits: int) -> np.ndarray:
    unit = 10.0 ** (np.floor(np.log10(np.abs(x), where=x != 0, out=np.zeros(x.shape))) + 1 - digits)
    return np.asarray(np.where(np.isfinite(x), np.round(x / unit) * unit, x))


def _plainer(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield simpler values for one tensor, the simplest first."""
    x = in_double(array)
    yield from (np.full(x.shape, each) for each in (1, _rounded(x, 1).flat[np.abs(x).argmax()]))
    if x.size > _SHORT:
        yield from (np.resize(x.ravel()[:period], x.shape) for period in _PERIODS)
        yield from (np.resize([x.real.max(), x.real.min()], x.shape),)
    yield from (np.round(x), _rounded(x, 1), _rounded(x, 2), np.round(x, 1))


def _length_in_print(array: np.ndarray) -> tuple[int, int, int]:
    distinct = np.unique(in_double(array))
    return (
        min(len(distinct), 2 * _SHORT),
        sum(len(str(each)) for each in distinct[:_SHORT].astype(array.dtype)),
        int((distinct != 1).sum()),
    )


class KernelShrinking:
    """The passes for `triage/shrink.py`. A simpler input must be valid, and must fail in the same way."""

    def __init__(self, start: Fault, judge: KernelJudge, exploration: Exploration) -> None:
        self.start, self._judge, self._exploration, self._example = start, judge, exploration, judge.example
        is_costly = self._example.support.compiles_each_shape or start.input.size > 1 << 16
        self.budget = Budget(attempts=0 if start.kind == "hang" else 50 if is_costly else 150)

    @property
    def deaths(self) -> Counter[str]:
        return self._judge.remote.worker.deaths

    def passes(self) -> Sequence[Callable[[Fault], Iterable[KernelInput]]]:
        return [self._plainer_call, self._shorter, self._plainer_values]

    def fingerprint(self, input: KernelInput) -> Hashable:
        return input.fingerprint

    def is_worth_trying(self, input: KernelInput, best: Fault) -> bool:
        return True

    def attempt(self, input: KernelInput, best: Fault) -> Fault | None:
        try:
            self._judge.examine(input)
        except Fault as fault:
            is_same = fault.kind == best.kind and (fault.what == best.what or fault.kind != "value")
            return fault if is_same else None
        return None

    def _remade(self, input: KernelInput, arrays: Sequence[np.ndarray], lengths: Lengths, dtype: str) -> KernelInput:
        shapes = self._example.shapes(lengths)
        earlier = [_cropped(each, shape, "first") for each, shape in zip(input.earlier, shapes, strict=False)]
        return input.but(
            lengths=lengths,
            dtype=dtype,
            arrays=self._example.valid(arrays, lengths, dtype),
            earlier=self._example.valid(earlier, lengths, dtype) if earlier else (),
        )

    def _plainer_call(self, best: Fault) -> Iterator[KernelInput]:
        input = best.input
        if input.cotangent_layout:
            yield input.but(cotangent_layout="contiguous" if best.backward else "")
        yield input.but(earlier=())
        for at in range(len(input.layouts)):
            yield input.but(layouts=(*input.layouts[:at], "contiguous", *input.layouts[at + 1 :]))
        if input.dtype != self._example.dtype:
            yield self._remade(input, input.arrays, input.lengths, self._example.dtype)

    def _shorter(self, best: Fault) -> Iterator[KernelInput]:
        input = best.input
        for variable in self._exploration.variables:
            for size in _SIZES:
                lengths = self._exploration.with_sizes(input.lengths, [(variable, size)])
                if all(lengths[old] < input.lengths[old] for old in variable):
                    pairs = list(zip(input.arrays, self._example.shapes(lengths), strict=True))
                    for around in ("first", "largest", "smallest", "last") if size < 5 else ("first",):
                        yield self._remade(input, [_cropped(*each, around) for each in pairs], lengths, input.dtype)

    def _plainer_values(self, best: Fault) -> Iterator[KernelInput]:
        input = best.input
        for at, array in enumerate(input.arrays):
            for values in _plainer(array) if self._example.operands[at].role == "numbers" else ():
                arrays = [*input.arrays[:at], values, *input.arrays[at + 1 :]]
                simpler = self._remade(input, arrays, input.lengths, input.dtype)
                if _length_in_print(simpler.arrays[at]) < _length_in_print(array):
                    yield simpler
