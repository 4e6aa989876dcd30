"""Proposes simpler forms of a mutant: a valid call that one or two rules of `generate/crashes/rules.py` have changed.

A proposal that still crashes costs a process, so the biggest simplifications come first, and few are taken. An extreme
value that a rule has put in is left as it is: a milder one would crash or not depending on the layout of memory.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from opjury.calls import Call, Program, Tensor
from opjury.checks.protocol import Budget, Observation, Shrinking
from opjury.generate.arguments import Path, arguments_of, replaced, value_at
from opjury.generate.crashes.rules import VALUES_RULE
from opjury.generate.crashes.seeds import CrashingCall, Target
from opjury.generate.simpler_programs import plainer_values, shorter_axes, tensor_sites


def _without(call: Call, paths: Sequence[Path]) -> Call:
    """Remove the keyword arguments at `paths`."""
    for path in paths:
        keywords = value_at(call, path[:-1])
        call = replaced(call, path[:-1], {key: each for key, each in keywords.items() if key != path[-1]})
    return call


def _one_rule(crashing: CrashingCall) -> Iterator[CrashingCall]:
    """Undo one of two mutations."""
    if len(crashing.rules) == len(crashing.changed) == 2:
        for kept, undone in ((0, 1), (1, 0)):
            call = replaced(crashing.call, *crashing.changed[undone])
            rule, trigger, change = crashing.rules[kept], crashing.triggers[kept], crashing.changed[kept]
            yield crashing._replace(call=call, rules=(rule,), triggers=(trigger,), changed=(change,))


def _fewer_keywords(crashing: CrashingCall, target: Target) -> Iterator[CrashingCall]:
    """Drop optional arguments that were not mutated: all, all but one, and then half."""
    paths = [path for path, _ in arguments_of(crashing.call) if path[-1] in target.optional]
    spare = [path for path in paths if not crashing.is_mutated(path)]
    for kept in ([], *([path] for path in spare)) if spare else ():
        if dropped := [path for path in spare if path not in kept]:
            yield crashing._replace(call=_without(crashing.call, dropped))
    for half in (spare[len(spare) // 2 :], spare[: len(spare) // 2]) if len(spare) > 2 else ():
        yield crashing._replace(call=_without(crashing.call, half))


def _fewer_steps(crashing: CrashingCall) -> Iterator[CrashingCall]:
    """Drop the steps that set a layer's weights. The last step becomes step 0, so the paths of changes follow."""
    call, then = crashing.call, Call._fields.index("then")
    if len(call.then) > 1:
        moved = tuple(((then, 0, *path[2:]) if path[0] == then else path, value) for path, value in crashing.changed)
        yield crashing._replace(call=call._replace(then=call.then[-1:]), changed=moved)


def _mutated_tensors(crashing: CrashingCall) -> dict[Path, Tensor]:
    """Find the mutated tensors, by their paths in the call's program. `path[2:]` is the path within the call."""
    sites = tensor_sites(Program.of(crashing.call))
    return {path: each for path, each in sites.items() if crashing.is_mutated(path[2:])}


def _shorter_axes(crashing: CrashingCall) -> Iterator[CrashingCall]:
    is_enlarged = crashing.trigger == "large" and crashing.rules[0] != VALUES_RULE
    kept = [max(each.shape, default=0) for each in _mutated_tensors(crashing).values() if is_enlarged]
    return (crashing._replace(call=cast(Call, each.body[0])) for each in shorter_axes(Program.of(crashing.call), kept))


def _plainer_values(crashing: CrashingCall) -> Iterator[CrashingCall]:
    kept = _mutated_tensors(crashing) if VALUES_RULE in crashing.rules else ()
    for each in plainer_values(Program.of(crashing.call), kept):
        yield crashing._replace(call=cast(Call, each.body[0]))


@dataclass
class MutantShrinking(Shrinking[Observation]):
    budget: Budget = Budget(attempts=30, successes=5, crashes=30, hangs=30)
    target: Target = field(kw_only=True)

    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        passes = _one_rule, _fewer_steps, partial(_fewer_keywords, target=self.target), _shorter_axes, _plainer_values
        return [lambda best, each=each: each(best.input) for each in passes]

    def fingerprint(self, input: CrashingCall) -> Hashable:
        return repr(input.call)
