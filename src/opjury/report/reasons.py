"""Rewords the reasons in the result files for a reader who knows neither opjury's terms nor its config."""

import re
from functools import cache

# Each pattern with its replacement, applied in this order.
_REWORDINGS = {
    r"no record in the catalog claims it, and no generic family suits it and another library's": (
        "opjury has no reference for it, and found no API of another library to compare it with"
    ),
    r"no record (in the catalog claims|describes) it": "opjury has no reference for it",
    r"a layer that no record describes": "a layer for which opjury has no reference",
    r"by no law that a record has": "by no distribution that opjury knows",
    r"its record's rule takes none of its options": "opjury's formula for it covers none of its options",
    r"it is a class, and no layer": "it is a class that is not a layer",
    r"it mirrors a function, or is a suspect": (
        "it repeats a plain function as a method, a layer or an in-place form, or it failed on simple inputs"
    ),
    r"it was fuzzed as a suspect, but no API validated the group": "no API of the operation passed the simple inputs",
    r"canonical inputs": "simple inputs",
    r"it takes `compiled\.signatures` of \d+ or more": "compiling it costs more than this run allowed for one API",
    r"other APIs of the operation used up `compiled\.apis`": (
        "this run compiled only a few APIs of each operation, and chose others"
    ),
    r"it takes none of the forms": "no other way of calling it applies, such as in place or with `out`",
    r"no operand reaches it as it is": "its inputs must be rearranged before the call, so no gradient leads to them",
    r"on no case was its eager value right and decided": "its plain result was never known to be right",
    r"no source gave a call of it with an argument": "no example, test or signature gave a valid call of it",
    r"the library's adapter has no gradients": "opjury cannot take gradients in this library",
    r"\b([Ii])ts seeds\b": r"\1ts known valid calls",
    r"a seed's values": "the values of its known valid calls",
    r"`?\bonly_operations\b`?": "the list of operations to test",
    r"`?\bonly_libraries\b`?": "the list of libraries to test",
    r"`?\bcrashes\.cases(_per_api|_by_library)?\b`?": "the budget for crash fuzzing",
}
_MATCHING_KINDS = {"wrong match": "it is another operation of the same name", "raises": "it raises on simple inputs"}
_FAILURES = ("raises", "crash", "hang", "out of")


@cache
def plain_reason(reason: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        reason = re.sub(pattern, replacement, reason)
    return reason


def sentence(reason: str) -> str:
    """Reword a reason and make a sentence of it. One that starts with a failure, such as "raises", gets a subject."""
    text = plain_reason(reason).strip()
    if text.startswith(_FAILURES):
        text = f"it {text}" if text.startswith("raises") else f"the call failed: {text}"
    if not text.startswith("opjury"):
        text = text[:1].upper() + text[1:]
    return text if text.endswith(".") else f"{text}."


def kind_of(reason: str) -> str:
    """Drop what is particular to one API, such as an error message, so that like reasons can be counted together."""
    return "the call is refused or dies" if reason.startswith(_FAILURES) else plain_reason(reason).partition(":")[0]


def why_not_compared(reason: str) -> tuple[str, str]:
    """Give the sentence and the kind for a reason in untested.jsonl, which may start with an operation's name."""
    operation, _, particular = reason.partition(": ")
    if not particular:
        return sentence(reason), kind_of(reason)
    kinds = (kind for start, kind in _MATCHING_KINDS.items() if particular.startswith(start))
    detail = sentence(particular.removeprefix("wrong match: "))
    return f"It could not be tested as `{operation}`. {detail}", next(kinds, "no call of it could be tested")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def listed(items: list[str]) -> str:
    """Join words as a sentence does: "a, b and c"."""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 2 else items)
