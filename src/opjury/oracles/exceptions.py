"""Reads an exception's text, to tell a library's own refusal of an input from an accident on the way to a result."""

import re
from collections.abc import Iterable

from opjury.calls import Outcome
from opjury.oracles.crash_signatures import without_particulars

_SYMPTOM_CHARACTERS = 70
# A clear statement that something is lacking, or that the call was not written as the API wants it.
_UNSUPPORTED = re.compile(
    r"(not|n't|no|never) (yet |currently |be |been )?(support|implement|regist|allow|availabl|defined|differentiable)"
    r"|unsupported|unimplemented|unregistered|not_?implemented|currently|deprecated"
    r"|only (be )?(support|work|accept|implement|avail|allow|run)|support(s|ed)? only|can only"
    r"|empty tensor"  # the API has noticed that it has or would make one, and declines
    r"|no (valid )?kernel|could not (find|run)|no (gradient|converter)"
    r"|in user code"  # a traceback follows, and so the message itself is cut off
    r"|unexpected keyword|multiple values|positional argument|invalid combination of arguments|does not require grad",
    re.IGNORECASE,
)
# What a compiler or a tracer says of code whose shapes or branches depend on values, and so cannot be traced.
_NEEDS_VALUES = re.compile(r"data.?dependent|dynamic.?(output.?)?shape|concret|tracer|symbolic|unbacked", re.IGNORECASE)
# Python's own exceptions, which no check of an input raises.
_ACCIDENT = re.compile(
    r"^(ZeroDivision|UnboundLocal|Name|Key|Attribute|Recursion)Error|^StopIteration|^AssertionError:$"
    r"|(tuple|list) index out of range|object is not (iterable|subscriptable)|has no len|unsupported operand type"
    r"|values to unpack|unpack non-iterable|empty (sequence|iterable|list)"
    r"|can only concatenate|unhashable type|cannot reshape tensor of 0 elements"
)
_DEMAND = re.compile(r"\b(must|should|expect(s|ed)|requires?|required|needs?|cannot|can't|invalid)\b", re.IGNORECASE)


def text_of(outcome: Outcome) -> str:
    """Return an exception on one line, without the colours, names of nodes and tracebacks that some libraries add."""
    plain = re.sub(r"\x1b\[\d+m|\{\{.*?\}\}+|Exception encountered when calling \S+", "", outcome.detail)
    plain = re.split(r"Traceback \(most recent|defined at \(most recent", plain)[0]
    return outcome._replace(detail=plain).gist


def symptom_of(outcome: Outcome) -> str:
    """Return the start of an exception's text without its numbers, which is the same on a smaller input."""
    return re.sub(r"\([N, ]*\)", "()", without_particulars(text_of(outcome)))[:_SYMPTOM_CHARACTERS].strip()


def is_accident(outcome: Outcome) -> bool:
    return bool(_ACCIDENT.search(outcome.gist))


def is_internal(outcome: Outcome, pattern: str) -> bool:
    """Tell whether an exception matches an adapter's `INTERNAL_ERRORS`."""
    return bool(pattern and re.search(pattern, outcome.detail))


def says_unsupported(outcome: Outcome) -> bool:
    return bool(
        _NEEDS_VALUES.search(outcome.detail) or (_UNSUPPORTED.search(outcome.detail) and not is_accident(outcome))
    )


def states_a_demand(outcome: Outcome) -> bool:
    """Tell whether an exception says what an input must be, as a check does, although perhaps one of an inner call."""
    return bool(_DEMAND.search(outcome.detail)) and not is_accident(outcome)


def speaks_of(outcome: Outcome, names: Iterable[str]) -> bool:
    """Tell whether an exception has one of these names of an API and its parameters, and so is that API's own check."""
    words = set(re.findall(r"\w+", outcome.detail.partition(":")[2].lower()))
    return not is_accident(outcome) and ("received" in words or not words.isdisjoint(map(str.lower, names)))


def is_compiler_fault(outcome: Outcome, pattern: str) -> bool:
    """Tell whether compiled code failed inside the compiler, and not for lack of a feature or of constant values."""
    is_refusal = any(each in outcome.detail for each in ("compile-time constant", "XLA", "is not possible to"))
    return is_internal(outcome, pattern) and not says_unsupported(outcome) and not is_refusal


def is_backward_fault(outcome: Outcome, names: Iterable[str]) -> bool:
    """Tell whether a backward pass failed otherwise than by a refusal. `names` are those of the API."""
    return not (says_unsupported(outcome) or (states_a_demand(outcome) and speaks_of(outcome, names)))
