"""Says whether an outcome is a crash, and gives its signature: how and where it died, with no number or address."""

import re
from typing import NamedTuple

from opjury.calls import Outcome
from opjury.oracles.failures import assertion_in

ASSERTION = "internal assertion"
HANG = "hang"
CORRUPTION = "heap corruption"
HEAP_DAMAGE = "The call writes outside its memory, and the process dies when that is noticed."
# Which of these a stray access of memory ends in depends on what it hits.
MEMORY_SIGNALS = {"SIGSEGV", "SIGBUS", "SIGABRT"}
# Damage to memory may go unnoticed for some calls. Repeated this often, the guilty call itself dies.
REPEATS = 30
_GLIBC = re.compile(
    r"^(?:free\(\)|malloc\(\)|realloc\(\)|munmap_chunk|malloc_consolidate|double free|corrupted |Fatal glibc error"
    r"|\*\*\* stack smashing|\*\*\* buffer overflow|python.*malloc\.c)",
    re.MULTILINE,
)
# The last words of a failed check, in glog and Abseil, C's assert, an uncaught exception, and LAPACK.
_CHECKS = (
    r"(Check failed: .*)",
    r"^F\d{4} [^\]]*\] (.*)",
    r": F \S+\] (.*)",
    r"(Assertion .* failed)",
    r"terminate called after throwing an instance of '(.*)'",
    r"(On entry to \w+)",
    r"(LLVM ERROR: .*)",
    r"(terminate called .*)",
)
_MAX_CHECK_CHARACTERS = 100


class CrashSignature(NamedTuple):
    """How a call died. `symptom` is a signal, an exit status, an assertion or a hang, `check` the text of a failed
    check, and `place` the native function. The last two are empty where unknown."""

    symptom: str
    check: str = ""
    place: str = ""

    @property
    def is_memory_fault(self) -> bool:
        """Say whether it was a stray access, whose signal and place depend on how memory happens to lie."""
        return self.symptom in ("SIGSEGV", "SIGBUS") or self.check == CORRUPTION

    @property
    def has_named_place(self) -> bool:
        """Say whether the place is a name. In a stripped library it is an offset, which the next release moves."""
        return bool(self.place) and "+0x" not in self.place


def is_same_symptom(one: str, other: str) -> bool:
    return one == other or {one, other} <= MEMORY_SIGNALS


def without_particulars(text: str) -> str:
    """Return a failed check's text without the values, paths and addresses in it."""
    text = re.split(r" \(\S+ vs\. |, please report a bug| \(\S+:$", text)[0]
    text = re.sub(r'"?(?:/[\w.+-]+)+/([\w.+-]+)"?(?::\d+)?', r"\1", text)
    text = re.sub(r"\[[-\d, ?]*\]", "[]", re.sub(r"0x[0-9a-f]+|(?<![A-Za-z_\d])-?\d[\d.e+-]*", "N", text))
    return " ".join(text.split())[:_MAX_CHECK_CHARACTERS]


def failed_check(outcome: Outcome) -> str:
    """Return the words with which a process ended itself, or "" if it had none."""
    stated = outcome.detail == "SIGABRT" or outcome.detail.startswith("exit")
    found = next(filter(None, (re.search(each, outcome.log, re.MULTILINE) for each in _CHECKS if stated)), None)
    return found[1] if found else ""


def signature_of(outcome: Outcome) -> CrashSignature | None:
    """Return the signature of a crash or a hang, or None for a result, an ordinary exception or a lack of memory. A
    hang is only a time-out so far: the caller must confirm it."""
    if marker := assertion_in(outcome):
        check = without_particulars(outcome.detail.partition(": ")[2].split("\n")[0])
        return CrashSignature(ASSERTION, check if marker in check else f"{check} {marker}")  # scripts seek the marker
    if outcome.status == "hang":
        return CrashSignature(HANG)
    if outcome.status != "crash":
        return None
    if _GLIBC.search(outcome.log):  # whoever notices it is rarely who did it
        return CrashSignature(outcome.detail, CORRUPTION)
    return CrashSignature(outcome.detail, without_particulars(failed_check(outcome)), outcome.place)
