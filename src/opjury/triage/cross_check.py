"""Runs a finding's input on every library, and for an elementwise operation, the inputs around it too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome
from opjury.catalog import named
from opjury.catalog.cases import Case
from opjury.checks.assertions import shown
from opjury.checks.cases.observation import known_expectation
from opjury.checks.gradient.differentiating import DERIVATIVES, DerivativeOf, differentiate
from opjury.checks.gradient.lines import Lines
from opjury.generate.sweep import hang_seconds
from opjury.matching.apis import qualified, unqualified
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.groups import Group
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge, right_elements, widened
from opjury.runtime.client import Pool
from opjury.store.archive import load_tensor
from opjury.store.findings import VERDICTS, Finding, LibraryAnswer
from opjury.store.triaged import Published
from opjury.triage import curves

_APIS_TRIED = 2  # of a library, until one takes the input
_CONFIRM_UP_TO = 64  # input elements, up to which mpmath checks the reference
_SHOWN_ELEMENTS = 4


class Slope(NamedTuple):
    """The derivative that a finding shows. `places` are the operands that were differentiated."""

    mode: str
    operands: tuple[str, ...]
    places: list[int]
    direction: list[np.ndarray | None]
    expected: Any
    allowed: float


class Example(NamedTuple):
    """A finding's minimal input, and the place in the result that it is about."""

    api: str
    case: Case
    output: int
    element: int
    slope: Slope | None

    @classmethod
    def of(cls, published: Published) -> "Example":
        (api, case, output, element), slope = published.notes["example"], published.notes.get("slope")
        if slope:
            mode, operands, places, direction, expected, allowed = slope
            arrays = [d and load_tensor(d).array() for d in direction]
            slope = Slope(mode, tuple(operands), places, arrays, load_tensor(expected).array(), allowed)
        return cls(api, Case.load(named(published.finding.operation), case), output, max(element, 0), slope)


def _refusal(outcome: Outcome) -> tuple[str, str]:
    """Return the text to show and the verdict, for a call that gave no result."""
    if outcome.status == "crash":
        return f"crashes ({outcome.detail})", "crash"
    return ("does not return in time", "undecided") if outcome.status == "hang" else (outcome.gist, "refused")


def _text(finding: Finding, example: Example, answer: Answer) -> str:
    """Describe the part of an answer that the finding is about."""
    if not 0 <= example.output < len(answer.arrays):
        return f"{len(answer.arrays)} outputs"
    values, dtype = widened(answer, example.output), answer.dtypes[example.output]
    if finding.symptom == "dtype":
        return dtype
    if finding.symptom == "shape" or example.element >= values.size:
        return f"shape {values.shape}"
    if (finding.kind == "crash" or finding.verdict == "raises") and values.size > 1:
        first = ", ".join(shown(each, dtype) for each in values.flat[:_SHOWN_ELEMENTS])
        return f"[{first}, ...]" if values.size > _SHOWN_ELEMENTS else f"[{first}]"
    return shown(values.flat[example.element], dtype)


def _is_near(example: Example, expectation: Expectation, answer: Answer) -> bool:
    """Tell whether an answer is within rounding. On ill-conditioned input, the oracle passes far worse ones."""
    assert expectation.values is not None
    output, dtype = example.output, example.case.structure.dtype
    expected = expectation.values[output]
    rounding = expectation.rounding(output, dtypes.precision(dtype if dtype in dtypes.INEXACT else "float32"))
    error = np.abs(widened(answer, output).reshape(expected.shape) - expected)
    return not np.asarray(np.isfinite(error) & (error > rounding)).flat[example.element]


def _verdict(finding: Finding, example: Example, expectation: Expectation, binding: Binding, answer: Answer) -> str:
    """Judge the part of an answer that the finding is about."""
    if expectation.values is None or example.output >= len(expectation.values):
        return "undecided"
    failures = judge(expectation, answer, binding.api.known_as)
    verdicts = [each.verdict for each in failures if each.output in (example.output, -1)]
    right = right_elements(expectation, answer, max(example.output, 0))
    about_the_whole = finding.symptom in ("shape", "dtype") or example.element >= right.size
    if about_the_whole and not verdicts:
        return "right"
    if not about_the_whole and right.flat[example.element]:
        return "right" if _is_near(example, expectation, answer) else "tolerated"
    return min(verdicts, key=VERDICTS.index, default="undecided")


