"""Words the title and the reasoning of a finding about a compiled program."""

from collections.abc import Mapping

from opjury.calls.functions import FunctionPrinter
from opjury.calls.printing import Dialect
from opjury.checks.assertions import shown
from opjury.checks.program.observation import ProgramObservation
from opjury.checks.protocol import Explanation

_ORDINALS = ("first", "second", "third", "fourth")
_MAX_NAMED = 4


def answers(seen: ProgramObservation) -> tuple[str, str]:
    """Word the right answer and the compiled one."""
    failure = seen.failure
    if failure.symptom == "aliasing":
        words = {True: "shared memory", False: "separate memory"}
        return words[failure.expected], words[failure.actual]
    if failure.symptom not in ("value", "input"):
        return "a result" if seen.has_died else str(failure.expected), str(failure.actual or failure.symptom)
    dtype = seen.built.builder.dtype(seen.failing[0])
    return shown(failure.expected, dtype), shown(failure.actual, dtype)


def _what(seen: ProgramObservation, dialect: Dialect) -> tuple[str, str]:
    """Say what the compiled program does, for a title, and why that is wrong."""
    failure, (expected, actual) = seen.failure, answers(seen)
    if failure.verdict == "crash":
        return f"crashes ({failure.symptom})", "Run eagerly, the same program returns."
    if failure.verdict == "raises":
        why = "Run eagerly, the same program returns. The exception comes from inside the compiler, and is no refusal."
        return f"raises {failure.symptom}", why
    watched = FunctionPrinter(seen.program, dialect).watched()
    name = watched[failure.output]
    if failure.symptom == "aliasing":
        why = f"Run eagerly, {name} and {watched[failure.element]} have {expected}. A later write to one shows which."
        return f"gives two tensors {actual}", why
    if seen.graph.is_backward:
        thing, basis = "a gradient", "finite differences in NumPy"
    else:
        thing, basis = "a result" if name[0] == "y" else "an input after the call", "the same steps in NumPy"
    if failure.symptom not in ("value", "input"):
        return f"gives {thing} the {failure.symptom} {actual}, not {expected}", f"Run eagerly, {name} has {expected}."
    why = (
        f"Eager execution and {basis}, in higher precision, agree on {expected} for element {failure.element} of"
        f" {name}. No rounding of any statement explains the difference."
    )
    return f"gives {actual}, not {expected}, in {thing}", why


def explanation(seen: ProgramObservation, dialect: Dialect, backends: Mapping[str, str]) -> Explanation:
    apis = list(dict.fromkeys(each.api for each in seen.essential.values() if each.api)) or ["A program"]
    named = ", then ".join(apis[:_MAX_NAMED]) + " and more" * (len(apis) > _MAX_NAMED)
    what, why = _what(seen, dialect)
    manner = f"compiled with {seen.backend}" + (f" for {seen.variation}" if seen.variation else "")
    found = Explanation(f"{named}, {manner}, {what}", why)
    if seen.difference.call and seen.failure.verdict == "wrong":
        found = found.adding(f"It is the {_ORDINALS[seen.difference.call]} call of the compiled function.")
    if len(backends) > 1:
        found = found.adding(f"Back ends: {', '.join(f'{name} {result}' for name, result in backends.items())}.")
    return found
