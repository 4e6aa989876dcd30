"""Says in a maintainer's terms which mutant (a valid call with a changed argument) crashes, and why it matters."""

from typing import Any

from opjury.calls import Call, DType, Tensor
from opjury.calls.printing import print_literal, print_number
from opjury.generate.arguments import value_at
from opjury.generate.crashes.rules import VALUES_RULE
from opjury.generate.crashes.seeds import CrashingCall, Target
from opjury.oracles.crash_signatures import ASSERTION, CORRUPTION, HANG, HEAP_DAMAGE

_MAX_VALUE_CHARACTERS = 60


def _brief(leaf: Tensor | DType | Call) -> str:
    if isinstance(leaf, Tensor):
        return f"<tensor {leaf.shape}>"
    return leaf.name if isinstance(leaf, DType) else f"{leaf.api}(...)"


def _described(value: Any, by_values: bool) -> str:
    """Describe an argument, as in `has shape (0, 2)`. With `by_values`, a tensor is described by a value."""
    if isinstance(value, Tensor):
        holds = by_values and 0 not in value.shape
        return f"holds {print_number(value.array().flat[-1])}" if holds else f"has shape {value.shape}"
    text = print_literal(value, _brief)
    return f"is {text}" if len(text) <= _MAX_VALUE_CHARACTERS else f"has length {len(value)}"


def condition(crashing: CrashingCall, target: Target) -> str:
    """Describe what was mutated, as in "when `axis` is -5"."""
    clauses = []
    for path, former in crashing.changed:
        name, value = target.parameter_at(path), value_at(crashing.call, path)
        same_shape = isinstance(value, Tensor) and isinstance(former, Tensor) and VALUES_RULE in crashing.rules
        subject = f"`{name}`"
        if any(isinstance(value_at(crashing.call, path[:end]), Call) for end in range(1, len(path))):
            subject = f"{f'`{path[-1]}`' if isinstance(path[-1], str) else 'a part'} of {subject}"
        clauses.append(f"{subject} {_described(value, same_shape)}")
    return f"when {' and '.join(clauses)}" if clauses else "on small arguments"


def title(crashing: CrashingCall, target: Target) -> str:
    symptom, check, _ = crashing.signature
    what = {HANG: "does not return", ASSERTION: "fails an internal assertion"}.get(symptom, f"crashes ({symptom})")
    return f"{crashing.call.api} {'corrupts the heap' if check == CORRUPTION else what} {condition(crashing, target)}"


def reasoning(crashing: CrashingCall) -> str:
    symptom, check, place = crashing.signature
    if symptom == HANG:
        fault = "The call uses the CPU without end, though no size in it is large."
    elif symptom == ASSERTION:
        fault = f"It reaches a check that the library takes for impossible: {check}."
    elif check == CORRUPTION:
        fault = HEAP_DAMAGE
    else:
        fault = f"The process dies of {symptom}{f' in {place}' if place else ''}{f': {check}' if check else ''}."
    return f"{fault} If the input is not valid, the call should raise an ordinary exception."
