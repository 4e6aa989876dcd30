"""Holds a kernel to a record of the catalog, for `like=`.

A parameter that the kernel has built in, such as an epsilon, is taken to have the usual value with which the record
comes nearest to the kernel on a few inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from opjury.catalog import operations
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.catalog.operation import Operation
from opjury.catalog.sampling import slots_among, spelt_like
from opjury.errors import OpjuryError, unknown
from opjury.kernels.catalog_arguments import KernelBinding
from opjury.kernels.example import KernelExample
from opjury.kernels.inputs import KernelInput
from opjury.kernels.references import ACCURATE_NEAR_ZERO, KernelReference, NoAnswer, in_double
from opjury.matching.apis import match_key, normalise
from opjury.oracles import dtypes
from opjury.oracles.accuracy import DATA_OPERANDS, AccuracySpec, Answer, Inputs, apply
from opjury.worker.user_code.arguments import TensorAt, filled, leaves

_MAX_COMBINATIONS, _MAX_ELEMENTS_TRIED = 1000, 1 << 23
# The catalog's attention has the axes (batch, position, head, feature). By rank, the other usual ones and the way back.
_HEADS_FIRST: dict[int, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    2: (lambda x: x[None, :, None], lambda x: x[0, :, 0]),
    3: (lambda x: x[:, :, None], lambda x: x[:, :, 0]),
    4: (lambda x: x.swapaxes(1, 2), lambda x: x.swapaxes(1, 2)),
}


def operation_like(name: str) -> Operation:
    """Find the record with that name or alias. An API's name, such as `torch.nn.functional.gelu`, will do."""
    records = [each for each in operations().values() if each.reference]
    by_name = {alias: each for each in records for alias in each.aliases} | {each.name: each for each in records}
    found = {match_key(key): each for key, each in by_name.items()}.get(match_key(normalise(name.strip())))
    if found is None:
        raise unknown("operation", name, by_name)
    return by_name.get(name, found)


