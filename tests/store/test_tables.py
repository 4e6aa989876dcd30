"""`opjury.load`, on a copy of stored results with lines of the tests' own."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from planted import ROOT, read_lines

import opjury
from opjury.errors import OpjuryError

STORED = ROOT / "tests/releases/format_1/results"
TABLES = ("findings", "groups", "coverage", "unconfirmed", "untested")
COVERED = {
    "library": "demo",
    "device": "cpu",
    "operation": "sum",
    "api": "demo.sum",
    "names": ["demo.sum"],
    "modes": {
        "value": {"calls": {"float32": {"float32": "a b"}, "float32 with dtype=float64": {"float64": "c"}}},
        "reverse": {"calls": {"float32": {"": "d", "float32": "e"}}},  # "" is for "the operand has a gradient"
    },
    "refusals": [
        {"mode": "value", "dtype": dtype, "message": message, "keys": [], "script": ""}
        for dtype, message in [("float32", "empty"), ("float32", "empty"), ("int8", "no integers")]
    ],
}


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "results")
    write_lines(folder / "coverage.jsonl", [COVERED])
    return folder


@pytest.mark.parametrize("form", ["00000000001{}", "00000000001e0{}"])
def test_findings_have_a_row_each_and_ids_that_look_like_numbers_stay_strings(folder, form):
    lines = [line | {"id": form.format(index)} for index, line in enumerate(read_lines(folder / "findings.jsonl"))]
    write_lines(folder / "findings.jsonl", lines)
    findings = opjury.load(str(folder)).findings
    for column in ("id", "title", "rank", "apis"):
        assert list(findings[column]) == [line[column] for line in lines]
    assert set(findings[~findings.is_defect].verdict) == {"convention"}
    assert findings.rule.dtype == "Int64"  # though only mutants have one


def test_groups_have_a_row_for_each_api_and_each_suspect(folder):
    group = read_lines(folder / "groups.jsonl")[0]
    (api,) = group["apis"]
    suspect = api | {"name": "demo.odd", "reason": "it is sometimes wrong", "distinct_cases": 3}
    write_lines(folder / "groups.jsonl", [group | {"distinct_cases": 10**6, "suspects": [suspect]}])
    groups = opjury.load(folder).groups
    assert groups[["operation", "api", "distinct_cases"]].values.tolist() == [
        [group["operation"], api["name"], api["distinct_cases"]],
        [group["operation"], "demo.odd", 3],
    ]
    assert groups.suspect.dropna().to_dict() == {1: "it is sometimes wrong"}


def test_coverage_has_a_row_for_each_mode_and_dtype_that_returned_or_was_refused(folder):
    coverage = opjury.load(folder).coverage
    assert set(coverage.api) == {"demo.sum"}
    assert coverage.loc[:, "mode":].values.tolist() == [
        ["reverse", "float32", "", True, ["float32"], []],
        ["value", "float32", "", True, ["float32"], ["empty"]],
        ["value", "float32", "dtype=float64", True, ["float64"], []],
        ["value", "int8", "", False, [], ["no integers"]],
    ]


def test_empty_tables_have_the_same_columns_and_can_be_filtered(folder):
    full = opjury.load(folder)
    for name in TABLES:
        (folder / f"{name}.jsonl").write_text("")
    (folder / "summary.json").write_text(json.dumps(full.summary | {"verdicts": {}}))
    empty = opjury.load(folder)
    for name in TABLES:
        table = getattr(empty, name)
        assert table.empty
        assert list(table[table.library.str.startswith("demo")]) == list(getattr(full, name))
    assert list(empty.findings[empty.findings.flaky]) == list(full.findings)


def test_results_without_a_coverage_file_open():
    results = opjury.load(STORED)
    assert results.summary["libraries"]["demo"]["version"] == "1.0"
    assert set(results.groups.api) == {"demo.exp", "demo.log", "demo.sqrt", "demo.tanh"}
    assert results.coverage.empty and "returned" in results.coverage


def test_a_folder_without_results_is_named_in_the_error(tmp_path):
    with pytest.raises(OpjuryError, match=re.escape(f"There are no results in {tmp_path}")):
        opjury.load(tmp_path)


def test_the_example_in_the_docs_runs(folder, monkeypatch, capsys):
    example = re.search(r"^```python\n(import opjury\n.*?)^```", (ROOT / "docs/results.md").read_text(), re.M | re.S)
    monkeypatch.chdir(folder.parent)
    exec(example[1], {})
    printed = capsys.readouterr().out
    assert re.search(r"wrong +2\n", printed) and re.search(r"demo.sum +int8\n", printed)
    assert "convention" not in printed and "float32" not in printed


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import opjury; print(*set(sys.modules) - before)"
    done = subprocess.run([sys.executable, "-S", "-c", script], cwd=ROOT / "src", capture_output=True, text=True)
    assert done.stdout.split() == ["opjury"], done.stderr
