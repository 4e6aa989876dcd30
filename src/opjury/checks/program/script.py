"""Prints a failing program as a script: a plain function, which is run eagerly and compiled, and compared."""

import numpy as np

from opjury.calls import Program
from opjury.calls.functions import FunctionPrinter
from opjury.calls.printing import Dialect, indented
from opjury.checks.assertions import assert_survives
from opjury.checks.program.observation import ProgramObservation
from opjury.generate.programs.builder import located


def printed_function(program: Program, dialect: Dialect) -> str:
    """Print a program and its calls, as a finding's `call` shows them."""
    printer = FunctionPrinter(program, dialect)
    calls = [line for number in range(printer.calls) for line in printer.call(number)]
    return "\n".join([*printer.definition(), *printer.compiling(), "function = compiled", *calls])


def _reading(seen: ProgramObservation, printer: FunctionPrinter, dialect: Dialect) -> str:
    """Print the expression for what is wrong after the last call."""
    failure, watched = seen.failure, printer.watched()
    name = watched[failure.output]
    if failure.symptom == "aliasing":
        return " == ".join(map(dialect.storage.format, (name, watched[failure.element])))
    if failure.symptom == "dtype":
        return f"{name}.dtype"
    eager = located(seen.built.eager).get((seen.difference.call, failure.output))
    array = dialect.array_template("" if eager is None else eager.dtype.name).format(name)
    if failure.symptom == "shape":
        return f"{array}.shape"
    if eager is not None and not seen.difference.is_whole and eager.ndim:
        array += f"[{', '.join(map(str, np.unravel_index(failure.element, eager.shape)))}]"
    has_none = eager is None or (seen.difference.call, failure.output) not in located(seen.outcome)
    return f"0 if {name} is None else {array}" if has_none else array


def _comparison(seen: ProgramObservation) -> str:
    if seen.failure.symptom not in ("value", "input"):
        return 'assert actual == expected, f"{actual}, expected {expected}"'
    if seen.failure.allowed:
        return f"np.testing.assert_allclose(actual, expected, rtol=0, atol={2 * seen.failure.allowed:.2g})"
    return "np.testing.assert_array_equal(actual, expected)"


def assertions(seen: ProgramObservation, dialect: Dialect, seconds: float) -> list[str]:
    printer, failure = FunctionPrinter(seen.program, dialect), seen.failure
    definition = printer.definition()
    calls = [line for number in range(seen.difference.call + 1) for line in printer.call(number)]
    result = _reading(seen, printer, dialect) if failure.verdict == "wrong" else ", ".join(printer.results)
    lines = [*definition, "", "def run(function):", *indented([*calls, f"return {result}"]), "", *printer.compiling()]
    if failure.verdict == "wrong":
        return [*lines, "expected, actual = run(f), run(compiled)", _comparison(seen)]
    lines.append("print(run(f))  # it runs eagerly")
    if failure.verdict == "crash":
        return [*lines, *assert_survives([], "print(run(compiled))", failure.symptom, seconds, seen.outcome.detail)]
    failing = 'raise AssertionError("the compiler failed") from error'
    return [*lines, "try:", "    run(compiled)", "except Exception as error:", f"    {failing}"]
