"""The words and the script of a crash that a rule found."""

from typing import Any

from opjury.calls import Call, DType, Tensor
from opjury.calls.printing import print_call, print_literal, print_number
from opjury.crashes.arguments import apis_of, value_at
from opjury.crashes.oracle import ASSERTION, CORRUPTION, HANG
from opjury.crashes.rules import NO_RULE, RULE_NAMES
from opjury.crashes.seeds import Casualty, Target
from opjury.matching.discovery import Discovery
from opjury.triage.scripts import assembled, comment, death_check, imports
from opjury.triage.wording import HEAP_DAMAGE

_MAX_VALUE_CHARACTERS = 60


def _brief(leaf: Tensor | DType | Call) -> str:
    if isinstance(leaf, Tensor):
        return f"<tensor {leaf.shape}>"
    return leaf.name if isinstance(leaf, DType) else f"{leaf.api}(...)"


def _described(value: Any, by_values: bool) -> str:
    if isinstance(value, Tensor):
        holds = by_values and 0 not in value.shape
        return f"holds {print_number(value.array().flat[-1])}" if holds else f"has shape {value.shape}"
    text = print_literal(value, _brief)
    return f"is {text}" if len(text) <= _MAX_VALUE_CHARACTERS else f"has length {len(value)}"


def condition(casualty: Casualty, target: Target) -> str:
    clauses = []
    for path, former in casualty.changed:
        name, value = target.parameter_at(path), value_at(casualty.call, path)
        same_shape = isinstance(value, Tensor) and isinstance(former, Tensor) and 6 in casualty.rules
        subject = f"`{name}`"
        if any(isinstance(value_at(casualty.call, path[:end]), Call) for end in range(1, len(path))):
            subject = f"{f'`{path[-1]}`' if isinstance(path[-1], str) else 'a part'} of {subject}"
        clauses.append(f"{subject} {_described(value, same_shape)}")
    return f"when {' and '.join(clauses)}" if clauses else "on small arguments"


def title(casualty: Casualty, target: Target) -> str:
    symptom, check, _ = casualty.signature
    what = {HANG: "does not return", ASSERTION: "fails an internal assertion"}.get(symptom, f"crashes ({symptom})")
    return f"{casualty.call.api} {'corrupts the heap' if check == CORRUPTION else what} {condition(casualty, target)}"


def reasoning(casualty: Casualty) -> str:
    symptom, check, place = casualty.signature
    if symptom == HANG:
        fault = "The call uses the CPU without end, though no size in it is large."
    elif symptom == ASSERTION:
        fault = f"It reaches a check that the library takes for impossible: {check}."
    elif check == CORRUPTION:
        fault = HEAP_DAMAGE
    else:
        fault = f"The process dies of {symptom}{f' in {place}' * bool(place)}{f': {check}' * bool(check)}."
    rules = " and ".join(f"{number} ({RULE_NAMES[number]})" for number in casualty.rules if number != NO_RULE)
    made = f"Orion's rule {rules} made this input" if rules else "It came up while a valid call was sought"
    origin = f", for another library's finding {casualty.origin}" * bool(casualty.origin)
    return f"{fault} An input that is not valid should raise an ordinary exception. {made}{origin}."


def script_parts(call: Call, library: Discovery, heading: str) -> tuple[list[str], list[str], str]:
    """The head, the statements that prepare the call, and the call. An internal module is imported by name, since a
    library may hide it from attribute access."""
    by_name = []
    module, _, function = call.api.rpartition(".")
    internal = any(f"{module}.".startswith(f"{each}.") for each in library.environment.settings.developer_modules)
    if internal and module not in library.environment.settings.namespaces:
        package, _, short = module.rpartition(".")
        call, by_name = call._replace(api=f"{short}.{function}"), [f"from {package} import {short}"]
    return [*comment(heading), *imports(library, *apis_of(call)), *by_name], *print_call(call, library.dialect)


def script(casualty: Casualty, library: Discovery, heading: str, detail: str, seconds: float, repeats: bool) -> str:
    top, statements, expression = script_parts(casualty.call, library, heading)
    body = death_check(statements, library.dialect.wait.format(expression), casualty.signature.symptom, seconds, detail)
    return assembled(top, body, library, dies=True, flaky=repeats)
