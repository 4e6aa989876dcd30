"""Shrinks a call that crashes. Each success costs a process, so the boldest steps come first, and few are taken.

A corner value is left as it is: a less extreme value would crash only as memory happens to lie.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from opjury.calls import Call, Tensor
from opjury.crashes.arguments import Path, arguments_of, changed, replaced, sites_of, value_at
from opjury.crashes.rules import reshaped
from opjury.crashes.seeds import Casualty, Target

_MAX_SUCCESSES = 5
_MAX_ATTEMPTS = 30
_SHORT = 2


def _without(call: Call, paths: Sequence[Path]) -> Call:
    for path in paths:
        call = replaced(
            call, path[:-1], {key: each for key, each in value_at(call, path[:-1]).items() if key != path[-1]}
        )
    return call


def _one_rule(casualty: Casualty, _: Target) -> Iterator[Casualty]:
    if len(casualty.rules) == len(casualty.changed) == 2:
        for kept, undone in ((0, 1), (1, 0)):
            call = replaced(casualty.call, *casualty.changed[undone])
            rule, trigger, change = casualty.rules[kept], casualty.triggers[kept], casualty.changed[kept]
            yield casualty._replace(call=call, rules=(rule,), triggers=(trigger,), changed=(change,))


def _fewer_keywords(casualty: Casualty, target: Target) -> Iterator[Casualty]:
    paths = [path for path, _ in arguments_of(casualty.call) if path[-1] in target.optional]
    spare = [path for path in paths if not casualty.is_mutated(path)]
    for kept in ([], *([path] for path in spare)) if spare else ():
        if dropped := [path for path in spare if path not in kept]:
            yield casualty._replace(call=_without(casualty.call, dropped))
    for half in (spare[len(spare) // 2 :], spare[: len(spare) // 2]) if len(spare) > 2 else ():
        yield casualty._replace(call=_without(casualty.call, half))


def _fewer_steps(casualty: Casualty, _: Target) -> Iterator[Casualty]:
    call, then = casualty.call, Call._fields.index("then")
    if len(call.then) > 1:
        moved = tuple(((then, 0, *path[2:]) if path[0] == then else path, value) for path, value in casualty.changed)
        yield casualty._replace(call=call._replace(then=call.then[-1:]), changed=moved)


def _tensors(casualty: Casualty) -> dict[Path, Tensor]:
    return {path: value for path, value in sites_of(casualty.call) if isinstance(value, Tensor)}


def _shorter_axes(casualty: Casualty, _: Target) -> Iterator[Casualty]:
    """Equal lengths stay equal."""
    tensors = _tensors(casualty)
    fixed = [path for path in tensors if casualty.is_mutated(path)]
    kept = {
        max(tensors[path].shape, default=0) for path in fixed if casualty.trigger == "large" and casualty.rules[0] != 6
    }
    lengths = sorted({n for each in tensors.values() for n in each.shape if n > _SHORT} - kept, reverse=True)
    for chosen in (lengths, *([length] for length in lengths[:3] if len(lengths) > 1)) if lengths else ():
        shapes = {path: [_SHORT if n in chosen else n for n in each.shape] for path, each in tensors.items()}
        yield casualty._replace(
            call=changed(casualty.call, {path: reshaped(tensors[path], shapes[path]) for path in shapes})
        )


def _plainer_values(casualty: Casualty, _: Target) -> Iterator[Casualty]:
    def plain(tensor: Tensor, value: int) -> Tensor:
        return Tensor.filled(tensor.shape, value if "int" in tensor.dtype else 1, tensor.dtype)

    def is_plain(tensor: Tensor) -> bool:
        flat = tensor.array().reshape(-1) if 0 < math.prod(tensor.shape) <= 1024 else None
        return flat is None or (flat[0] in (0, 1) and bool((flat == flat[0]).all()))

    spare = {path: each for path, each in _tensors(casualty).items() if not is_plain(each)}
    spare = {path: each for path, each in spare.items() if not (6 in casualty.rules and casualty.is_mutated(path))}
    inexact = {path: each for path, each in spare.items() if "int" not in each.dtype}
    for chosen, value in ((spare, 0), (spare, 1), (inexact, 1)) if inexact != spare else ((spare, 1),):
        if chosen:
            yield casualty._replace(
                call=changed(casualty.call, {path: plain(each, value) for path, each in chosen.items()})
            )


def shrink(casualty: Casualty, target: Target, still_crashes: Callable[[Call], bool]) -> Casualty:
    successes = attempts = 0
    for proposals in (_one_rule, _fewer_steps, _fewer_keywords, _shorter_axes, _plainer_values):
        for proposal in proposals(casualty, target):
            attempts += 1
            if successes < _MAX_SUCCESSES and attempts <= _MAX_ATTEMPTS and still_crashes(proposal.call):
                casualty, successes = proposal, successes + 1
                break
    return casualty
