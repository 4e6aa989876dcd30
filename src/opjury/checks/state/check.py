"""The check whose input is a `StepSequence`. It holds an API to its record's rule, and to its own plainest use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.catalog.stateful.steps import ALIKE, COMPILED, MISSING, RESET, SPARSE
from opjury.checks.assertions import literal, shown
from opjury.checks.formulas import formula_of_rule
from opjury.checks.protocol import Budget, Conditions, Explanation, Identity, Shrinking
from opjury.checks.snippets import SnippetCheck, SnippetObservation, SnippetShrinking, Trial, is_refusal
from opjury.checks.state.comparing import Allowances, StepMismatch, first_mismatch, steps_of
from opjury.checks.traits import DEGENERATE, IGNORED_OPTION, SELF_CONTRADICTION, TYPICAL
from opjury.generate.stateful import simpler_sequences as simpler
from opjury.generate.stateful.sequence import StepSequence, keywords
from opjury.generate.stateful.sequences import is_valid
from opjury.oracles.exceptions import is_accident
from opjury.oracles.failures import Failure
from opjury.runtime.client import COMPILE_SECONDS

DIFFERS = "differs"
_COMPILES = Budget(attempts=12)  # each may take seconds


@dataclass
class _SequenceShrinking(SnippetShrinking):
    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        def fewer_steps(best: SnippetObservation) -> Iterable[StepSequence]:
            return simpler.fewer_steps(
                best.input, len(best.input.feeds) + (best.evidence.step if best.evidence else -1)
            )

        def one_element(best: SnippetObservation) -> Iterable[StepSequence]:
            return simpler.one_element(best.input, best.evidence.output, best.evidence.element) if best.evidence else ()

        return [
            lambda best: simpler.plainer_use(best.input),
            lambda best: simpler.plainer_options(best.input),
            fewer_steps,
            one_element,
            lambda best: simpler.less_data(best.input),
        ]

    def is_worth_trying(self, input: StepSequence, best: SnippetObservation) -> bool:
        return is_valid(input)


def _plain_use(sequence: StepSequence) -> str:
    """Say how the sequence's plain form differs from it."""
    if sequence.interruption:
        return "a new object" if sequence.interruption == RESET else "an uninterrupted run"
    if sequence.manner == SPARSE:
        return "the same gradient as a dense tensor (the sparse one lists each row twice, with half the values)"
    is_in_batches = not sequence.manner and ALIKE.keys().isdisjoint(sequence.construction.options)
    return "the same data in one batch" if is_in_batches else "its default implementation, on plain tensors"


