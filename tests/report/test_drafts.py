"""Issue drafts, of findings that need no run."""

import pytest
from samples import finding

from opjury.report.drafts import draft
from opjury.store.findings import LibraryAnswer, Quote

SECTIONS = {
    "torch": ["### 🐛 Describe the bug", "### Versions"],
    "tensorflow": ["### Current behavior?", "### Standalone code to reproduce the issue", "### Relevant log output"],
    "jax": ["### Description", "### System info", "- jaxlib 0.9"],
    "paddle": ["### bug描述 Describe the Bug"],
    "mindspore": ["/device cpu", "## Describe the expected behavior", "## Steps to reproduce the issue"],
    "chainer": ["## Conditions", "## Code to reproduce"],
    "mlx": ["# [BUG] ", "**To Reproduce**"],
    "any_other": ["## Description", "## Versions"],
}
ENTRY = {"device": "cpu", "python_version": "3.11", "numpy_version": "2", "source": "release", "environment": {}}
ENTRY |= {"module": None, "like": None, "built_on": None, "requirements": ["jaxlib==0.9 ; python_version > '3'"]}
SUMMARY = {
    "libraries": {name: ENTRY | {"version": f"1.{n}"} for n, name in enumerate([*SECTIONS, "witness"])},
    "machine": {"platform": "Linux", "processor": "EPYC"},
}


@pytest.mark.parametrize("library", SECTIONS)
def test_a_draft_follows_its_template_and_has_all_the_evidence(library):
    answers = [LibraryAnswer(library="witness", api="witness.i0", answer="1.25", verdict="right")]
    docs = [Quote(api=f"{library}.i0", text="Computes `I_0(x)` of <any> input.")]
    wrong = finding(library=library, title="Title", why="Why.", log="ACTUAL: 7", answers=answers, docs=docs)
    member = finding("m", library=library, title="Another title", cause="One kernel.")
    text = draft(wrong, "# Title. Why.\nimport numpy\n", [member], SUMMARY)
    evidence = ["Why.", "```python\nimport numpy\n```", "ACTUAL: 7", "> Computes `I_0(x)` of \\<any\\> input."]
    evidence += ["| witness 1.8 | witness.i0 | 1.25 | right |", "One kernel.\n\n- Another title", "EPYC"]
    version = SUMMARY["libraries"][library]["version"]
    assert [each for each in (*SECTIONS[library], *evidence, version) if each not in text] == []


def test_nothing_in_a_script_or_its_output_closes_its_block():
    text = draft(finding(log="````"), "```", [], SUMMARY)
    assert "````python\n```\n````" in text
    assert "`````\n````\n`````" in text
