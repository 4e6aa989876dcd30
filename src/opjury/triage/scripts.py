"""Prints a defect as a script that needs only NumPy and the library, and fails for as long as the defect is there."""

import re
import textwrap
from itertools import dropwhile

from opjury.calls import Outcome
from opjury.calls.printing import indented
from opjury.calls.text import printable
from opjury.checks.assertions import QUIET_EXIT
from opjury.checks.protocol import Observation
from opjury.credentials import MASK
from opjury.generate.arguments import apis_of
from opjury.matching.discovery import Discovery
from opjury.oracles.crash_signatures import HANG, CrashSignature, failed_check, is_same_symptom
from opjury.store.findings import Finding

_WIDTH = 118
FLAKY_TRIES = 100
_WATCHDOG_ENDS = {"SIGALRM", "exit status 1"}  # the second in stored scripts that use faulthandler's timer


def comment(text: str) -> list[str]:
    """Print text as comment lines. Wrapping removes line breaks, so nothing in `text` can become code."""
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH)]


def imports(library: Discovery, *apis: str) -> list[str]:
    """Print the lines that set a library up as its worker does, with the submodules that `apis` need."""
    given = library.environment.settings.environment
    variables = {name: value for name, value in given.items() if MASK not in value}
    lines = ["import os", f"os.environ.update({variables!r})"] if variables else []
    if withheld := [name for name in given if name not in variables]:
        lines += comment(f"These variables were set too, to credentials: {', '.join(withheld)}.")
    needed = [module for module in library.submodules if any(api.startswith(f"{module}.") for api in apis)]
    lines += ["import numpy as np", *library.dialect.prelude]
    lines += library.dialect.cuda if library.environment.device == "cuda" else ()
    return [*lines, *(f"import {module}" for module in needed)]


def script(seen: Observation, heading: str, body: list[str], is_flaky: bool) -> str:
    """Put a check's assertions under a comment and the imports that they need."""
    library = seen.check.library
    top = [*comment(heading), *imports(library, *apis_of(seen.program)), *seen.check.extra_imports()]
    if seen.has_died and library.dialect.before_crash:
        top.append(library.dialect.before_crash)
    if is_flaky:
        body = [f"for _ in range({FLAKY_TRIES}):  # it does not happen every time", *indented(body)]
    return printable("\n".join([*top, "", *body, ""]))


def may_pass_by_luck(finding: Finding) -> bool:
    """Tell whether a finding's script may pass with the defect still there. Whether a stray access faults depends on
    what lies beside it, which differs from process to process."""
    return finding.flaky or CrashSignature(finding.symptom).is_memory_fault


def fails_as_expected(symptom: str, outcome: Outcome) -> bool:
    """Tell whether a script's outcome shows the finding that has this symptom."""
    if symptom == HANG:  # the script's own watchdog may come first
        return outcome.status == "hang" or (outcome.status == "crash" and outcome.detail in _WATCHDOG_ENDS)
    if re.match(r"SIG[A-Z]|exit status", symptom) and symptom != QUIET_EXIT:
        return outcome.status == "crash" and is_same_symptom(outcome.detail, symptom)
    return outcome.status == "error" and outcome.detail.startswith("AssertionError")


def log_of(outcome: Outcome) -> str | None:
    """Give what a script printed as it failed. Of a death that is the failed check alone, as the rest is noise."""
    if outcome.status == "crash" and outcome.detail not in _WATCHDOG_ENDS:
        return "\n".join(filter(None, [failed_check(outcome), f"The process ends with {outcome.detail}."]))
    return outcome.log.strip() if outcome.status == "error" else None


def without_heading(source: str) -> str:
    """Leave out the comment at the top of a script, for a draft that says the same."""
    return "".join(dropwhile(lambda line: line.startswith("#"), source.splitlines(keepends=True)))
