"""The check whose input is a `Sampling`. Exact properties come first, and then the distribution.

What screening flags is drawn again on a fresh seed, with more draws, at `CONFIRMING`. Only that can make a finding, so
a campaign of a million samplings has a chance below one in a thousand of any false one.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome
from opjury.calls.printing import PLAIN_VALUE
from opjury.catalog.stateful.laws import Law
from opjury.checks.protocol import (
    NOT_AGAIN,
    Budget,
    Candidate,
    Conditions,
    Defect,
    Dropped,
    Explanation,
    Identity,
    Shrinking,
)
from opjury.checks.sampler.events import COARSE, DISTRIBUTION, Event, impossible_event, unlikely_event, values_of
from opjury.checks.snippets import SnippetCheck, SnippetObservation, SnippetShrinking, Trial, is_refusal
from opjury.checks.traits import EXTREME, TYPICAL
from opjury.generate.stateful.sampling import COLUMNS, Sampling
from opjury.generate.stateful.samplings import is_valid, simpler
from opjury.oracles import dtypes
from opjury.oracles.exceptions import is_accident
from opjury.oracles.failures import Failure
from opjury.oracles.frequencies import margin, surprise

# The chance that a right sampler fails one sampling.
SCREENING, CONFIRMING = 1e-3, 1e-9
_MORE_DRAWS = 3
# Two independent sets of draws are taken for copies only if, being equal, this many of them are not the commonest
# value. Each of those has a chance of at most a half of being matched.
_UNCOMMON = 64
_COPIES = {
    "successive calls": ("x[0]", "x[1]"),
    "two slices along one axis": ("x[:, :, 0]", "x[:, :, 1]"),
    "every two slices along one axis": ("x[:, 0::2]", "x[:, 1::2]"),
    "the two halves of a call": ("np.split(x, 2, 1)[0]", "np.split(x, 2, 1)[1]"),
}
_OWN = "own probability"


class _Evidence(NamedTuple):
    """`lines` lead from the stacked draws `x` to an assertion. `event` is what they count, if they count."""

    lines: list[str]
    event: Event | None = None


@dataclass
class _SamplingShrinking(SnippetShrinking):
    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        return [lambda best: filter(is_valid, simpler(best.input))]


def _are_copies(first: np.ndarray, second: np.ndarray, law: Law) -> bool:
    if not np.array_equal(first, second):
        return False
    values = values_of(next(iter(law.margins)), first.reshape(-1, *law.event))
    return bool(values.size - np.unique(values, return_counts=True)[1].max() >= _UNCOMMON)


def _for_confirming(sampling: Sampling) -> Sampling:
    """Give a sampling a fresh seed, and more draws."""
    return replace(sampling, seed=zlib.crc32(str(sampling.seed).encode()) % 10**5, calls=sampling.calls * _MORE_DRAWS)


def _precision(sampling: Sampling, outcome: Outcome) -> dtypes.Precision:
    """Parameters are often kept in float32 whatever is drawn, so float64 is held to no more."""
    if sampling.dtype not in dtypes.FLOATS:
        return dtypes.precision("float64")
    found = dtypes.working_precision("float32", sampling.dtype, outcome.values[0].dtype)
    assert found is not None
    return found


def _counting(event: Event, selection: str, eps: float) -> _Evidence:
    lines = [f"x = {selection}", *([f"eps = {eps!r}"] if "eps" in event.test else [])]
    lines.append(f"count = np.count_nonzero({event.test})")
    if not event.allowed[1]:
        return _Evidence([*lines, f'assert count == 0, f"{{count}} of {event.total}"'], event)
    low, high = event.allowed
    message = f"{{count}} of {event.total}, and about {event.chance * event.total:.0f} expected"
    comment = "  # a right sampler fails this once in a billion seeds"
    return _Evidence([*lines, f'assert {low} <= count <= {high}, f"{message}"{comment}'], event)


@dataclass(frozen=True)
class SamplerCheck(SnippetCheck):
    kind = "random"

    def _form(self, input: Sampling, outcome: Outcome, x: np.ndarray) -> Iterator[tuple[Failure, _Evidence]]:
        """Yield what is wrong with the draws' shape or dtype."""
        shape = input.law.event if input.member.is_one_a_call else (input.rows, COLUMNS, *input.law.event)
        if x.shape[1:] != shape:
            failure = Failure("wrong", "shape", "ordinary", expected=f"shape {shape}", actual=f"shape {x.shape[1:]}")
            yield failure, _Evidence([f"assert x.shape[1:] == {shape}, x.shape[1:]"])
        if "dtype" in input.member.names and (dtype := outcome.values[0].dtype) != input.dtype:
            asserting = f"assert {input.dtype!r} == str(result[0].dtype).lower().rpartition('.')[2], result[0].dtype"
            yield Failure("wrong", "dtype", "ordinary", expected=input.dtype, actual=dtype), _Evidence([asserting])

    def _copies(self, input: Sampling, x: np.ndarray) -> Iterator[tuple[Failure, _Evidence]]:
        pairs = {"successive calls": ("x[:-1:2]", "x[1::2]")} if input.member.is_one_a_call else _COPIES
        for name, (first, second) in pairs.items():
            if _are_copies(values_of(first, x), values_of(second, x), input.law):
                failure = Failure(
                    "wrong", "copies", "ordinary", expected="independent draws", actual=f"the same in {name}"
                )
                yield failure, _Evidence([f'assert not np.array_equal({first}, {second}), "{name} are the same"'])

    def _events(
        self, input: Sampling, outcome: Outcome, x: np.ndarray, level: float
    ) -> Iterator[tuple[Failure, _Evidence]]:
        flat, precision = f".reshape({(-1, *input.law.event)})", _precision(input, outcome)
        parts = (
            {f"x[:, :, :2]{flat}": input.law, f"x[:, :, 2]{flat}": input.third_law}
            if input.third
            else {f"x{flat}": input.law}
        )
        values = {**input.parameters, **input.third}
        unit = max(1, values.get("scale", 1), 1 / values.get("rate", 1))
        for selection, law in parts.items():
            draws, each_level = values_of(selection, x), level / len(parts) / len(law.margins)
            unlikely = (unlikely_event(*each, draws, precision, unit, each_level) for each in law.margins.items())
            if event := impossible_event(law, draws, precision.eps) or next(filter(None, unlikely), None):
                yield self._counted(input, event), _counting(event, selection, precision.eps)

    def _counted(self, input: Sampling, event: Event) -> Failure:
        is_ordinary = input.features <= {"half precision", "a batch of parameters"}
        verdict: Any = "inaccurate" if event.symptom == COARSE else "wrong"
        mean = event.chance * event.total
        expected = "none" if mean < 1e-3 else f"about {mean:.2g}" if mean < 10 else f"about {mean:.0f}"
        actual = f"{event.count_drawn} of {event.total} draws with {event.test}"
        return Failure(verdict, event.symptom, "ordinary" if is_ordinary else "large", expected=expected, actual=actual)

    def _own_probability(self, input: Sampling, outcome: Outcome, level: float) -> Iterator[tuple[Failure, _Evidence]]:
        draws, logarithms = outcome.values[0].array()[:, 0], outcome.values[1].array().astype("float64").ravel()
        values, places, counts = np.unique(draws, return_index=True, return_counts=True)
        chances, limit = np.exp(logarithms[places]).clip(0, 1), math.log(2 * len(draws) / level)
        least, most = chances * 0.999, np.minimum(chances * 1.001, 1)
        surprises = np.nan_to_num(surprise(counts, len(draws), least, most), nan=limit + 1)
        if surprises[at := surprises.argmax()] > limit:
            read = self.library.dialect.array_template("float32").format
            lines = [f"x, own = {read('result[0]')}[:, 0], np.exp({read('result[1]')}).ravel()"]
            share = counts[at] / len(draws)
            low, high = margin(len(draws), share, share, limit)
            event, allowed = f"x == {values[at]}", (high - low) / 2 / len(draws)
            lines.append(f"np.testing.assert_allclose(np.mean({event}), own[{event}][0], atol={allowed:.2g})")
            actual = f"{values[at]} in a share of {share:.3g} of its draws"
            yield (
                Failure("wrong", _OWN, "ordinary", expected=f"{np.exp(logarithms[places[at]]):.3g}", actual=actual),
                _Evidence(lines),
            )

    def _failures(self, input: Sampling, outcome: Outcome, level: float) -> Iterator[tuple[Failure, _Evidence]]:
        """Yield the failures. Each test takes for granted that the earlier ones have passed."""
        if input.question == Sampling.OWN_PROBABILITY:
            yield from self._own_probability(input, outcome, level)
            return
        x = np.stack([each.array() for each in outcome.values])
        x = values_of(input.arrangement, x.astype("float64") if x.dtype.kind != "i" else x)
        if input.question == Sampling.REPEATS:
            if not np.array_equal(x[: input.calls], x[input.calls :], equal_nan=True):
                failure = Failure("wrong", "unrepeatable", "ordinary", expected="the same draws", actual="other draws")
                yield failure, _Evidence(["np.testing.assert_array_equal(*np.split(x, 2))"])
            return
        yield from self._form(input, outcome, x)
        yield from self._copies(input, x)
        yield from self._events(input, outcome, x, level)

    @np.errstate(all="ignore")
    def judge(self, input: Sampling, outcome: Outcome, conditions: Conditions) -> Trial:
        if outcome.status != "ok":
            is_usual = input.dtype == input.record.dtypes[0] and not input.question  # another dtype may be unsupported
            return (
                self.raised(input, outcome)
                if is_usual and is_accident(outcome) and not is_refusal(outcome)
                else Trial(outcome)
            )
        found = next(self._failures(input, outcome, CONFIRMING if conditions.precise else SCREENING), None)
        if found and found[0].symptom in (DISTRIBUTION, COARSE):
            excuses = input.record.excuses_of(input.member.api)
            if any(each.holds(input.dtype, **input.parameters) for each in excuses):
                return Trial(outcome, is_undecided=True)
        return Trial(outcome, [self.failed(input, found[0], outcome, found[1])] if found else [])

    def reproduce(self, candidate: Candidate) -> SnippetObservation | Dropped:
        """What must never happen may be rare, so its own seed is kept for it."""
        input, is_statistical = candidate.inputs[0], self.symptom in (DISTRIBUTION, COARSE, _OWN, "infinity")
        seen = self.observe(_for_confirming(input) if is_statistical else input)
        return seen or (Dropped("chance: it did not happen on a fresh seed") if is_statistical else NOT_AGAIN)

    def shrinking(self, start: SnippetObservation) -> Shrinking[SnippetObservation]:
        return _SamplingShrinking(start, Budget(attempts=0 if self.symptom == COARSE else 12))

    def subject(self, input: Sampling) -> str:
        """A library's functions for one law mostly share a kernel."""
        return "" if self.symptom == COARSE else input.record.name

    def is_alike(self, known: Failure, failure: Failure, input: Sampling) -> bool:
        """One cause often shows in several ways, as other draws come."""
        return known.verdict == failure.verdict

    def identity(self, seen: SnippetObservation) -> Identity:
        identity = super().identity(seen)
        return identity._replace(failure_class=COARSE) if self.symptom == COARSE else identity

    def described(self, input: Sampling) -> str:
        words = [input.summary()]
        words += [f"in {input.dtype}"] if input.dtype != input.record.dtypes[0] else []
        words += [f"on {each}" for each in sorted(input.features) if each.startswith("a ")]
        return " ".join(words)

    def explain_result(self, seen: SnippetObservation) -> Explanation:
        what, failure, event = self.described(seen.input), seen.failure, seen.evidence.event
        if failure.symptom == _OWN:
            why = f"It draws {failure.actual}, but its log_prob gives that value a probability of {failure.expected}."
            return Explanation(f"{what} has draws and a log_prob that disagree", f"{why} One of the two is wrong.")
        if failure.symptom == "copies":
            why = f"It gives {failure.actual}, where the draws must be independent of each other."
            return Explanation(f"{what} repeats its draws", why)
        if event is None:
            why = f"It must have the {failure.symptom} that was asked for."
            if failure.symptom == "unrepeatable":
                why = "After the same seed, the same calls must give the same draws."
            return Explanation(f"{what} gives {failure.actual} instead of {failure.expected}", why)
        if event.symptom not in (DISTRIBUTION, COARSE):
            why = (
                "Its distribution has no such values."
                if not event.allowed[1]
                else "Its distribution is hardly ever near an overflow."
            )
            return Explanation(f"{what} gives {event.symptom}", f"There are {failure.actual}. {why}")
        why = f"For `{seen.input.record.name}` with these parameters, a share of {event.chance:.3g} should be so. "
        if event.symptom == COARSE:
            why += "The dtype can hold such values, so it is the random numbers behind them that have too few bits."
        else:
            why += "The script's margin allows for chance, and for rounding to the dtype."
        return Explanation(
            f"{what} draws from a wrong distribution", f"There are {failure.actual}, and not {failure.expected}. {why}"
        )

    def traits(self, seen: SnippetObservation) -> set[str]:
        """Its plainest parameters are typical, and a defect needs others only if they are far out."""
        is_plain = all(seen.input.record.parameters[name][0] == each for name, each in seen.input.parameters.items())
        return super().traits(seen) | {TYPICAL if is_plain else EXTREME}

    def assert_result(self, seen: SnippetObservation) -> list[str]:
        input, first = seen.input, seen.outcome.values[0]
        if input.question == Sampling.OWN_PROBABILITY:
            return [*self.lines(input), *seen.evidence.lines]
        is_plain = seen.outcome.detail.partition(" ")[0].endswith(PLAIN_VALUE)
        read = "each" if is_plain else self.library.dialect.array_template(first.dtype).format("each")
        stacking = f"x = np.stack([{read} for each in result])" + (
            "" if first.dtype.startswith("int") else '.astype("float64")'
        )
        return [
            *self.lines(input),
            stacking,
            *([f"x = {input.arrangement}"] if input.arrangement != "x" else []),
            *seen.evidence.lines,
        ]

    def notes(self, seen: SnippetObservation, defect: Defect[SnippetObservation]) -> dict[str, Any]:
        event = seen.evidence and seen.evidence.event
        return {"histogram": event.histogram} if event and event.histogram else {}
