"""Explains a wrong derivative."""

import numpy as np

from opjury.checks.assertions import shown
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.cases.wording import described_input
from opjury.checks.gradient.scripts import direction_in_api
from opjury.checks.gradient.verdicts import Rejection
from opjury.checks.protocol import Explanation
from opjury.checks.traits import TIE

_NAMES = {"reverse": "gradient", "forward": "forward-mode derivative", "second": "second derivative"}


def _operand(seen: CaseObservation, name: str) -> str:
    """Name one of the case's operands as the API does."""
    if parameter := seen.check.binding.parameters.get(name):
        return f"`{parameter.name}`"
    given = seen.arguments
    return f"`{next((key for key in given if given[key] == seen.case.wire_args[name]), name)}`"


def _name(seen: CaseObservation, rejection: Rejection) -> str:
    """Name the derivative, as in "gradient in `y`". An operand is named only if there are several."""
    made, names = rejection.made, seen.case.structure.slot_names
    moved = dict.fromkeys(names[index] for index in made.places if rejection.claim.direction[index] is not None)
    return _NAMES[made.mode] + (f" in {' and '.join(_operand(seen, x) for x in moved)}" if len(set(names)) > 1 else "")


def _existence(rejection: Rejection, is_projected: bool) -> str:
    """Say what is known of the function's smoothness, and no more."""
    lines, failure = rejection.made.lines, rejection.failure
    if failure.symptom == "subgradient" and lines.pointwise and not is_projected:
        low, high = failure.expected - failure.allowed, failure.expected + failure.allowed
        return f"There is a kink, and its subgradients lie between about {low:.2g} and {high:.2g}."
    if failure.symptom == "subgradient":
        return (
            "There is a tie, and so no gradient. But the direction keeps the tie, so every subgradient has one slope."
        )
    if failure.symptom == "saturated":
        return "Each API that is listed loses such a tail at some input."
    if lines.pointwise and (len(lines.operands) > 1 or lines.point[0].dtype.kind == "c"):
        return "The slopes from both sides agree in this direction, which is all that was checked."
    return "The slopes from both sides agree, so the derivative exists."


def derivative_explanation(seen: CaseObservation, rejection: Rejection, manner: str = "") -> Explanation:
    failure, name = seen.failure, _name(seen, rejection)
    actual, expected = (shown(each, seen.result_dtype) for each in (failure.actual, failure.expected))
    # Whether the number that is shown sums over several of the derivative's elements.
    moving = sum(map(np.count_nonzero, direction_in_api(seen, rejection).values()))
    is_projected = rejection.made.mode != "forward" and moving > 1
    if failure.symptom == "subgradient" and not is_projected:
        expected += f" ± {failure.allowed:.2g}"
    what = f"a wrong {name}" if is_projected else f"a wrong {name} ({actual} instead of {expected})"
    found = f"Along the direction in the script, the {name}" if is_projected else f"The {name}"
    why = f"{found} is {actual}, but finite differences give {expected}. The function's value is right."
    traits = frozenset([TIE] if failure.symptom == "subgradient" else [])
    title = f"{seen.binding.label(seen.case)}{manner} gives {what} for {described_input(seen)}"
    return Explanation(title, f"{why} {_existence(rejection, bool(is_projected))}", traits=traits)


def absence_explanation(seen: CaseObservation, operand: str) -> Explanation:
    what = f"{seen.failure.actual} as the gradient in {_operand(seen, operand)}"
    why = "The result depends smoothly on that operand. Nothing is raised, so whatever computes it is never trained."
    return Explanation(f"{seen.binding.label(seen.case)} silently gives {what} for {described_input(seen)}", why)