@dataclass(frozen=True)
class StateCheck(SnippetCheck):
    kind = "state"

    def seconds_for(self, input: StepSequence) -> float:
        return COMPILE_SECONDS if input.manner == COMPILED else super().seconds_for(input)

    def _failure(
        self, input: StepSequence, outcome: Outcome, mismatch: StepMismatch, symptom: str
    ) -> SnippetObservation:
        values: Any = (mismatch.expected, mismatch.actual)
        if mismatch.symptom == "shape":
            expected, actual = (f"shape {each.shape}" for each in values)
        else:
            expected, actual = (shown(each.flat[mismatch.element], "float32") for each in values)
        return self.failed(
            input, Failure("wrong", symptom, "ordinary", expected=expected, actual=actual), outcome, mismatch
        )

    def _judge_exception(self, input: StepSequence, outcome: Outcome, conditions: Conditions) -> Trial:
        """An exception is a refusal, unless it is an accident, or the plain way returns where another implementation
        or an interrupted run does not. A dtype or a manner may simply be unsupported."""
        if outcome.status != "error" or is_refusal(outcome) or input.dtype != "float32":
            return Trial(outcome)
        if any(np.isnan(each).all() and each.size for step in input.expected() or () for each in step):
            return Trial(outcome)  # some step has no defined result
        if is_accident(outcome) and input.manner in ("", SPARSE):
            return self.raised(input, outcome)
        if not input.manner and input.plain() != input and self.run(input.plain(), conditions).status == "ok":
            return self.raised(input, outcome)
        return Trial(outcome)

    def judge(self, input: StepSequence, outcome: Outcome, conditions: Conditions) -> Trial:
        if outcome.status != "ok":
            return self._judge_exception(input, outcome, conditions)
        actual, expected, plain = steps_of(outcome, len(input.feeds)), input.expected(), input.plain()
        allowances = Allowances(input, expected or actual)
        wrong = first_mismatch(actual, expected, allowances) if expected else None
        if expected and not wrong:
            return Trial(outcome, is_undecided=allowances.is_vague)
        if wrong and len(input.feeds) + wrong.step < input.at:  # it failed before its interruption
            before = replace(input, feeds=input.feeds[: input.at], interruption="", at=0)
            return Trial(outcome, self.trial(before, conditions).failures)
        other = self.run(plain, conditions) if plain != input else Outcome("skipped")
        if other.values and (differing := first_mismatch(actual, steps_of(other, len(plain.feeds)), allowances)):
            return Trial(outcome, [self._failure(input, outcome, differing, DIFFERS)])
        if wrong and other.values and (plainer := self.judge(plain, other, conditions).failures):
            return Trial(outcome, plainer)
        if wrong:
            return Trial(outcome, [self._failure(input, outcome, wrong, wrong.symptom)])
        return Trial(outcome, is_undecided=not other.values)

    def is_alike(self, known: Failure, failure: Failure, input: StepSequence) -> bool:
        """In half precision a wrong step easily ends in NaN, which is then no defect of its own."""
        is_half = "half precision" in input.features
        return known.symptom == failure.symptom or (is_half and (known.symptom, failure.symptom) == ("value", "nan"))

    def shrinking(self, start: SnippetObservation) -> Shrinking[SnippetObservation]:
        return _SequenceShrinking(start, _COMPILES if start.input.manner == COMPILED else Budget(attempts=80))

    def subject(self, input: StepSequence) -> str:
        """A defect that needs only what a base class does, such as its options, is one of the whole namespace."""
        api, shared = input.member.api, {name for names in input.member.usage.shared for name in names.split()}
        is_shared = shared and shared.issuperset(input.switches) and (input.switches or input.manner == SPARSE)
        return api.rpartition(".")[0] if is_shared else input.member.constants.base or api

    def identity(self, seen: SnippetObservation) -> Identity:
        """A base class that does not sum a sparse gradient's repeated rows is wrong under many options."""
        identity = super().identity(seen)
        is_sparse = seen.input.manner == SPARSE and self.subject(seen.input) != seen.input.member.api
        return identity._replace(failure_class=f"{seen.failure.symptom}, {SPARSE}") if is_sparse else identity

    def described(self, input: StepSequence) -> str:
        options, defaults = input.construction.options, input.construction.constructor.defaults
        chosen = {name: value for name, value in options.items() if defaults[name] or name in input.switches}
        words = [f"{input.member.api}({keywords(chosen)})" if chosen else input.member.api]
        words += (
            [f"of {', '.join(each.api.rpartition('.')[2] for each in nested)}"]
            if (nested := input.construction.nested)
            else []
        )
        words += [f"in {input.dtype}"] if input.dtype != "float32" else []
        words += [f"with {keywords(input.group)} in one group"] if input.group else []
        words += [f"with {each}" for each in (MISSING, "an empty tensor", "weights") if each in input.features]
        return " ".join(filter(None, [*words, input.manner, input.interruption]))

    def explain_result(self, seen: SnippetObservation) -> Explanation:
        input, failure, mismatch = seen.input, seen.failure, seen.evidence
        observed = input.record.observed[min(mismatch.output, len(input.record.observed) - 1)]
        step = len(input.feeds) + mismatch.step
        when = f" at step {step}" if input.record.family == "schedule" else f" after {step + 1} steps" if step else ""
        title = f"{self.described(input)} gives {failure.actual} instead of {failure.expected} for {observed}{when}"
        if failure.symptom == DIFFERS:
            why = f"It gives {failure.expected} with {_plain_use(input)}, and the two must agree."
            return Explanation(title, why, traits=frozenset([SELF_CONTRADICTION]))
        known = input.construction.constructor.options
        present = {"", *input.features, *(known[name][0] for name in (*input.construction.options, *input.group))}
        traits = (each.sentence for each in input.member.traits if each.options.get("about", "") in present)
        grouping = "A group's options hold for its own parameters." if input.group else ""
        sentences = filter(None, [input.record.formula, *traits, grouping])
        found = Explanation(title, " ".join([*sentences, "The expected value follows from that, in float64."]))
        for name in islice(self._ignored(seen), 1):
            why = f"{title}, which is what it gives without `{name}`."
            where = " in a parameter group" if name in input.group else ""
            return Explanation(f"{input.member.api} ignores `{name}`{where}", why, traits=frozenset([IGNORED_OPTION]))
        return found

    def _ignored(self, seen: SnippetObservation) -> Iterator[str]:
        """Name the options without which the API returns the very same, although its rule does not."""
        input, options = seen.input, seen.input.construction.options
        optional = (name for name in input.switches if input.construction.constructor.defaults[name])
        plainer = {name: input.with_options(simpler.without(options, name)) for name in optional}
        plainer |= {name: replace(input, group=simpler.without(input.group, name)) for name in input.group}
        for name, each in plainer.items():
            if is_valid(each) and not (trial := self.trial(each, Conditions())).failures:
                yield from [name] if trial.outcome.values == seen.outcome.values else []

    def parameters_at_issue(self, seen: SnippetObservation) -> Sequence[str]:
        construction = seen.input.construction
        chosen = (name for name in construction.options if construction.constructor.defaults[name])
        return list(dict.fromkeys([*seen.input.switches, *seen.input.group, *chosen]))

    def traits(self, seen: SnippetObservation) -> set[str]:
        """Its data are random and ordinary. An empty tensor, or a schedule inside another, is an edge."""
        is_edge = "an empty tensor" in seen.input.features or bool(seen.input.construction.nested)
        return super().traits(seen) | {DEGENERATE if is_edge else TYPICAL}

    def _by_formula(self, input: StepSequence, mismatch: StepMismatch) -> list[str]:
        """Print lines that set `expected`: by the rule, with this input's numbers, if that is short."""
        right = mismatch.expected.flat[mismatch.element]
        lines = formula_of_rule(lambda lift: list(input.by_rule(lift))[mismatch.step][mismatch.output])
        lines += [f"expected = np.ravel(expected)[{mismatch.element}]"] if lines and mismatch.expected.ndim else []
        test = f"assert abs(expected - {literal(right)}) <= {mismatch.allowed / 4}"
        return lines if lines and self.passes([*lines, test]) else [f"expected = {literal(right, 'float32')}"]

    def assert_result(self, seen: SnippetObservation) -> list[str]:
        input, mismatch = seen.input, seen.evidence
        value = f"result[{mismatch.step}][{mismatch.output}]"
        if mismatch.symptom == "shape":
            return [*self.lines(input), f"assert np.size({value}) == {mismatch.expected.size}, np.shape({value})"]
        value = f"np.ravel({value})[{mismatch.element}]" if mismatch.expected.ndim else value
        comparing = f"np.testing.assert_allclose({value}, expected, rtol=0, atol={mismatch.allowed:.2g})"
        if seen.failure.symptom != DIFFERS:
            return [*self.lines(input), *self._by_formula(input, mismatch), comparing]
        own = self.lines(input)
        plain = self.lines(input.plain())
        again = [each for each in own if not (each.startswith(("import ", "def array")) and each in plain)]
        return [f"# First, {_plain_use(input)}.", *plain, f"expected = {value}", "", *again, comparing]

    def tensors(self, seen: SnippetObservation) -> dict[str, Tensor]:
        expected = {"expected": Tensor.of(np.array(seen.evidence.expected))} if seen.evidence else {}
        return {f"inputs/{position}": each for position, each in enumerate(seen.input.tensors)} | expected
