"""Explains a wrong derivative, and prints the statements of its script."""

import numpy as np

from opjury.calls.printing import Dialect, print_array, print_number, print_result
from opjury.checks.assertions import shown
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.cases.wording import described_input
from opjury.checks.gradient.verdicts import Rejection
from opjury.checks.protocol import Explanation

_NAMES = {"reverse": "gradient", "forward": "forward-mode derivative", "second": "second derivative"}
_MAX_TERMS = 3


def _name(seen: CaseObservation, rejection: Rejection) -> str:
    """Name the derivative, as in `gradient in y`. An operand is named only if there are several."""
    made, names = rejection.made, seen.case.structure.slot_names
    moved = dict.fromkeys(names[index] for index in made.places if rejection.claim.direction[index] is not None)
    return _NAMES[made.mode] + (f" in {' and '.join(moved)}" if len(set(names)) > 1 else "")


def _terms(seen: CaseObservation, rejection: Rejection) -> dict[int, np.ndarray]:
    """Return, for each operand in the API's layout, what its gradient is multiplied by to give the failing slope."""
    made, terms = rejection.made, {}
    for index in made.paths(seen.outcome):
        if (direction := rejection.claim.direction[index]) is not None:
            here = np.arange(direction.size) == seen.failure.element if made.lines.pointwise else True
            terms[index] = made.places[index].to_api(np.where(here, direction, 0))
    return terms


def _element(array: str, flat: int, shape: tuple[int, ...]) -> str:
    return f"{array}[{', '.join(map(str, np.unravel_index(flat, shape))) or '()'}].item()"


def _product(array: str, factors: np.ndarray) -> list[str]:
    """Print the terms whose sum is the inner product of the variable `array` with `factors`."""
    plain = factors.astype("complex128" if factors.dtype.kind == "c" else "float64")
    if np.count_nonzero(plain) > _MAX_TERMS:
        # An element that the direction leaves alone was not judged, and may be NaN.
        counted = array if plain.all() else f"np.where({print_array(plain != 0)}, {array}, 0)"
        return [f"np.vdot({print_array(plain)}, {counted}).real"]
    products = []
    for flat in np.flatnonzero(plain):
        element, factor = _element(array, int(flat), plain.shape), plain.flat[flat]
        parts = [("", factor)] if plain.dtype.kind != "c" else [(".real", factor.real), (".imag", factor.imag)]
        products += [element + part + (f" * {print_number(by)}" if by != 1 else "") for part, by in parts if by]
    return products


def derivative_statements(seen: CaseObservation, rejection: Rejection, dialect: Dialect) -> list[str]:
    """Print statements that leave the library's derivative in `actual`."""
    made, read, statements = rejection.made, dialect.to_numpy.format, print_result(seen.program, dialect)
    if made.mode == "forward":
        flat = int(np.flatnonzero(made.result.source == seen.failure.element)[0])
        return [*statements, f"actual = {_element(read('result'), flat, made.result.source.shape)}"]
    paths, terms = made.paths(seen.outcome), _terms(seen, rejection)
    products = [each for index in terms for each in _product(read("result" + paths[index]), terms[index])]
    return [*statements, f"actual = {' + '.join(products)}"]


def _reasons(rejection: Rejection, is_projected: bool) -> list[str]:
    made, failure = rejection.made, rejection.failure
    sentences = [f"The function's own value is right here. The expected derivative is from {rejection.basis}."]
    if failure.symptom == "subgradient" and made.lines.pointwise and not is_projected:
        low, high = failure.expected - failure.allowed, failure.expected + failure.allowed
        sentences.append(f"There is a kink, and its subgradients lie between about {low:.2g} and {high:.2g}.")
    elif failure.symptom == "subgradient":
        sentences.append("There is a tie, but the direction keeps it, so every subgradient gives this one slope.")
    elif failure.symptom == "saturated":
        sentences.append(
            "The function has levelled off. The derivative is small but representable, and most of it is lost, as when"
            " it is worked out from the rounded result. Each API that is listed does so at some input."
        )
    else:
        sentences.append("The slopes from both sides agree, so the derivative exists, and the dtype can hold it.")
    if is_projected and failure.symptom != "subgradient":
        sentences.append("The number is the derivative along the direction in the script.")
    return sentences


def derivative_explanation(seen: CaseObservation, rejection: Rejection, manner: str = "") -> Explanation:
    failure = seen.failure
    actual, expected = (shown(each, seen.result_dtype) for each in (failure.actual, failure.expected))
    # Whether the number that is shown sums over several of the derivative's elements.
    is_projected = rejection.made.mode != "forward" and sum(map(np.count_nonzero, _terms(seen, rejection).values())) > 1
    if is_projected:
        actual += " along a direction"
    elif failure.symptom == "subgradient":
        expected += f" ± {failure.allowed:.2g}"
    title = f"{seen.binding.label(seen.case)}{manner} has the {_name(seen, rejection)} {actual} instead of {expected}"
    return Explanation(f"{title} for {described_input(seen)}", " ".join(_reasons(rejection, bool(is_projected))))


def absence_explanation(seen: CaseObservation, operand: str) -> Explanation:
    title = f"{seen.binding.label(seen.case)} silently gives {seen.failure.actual} as the gradient in {operand}"
    why = "The result depends smoothly on that operand. Nothing is raised, so whatever computes it is never trained."
    return Explanation(f"{title} for {described_input(seen)}", why)


def assert_gradient(dialect: Dialect) -> str:
    """Print the assertion that the first gradient in `result` is there, and is not zero throughout."""
    return f"assert result[0] is not None and np.any({dialect.to_numpy.format('result[0]')})"
