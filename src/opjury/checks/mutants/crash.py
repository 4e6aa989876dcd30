"""Checks that a mutant neither kills its process, nor trips an internal assertion, nor runs for ever.

A mutant is a valid call that `generate/crashes/rules.py` has changed. A crash's place is the native function that it
died in. A kernel is the routine that several callables, its wrappers, lead to. `checks/protocol.py` defines the hooks.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from more_itertools import unique_everseen

from opjury.calls import Attempt, Call, Outcome
from opjury.checks.assertions import assert_survives
from opjury.checks.mutants.check import MutantCheck
from opjury.checks.mutants.wording import reasoning, title
from opjury.checks.protocol import (
    NOT_AGAIN,
    Budget,
    Candidate,
    Conditions,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Observation,
    Shrinking,
)
from opjury.generate.arguments import arguments_of, size_of
from opjury.generate.crashes.counterparts import PortableInput
from opjury.generate.crashes.rules import NO_RULE
from opjury.generate.crashes.seeds import CrashingCall, Target, kernel_of
from opjury.oracles.crash_signatures import ASSERTION, CORRUPTION, HANG, REPEATS, CrashSignature, signature_of
from opjury.oracles.failures import Bucket, Failure
from opjury.store.findings import Verdict

_CRASH_SECONDS = 1
_MAX_HANG_SIZE = 4096
_REPEATS_OF_A_SUSPECT = 3
# After this many of a kernel's candidates have come to nothing, the others of their kind are not tried.
_MAX_DISAPPOINTMENTS = 2
_NOT_TRIED = "not tried, after others of its kind came to nothing"
_REPORTED = Dropped("it is a finding of this library already")
_MAX_WRAPPERS = 16
_MAX_FALLBACKS = 4
_Defect = Defect[Observation]


def _failure_class(signature: CrashSignature) -> str:
    return "memory fault" if signature.is_memory_fault else signature.symptom


def keys_of(crashing: CrashingCall) -> list[str]:
    """List a crash's keys: its kind of failure with its place, and with its kernel's name.

    Two crashes are one if they share a key. So several failed checks of one kernel are one lack of validation.
    """
    signature = crashing.signature
    if signature.symptom == HANG:  # it has no place; a sampler's wrappers differ only by these prefixes
        return [f"{re.sub('^(stateless|random)+', '', kernel_of(crashing.call.api))} | {HANG}"]
    # An assertion's text names its source file, so it serves as the place.
    place = signature.check if signature.symptom == ASSERTION else signature.place
    return [f"{where} | {_failure_class(signature)}" for where in (place, kernel_of(crashing.call.api)) if where]


def _verdict(signature: CrashSignature) -> Verdict:
    return "hang" if signature.symptom == HANG else "crash"


def _mutant_of(candidate: Candidate) -> CrashingCall:
    assert isinstance(candidate.check, CrashCheck)
    return candidate.check.mutant


@dataclass(frozen=True)
class CrashCheck(MutantCheck):
    """Triages one mutant that died. `reported` are the keys of the crashes that are findings already."""

    reported: Collection[str] = ()

    def as_candidate(self, count: int = 1) -> Candidate:
        signature = self.mutant.signature
        bucket = Bucket(self.target.name, "", _verdict(signature), signature.symptom, self.mutant.trigger)
        return Candidate(self, bucket, [self.mutant], count)

    @property
    def _hangs(self) -> bool:
        return self.mutant.signature.symptom == HANG

    @property
    def _needs_repeats(self) -> bool:
        """Whether the call damages the heap, which may go unnoticed until it has been made many times."""
        return self.mutant.signature.check == CORRUPTION

    def _first_death(self, calls: Sequence[Call], fresh: bool = True) -> tuple[int, Outcome]:
        """Run calls in one process. Return the index and outcome of the first that dies. If none does, it is -1."""
        outcomes = self.worker.run_until_death(list(map(Attempt, calls)), fresh=fresh, seconds=_CRASH_SECONDS)
        return next(((index, each) for index, each in enumerate(outcomes) if signature_of(each)), (-1, outcomes[0]))

    def _died(self, mutant: CrashingCall, outcome: Outcome) -> Observation:
        failure = Failure(_verdict(mutant.signature), mutant.signature.symptom, mutant.trigger)
        check = replace(self, mutant=mutant)
        return Observation(check, mutant, failure, self.lower(mutant), outcome, is_flaky=check._needs_repeats)

    def examine(self, input: CrashingCall, conditions: Conditions) -> Iterator[Observation]:
        died, outcome = self._first_death([input.call] * (REPEATS if self._needs_repeats else 1), self._needs_repeats)
        if died >= 0:
            yield self._died(input, outcome)

    def shows_symptom(self, seen: Observation) -> bool:
        if (signature := signature_of(seen.outcome)) is None:
            return False
        return signature.is_memory_fault if self._needs_repeats else signature == self.mutant.signature

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        """Put first the example that a maintainer would take most seriously."""
        mutant, target = self.mutant, self.target
        plainness = (mutant.rules == (NO_RULE,), len(mutant.rules), mutant.trigger == "large", target.is_method)
        size = min(size_of(mutant.call), 256)
        return self._needs_repeats, target.scope != "public", *plainness, size, target.name, mutant.rules

    def recognise(
        self, candidate: Candidate, seen: Observation | None, history: History[Observation]
    ) -> _Defect | Dropped | None:
        keys = keys_of(seen.input if seen else self.mutant)
        by_key = {key: defect for _, example, defect in history.shrunk for key in keys_of(example.input)}
        for key in keys:
            if key in self.reported:
                return _REPORTED
            # One time-out says too little to add an API to a defect, so a new API's hang must first be seen again.
            if key in by_key and (seen or not self._hangs or self.target.name in by_key[key].apis):
                return by_key[key]
        # Why earlier candidates were dropped that share this one's last key: its kernel and kind of failure.
        failed = [why for each, why in history.dropped if why != _REPORTED and keys_of(each.inputs[0])[-1] == keys[-1]]
        if seen is None and len(failed) >= (1 if self._hangs else _MAX_DISAPPOINTMENTS):
            return Dropped(_NOT_TRIED, is_unconfirmed=NOT_AGAIN in failed and not self._hangs)
        return None

    def _find_corrupter(self) -> Observation | None:
        """Find the call that damaged the memory which this one died of. Repeated, the guilty one dies alone."""
        suspects, earlier = [self.mutant], self.mutant.earlier
        if earlier:
            died, _ = self._first_death([each.call for each in earlier for _ in range(_REPEATS_OF_A_SUSPECT)])
            suspects += earlier[: died // _REPEATS_OF_A_SUSPECT + 1][::-1][:2]  # the one that died, and its forerunner
        for suspect in suspects:
            _, outcome = self._first_death([suspect.call] * REPEATS)
            if (signature := signature_of(outcome)) and signature.is_memory_fault:
                return self._died(suspect._replace(signature=CrashSignature(signature.symptom, CORRUPTION)), outcome)
        return None

    def reproduce(self, candidate: Candidate) -> Observation | Dropped:
        """Rerun the crash in a fresh process. Return it, or the reason why it was dropped."""
        mutant = self.mutant
        if self._hangs and size_of(mutant.call) > _MAX_HANG_SIZE:
            return Dropped("slow on a large input")
        _, outcome = self._first_death([mutant.call])
        signature = signature_of(outcome)
        if outcome.status == "out_of_memory":
            return Dropped("a failed allocation")
        if signature and (self._hangs or signature.symptom != HANG):
            seen = self._died(mutant._replace(signature=signature), outcome)
        elif signature is None and mutant.signature.is_memory_fault and (corrupter := self._find_corrupter()):
            seen = corrupter
        else:
            return Dropped("slow, but ends") if self._hangs else NOT_AGAIN
        # Build the arguments without calling the API. If that dies too, the API is not to blame.
        arguments = Call("builtins.tuple", ([value for _, value in arguments_of(seen.input.call)],), {})
        return Dropped("it dies in making an argument") if self._first_death([arguments], False)[0] >= 0 else seen

    def shrinking(self, start: Observation) -> Shrinking[Observation]:
        """Leave a hang as it is, since each try would cost a time limit."""
        return Shrinking(start, Budget(attempts=0)) if self._hangs else super().shrinking(start)

    def confirm(self, candidate: Candidate, start: Observation, smallest: Observation) -> Observation:
        return replace(smallest, check=start.check)  # that check has the call as it was seen, to fall back on

    def identity(self, seen: Observation) -> Identity:
        # Which wrapper shows a fault first may change with the budget, so the id goes by the place where it has one.
        key = keys_of(seen.input)[0 if seen.input.signature.has_named_place else -1]
        return Identity(self.library.name, key, "crash", "rules")

    def _on_wrapper(self, mutant: CrashingCall, wrapper: Target) -> Observation | None:
        """Give a mutant's arguments to another wrapper of its kernel, and see whether it dies in this check's way."""
        calls = wrapper.ways_of_calling(mutant.call, self.callables.by_name[mutant.call.api])
        tried = (self.observe(mutant._replace(call=call, signature=self.mutant.signature)) for call in calls)
        return next(filter(None, tried), None)

    def _add_wrappers(self, defect: _Defect) -> None:
        """Try the crash on the kernel's other wrappers. The fuzzer skips a mutant that has killed one wrapper."""
        firsts = {kernel_of(each.call.api): each for each in map(_mutant_of, reversed(defect.members))}
        pairs = [(mutant, each) for kernel, mutant in firsts.items() for each in self.callables.by_kernel[kernel]]
        for mutant, wrapper in [(m, w) for m, w in pairs[::-1] if w.name not in defect.apis][:_MAX_WRAPPERS]:
            if seen := self._on_wrapper(mutant, wrapper):
                defect.members.append(replace(self, mutant=seen.input).as_candidate(count=0))

    def _on_better_known_apis(self, best: Observation, defect: _Defect) -> Iterator[Observation]:
        """Move an example to those of its defect's APIs that have a better standing, if they die in the same way."""
        checks = unique_everseen((cast(CrashCheck, each.check) for each in defect.members), lambda each: each.names[0])
        better = sorted((each for each in checks if each.standing < self.standing), key=lambda each: each.standing)
        for check in better[:_MAX_FALLBACKS]:
            is_wrapper = check.target.kernel == self.target.kernel
            moved = self._on_wrapper(best.input, check.target) if is_wrapper else None
            yield from filter(None, [moved or check.observe(check.mutant)])

    def examples(self, defect: _Defect) -> Iterator[Observation]:
        best = defect.ranked[0]
        if self._hangs:
            yield best
            return
        as_seen = list(unique_everseen(map(_mutant_of, defect.members), lambda each: each.call.api))
        self._add_wrappers(defect)
        yield from self._on_better_known_apis(best, defect)
        yield best
        # If the shrunk call does not show it, the call as it was seen may, or that of another API.
        for each in as_seen[:_MAX_FALLBACKS]:
            yield self._died(each._replace(signature=best.input.signature), best.outcome)

    def explain(self, seen: Observation, identity: Identity) -> Explanation:
        return Explanation(title(seen.input, self.target), reasoning(seen.input))

    def assertions(self, seen: Observation) -> list[str]:
        (statements, call), (symptom, check, _) = self.print_call(seen), seen.input.signature
        return assert_survives(statements, self.library.dialect.wait.format(call), symptom, self.patience, check)

    def fields(self, seen: Observation, defect: _Defect) -> dict[str, Any]:
        signature = seen.input.signature
        return super().fields(seen, defect) | {
            "failure_class": _failure_class(signature),
            "actual": ": ".join(filter(None, (signature.symptom, signature.check))),
            "place": signature.place or None,
            "replayed_from": seen.input.origin or None,
        }

    def notes(self, seen: Observation, defect: _Defect) -> dict[str, Any]:
        """Note what merges the crashes of several jobs, and the input that is tried on the other libraries."""
        first = defect.members[0]
        return {
            "keys": keys_of(defect.ranked[0].input),
            "order": replace(self, mutant=first.inputs[0]).order(first),
            "input": PortableInput.of(seen.input, self.target).dump(),
        }
