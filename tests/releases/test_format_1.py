"""A project that release 7295909 made must still work.

format_1/ is what that release's `opjury run` and `opjury accept` left, without work/, logs/ and the report, and with
@PROJECT@ and @PYTHON@ in place of paths. Never make it again with later code. The tests use only the public surface.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from planted import read_lines

import opjury

STORED = Path(__file__).with_name("format_1")
OLD = {line["id"]: line for line in read_lines(STORED / "results/findings.jsonl")}
DEFECTS = {key for key, line in OLD.items() if line["verdict"] != "convention"}
WRONG_VALUE, MUTANT_CRASH = "28a287407ee4", "c331d2a1e9ae"
LONG_AGO = (1e9, 1e9)


def restore(folder):
    """Copy the stored project into `folder`, with paths of this machine."""

    def filled(text):
        return text.replace("@PROJECT@", str(folder)).replace("@PYTHON@", sys.executable)

    shutil.copytree(STORED, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, folder.rglob("*")):
        if path.suffix == ".h5":
            with h5py.File(path, "r+") as file:
                file.attrs["summary"] = filled(file.attrs["summary"])
        else:
            path.write_text(filled(path.read_text()))
        os.utime(path, LONG_AGO)  # a script that is newer than the summary counts as edited
    return folder


def command(folder, *arguments, status=0):
    """Run `opjury` in `folder`, check its exit status, and return what it printed."""
    words = [sys.executable, "-m", "opjury.cli.main", *map(str, arguments)]
    done = subprocess.run(words, cwd=folder, env=os.environ | {"COLUMNS": "500"}, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def ids_of(line):
    return {line["id"], *line.get("merged_ids", [])}


@pytest.fixture
def project(tmp_path):
    return restore(tmp_path)


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    """The project after a user has edited a draft, and today's code has run into the same results folder."""
    folder = restore(tmp_path_factory.mktemp("rerun"))
    (folder / "results" / OLD[WRONG_VALUE]["draft"]).write_text("edited")
    command(folder, "run", "--cores", 2)
    return folder


def test_show_prints_an_old_finding_with_its_script(project):
    printed = command(project, "show", MUTANT_CRASH)
    assert OLD[MUTANT_CRASH]["title"] in printed and "import demo" in printed


def test_replay_shows_an_old_defect_until_it_is_fixed(project):
    for key in (WRONG_VALUE, MUTANT_CRASH):
        assert "has the defect" in command(project, "replay", key, status=1)
    library = project / "demo.py"
    library.write_text(library.read_text().replace("1.01", "1"))
    assert "passes" in command(project, "replay", WRONG_VALUE)


def test_the_gate_passes_the_old_results_only_with_the_old_known_findings(project):
    assert "holds no coverage yet" in command(project, "gate")
    (project / "known-findings.yaml").unlink()
    printed = command(project, "gate", status=1)
    assert {key for key in OLD if key in printed} == DEFECTS


def test_a_new_run_keeps_the_ids_and_passes_the_gate(rerun):
    lines = read_lines(rerun / "results/findings.jsonl")
    verdicts = {key: line["verdict"] for line in lines for key in ids_of(line)}
    assert verdicts == {key: line["verdict"] for key, line in OLD.items()}
    printed = command(rerun, "gate")
    assert "Nothing new" in printed and "matches nothing" not in printed


def test_a_new_run_keeps_the_old_results_and_an_edited_draft(rerun):
    (kept,) = (rerun / "results/earlier").iterdir()
    assert read_lines(kept / "findings.jsonl") == list(OLD.values())
    assert (rerun / "results" / OLD[WRONG_VALUE]["draft"]).read_text() == "edited"
    assert [path.name for path in (rerun / "results").glob("*/*.2.*")] == [f"{WRONG_VALUE}.2.md"]


def test_diff_finds_no_change_between_the_old_results_and_the_new(project, rerun):
    changes = [
        json.loads(line) for line in command(project, "diff", "results", rerun / "results", "--json").splitlines()
    ]
    assert {each["state"] for each in changes} == {"unchanged"}
    lines = read_lines(rerun / "results/findings.jsonl")
    assert {line["id"] for line in lines if ids_of(line) & DEFECTS} <= {each["id"] for each in changes}
    assert "holds no coverage" in command(project, "diff", "results", rerun / "results")


def test_load_gives_the_old_results_the_columns_of_the_new(project, rerun):
    old, new = opjury.load(project / "results"), opjury.load(rerun / "results")
    assert list(old.findings.id) == list(OLD)
    for name in ("findings", "groups", "coverage"):
        assert list(getattr(old, name)) == list(getattr(new, name))
    values = new.coverage.query("api == 'demo.tanh' and mode == 'value'")
    assert set(values[values.returned].dtype) == {"float32", "float64"}
    assert "float16" in set(values.dtype)