class CatalogReference(KernelReference):
    def __init__(self, name: str, example: KernelExample, function: Any, stated: Mapping[str, Any]) -> None:
        self._operation, self._example = operation_like(name), example
        self._binding = KernelBinding(self._operation, example, function, stated)
        self._arguments, self._heads_first = self._binding.bound, False
        self.weights = self._binding.weights
        # The record may not have the kernel's weights, and so could not say that an axis must fit them.
        example.fixed_lengths.update(length for shape in example.weight_shapes for length in shape)
        self.is_accurate_near_zero = self._operation.name in ACCURATE_NEAR_ZERO
        self.description = f"the catalog's {self._operation.name}"
        for key, value in self._arguments.items():  # the record knows which values are valid
            domains = [each.domain for each in slots_among(self._binding.samples.get(key, ())) if each.domain]
            for at in (each.position for each in leaves(value) if isinstance(each, TensorAt) and domains):
                example.operands[at] = example.operands[at].within(domains[0])

    def fit(self, seen: Sequence[tuple[KernelInput, Answer]]) -> None:
        """Settle the parameters that the kernel has built in, from its answers to the example and to other inputs."""
        binding, (example, answer) = self._binding, seen[0]
        keeps_shape = bool(answer.arrays) and answer.arrays[0].shape == example.arrays[0].shape
        free = {name: binding.choices(name, keeps_shape) for name in binding.samples if name not in binding.bound}
        is_attention = self._operation.name == "dot_product_attention" and example.arrays[0].ndim in _HEADS_FIRST
        choices = [[False, *[True] * is_attention], *free.values()]
        # The likeliest combinations come first: those whose values stand early in their lists.
        ranks = sorted(islice(product(*(range(len(each)) for each in choices)), 100 * _MAX_COMBINATIONS), key=sum)
        best, least = ranks[0], np.full(len(seen), np.inf)
        rounding = 2 * dtypes.precision(example.dtype).eps if example.dtype in dtypes.INEXACT else 0

        def adopt(rank: tuple[int, ...]) -> None:
            self._heads_first, *values = (each[at] for each, at in zip(choices, rank, strict=True))
            given = binding.bound | dict(zip(free, values, strict=True))
            self._arguments = {key: given[key] for key in binding.samples} | given

        for rank in ranks[: min(_MAX_COMBINATIONS, max(24, _MAX_ELEMENTS_TRIED // example.size))]:
            adopt(rank)
            first = self._distance(*seen[0])
            if first > least[0] + rounding:
                continue
            misfits = np.array([first, *(self._distance(*each) for each in seen[1:])])
            # A less likely value must fit clearly better on some input.
            if misfits.sum() < least.sum() and (misfits + rounding < least / 2).any():
                best, least = rank, misfits
            if least.max() <= rounding:
                break
        adopt(best)
        try:
            self.wide(example, example.arrays)
        except NoAnswer as error:
            raise OpjuryError(f"{binding.usage} It has no answer for the example: {error}") from None
        shown = filled(self._arguments, example.arrays, example.lengths)
        if assumed := [f"{name}={shown[name]!r}" for name in free if shown[name] is not None]:
            self.description += f", taken to have {', '.join(assumed)} (state them in `parameters=` if they are others)"

    def _distance(self, input: KernelInput, answer: Answer) -> float:
        """Measure the mean relative error of the first output."""
        try:
            expected = self.wide(input, input.arrays)[0]
        except NoAnswer:
            return 4
        if not answer.arrays or answer.arrays[0].shape != expected.shape:
            return 2
        if answer.dtypes[0] == "float16":  # where small results are subnormal
            expected = expected.astype("float16").astype("float64")
        errors = np.abs(answer.arrays[0] - expected) / (np.abs(expected) + np.abs(expected).mean() + 1e-30)
        return float(np.fmin(errors, 1).mean())

    def _args(self, input: KernelInput, arrays: Sequence[np.ndarray]) -> dict[str, Any]:
        args = dict(filled(self._arguments, arrays, input.lengths))
        for name, value in args.items():
            args[name] = spelt_like(value, self._binding.samples.get(name, [None])[0])
            if self._heads_first and name in DATA_OPERANDS:
                args[name] = _HEADS_FIRST[value.ndim][0](value)
        return args

    def _evaluate(self, *data: Any, **others: Any) -> list[np.ndarray]:
        assert self._operation.reference
        try:
            result = self._operation.reference(*data, **others)
        except TypeError:
            if any(each.dtype.char in "gG" for each in leaves((data, others)) if isinstance(each, np.ndarray)):
                raise  # `Expectation` then tries float64
            raise NoAnswer("its arguments have other types") from None
        except (*NO_SUCH_INPUT, AttributeError, MemoryError) as error:
            raise NoAnswer(repr(error)) from None
        outputs = [np.asarray(each) for each in (result if isinstance(result, list | tuple) else [result])]
        if self._heads_first:
            return [_HEADS_FIRST[self._example.operands[0].example.ndim][1](outputs[0])]
        return outputs

    def wide(self, input: KernelInput, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(apply(self._evaluate, self._args(input, list(map(in_double, arrays)))))

    def narrow(self, input: KernelInput) -> Answer | None:
        try:
            outputs = apply(self._evaluate, self._args(input, input.arrays))
        except NoAnswer:
            return None
        return Answer(tuple(outputs), tuple(each.dtype.name for each in outputs))

    def problem(self, input: KernelInput, dtype: str) -> tuple[AccuracySpec, Inputs]:
        args = self._args(input, input.arrays)
        slots = {name: slots_among(self._binding.samples.get(name, ())) for name in args}
        numeric = (
            name for name, own in slots.items() if own and own[0].domain and own[0].domain.dtype not in dtypes.ALL
        )
        operands = tuple(name for name in numeric if leaves(args[name]))
        # mpmath would take minutes on long tensors, and float64 has digits enough to spare for the rest.
        spec = replace(self._operation, reference=self._evaluate, exact=None, keeps_precision=False)
        if self._heads_first:  # these are written for the catalog's own order of axes
            spec = replace(spec, defined=None, rules=())
        return spec, Inputs(args, dtype, operands)

    def comparable(self, answer: Answer, inputs: Inputs) -> Answer:
        """Apply the record's witness, unless the kernel returns too few outputs for that."""
        try:
            return answer.rewritten(self._operation.witness, inputs.args) if self._operation.witness else answer
        except (IndexError, ValueError, TypeError):
            return answer
