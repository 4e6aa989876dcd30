"""Proposes simpler forms of a program, for the shrinker. The boldest proposals come first."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from opjury.calls import Call, Program, Ref, Tensor
from opjury.generate.arguments import Path, changed, leaves, map_values, sites_of, tensors_of
from opjury.generate.crashes.rules import reshaped

_SHORT = 2
_MAX_INSPECTED_ELEMENTS = 1024
_BODY = Program._fields.index("body")


def tensor_sites(program: Program) -> dict[Path, Tensor]:
    """Find the tensors that may be changed, by their paths in the program."""
    found = {}
    for number, statement in enumerate(program.body):
        for path, value in sites_of(statement) if isinstance(statement, Call) else [((), statement)]:
            if isinstance(value, Tensor):
                found[_BODY, number, *path] = value
    return found


def _without(program: Program, number: int, substitute: Ref | None) -> Program:
    def redirected(leaf: Any) -> Any:
        if not isinstance(leaf, Ref) or leaf.statement < number:
            return leaf
        return substitute if leaf.statement == number else leaf._replace(statement=leaf.statement - 1)

    return map_values(redirected, program._replace(body=program.body[:number] + program.body[number + 1 :]))


def fewer_statements(program: Program) -> Iterator[Program]:
    """Drop one statement at a time, from the last. What used its result gets one of its operands instead."""
    used = {leaf.statement for leaf in (*leaves(program), *program.outputs) if isinstance(leaf, Ref)}
    for number, statement in reversed(list(enumerate(program.body))) if len(program.body) > 1 else ():
        if program.mode and tensors_of(statement):  # the mode names tensors by their positions, which would shift
            continue
        operands = [leaf for leaf in leaves(statement) if isinstance(leaf, Ref)]
        yield from (_without(program, number, each) for each in (operands if number in used else [None]))


def shorter_axes(program: Program, kept: Collection[int] = ()) -> Iterator[Program]:
    """Shorten all long axes, and then those of one length at a time. Axes with a length in `kept` stay."""
    tensors = tensor_sites(program)
    lengths = sorted({n for each in tensors.values() for n in each.shape if n > _SHORT} - set(kept), reverse=True)
    for chosen in (lengths, *([length] for length in lengths[:3])) if lengths else ():
        shapes = {path: [_SHORT if n in chosen else n for n in each.shape] for path, each in tensors.items()}
        yield changed(program, {path: reshaped(tensors[path], shape) for path, shape in shapes.items()})


def _is_plain(tensor: Tensor) -> bool:
    flat = tensor.array().reshape(-1) if 0 < math.prod(tensor.shape) <= _MAX_INSPECTED_ELEMENTS else None
    return flat is None or (flat[0] in (0, 1) and bool((flat == flat[0]).all()))


def plainer_values(program: Program, kept: Collection[Path] = ()) -> Iterator[Program]:
    """Fill the tensors with ones, and integer ones with zeros too, since they may be indices. Those at `kept` stay."""

    def filled(tensors: dict[Path, Tensor], integer: int) -> Program:
        fills = {path: integer if "int" in each.dtype else 1 for path, each in tensors.items()}
        return changed(program, {path: Tensor.filled(t.shape, fills[path], t.dtype) for path, t in tensors.items()})

    spare = {path: each for path, each in tensor_sites(program).items() if path not in kept and not _is_plain(each)}
    inexact = {path: each for path, each in spare.items() if "int" not in each.dtype}
    yield from (filled(tensors, integer) for tensors, integer in ((spare, 0), (spare, 1), (inexact, 1)) if tensors)
