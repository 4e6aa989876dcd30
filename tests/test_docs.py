"""Follows docs/extending.md in a copy of the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from planted import ROOT, read_lines


@pytest.mark.real
def test_adding_a_library_and_an_operation_as_the_docs_say(tmp_path):
    for folder in ("src", "workflow", "config", "profiles", "containers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    page = (ROOT / "docs" / "extending.md").read_text()
    for name, content in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(content)
    (arguments,) = re.findall(r"^scripts/run (.*)", page, re.MULTILINE)

    # This is what scripts/run ends in, without a second installation of the workflow.
    command = [sys.executable, "-m", "snakemake", *shlex.split(arguments)]
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    done = subprocess.run(command, cwd=tmp_path, env=variables, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr

    groups = read_lines(tmp_path / "results" / "groups.jsonl")
    assert [api["name"] for group in groups for api in group["apis"]] == ["scipy.special.erf", "scipy.special.exprel"]
    findings = [each for each in read_lines(tmp_path / "results" / "findings.jsonl") if each["operation"] == "exprel"]
    assert ("inaccurate", "infinite") in [(each["verdict"], each["symptom"]) for each in findings]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_between_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "config" / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []
