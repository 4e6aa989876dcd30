"""Prints a defect as a script that needs only NumPy and the library, and fails for as long as the defect is there."""

import math
import textwrap
from itertools import takewhile

import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.calls.model import map_leaves
from opjury.calls.printing import print_call, print_literal, print_outputs
from opjury.calls.text import printable
from opjury.crashes.oracle import Signature, is_same_symptom
from opjury.credentials import MASK
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.modes.differentiating import DERIVATIVES
from opjury.oracles.dtypes import INEXACT
from opjury.oracles.failures import INTERNAL_ASSERTIONS, Failure
from opjury.oracles.standard import compiled
from opjury.store.findings import Finding
from opjury.triage.defects import Defect
from opjury.triage.derivatives import derivative_check
from opjury.triage.observing import Observation
from opjury.triage.wording import number, result_dtype

_WIDTH = 118
FLAKY_TRIES = 100
# Near a pole the tolerance is so wide that printing it would only distract from a NaN or an infinity.
_LOOSE = 0.01
_WATCHDOG_ENDS = {"SIGALRM", "exit status 1"}  # the second in stored scripts that use faulthandler's timer
_QUIET_EXIT = "exit status 0"  # as when LAPACK rejects an argument


def comment(text: str) -> list[str]:
    """Wrapping removes line breaks, so nothing in `text` can become code."""
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH)]


def imports(library: Discovery, *apis: str) -> list[str]:
    given = library.environment.settings.environment
    variables = {name: value for name, value in given.items() if MASK not in value}
    lines = ["import os", f"os.environ.update({variables!r})"] if variables else []
    if withheld := [name for name in given if name not in variables]:
        lines += comment(f"These variables were set too, to credentials: {', '.join(withheld)}.")
    needed = [module for module in library.submodules if any(api.startswith(f"{module}.") for api in apis)]
    lines += ["import numpy as np", *library.dialect.prelude]
    lines += library.dialect.cuda if library.environment.device == "cuda" else ()
    return [*lines, *(f"import {module}" for module in needed)]


def _evaluation(
    binding: Binding, seen: Observation, library: Discovery, name: str, prefix: str = "t"
) -> tuple[list[str], list[str]]:
    """Statements that make the call, and an expression for each output as the reference has it."""
    case, outcome = seen.case, seen.outcome
    statements, call = print_call(seen.call or binding.call(case), library.dialect, prefix)
    statements.append(f"{name} = {call}")
    outputs = print_outputs(outcome, library.dialect, name)
    if not binding.expressions or seen.mode in DERIVATIVES:
        return statements, outputs
    used = [key for key in case.args if any(key in _names(expression) for expression in binding.expressions)]
    for key in used:
        value = map_leaves(lambda leaf: leaf.array() if isinstance(leaf, Tensor) else leaf, case.wire_args[key])
        statements.append(f"{key} = {print_literal(value)}")
    statements += [f"out = [{', '.join(outputs)}]", *(f"out = {expression}" for expression in binding.expressions)]
    if prefix != "t":
        statements.append(f"{name} = out")
    count = len(binding.answer(outcome, case).arrays)
    return statements, [f"np.asarray({'out' if prefix == 't' else name}[{output}])" for output in range(count)]


def _names(expression: str) -> set[str]:
    code = compiled(expression)
    return {*code.co_names, *(name for inner in code.co_consts for name in getattr(inner, "co_names", ()))}


def death_check(statements: list[str], call: str, symptom: str, seconds: float, detail: str) -> list[str]:
    """`detail` is the outcome's, and has the words of an internal assertion."""
    if symptom == _QUIET_EXIT:
        body = [f"        {line}" for line in (*statements, call)]
        fork = "if os.fork() == 0:  # a child makes the call, since a status of 0 would look like success"
        check = 'assert os.waitstatus_to_exitcode(os.wait()[1]) == 42, "the call ended the process"'
        return ["import os", fork, "    try:", *body, "    finally:", "        os._exit(42)", check]
    # Not faulthandler's timer: it reads the frames of a running thread, and now and then dies of that itself.
    alarm = f"signal.alarm({math.ceil(seconds)})  # ends the process if the call has not returned by then"
    watchdog = ["import signal", alarm] if symptom == "hang" else []
    marker = next((each for each in INTERNAL_ASSERTIONS if each in detail), None)
    handling = f'assert "{marker}" not in str(error), error' if marker else "print(error)"
    catching = "except Exception as error:  # an ordinary exception is a fine answer"
    # A repair may be in a constructor, or in any step of a gradient.
    tensors = list(takewhile(lambda line: not line.startswith(("layer", "def ")), statements))
    guarded = [f"    {line}" for line in (*statements[len(tensors) :], call)]
    return [*tensors, *watchdog, "try:", *guarded, catching, f"    {handling}"]


def assembled(top: list[str], body: list[str], library: Discovery, *, dies: bool = False, flaky: bool = False) -> str:
    if dies and library.dialect.before_crash:
        top = [*top, library.dialect.before_crash]
    if flaky:
        body = [f"for _ in range({FLAKY_TRIES}):  # it does not happen every time", *(f"    {line}" for line in body)]
    return printable("\n".join([*top, "", *body, ""]))


def _death_check(defect: Defect, library: Discovery, seconds: float) -> list[str]:
    seen = defect.seen
    statements, call = print_call(seen.call or defect.subject.binding.call(seen.case), library.dialect)
    # A lazy library computes only when the result is read.
    return death_check(statements, f"print({call})", seen.failure.symptom, seconds, seen.outcome.detail)


def _value_check(defect: Defect, library: Discovery) -> list[str]:
    seen, binding = defect.seen, defect.subject.binding
    failure, dtype = seen.failure, result_dtype(defect)
    if seen.derivative:
        return _compared(derivative_check(seen, library), failure, dtype)
    statements, outputs = _evaluation(binding, seen, library, "result")
    if failure.output < 0:
        count = "len(out)" if binding.expressions else "(len(result) if isinstance(result, (list, tuple)) else 1)"
        return [*statements, f"assert {count} >= {failure.expected}, result"]
    if isinstance(failure.expected, str):  # a dtype
        wide_enough = f"np.finfo(actual.dtype).eps <= np.finfo({failure.expected!r}).eps"
        return [*statements, f"actual = {outputs[failure.output]}", f"assert {wide_enough}, actual.dtype"]
    if isinstance(failure.expected, tuple):
        return [
            *statements,
            f"actual = {outputs[failure.output]}",
            f"assert actual.shape == {failure.expected}, actual.shape",
        ]
    shape = binding.answer(seen.outcome, seen.case).arrays[failure.output].shape
    index = ", ".join(map(str, np.unravel_index(failure.element, shape))) or "()"
    statements.append(f"actual = {outputs[failure.output]}[{index}].item()")
    if failure.symptom == "inconsistent":
        assert seen.case.twin and seen.beside
        more, plain = _evaluation(
            binding, seen._replace(case=seen.case.twin, outcome=seen.beside), library, "plain", "p"
        )
        where = "0" if seen.case.twin.size < seen.case.size else index
        statements += [*more, f"expected = {plain[failure.output]}[{where}].item()"]
        return [*statements, "np.testing.assert_allclose(actual, expected, rtol=0.01)"]
    return _compared(statements, failure, dtype)


def _compared(statements: list[str], failure: Failure, dtype: str) -> list[str]:
    """`statements` set `actual`."""
    statements.append(f"expected = {number(failure.expected, 'float64' if dtype in INEXACT else dtype)}")
    if failure.symptom in ("nan", "infinite") and failure.allowed > _LOOSE * abs(failure.expected) > 0:
        return [*statements, 'assert np.isfinite(actual), f"{actual}, expected {expected}"']
    if failure.allowed and np.isfinite(failure.expected):
        return [*statements, f"np.testing.assert_allclose(actual, expected, rtol=0, atol={failure.allowed:.3g})"]
    if failure.symptom == "finite" and np.isinf(failure.expected):  # at a pole, NaN or the other sign may be right
        return [*statements, 'assert not np.isfinite(actual), f"{actual}, expected {expected}"']
    return [*statements, "np.testing.assert_array_equal(actual, expected)"]


def script(defect: Defect, library: Discovery, heading: str, seconds: float, flaky: bool) -> str:
    died = defect.seen.failure.verdict in ("crash", "hang")
    body = _death_check(defect, library, seconds) if died else _value_check(defect, library)
    top = [*comment(heading), *imports(library, defect.subject.binding.name)]
    return assembled(top, body, library, dies=died, flaky=flaky)


def may_pass_by_luck(finding: Finding) -> bool:
    """Whether a stray access faults depends on what lies beside it, which differs from process to process."""
    return finding.flaky or Signature(finding.symptom).is_memory_fault


def fails_as_expected(verdict: str, symptom: str, outcome: Outcome) -> bool:
    """Whether a script's outcome shows its defect."""
    if verdict == "hang":  # the script's own watchdog may come first
        return outcome.status == "hang" or (outcome.status == "crash" and outcome.detail in _WATCHDOG_ENDS)
    if verdict == "crash" and symptom not in ("internal assertion", _QUIET_EXIT):
        return outcome.status == "crash" and is_same_symptom(outcome.detail, symptom)
    return outcome.status == "error" and outcome.detail.startswith("AssertionError")
