"""Views and copies that rearrange a tensor, and the pairs of them that a compiler merges."""

import math

import numpy as np

from opjury.calls import Ref
from opjury.catalog import named
from opjury.catalog.drawing import between
from opjury.generate.programs.draft import Draft
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.motifs.arithmetic import chain
from opjury.generate.programs.statements import Rejected

_MOVES = [
    "flip",
    "roll",
    "pad",
    "pad_reflect",
    "tile",
    "repeat",
    "index_select",
    "take_along_axis",
    "tril",
    "narrow",
    "slice",
    "sort",
    "cumsum",
]
_CLAMPED = ("clamped_slice", "clamped_slice", "clamped_slice_update")


def _item(d: Draft, length: int) -> str:
    start = d.rng.randrange(length)
    stop = d.rng.randint(start + 1, length)
    backwards = [] if d.dialect.keeps_aliasing else ["::-1"]  # torch has no negative strides
    return d.choice(
        ":", ":", str(start), "-1", "1:", ":-1", "::2", "1::2", f"{start}:{stop}", f"{start}:{stop + 2}", *backwards
    )


def any_key(d: Draft, x: Ref) -> str:
    """Draw an index of integers and slices, as source."""
    if not (shape := d.shape(x)):
        raise Rejected("there is no axis")
    if d.chance(0.2):
        return f"..., {_item(d, shape[-1])}"
    return ", ".join(_item(d, length) for length in shape[: d.rng.randint(1, len(shape))])


def transposed(d: Draft, x: Ref) -> Ref:
    rank = len(d.shape(x))
    if d.chance(0.4):
        return d.call("swapaxes", x=x, axis1=d.axis(x), axis2=d.axis(x))
    return d.call("transpose", x=x, axes=tuple(d.rng.sample(range(rank), rank)) if rank != 2 else (1, 0))


def reshaped(d: Draft, x: Ref) -> Ref:
    shape = d.shape(x)
    size = math.prod(shape)
    factor = d.choice(*(n for n in range(1, size + 1) if size % n == 0))
    return d.call("reshape", x=x, shape=d.choice((-1,), (factor, -1), (-1, factor), shape[::-1], shape))


def view(d: Draft, x: Ref) -> Ref:
    """Add a statement whose result is a view, in a library that has views."""
    way, rank = d.rng.random(), len(d.shape(x))
    if way < 0.35:
        return d.indexed(x, any_key(d, x))
    if way < 0.55 and rank > 1:
        return transposed(d, x)
    if way < 0.75:
        return reshaped(d, x)
    if way < 0.82:
        return d.call("broadcast_to", x=x, shape=(2, *(3 if n == 1 else n for n in d.shape(x))))
    return d.rng.choice(
        apply(d, named(d.choice("expand_dims", "diagonal", "flatten", "unstack", "narrow", "split")), x)
    )


def shuffled(d: Draft, x: Ref) -> Ref:
    """Add a copy of the same shape, whose elements come from other places."""
    way = d.rng.random()
    if way < 0.4:
        return d.call("flip", x=x, axis=d.axis(x))
    if way < 0.7:
        return d.call("roll", x=x, shift=d.choice(1, -1, 2), axis=d.axis(x))
    if way < 0.85 and d.shape(x) == d.shape(x)[::-1]:
        return chain(d, transposed(d, x), 1)
    return d.call("cumsum", x=x, axis=d.axis(x))


def moved(d: Draft, x: Ref) -> Ref:
    return view(d, x) if d.chance(0.5) else apply(d, named(d.choice(*_MOVES)), x)[0]


def views(d: Draft) -> None:
    """Add views of views, with a computation now and then between them."""
    x = d.pick()
    for _ in range(d.rng.randint(1, 4)):
        x = d.attempt(moved, x) or x
        x = chain(d, x, 1) if d.chance(0.25) else x


def twice(d: Draft) -> None:
    """Add one rearrangement twice, with other parameters."""
    x, name = d.pick(), d.choice(*_MOVES, "pad", "transpose", "reshape", "broadcast_to")
    apply(d, named(name), apply(d, named(name), x)[0])


def traced_positions(d: Draft) -> None:
    """Add slices, updates and rolls at positions that are inputs, and that may lie outside the tensor."""
    if d.dialect.storage:  # such libraries read a position as a Python number, which their compilers refuse
        return
    x = d.pick()
    for _ in range(d.rng.randint(2, 3)):
        if d.chance(0.25) or not d.vocabulary.bindings(named(_CLAMPED[0])):
            shift = d.tensor((), "int32", between(-9, 9, dtype="int32"))
            x = d.call("roll", x=x, shift=shift, axis=d.axis(x))
            x = moved(d, x) if d.chance(0.4) else x
        else:
            x = apply(d, named(d.choice(*_CLAMPED)), x)[0]


def joined(d: Draft) -> None:
    """Split a tensor and join its parts, or join tensors and cut the result, with one detail off now and then."""
    x = d.pick()
    axis = d.axis(x)
    if d.chance(0.5):
        counts = [n for n in (2, 3, 4) if d.shape(x)[axis] % n == 0] or [d.shape(x)[axis]]
        parts = d.call_all("split", x=x, sections=d.rng.choice(counts), axis=axis)[:6]
        parts = d.usually(parts, parts[::-1], parts[1:] + parts[:1], parts[:-1] or parts)
        if d.chance(0.5):
            parts[d.rng.randrange(len(parts))] = chain(d, d.rng.choice(parts), 1)
        d.call(d.usually("concatenate", "stack"), xs=parts, axis=d.usually(axis, 0, -1))
        return
    others = (x, chain(d, x, 1), d.tensor(d.shape(x), d.usually(d.builder.dtype(x), d.any_dtype())))
    parts = [x, *d.rng.sample(others, d.rng.randint(1, 2))]
    whole = d.call(d.choice("concatenate", "concatenate", "stack"), xs=parts, axis=axis)
    if d.chance(0.4):
        d.call_all("split", x=whole, sections=d.usually(len(parts), 2), axis=d.usually(axis, 0))
    else:
        d.choice(moved, chain)(d, whole)


def distinct_rows(d: Draft, length: int) -> Ref:
    """Add an input of different indices below `length`."""
    count = d.rng.randint(1, max(length - 1, 1))
    return d.input([np.array(d.rng.sample(range(length), count), "int64") for _ in d.builder.memories])
