"""Writes an issue draft, in the form that its library's tracker asks for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from opjury.matching.apis import unqualified
from opjury.matching.discovery import library_of
from opjury.report.text import render
from opjury.store.findings import Finding, LibraryAnswer
from opjury.triage.scripts import without_heading

_MAX_LISTED_APIS = 8
# How a draft words the verdict on another library's answer.
_VERDICTS = {"right": "right", "tolerated": "within rounding for this input", "crash": "crashes too"}


def _answers(finding: Finding, libraries: Mapping[str, Any]) -> list[list[str]]:
    """List the other libraries' answers: the release, the API, what it gives, and how that is judged."""
    has_no_value = finding.verdict in ("raises", "crash", "hang")
    is_same_call = finding.circumstance in ("", "compiled", "on CUDA")  # the others were not given a calling form

    def judged(answer: LibraryAnswer) -> tuple[str, str]:
        if has_no_value:
            return answer.answer if answer.verdict == "crash" else "returns", ""
        return answer.answer, _VERDICTS.get(answer.verdict, "also wrong")

    others = (each for each in finding.answers if is_same_call and each.library != finding.library)
    rows = [(each.library, each.api, *judged(each)) for each in others if each.verdict not in ("refused", "undecided")]
    rows += [(library_of(api), api, what, "") for api, what in finding.counterparts.items()]
    return [[f"{name} {libraries[name]['version']}", unqualified(api), *rest] for name, api, *rest in rows]


def draft(finding: Finding, script: str, members: Sequence[Finding], summary: Mapping[str, Any]) -> str:
    """Word the report of a defect, and of the `members` of its group."""
    library = summary["libraries"][finding.library]
    pins = dict(re.findall(r"^([\w.-]+)==([\w.+]+)", "\n".join(library["requirements"]), re.MULTILINE))
    module = library["module"] or library["like"] or finding.library
    return render(
        [f"draft_{module}.md", "draft.md"],
        finding=finding,
        script=without_heading(script),
        own=[each for each in members if each.library == finding.library],
        elsewhere=[each for each in members if each.library != finding.library],
        answers=_answers(finding, summary["libraries"]),
        other_apis=finding.apis[1 : 1 + _MAX_LISTED_APIS],
        name=module,
        library=library,
        pins=pins,
        machine=summary["machine"],
    )
