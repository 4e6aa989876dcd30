"""Prints the body of the script that shows a wrong result on a catalog case.

Where it can, the script works out the right answer itself: by the library's own plain call, or by a NumPy formula.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opjury.calls import Tensor
from opjury.calls.model import map_leaves
from opjury.calls.printing import Dialect, print_array, print_literal, print_outputs, print_program
from opjury.checks.assertions import MAX_SHOWN_ELEMENTS, assert_close, comparison, literal, print_element
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.formulas import formula
from opjury.checks.gradient.differentiating import DERIVATIVES
from opjury.oracles import dtypes
from opjury.oracles.accuracy import compiled

_SHOW_BOTH = 'print("actual:", actual, "expected:", expected, sep="\\n")'


def _evaluation(seen: CaseObservation, dialect: Dialect, name: str, prefix: str = "t") -> tuple[list[str], list[str]]:
    """Print statements that make the call, and an expression for each output in the form that the reference has."""
    binding, case, outcome = seen.binding, seen.case, seen.outcome
    statements, call = print_program(seen.program, dialect, prefix)
    statements += [] if call == name else [f"{name} = {call}"]
    outputs = print_outputs(outcome, dialect, name)
    if not binding.expressions or seen.mode in DERIVATIVES:
        return statements, outputs
    used = [key for key in case.args if any(key in _names(expression) for expression in binding.expressions)]
    for key in used:
        value = map_leaves(lambda leaf: leaf.array() if isinstance(leaf, Tensor) else leaf, case.wire_args[key])
        statements.append(f"{key} = {print_literal(value)}")
    statements += (
        [f"print({name})"]
        if prefix == "t" and all(x.array().size <= MAX_SHOWN_ELEMENTS for x in outcome.values)
        else []
    )
    statements += [f"out = [{', '.join(outputs)}]", *(f"out = {expression}" for expression in binding.expressions)]
    if prefix != "t":
        statements.append(f"{name} = out")
    count = len(binding.answer(outcome, case).arrays)
    return statements, [f"np.asarray({'out' if prefix == 't' else name}[{output}])" for output in range(count)]


def _names(expression: str) -> set[str]:
    """List the variables that a Python expression uses."""
    code = compiled(expression)
    return {*code.co_names, *(name for inner in code.co_consts for name in getattr(inner, "co_names", ()))}


def _by_plain_call(seen: CaseObservation, dialect: Dialect) -> tuple[list[str], tuple[int, ...]] | None:
    """Print the call in the library's plainest way, if that is what the failure contradicts. Give its shape too."""
    case = seen.case.twin if seen.failure.symptom == "inconsistent" else seen.case if seen.mode else None
    if case is None or seen.mode in DERIVATIVES or (outcome := seen.check.run(case)).status != "ok":
        return None
    plain = replace(seen, input=case, program=seen.check.lower(case), outcome=outcome, form="", rewrite="")
    statements, outputs = _evaluation(plain, dialect, "plain", "p")
    if seen.failure.output >= len(outputs):
        return None
    shape = plain.binding.answer(outcome, case).arrays[seen.failure.output].shape
    return [*statements, f"expected = {outputs[seen.failure.output]}"], shape


def _formulas(seen: CaseObservation) -> Iterator[tuple[dict[str, np.ndarray], list[str]]]:
    """Yield the reference's formula, in each dtype that may do, the plainest first."""
    spec, structure = seen.expectation.spec, seen.case.structure
    if spec.reference is None or spec.is_own_reference or seen.mode in DERIVATIVES:
        return
    wide = "complex128" if structure.dtype in dtypes.COMPLEX else "float64"
    needs_no_digits = spec.accuracy == "exact" or seen.failure.symptom == "shape"
    for dtype in ([wide], ["", wide])[needs_no_digits] if structure.dtype in dtypes.INEXACT else ("", "int64", wide):
        operands = (
            name
            for name, (*_, own) in zip(structure.slot_names, structure.slots, strict=True)
            if own == structure.dtype
        )
        widened = {name: dtype for name in operands if name in structure.operands}
        if found := formula(spec.reference, seen.case.args, widened, seen.failure.output):
            yield found


def _sharing(arrays: dict[str, np.ndarray], statements: list[str]) -> list[str]:
    """Have the statements that make tensors use these arrays by name, so that a script holds each only once."""
    text = "\n".join(statements)
    for name, array in arrays.items():
        text = text.replace(print_array(array), name, 1)
    return [
        line for line in text.splitlines() if line not in (f"{name} = {print_array(x)}" for name, x in arrays.items())
    ]


