"""Tries the input that crashed one library on its counterparts: the APIs that do the same in another library. The
input's arguments are put into a seed, which is a call of the counterpart that is known to run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from opjury.calls import Attempt, Call, Tensor, wire
from opjury.catalog import operations
from opjury.catalog.roles import role_of
from opjury.generate.arguments import Path, apis_of, arguments_of, changed, value_at
from opjury.generate.crashes.seeds import CrashingCall, Target, kernel_of
from opjury.matching.apis import qualified
from opjury.oracles.crash_signatures import HANG, CrashSignature, signature_of
from opjury.runtime.client import Worker
from opjury.store.findings import Finding

_MAX_COUNTERPARTS = 3
_ANSWERS = {"ok": "returns", "error": "raises", "out_of_memory": "runs out of memory", "hang": "runs long"}


class CounterpartArgument(NamedTuple):
    name: str
    value: Any
    is_mutated: bool


class PortableInput(NamedTuple):
    """A crash's arguments by name, from which another library's call can be made."""

    rule: int  # the number of the mutation rule (`rules.py`) that made the input
    trigger: str  # the class of value that the rule put in, such as "large"
    arguments: list[CounterpartArgument]

    @classmethod
    def of(cls, crashing: CrashingCall, target: Target) -> "PortableInput":
        arguments = [
            CounterpartArgument(target.parameter_at(path), value, crashing.is_mutated(path))
            for path, value in arguments_of(crashing.call)
        ]
        return cls(crashing.rules[0], crashing.trigger, arguments)

    def dump(self) -> bytes:
        return wire.encode((self.rule, self.trigger, list(map(tuple, self.arguments))))

    @classmethod
    def load(cls, payload: bytes) -> "PortableInput":
        rule, trigger, arguments = wire.decode(payload)
        return cls(rule, trigger, [CounterpartArgument(*each) for each in arguments])


@cache
def _operations_by_alias() -> dict[str, str]:
    by_alias = {kernel_of(alias): each.name for each in operations().values() for alias in each.aliases}
    return by_alias | {kernel_of(name): name for name in operations()}


def operation_of(api: str) -> str:
    """Return the catalog's name for an API's operation, or else the API's own normalised name."""
    return _operations_by_alias().get(kernel_of(api), kernel_of(api))


def transplanted(source: PortableInput, target: Target, seed: Call) -> tuple[Call, tuple[tuple[Path, Any], ...]] | None:
    """Put the source's arguments into the seed: by role (`catalog/roles.py`), and then the other tensors in order.
    Return the call and the seed's values that mutated arguments replaced. Return None if a mutated argument finds no
    place, since the call would then lack what caused the crash."""
    free = list(arguments_of(seed))
    placed: dict[Path, CounterpartArgument] = {}
    portable = [each for each in source.arguments if not list(apis_of(each.value))]
    for by_role in (True, False):
        for argument in [each for each in portable if not any(each is other for other in placed.values())]:
            role, is_tensor = role_of(argument.name), isinstance(argument.value, Tensor)
            alike = [site for site in free if site.path not in placed and isinstance(site.value, Tensor) == is_tensor]
            if by_role:
                alike = [site for site in alike if role != "data" and role_of(target.parameter_at(site.path)) == role]
            if alike and (by_role or is_tensor):
                placed[alike[0].path] = argument
    mutated = [path for path, argument in placed.items() if argument.is_mutated]
    if not placed or len(mutated) < sum(each.is_mutated for each in source.arguments):
        return None
    call = changed(seed, {path: argument.value for path, argument in placed.items()})
    return call, tuple((path, value_at(seed, path)) for path in mutated)


class Counterparts:
    """A library's public callables, by the operation that their names stand for."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._by_operation: dict[str, list[Target]] = defaultdict(list)
        for target in sorted(targets, key=lambda each: each.indirectness):
            for operation in set(map(operation_of, target.names)) if target.scope == "public" and target.seeds else ():
                self._by_operation[operation].append(target)

    def mutants_for(self, finding: Finding, source: PortableInput) -> Iterator[CrashingCall]:
        """Yield another library's crashing input as calls of its counterparts here, with empty crash signatures."""
        found = {each.name: each for api in finding.apis for each in self._by_operation.get(operation_of(api), ())}
        for target in list(found.values())[:_MAX_COUNTERPARTS]:
            if fitted := next(filter(None, (transplanted(source, target, seed) for seed in target.seeds)), None):
                call, former = fitted
                yield CrashingCall(call, CrashSignature(""), (source.rule,), (source.trigger,), former, (), finding.id)


def replay_mutants(
    mutants: Sequence[CrashingCall], worker: Worker, seconds: float
) -> tuple[dict[str, dict[str, str]], list[CrashingCall]]:
    """Run mutants from `mutants_for`. Return what each API does, by the id of the finding, and the calls that died."""
    answers: dict[str, dict[str, str]] = defaultdict(dict)
    crashes = []
    for mutant in mutants:
        (outcome,) = worker.run([Attempt(mutant.call)], seconds=seconds)
        if outcome.status == "crash":  # an earlier call may be to blame, so try again in the new process
            (outcome,) = worker.run([Attempt(mutant.call)], seconds=seconds)
        api = qualified(worker.environment.name, mutant.call.api)
        if (signature := signature_of(outcome)) and signature.symptom != HANG:
            crashes.append(mutant._replace(signature=signature))
            answers[mutant.origin][api] = "crashes"
        else:
            answers[mutant.origin][api] = _ANSWERS[outcome.status]
    return answers, crashes
