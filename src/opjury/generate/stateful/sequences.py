"""Generates an API's sequences by a covering design: each adds the most options, and pairs of them, not yet tried."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, takewhile
from typing import Any, TypeVar

import numpy as np

from opjury.calls import Tensor
from opjury.catalog.stateful.steps import ALIKE, COMPILED, SPARSE, Nested, Undefined
from opjury.generate.stateful.sequence import Construction, Constructor, StepSequence, keywords
from opjury.oracles.dtypes import precision

T = TypeVar("T")
_TRIES = 4  # random sequences, of which the best is chosen


def _tensor(value: Any, dtype: str) -> Any:
    if not isinstance(value, np.ndarray | np.floating):
        return value
    value = np.asarray(value)
    if value.dtype.kind != "f":
        return Tensor.of(value)
    if dtype == "bfloat16":
        return Tensor.of_bfloat16(value.astype("float32"))
    return Tensor.of(np.asarray(value + 1j * np.flip(value) if dtype == "complex64" else value).astype(dtype))


def is_valid(sequence: StepSequence) -> bool:
    """Tell whether a sequence is one that its API must take, and whose last step its rule can judge."""
    is_shapeless = any(not each.shape or 0 in each.shape for each in sequence.tensors)
    if not sequence.feeds or sequence.at >= len(sequence.feeds) or (sequence.manner == SPARSE and is_shapeless):
        return False
    if sum(name in ALIKE for name in sequence.construction.options) > 1:
        return False
    try:
        expected = sequence.expected()
    except Undefined:
        return False
    return expected is None or not all(np.isnan(each).all() for each in expected[-1])


class SequenceGenerator:
    """`peers` are the library's other constructors, from which nested ones are taken. `entry` is its config entry."""

    def __init__(self, constructor: Constructor, peers: Sequence[Constructor], entry: str, seed: int) -> None:
        self._constructor, self._peers = constructor, peers
        self._usage = constructor.member.usage
        self._manners = [name for name, each in self._usage.manners.items() if each.get("only", entry) == entry]
        self._rng = np.random.default_rng([seed, zlib.crc32(constructor.member.api.encode())])

    def _one_of(self, values: Sequence[T]) -> T:
        return values[int(self._rng.integers(len(values)))]

    def _value(self, values: Sequence[Any], share: float) -> Any:
        value = self._one_of(values) if share else values[0]
        if not isinstance(value, Nested):
            return value
        usage, names = self._usage, value.records.split()
        peers = [each for each in self._peers if each.record.name in names and each.member.usage.step == usage.step]
        peers = [each for each in peers if each.member.usage.imports == usage.imports]
        # The first value of an option nests no further, which ends the recursion.
        drawn = [self._construction(self._one_of(peers), 0.5, is_inner=True) for _ in range(value.count or 1)]
        return drawn if value.count else drawn[0]

    def _construction(self, constructor: Constructor, share: float, is_inner: bool = False) -> Construction:
        """Give each required parameter a value, and `share` of the others."""
        options = {
            name: self._value(values[:1] if is_inner and isinstance(values[0], Nested) else values, share)
            for name, (_, values) in constructor.options.items()
            if not constructor.defaults[name] or self._rng.random() < share
        }
        return Construction(constructor, options)

    def _group(self) -> dict[str, Any]:
        keys = self._usage.group_keys
        options = self._construction(self._constructor, 0.4).options
        allowed = (name for name in options if name not in ALIKE and (keys is None or name in keys))
        return {name: options[name] for name in allowed if isinstance(options[name], int | float | tuple)}

    def _drawn(self, share: float, is_compiled: bool) -> StepSequence:
        """Draw a sequence. With a `share` of 0 it is the plainest, but for its data."""
        usage, record, constants = self._usage, self._constructor.record, self._constructor.member.constants

        def sometimes(values: Sequence[str], usual: str = "") -> str:
            return self._one_of(values) if values and self._rng.random() < min(share, 0.3) else usual

        # Without a formula, nothing says how far two implementations may drift apart in half precision.
        dtype = sometimes(usage.dtypes[1:] if record.formula else (), usage.dtypes[0])
        start, feeds = record.data(self._rng, constants)
        sequence = StepSequence(
            self._construction(self._constructor, share),
            dtype,
            tuple(_tensor(each, dtype) for each in start),
            tuple(tuple(_tensor(each, dtype) for each in feed) for feed in feeds),
            self._group() if usage.grouped and self._rng.random() < share / 2 else {},
            COMPILED if is_compiled else sometimes([each for each in self._manners if each != COMPILED]),
        )
        if precision(dtype).is_half:  # a step at the default rate would be lost in rounding
            rates = {
                name: values[0] for name, (meaning, values) in self._constructor.options.items() if meaning == "lr"
            }
            sequence = sequence.with_options(rates | dict(sequence.construction.options))
        if record.family == "schedule":  # it may be an error to go on after its end
            with suppress(Undefined):
                length = len(list(takewhile(lambda step: not np.isnan(step[0]), sequence.expected() or ())))
                sequence = replace(sequence, feeds=sequence.feeds[:length])
        if len(sequence.feeds) > 1 and (interruption := sometimes(list(usage.interruptions))):
            at = int(self._rng.integers(1, min(len(sequence.feeds), 9)))
            sequence = replace(sequence, interruption=interruption, at=at)
        return sequence

    @staticmethod
    def _covers(sequence: StepSequence) -> set[Any]:
        options = [keywords({name: value}) for name, value in sequence.construction.options.items()]
        single = sorted({*options, *sequence.features, sequence.dtype, *(f"group {name}" for name in sequence.group)})
        # A schedule is often resumed wrongly only on a step where its rate turns.
        turns = {(sequence.interruption, sequence.at, each) for each in ("", *options)} if not sequence.start else ()
        return {*single, *combinations(single, 2), *turns}

    def sequences(self, count: int) -> Iterator[StepSequence]:
        """Yield at most `count` valid sequences. The first is the plainest, and the earlier ones have few options."""
        covered, period = set[Any](), self._usage.compiled_one_in
        for number in range(count):
            share = 0 if not number else 0.15 if number < count / 3 else 0.4
            is_compiled = COMPILED in self._manners and number % period == period // 2
            drawn = [self._drawn(share, is_compiled) for _ in range(_TRIES if number else 6 * _TRIES)]
            ranked = sorted(
                drawn, key=lambda each: -len(self._covers(each) - covered) if number else len(each.features)
            )
            telling = (each for each in ranked if each.record.formula or not number or each.plain() != each)
            if best := next(filter(is_valid, telling), None):
                covered |= self._covers(best)
                yield best