class CrossCheck:
    """Asks one API of each library for its answer to a finding's input."""

    def __init__(self, libraries: Mapping[str, Discovery], groups: Sequence[Group], pool: Pool) -> None:
        self._libraries, self._pool = libraries, pool
        self._groups = {group.operation: group for group in groups}

    def _bindings(self, example: Example) -> Iterator[list[Binding]]:
        """Yield each library's APIs to try: the blamed one if it has that, or those that take the case, plain first."""
        operation = example.case.structure.operation
        members = self._groups[operation.name].members if operation.name in self._groups else []
        for name, library in self._libraries.items():
            same = qualified(name, unqualified(example.api))
            own = [same] if same in library.by_name else [each for each in members if library_of(each) == name]
            taking = []
            for api in own:
                with suppress(Unbindable):  # its signature may be another in another version
                    if (binding := Binding(operation, library.by_name[api])).accepts(example.case):
                        taking.append(binding)
            if taking:
                yield sorted(taking, key=lambda each: (each.api.is_derived, each.name.count(".")))[:_APIS_TRIED]

    def _run(self, binding: Binding, case: Case) -> Outcome:
        return self._pool[binding.api.library].run([binding.call(case)], seconds=4 * hang_seconds(case))[0]

    def _value(self, finding: Finding, example: Example, binding: Binding) -> tuple[str, str]:
        """Return the text and the verdict of an API's result."""
        case = example.case
        if (outcome := self._run(binding, case)).status != "ok":
            return _refusal(outcome)
        answer, expectation = binding.answer(outcome, case), known_expectation(case, case.size <= _CONFIRM_UP_TO)
        return _text(finding, example, answer), _verdict(finding, example, expectation, binding, answer)

    def _derivative(self, example: Example, binding: Binding) -> tuple[str, str]:
        """Return the text and the verdict of an API's derivative."""
        case, slope, none = example.case, example.slope, ("no such derivative", "refused")
        assert slope is not None
        dialect = self._libraries[binding.api.library].dialect
        if slope.mode not in dialect.modes:
            return none
        if (eager := self._run(binding, case)).status != "ok":
            return _refusal(eager)
        lines = Lines(case, known_expectation(case, False), example.output)
        target = DerivativeOf(example.output, slope.operands)
        made = differentiate(binding, lines, eager, target, slope.mode, with_weights=bool(dialect.variable))
        if made is None or (slope.mode != "reverse" and list(made.places) != slope.places):
            return none
        if (outcome := self._pool[binding.api.library].run([made.program])[0]).status != "ok":
            return _refusal(outcome)
        if slope.mode == "forward":
            claim = made.tangent_claim(outcome)
        else:
            gradients = made.gradients(outcome) or {}
            moved = {index for index, step in enumerate(slope.direction) if step is not None}
            claim = made.claim(gradients, slope.direction) if moved <= gradients.keys() else None
        if claim is None:
            return none
        value = claim.value.flat[example.element]
        is_right = abs(value - slope.expected) <= slope.allowed
        return shown(value, case.structure.dtype), "right" if is_right else "differs"

    def _answer(self, finding: Finding, example: Example, bindings: list[Binding]) -> tuple[Binding, tuple[str, str]]:
        """Return the first of a library's APIs that does not refuse the input, with its text and verdict."""
        if bindings[0].api.name == example.api and not finding.circumstance:
            return bindings[0], (finding.actual, finding.verdict if finding.library else "undecided")
        for binding in bindings:
            answer = self._derivative(example, binding) if example.slope else self._value(finding, example, binding)
            if answer[1] != "refused":
                break
        return binding, answer

    @np.errstate(all="ignore")
    def ask(self, finding: Finding, example: Example) -> tuple[list[LibraryAnswer], dict[str, Any] | None]:
        """Return each library's answer, eager and on the CPU, and the finding's line of curves.jsonl if it has one."""
        if finding.mode in DERIVATIVES and example.slope is None:
            return [], None  # a gradient that crashed or has the wrong shape has no number to compare
        asked = [self._answer(finding, example, bindings) for bindings in self._bindings(example)]
        answers = [
            LibraryAnswer(library=binding.api.library, api=binding.name, answer=text, verdict=verdict)
            for binding, (text, verdict) in asked
        ]
        is_plain_value = finding.kind == "value" and finding.verdict in ("wrong", "inaccurate") and not finding.mode
        plotted = is_plain_value and example.case.structure.dtype in dtypes.FLOATS
        returning = [binding for binding, (_, verdict) in asked if verdict not in ("refused", "crash")]
        curve = curves.around(example.case, example.output, example.element, returning, self._run) if plotted else None
        return answers, curve and {"id": finding.id, **curve}

    def dump(self, published: Published) -> list[Any]:
        """Ask about a finding, and return the answers and the curve in a form that an archive can store."""
        answers, curve = self.ask(published.finding, Example.of(published))
        return [[answer.model_dump() for answer in answers], curve]


def answers_name(finding: Finding) -> str:
    """Name the document of a finding's answers. Operations that are triaged apart may each have an example of it."""
    return f"{finding.id} {finding.operation}"
