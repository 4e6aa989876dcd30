"""The passes that shrink a sequence. Each proposes simpler ones, which need not be valid."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.catalog.stateful.steps import RESET
from opjury.generate.stateful.sequence import Construction, StepSequence
from opjury.oracles import dtypes


def _mapped(sequence: StepSequence, change: Callable[[int, Tensor], Tensor]) -> StepSequence:
    """Change each tensor, given its position among the starting tensors or in its feed."""

    def changed(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(change(at, each) if isinstance(each, Tensor) else each for at, each in enumerate(values))

    return replace(sequence, start=changed(sequence.start), feeds=tuple(map(changed, sequence.feeds)))


def _like(tensor: Tensor, array: np.ndarray) -> Tensor:
    return Tensor.of_bfloat16(np.ascontiguousarray(array)) if tensor.dtype == "bfloat16" else Tensor.of(array)


def without(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != name}


def plainer_use(sequence: StepSequence) -> Iterator[StepSequence]:
    yield replace(sequence, manner="")
    yield sequence.after(sequence.at) if sequence.interruption == RESET else replace(sequence, interruption="", at=0)
    yield sequence.plain()
    yield replace(sequence, group={})
    yield replace(sequence.with_options({**sequence.construction.options, **sequence.group}), group={})
    yield from (replace(sequence, group=without(sequence.group, name)) for name in sequence.group)
    single = _mapped(
        sequence, lambda _, x: Tensor.of(x.array().real.astype("float32")) if x.dtype in dtypes.INEXACT else x
    )
    yield replace(single, dtype="float32")
    yield replace(sequence, feeds=tuple(feed for feed in sequence.feeds if None not in feed))


def _plainer_constructions(construction: Construction) -> Iterator[Construction]:
    known, options = construction.constructor, construction.options
    for name, value in options.items():
        first = known.options[name][1][0]
        values: list[Any] = [first] if isinstance(first, int | float | list) else []
        if isinstance(value, Construction):
            values += _plainer_constructions(value)
        for at, each in enumerate(value if isinstance(value, list) else ()):
            inner = (*each.nested, *_plainer_constructions(each)) if isinstance(each, Construction) else ()
            values += ([*value[:at], plainer, *value[at + 1 :]] for plainer in inner)
        if known.defaults[name]:
            yield replace(construction, options=without(options, name))
        yield from (replace(construction, options={**options, name: each}) for each in values)


def plainer_options(sequence: StepSequence) -> Iterator[StepSequence]:
    """Propose a nested schedule alone, fewer options, and their plainest values."""
    options, defaults = sequence.construction.options, sequence.construction.constructor.defaults
    yield sequence.with_options({name: value for name, value in options.items() if not defaults[name]})
    for construction in (*sequence.construction.nested, *_plainer_constructions(sequence.construction)):
        yield replace(sequence, construction=construction)


def fewer_steps(sequence: StepSequence, failing: int) -> Iterator[StepSequence]:
    feeds = sequence.feeds
    yield replace(sequence, feeds=feeds[: failing + 1])
    for step in range(len(feeds) if any(feeds) else 0):
        at = sequence.at - (step < sequence.at and sequence.at > 1)
        yield replace(sequence, feeds=(*feeds[:step], *feeds[step + 1 :]), at=at)
    yield from (replace(sequence, at=at) for at in range(1, sequence.at))


def one_element(sequence: StepSequence, position: int, element: int) -> Iterator[StepSequence]:
    """Propose the failing element of the failing parameter alone, which saves many smaller steps."""
    if position < len(sequence.start) and sequence.record.family == "optimizer":
        feeds = tuple((feed[position],) for feed in sequence.feeds)
        alone = replace(sequence, start=(sequence.start[position],), feeds=feeds)
        yield _mapped(alone, lambda _, x: _like(x, x.array().ravel()[element : element + 1]))


def less_data(sequence: StepSequence) -> Iterator[StepSequence]:
    """Propose fewer and smaller parameters or, for a metric, no weights and fewer rows."""
    start, feeds = sequence.start, sequence.feeds
    for kept in range(len(start) if len(start) > 1 else 0):
        yield replace(sequence, start=(start[kept],), feeds=tuple((feed[kept],) for feed in feeds))
    for position, tensor in enumerate(start):
        for axis, length in enumerate(tensor.shape):
            for part in np.array_split(range(length), 2) if length > 1 else ():
                yield _mapped(
                    sequence,
                    lambda at, x: _like(x, x.array().take(part, axis)) if at == position else x,  # noqa: B023
                )
    if sequence.record.family == "metric":
        yield replace(sequence, feeds=tuple(feed[:2] for feed in feeds))
        for step, feed in enumerate(feeds):
            for row in range(feed[0].shape[0] if feed[0].shape[0] > 1 else 0):
                fewer = tuple(Tensor.of(np.delete(each.array(), row, 0)) for each in feed)
                yield replace(sequence, feeds=(*feeds[:step], fewer, *feeds[step + 1 :]))
