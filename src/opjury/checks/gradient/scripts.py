"""Prints the script of a wrong derivative. Where it can, the script takes the right one from differences of the
library's own values, so that it relies on nothing else."""

from collections.abc import Iterator

import numpy as np

from opjury.calls.printing import Dialect, print_array, print_number, print_result
from opjury.checks.assertions import MAX_SHOWN_ELEMENTS, assert_close, comparison, literal, print_element
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.gradient.verdicts import Rejection
from opjury.oracles import dtypes

_MAX_TERMS = 3
# By the derivative's order: a step for float64, and one for a library that has only the input's own dtype.
_STEPS = {1: (1e-6, 2.0**-7), 2: (1e-4, 2.0**-4)}


def direction_in_api(seen: CaseObservation, rejection: Rejection) -> dict[int, np.ndarray]:
    """Return, for each operand in the API's layout, what its gradient is multiplied by to give the failing slope."""
    made, terms = rejection.made, {}
    for index in made.places if made.mode == "forward" else made.paths(seen.outcome):
        if (direction := rejection.claim.direction[index]) is not None:
            here = np.arange(direction.size) == seen.failure.element if made.lines.pointwise else True
            terms[index] = made.places[index].to_api(np.where(here, direction, 0))
    return terms


def _in_double(array: np.ndarray) -> np.ndarray:
    return array.astype("complex128" if array.dtype.kind == "c" else "float64")


def _product(array: str, factors: np.ndarray) -> list[str]:
    """Print the terms whose sum is the inner product of the variable `array` with `factors`."""
    plain = _in_double(factors)
    if np.count_nonzero(plain) > _MAX_TERMS:
        # An element that the direction leaves alone was not judged, and may be NaN.
        counted = array if plain.all() else f"np.where({print_array(plain != 0)}, {array}, 0)"
        return [f"np.vdot({print_array(plain)}, {counted}).real"]
    products = []
    for flat in np.flatnonzero(plain):
        element, factor = print_element(array, plain.shape, int(flat)), plain.flat[flat]
        parts = [("", factor)] if plain.dtype.kind != "c" else [(".real", factor.real), (".imag", factor.imag)]
        products += [element + part + (f" * {print_number(by)}" if by != 1 else "") for part, by in parts if by]
    return products


def _forward_element(seen: CaseObservation, rejection: Rejection, array: str) -> str:
    source = rejection.made.result.source
    return print_element(array, source.shape, int(np.flatnonzero(source == seen.failure.element)[0]))


def slope(seen: CaseObservation, rejection: Rejection, dialect: Dialect) -> str:
    """Print the expression that reads the failing slope from the variable `result`."""
    made, read = rejection.made, dialect.to_numpy.format
    if made.mode == "forward":
        return _forward_element(seen, rejection, read("result"))
    paths, terms = made.paths(seen.outcome), direction_in_api(seen, rejection)
    return " + ".join(each for index in terms for each in _product(read("result" + paths[index]), terms[index]))


def _by_differences(seen: CaseObservation, rejection: Rejection, dialect: Dialect) -> Iterator[list[str]]:
    """Yield lines that set `expected` to a central difference of the script's function `f`, the most precise first."""
    made, read, order = rejection.made, dialect.to_numpy.format, rejection.claim.order
    direction, own = direction_in_api(seen, rejection), seen.case.structure.dtype
    wide = "complex128" if own in dtypes.COMPLEX else "float64"
    for dtype, step in zip((wide, own), _STEPS[order], strict=True):
        lines = ["def value(step):  # of the function itself, a step away from the input"]
        for index, place in made.places.items():
            moving = f" + step * {print_array(_in_double(direction[index]))}" if index in direction else ""
            array = f'np.asarray({read(f"t{place.position}")}{moving}, "{dtype}")'
            lines.append(f"    x{place.position} = {dialect.tensor.format(array)}")
        output = read(f"f({', '.join(f'x{place.position}' for place in made.places.values())})")
        weighted = f"np.vdot({read('w')}, {output}).real.item()"
        lines.append(f"    return {_forward_element(seen, rejection, output) if made.mode == 'forward' else weighted}")
        quotient = "(value(h) - value(-h)) / (2 * h)" if order == 1 else "(value(h) - 2 * value(0) + value(-h)) / h**2"
        yield [*lines, f"h = {step}", f"expected = {quotient}"]


def derivative_assertions(seen: CaseObservation, rejection: Rejection, dialect: Dialect) -> list[str]:
    """Print the derivative, the right slope, and the assertion that they agree."""
    failure, mode = seen.failure, seen.program.mode
    assert mode is not None
    statements = [*print_result(seen.program, dialect), f"actual = {slope(seen, rejection, dialect)}"]
    if rejection.made.mode != "forward":
        paths = rejection.made.paths(seen.outcome)
        whole = [
            paths[at] for at, each in direction_in_api(seen, rejection).items() if 1 < each.size <= MAX_SHOWN_ELEMENTS
        ]
        statements += [f"print({dialect.to_numpy.format('result' + each)})" for each in whole]
    if mode.through:
        eager = print_result(seen.program._replace(mode=mode._replace(through="", staged=False)), dialect)
        derivations = iter([["# The same, not compiled.", *eager, f"expected = {slope(seen, rejection, dialect)}"]])
    else:
        derivations = _by_differences(seen, rejection, dialect)
    before = [] if mode.through else statements
    proved = (each for each in derivations if seen.check.passes([*before, *each, assert_close("expected", failure)]))
    derivation = next(proved, [f"expected = {literal(failure.expected)}  # from {rejection.basis}"])
    return [*statements, "", *derivation, comparison("actual", "expected", failure)]


def assert_gradient(dialect: Dialect) -> str:
    """Print the assertion that the first gradient in `result` is there, and is not zero throughout."""
    return f"assert result[0] is not None and np.any({dialect.to_numpy.format('result[0]')}), result[0]"
