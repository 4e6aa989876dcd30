"""Checks that seeds (valid calls) and their mutants give the same on GPU and CPU. A finding stands for one kernel, the
routine that several callables lead to. `checks/protocol.py` says when each method is called."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from opjury.calls import Call, Outcome
from opjury.calls.printing import print_number, print_outputs
from opjury.checks.mutants.check import Callables, MutantCheck
from opjury.checks.mutants.wording import condition
from opjury.checks.protocol import (
    NOT_AGAIN,
    Candidate,
    Conditions,
    Context,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Observation,
)
from opjury.generate.crashes.fuzzing import crashing_call_of, minimum_for
from opjury.generate.crashes.mutants import Mutant, singles
from opjury.generate.crashes.rules import NO_RULE, VALUES_RULE
from opjury.generate.crashes.seeds import CrashingCall, Target
from opjury.oracles.crash_signatures import CrashSignature
from opjury.oracles.devices import mismatch
from opjury.oracles.failures import Bucket, Failure

_WHY = "The expected value is the CPU's, in the same build. No reference says which device is right."
# APIs that may repeat on each device and yet differ: `empty` leaves memory as it was, and generators are per device.
_UNSPECIFIED = re.compile(r"empty|random|rand[a-z]*$", re.IGNORECASE)
_TRIES = 3  # differing inputs that a candidate keeps
_REPEATS = 4  # runs of one input on each device


def _inputs(target: Target, unchecked: str, mutants: int) -> list[CrashingCall]:
    """List a callable's seeds, and those mutants that enlarge no size, since whole results are read here."""
    seeds = (Mutant(seed, {}, (NO_RULE,), ("ordinary",)) for seed in target.seeds)
    small = (each for each in singles(target.seeds, unchecked) if each.rules == (VALUES_RULE,) or not each.may_enlarge)
    return [crashing_call_of(each, CrashSignature("differs")) for each in chain(seeds, islice(small, mutants))]


def _on_both(context: Context, library: str, calls: Sequence[Call]) -> list[list[Outcome]]:
    """Run calls on the CPU, and then on the GPU."""
    return [pool[library].run(calls) for pool in (context.pool.on_cpu, context.pool)]


@dataclass(frozen=True)
class DeviceCheck(MutantCheck):
    @classmethod
    def screen(
        cls, context: Context, callables: Callables, targets: Sequence[Target], unchecked: str
    ) -> Iterator[Candidate]:
        """List a candidate for each of the `targets` on which the devices differ. `singles` explains `unchecked`."""
        mutants = minimum_for(bool(context.libraries[callables.library].environment.settings.max_signatures))
        for target in targets:
            inputs = _inputs(target, unchecked, mutants)
            cpu, gpu = _on_both(context, callables.library, [each.call for each in inputs])
            if found := [each for each, *pair in zip(inputs, cpu, gpu, strict=True) if mismatch(*pair)]:
                bucket = Bucket(target.name, "", "disagreement", "differs", found[0].trigger)
                yield Candidate(cls(context, callables, found[0], symptom="differs"), bucket, found[:_TRIES])

    def examine(self, input: CrashingCall, conditions: Conditions) -> Iterator[Observation]:
        cpu, gpu = _on_both(self.context, self.library.name, [input.call] * _REPEATS)
        # Each device must agree with itself, or the call is random or reads memory that was never written.
        is_steady = all(each.values == runs[0].values for runs in (cpu, gpu) for each in runs)
        if is_steady and (found := mismatch(cpu[0], gpu[0])):
            tensors = [runs[0].values[found.output] for runs in (cpu, gpu)]
            element = -1 if found.element is None else found.element  # -1: the shapes differ
            expected, actual = (str(t.shape) if element < 0 else print_number(t.array().flat[element]) for t in tensors)
            failure = Failure(
                "disagreement", "differs", input.trigger, found.output, element, expected, actual, found.allowed
            )
            yield Observation(self, input, failure, self.lower(input), gpu[0])

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        return self.target.indirectness

    def recognise(
        self, candidate: Candidate, seen: Observation | None, history: History[Observation]
    ) -> Defect[Observation] | Dropped | None:
        if _UNSPECIFIED.search(self.target.name):
            return Dropped("devices differ in a random or unwritten result")
        return next((defect for *_, defect in history.shrunk if seen and defect.identity == self.identity(seen)), None)

    def reproduce(self, candidate: Candidate) -> Observation | Dropped:
        seen = super().reproduce(candidate)
        return Dropped("devices differ, but one differs from itself too") if seen is NOT_AGAIN else seen

    def identity(self, seen: Observation) -> Identity:
        return Identity(self.library.name, self.target.kernel, "device", "rules")

    def examples(self, defect: Defect[Observation]) -> Iterator[Observation]:
        """List the shrunk example, and then the calls of the kernel's wrappers as they were seen."""
        again = (each.check.reproduce(each) for each in defect.members)
        return chain(defect.ranked, (each for each in again if isinstance(each, Observation)))

    def explain(self, seen: Observation, identity: Identity) -> Explanation:
        answers = f"{seen.failure.actual} on CUDA and {seen.failure.expected} on the CPU"
        return Explanation(f"{self.target.name} gives {answers} {condition(seen.input, self.target)}", _WHY)

    def assertions(self, seen: Observation) -> list[str]:
        (statements, call), failure = self.print_call(seen), seen.failure
        statements.append(f"result = {call}")
        output = print_outputs(seen.outcome, self.library.dialect, "result")[failure.output]
        if failure.element < 0:
            return [*statements, f"actual = {output}.shape", f"assert actual == {failure.expected}, actual"]
        statements += [f"actual = {output}.ravel()[{failure.element}].item()", f"expected = {failure.expected}"]
        close = f"assert_allclose(actual, expected, rtol=0, atol={failure.allowed:.3g})"
        return [*statements, f"np.testing.{close if failure.allowed else 'assert_equal(actual, expected)'}"]

    def fields(self, seen: Observation, defect: Defect[Observation]) -> dict[str, Any]:
        return super().fields(seen, defect) | {"failure_class": "differs"}