def _by_formula(seen: CaseObservation, statements: list[str], shape: tuple[int, ...]) -> tuple[list[str], str]:
    """Put a formula that sets `expected` before the statements, or return no lines and perhaps SciPy's formula."""
    failure, hint = seen.failure, ""
    if isinstance(failure.expected, tuple):
        test = [f"assert np.shape(expected) == {shape}"]
    else:
        test = [
            f"assert np.shape(expected) == {shape}",
            assert_close(print_element("expected", shape, failure.element), failure),
        ]
    for arrays, lines in _formulas(seen):
        if any("scipy" in each for each in lines):
            hint = re.sub(r'^expected = |\.astype\("\w+"\)', "", lines[0]) if len(lines) == 1 else ""
            continue
        top = ["import math"] if any("math." in each for each in lines) else []
        top += [*(f"{name} = {print_array(array)}" for name, array in arrays.items()), *lines]
        if seen.check.passes([*top, *test]):  # it runs with the library's own NumPy, and mpmath may overrule it
            # A tensor may share its array's memory, so a call that can write to its operands gets its own.
            return [*top, *_sharing({} if seen.binding.api.is_in_place or seen.form else arrays, statements)], ""
    return [], hint


def _expected_array(seen: CaseObservation) -> np.ndarray:
    """Return the whole right output that a failure is in, in the dtype of the answer if that can hold it."""
    assert seen.expectation.values is not None
    values, dtype = seen.expectation.values[seen.failure.output], seen.result_dtype
    if dtype not in dtypes.INEXACT and np.array_equal(values.real.astype(dtype), values):
        return values.real.astype(dtype)
    return values.astype("complex128" if values.dtype.kind == "c" else "float64")


def _by_constant(seen: CaseObservation, hint: str) -> tuple[str, tuple[int, ...] | None]:
    """Print the line that states the right answer, and give its shape, or None if it is one number."""
    source, array = f"  # {hint or 'from ' + seen.expectation.basis}", _expected_array(seen)
    if 1 < array.size <= MAX_SHOWN_ELEMENTS:
        return f"expected = {print_array(array)}{source}", array.shape
    dtype = "float64" if seen.result_dtype in dtypes.INEXACT else seen.result_dtype
    return f"expected = {literal(seen.failure.expected, dtype)}{source}", None


def _shape_assertions(seen: CaseObservation, statements: list[str]) -> list[str]:
    with_formula, _ = _by_formula(seen, statements, seen.failure.expected)
    expected = "np.shape(expected)" if with_formula else str(seen.failure.expected)
    return [
        *(with_formula or statements),
        f'assert actual.shape == {expected}, f"{{actual.shape}}, not {{{expected}}}"',
    ]


def value_assertions(seen: CaseObservation, dialect: Dialect) -> list[str]:
    """Print the call, and an assertion on the count, dtype, shape or element of its outputs that failed."""
    binding, failure = seen.binding, seen.failure
    statements, outputs = _evaluation(seen, dialect, "result")
    if failure.output < 0:
        count = "len(out)" if binding.expressions else "(len(result) if isinstance(result, (list, tuple)) else 1)"
        return [*statements, f"assert {count} >= {failure.expected}, result"]
    statements.append(f"actual = {outputs[failure.output]}")
    if isinstance(failure.expected, str):  # a dtype
        return [*statements, f"assert np.finfo(actual.dtype).eps <= np.finfo({failure.expected!r}).eps, actual.dtype"]
    if isinstance(failure.expected, tuple):
        return _shape_assertions(seen, statements)
    own_shape = binding.answer(seen.outcome, seen.case).arrays[failure.output].shape
    actual = print_element("actual", own_shape, failure.element)
    showing = [_SHOW_BOTH] if 1 < np.prod(own_shape) <= MAX_SHOWN_ELEMENTS else []
    if plain := _by_plain_call(seen, dialect):
        expected = print_element("expected", plain[1], failure.element)
        if failure.symptom == "inconsistent":
            return [
                *plain[0],
                "",
                *statements,
                *showing,
                f"np.testing.assert_allclose({actual}, {expected}, rtol=0.01)",
            ]
        if seen.check.passes([*plain[0], assert_close(expected, failure)]):
            return [*plain[0], "", *statements, *showing, comparison(actual, expected, failure)]
    shape: tuple[int, ...] | None = _expected_array(seen).shape
    assert shape is not None
    lines, hint = _by_formula(seen, statements, shape)
    if not lines:
        constant, shape = _by_constant(seen, hint)
        lines = [*statements, constant]
    expected = "expected" if shape is None else print_element("expected", shape, failure.element)
    return [*lines, *showing, comparison(actual, expected, failure)]


def whole_outputs(seen: CaseObservation) -> dict[str, str]:
    """Print a small output with a wrong element or shape, and the right one, as a finding's fields."""
    failure, values = seen.failure, seen.expectation.values
    if values is None or failure.output < 0 or seen.mode in DERIVATIVES or failure.symptom == "dtype":
        return {}
    actual = seen.binding.answer(seen.outcome, seen.case).arrays[failure.output]
    arrays = {"expected_output": _expected_array(seen), "actual_output": actual}
    is_small = 1 < max(each.size for each in arrays.values()) <= MAX_SHOWN_ELEMENTS
    return {name: np.array2string(each, separator=", ") for name, each in arrays.items() if is_small}
