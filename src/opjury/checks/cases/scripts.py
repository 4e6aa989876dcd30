"""Prints the body of the script that shows a wrong result on a catalog case."""

from dataclasses import replace

import numpy as np

from opjury.calls import Tensor
from opjury.calls.model import map_leaves
from opjury.calls.printing import Dialect, print_literal, print_outputs, print_program
from opjury.checks.assertions import assert_expected
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.gradient.differentiating import DERIVATIVES
from opjury.oracles.accuracy import compiled


def _evaluation(seen: CaseObservation, dialect: Dialect, name: str, prefix: str = "t") -> tuple[list[str], list[str]]:
    """Print statements that make the call, and an expression for each output in the form that the reference has."""
    binding, case, outcome = seen.binding, seen.case, seen.outcome
    statements, call = print_program(seen.program, dialect, prefix)
    statements.append(f"{name} = {call}")
    outputs = print_outputs(outcome, dialect, name)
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
    """List the variables that a Python expression uses."""
    code = compiled(expression)
    return {*code.co_names, *(name for inner in code.co_consts for name in getattr(inner, "co_names", ()))}


def value_assertions(seen: CaseObservation, dialect: Dialect) -> list[str]:
    """Print the call, and an assertion on the count, dtype, shape or element of its outputs that failed."""
    binding, failure = seen.binding, seen.failure
    statements, outputs = _evaluation(seen, dialect, "result")
    if failure.output < 0:
        count = "len(out)" if binding.expressions else "(len(result) if isinstance(result, (list, tuple)) else 1)"
        return [*statements, f"assert {count} >= {failure.expected}, result"]
    whole = f"actual = {outputs[failure.output]}"
    if isinstance(failure.expected, str):  # a dtype
        wide_enough = f"np.finfo(actual.dtype).eps <= np.finfo({failure.expected!r}).eps"
        return [*statements, whole, f"assert {wide_enough}, actual.dtype"]
    if isinstance(failure.expected, tuple):
        return [*statements, whole, f"assert actual.shape == {failure.expected}, actual.shape"]
    shape = binding.answer(seen.outcome, seen.case).arrays[failure.output].shape
    index = ", ".join(map(str, np.unravel_index(failure.element, shape))) or "()"
    statements.append(f"{whole}[{index}].item()")
    if failure.symptom == "inconsistent":
        assert seen.case.twin and seen.beside
        twin = replace(seen, input=seen.case.twin, program=seen.check.lower(seen.case.twin), outcome=seen.beside)
        more, plain = _evaluation(twin, dialect, "plain", "p")
        where = "0" if seen.case.twin.size < seen.case.size else index
        statements += [*more, f"expected = {plain[failure.output]}[{where}].item()"]
        return [*statements, "np.testing.assert_allclose(actual, expected, rtol=0.01)"]
    return assert_expected(statements, failure, seen.result_dtype)
