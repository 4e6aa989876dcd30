"""Collects what screening one library's APIs for one operation gives: candidates, and which APIs were tested.

A candidate is a failure that is yet to be confirmed. Its trigger is the kind of input that shows it, such as an empty
one (`trigger_of`). A mode is how a call is run: compiled, or for a kind of derivative. An eager call is a plain one. A
value is decided if mathematics or a standard says what it must be.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from opjury.calls import Outcome
from opjury.calls.model import dtype_name
from opjury.calls.printing import Dialect
from opjury.catalog.cases import Case
from opjury.checks.cases.buckets import Buckets
from opjury.checks.cases.coverage import CoverageRecorder
from opjury.generate.fixed_cases import Block
from opjury.matching.binding import Binding
from opjury.oracles.dtypes import wider
from opjury.oracles.exceptions import symptom_of, text_of
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Bucket, Failure, assertion_in, trigger_of
from opjury.runtime.client import Worker


def _trigger(case: Case) -> str:
    return trigger_of([array.astype(wider(dtype_name(array.dtype))) for array in case.inputs.arrays()])


def exception(outcome: Outcome, case: Case) -> Failure | None:
    """Return a failure if the call raised on ordinary values in the operation's first dtype. Other values and dtypes
    may rightly be refused. Whether the API promises to take the input is left to triage (`checks/raises/`)."""
    structure = case.structure
    if outcome.status != "error" or assertion_in(outcome) or structure.dtype != structure.operation.dtypes[0]:
        return None
    trigger = _trigger(case)
    is_ordinary = trigger in ("ordinary", "small", "empty")
    return (
        Failure("raises", symptom_of(outcome), trigger, expected="a result", actual=text_of(outcome))
        if is_ordinary
        else None
    )


def death(outcome: Outcome, case: Case) -> Failure | None:
    """Return a failure if the call crashed or hung, and else None. An exception that reports an internal assertion
    counts as a crash. Any other exception gives None, and so does running out of memory."""
    asserted = assertion_in(outcome)
    if not asserted and outcome.status not in ("crash", "hang"):
        return None
    trigger = _trigger(case)
    if outcome.status == "hang":
        return Failure("hang", "hang", trigger)
    return Failure("crash", "internal assertion" if asserted else outcome.detail, trigger)


@lru_cache(maxsize=256)
def expectation_of(case: Case) -> Expectation:
    """Work out a case's right answer. It is cached, since an operation's APIs all get the same cases."""
    return Expectation(case.structure.operation, case.inputs)


class Tally:
    """`candidates` are the failures. `reasons` say, by API, why none of its cases could be judged."""

    def __init__(self) -> None:
        self.candidates = Buckets()
        self.judged: dict[str, Counter[str]] = defaultdict(Counter)  # cases, by API and mode; empty means untested
        self.reasons: dict[str, str] = {}
        self.varied: dict[str, set[str]] = defaultdict(set)  # by API: parameters that did not keep their default
        self._coverage: dict[str, dict[str, CoverageRecorder]] = defaultdict(dict)

    def coverage(self, binding: Binding, mode: str) -> CoverageRecorder:
        return self._coverage[binding.api.name].setdefault(mode, CoverageRecorder(mode))

    def flag(self, binding: Binding, case: Case, failure: Failure, **mode: Any) -> None:
        """Keep a failure as a candidate. `mode` has the fields of its `Bucket` that say how the call was run."""
        api, dtype = binding.api.name, case.structure.dtype
        bucket = Bucket(api, dtype, failure.verdict, failure.symptom, failure.trigger, **mode)
        self.candidates.offer(bucket, failure, case)

    def flag_refusal(
        self, binding: Binding, case: Case, outcome: Outcome, may_be_promised: bool = False, **mode: Any
    ) -> None:
        """Note why a call gave no result. A crash is a candidate, and so is an exception if it `may_be_promised`. A
        hang is not: compilers and tracers are slow."""
        failure = death(outcome, case) or (exception(outcome, case) if may_be_promised else None)
        if failure and failure.verdict != "hang":
            self.flag(binding, case, failure, **mode)
        what = "raises" if outcome.status == "error" else f"{outcome.status.replace('_', ' ')}:"
        self.reasons.setdefault(binding.api.name, f"{what} {outcome.gist}")

    def dump(self, bindings: Sequence[Binding], dialect: Dialect) -> dict[str, Any]:
        fallback = "on no case was its eager value right and decided"
        names = [binding.api.name for binding in bindings]
        return {
            "candidates": [candidate.dump() for candidate in self.candidates.values()],
            "tested": {name: self.judged[name] for name in names if self.judged[name]},
            "untested": {name: self.reasons.get(name, fallback) for name in names if not self.judged[name]},
            "varied": {name: sorted(parameters) for name, parameters in self.varied.items()},
            "coverage": {
                name: {mode: each.dump(dialect) for mode, each in by_mode.items()}
                for name, by_mode in self._coverage.items()
            },
        }


def eager_blocks(binding: Binding, blocks: Iterable[Block], worker: Worker) -> Iterator[list[tuple[Case, Outcome]]]:
    """Run blocks of cases eagerly, and yield each block's successful cases with their outcomes. A block with none is
    skipped. Crashes and hangs are ignored here, since the value check reports them."""
    for block in blocks:
        cases = [case for case in block if binding.accepts(case)]
        outcomes = worker.run_until_death([binding.call(case) for case in cases], seconds=1)
        if returned := [pair for pair in zip(cases, outcomes, strict=True) if pair[1].status == "ok"]:
            yield returned
