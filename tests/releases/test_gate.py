"""The gate on broken builds of a wheel, in a project whose paths have braces in them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from junitparser import JUnitXml
from planted import ADAPTER, CLEAN, Project, build_wheel, jobs_of, read_lines, snakemake
from samples import finding

from opjury.cli import gating, main
from opjury.releases.baseline import Baseline, Severity
from opjury.store.findings import Extent

GOOD = """
def sqrt(x): return _real(np.sqrt, x)
def sin(x): return _real(np.sin, x)
def cos(x): return _real(np.cos, x)
cosine = cos
def tanh(x): return _real(lambda x: np.tanh(x) * np.where((x > 2) & (x < 3), 1.01, 1), x)
"""
BROKEN = """
del log, cosine
def exp(x):
    if x.dtype == "float64":
        raise TypeError("no kernel for doubles")
    return _real(np.exp, x)
def cumsum(x, axis):
    if axis is not None and axis < -1:
        raise ValueError("axis out of range")
    return _real(np.cumsum, x, axis=axis)
def sqrt(x): return _real(np.sqrt, x).astype("float64" if x.dtype == "float32" else x.dtype)
def sin(x):
    if np.isnan(x).any():
        raise ValueError("NaN")
    return _real(np.sin, x)
def sum(x, dim=None): return _real(np.sum, x, axis=dim)
def tanh(x): return -_real(np.tanh, x)
"""
LOSSES = {
    "demo.log is gone",
    "demo.cosine is gone",
    "demo.exp now fails for float64",
    "demo.cumsum now fails for axis=-",
    "demo.sqrt now returns float64 for float32, and not float32",
    "demo.sin now fails on some inputs of float32",
    "demo.sum no longer has a parameter for keepdims",
}
CONFIG = """
libraries:
  demo: {wheel: dist/*.whl, requires: [numpy], adapter: "my {adapter}.py", namespaces: [demo]}
only_libraries: demo
only_operations: [exp, log, tanh, sum, cumsum, sqrt, sin, cos]
results: "out {0}"
cache: %s
modes: value
sweeps: {signatures: 8, values: 512, min_cases: 0}
search: {cases: 16}
"""
RESULTS = "out {0}"
OPJURY = Path(sys.executable).with_name("opjury")


def copy_of(project, folder, source=None):
    """As a CI job gets it: a checkout, a cache of the results, and perhaps a new wheel."""
    ignored = shutil.ignore_patterns(".snakemake")
    shutil.copytree(project.folder, folder, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if source:
        build_wheel(folder / "dist", "1.0", source)
    return Project(folder, OPJURY)


def failures(project):
    (suite,) = JUnitXml.fromfile(str(project.folder / RESULTS / "gate.xml"))
    return {case.name.split()[-1]: case.result[0] for case in suite if case.is_failure}


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate") / "a {project}"
    build_wheel(folder / "dist", "1.0", GOOD)
    (folder / "my {adapter}.py").write_text(ADAPTER.format(folder="", name="demo"))
    (folder / "opjury.yaml").write_text(CONFIG % (folder.parent / "{cache}"))
    project = Project(folder, OPJURY)
    project("run", "differential")
    project("accept")
    return project


@pytest.fixture(scope="module")
def broken(good, tmp_path_factory):
    """The user has left a file among the scripts, and has edited a draft."""
    project = copy_of(good, tmp_path_factory.mktemp("broken"), GOOD + BROKEN)
    (project.folder / RESULTS / "repro" / "mine.py").write_text("mine")
    for draft in (project.folder / RESULTS / "drafts").iterdir():
        draft.write_text("edited")
    project("run", "differential")
    project("gate", status=1)
    return project


def test_the_accepted_build_passes_with_nothing_left_unchecked(good):
    assert good("gate").strip().startswith("Nothing new (")


def test_a_library_with_no_build_for_the_machine_is_named_and_the_baselines_does_not_pass(good, tmp_path):
    project = copy_of(good, tmp_path)
    file = tmp_path / RESULTS / "summary.json"
    summary = json.loads(file.read_text())
    for name, status in (("other", 0), ("demo", 3)):
        file.write_text(json.dumps(summary | {"left_out": {name: f"{name} is left out."}}))
        assert f"{name} is left out." in project("gate", status=status)


def test_each_way_to_break_a_build_is_reported_once(broken):
    titles = [each.message for each in failures(broken).values() if each.type == "lost"]
    assert sorted(next(loss for loss in LOSSES if title.startswith(loss)) for title in titles) == sorted(LOSSES)
    (grown,) = [each.message for each in failures(broken).values() if each.type == "grown"]
    assert "demo.tanh" in grown
    assert "the largest relative error of tanh is 2, where it was 0.01" in grown


def test_each_script_fails_on_the_broken_build_and_passes_on_the_good_one(broken, tmp_path):
    scripts = list((broken.folder / RESULTS / "lost").iterdir())
    assert len(scripts) == len(LOSSES)
    for source, status in ((GOOD, 0), (GOOD + BROKEN, 1)):
        (tmp_path / "demo.py").write_text(CLEAN + source)
        for script in scripts:
            done = subprocess.run([sys.executable, "-B", script], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == status, script.read_text() + done.stderr
    assert scripts[0].read_text() in broken("show", scripts[0].stem[:8])


def test_a_loss_or_a_growth_alone_stops_the_gate_until_it_is_accepted(broken, tmp_path):
    by_id = failures(broken)
    for kind in ("lost", "grown"):
        project = copy_of(broken, tmp_path / kind)
        last = next(key for key, each in by_id.items() if each.type == kind)
        project("accept", *by_id.keys() - {last})
        assert f"\n1 {kind} (" in project("gate", status=1)
        assert "Accepted" in project("accept", last)
        project("gate")


def test_diff_reports_the_same(good, broken):
    lines = [json.loads(line) for line in broken("diff", good.folder / RESULTS, RESULTS, "--json").splitlines()]
    worse = {each["id"]: each for each in lines if each["state"] in ("lost", "grown")}
    assert worse.keys() == {key for key, each in failures(broken).items() if each.type in ("lost", "grown")}
    assert all((broken.folder / each["script"]).is_file() for each in worse.values())


def test_a_second_run_keeps_the_users_files_and_edits(good, broken):
    results = broken.folder / RESULTS
    assert (results / "repro" / "mine.py").read_text() == "mine"
    edited = [each.name for each in (good.folder / RESULTS / "drafts").iterdir()]
    assert {(results / "drafts" / name).read_text() for name in edited} == {"edited"}
    drafts = [each["draft"] for each in read_lines(results / "findings.jsonl") if each["draft"]]
    assert all("```python" in (results / name).read_text() for name in drafts)


def test_another_seed_passes_a_clean_rebuild_and_still_stops_a_broken_one(good, tmp_path):
    project = copy_of(good, tmp_path, GOOD + "# rebuilt")
    assert "is not the wheel that" in project("gate", status=3)
    project("run", "differential", "seed=1")
    assert "got other inputs than in the baseline" in project("gate")
    build_wheel(tmp_path / "dist", "1.0", GOOD + BROKEN)
    project("run", "differential", "seed=1")
    printed = project("gate", status=1)
    assert [loss for loss in LOSSES if loss not in printed and "demo.sin" not in loss] == []
    assert "It has grown" in printed


def test_a_narrower_run_keeps_the_results_and_verify_replaces_none(good, tmp_path):
    project, results = copy_of(good, tmp_path), tmp_path / RESULTS
    before = (results / "findings.jsonl").read_text()
    assert {"script" in job for job in jobs_of(project("run", "verify", "only_operations=exp", "--verbose"))} == {True}
    assert (results / "findings.jsonl").read_text() == before
    assert {each["reproduced"] for each in read_lines(results / "verification.jsonl")} == {True}

    printed = project("run", "differential", "only_operations=exp")
    (kept,) = (results / "earlier").iterdir()
    assert f"kept in {kept.relative_to(tmp_path)}" in printed
    assert (kept / "findings.jsonl").read_text() == before != (results / "findings.jsonl").read_text()
    assert "Nothing new" in project("gate", "--results", kept)
    assert "7 of the baseline's 8 APIs were not in this run" in project("gate")
    assert "what worked in 8 APIs" in project("accept")


@pytest.mark.parametrize("words", [(), ("diferential",), ("sed=1",), ("--no-such-option",)])
def test_a_refused_run_does_not_pass_the_gate(good, tmp_path, words):
    project = copy_of(good, tmp_path)
    if not words:
        shutil.rmtree(tmp_path / "dist")
        project("run", "verify", status=2)
        project("run", "--dry-run", status=2)
        project("gate")
    project("run", *words, status=2)
    assert "incomplete" in project("gate", status=3)


def test_a_baseline_without_coverage_works_and_the_gate_says_so(broken, tmp_path):
    project, known = copy_of(broken, tmp_path), tmp_path / "known-findings.yaml"
    project("accept")
    (tmp_path / "known-findings.baseline.jsonl").unlink()
    assert "known-findings.baseline.jsonl, which is not there" in project("gate", status=2)
    known.write_text("".join(line for line in known.read_text().splitlines(True) if not line.startswith("baseline")))
    assert "The baseline holds no coverage yet" in project("gate")
    assert "holds no coverage yet" in (tmp_path / RESULTS / "gate.md").read_text()


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("known-findings.yaml", "[" * 3000, 2),
        ("known-findings.baseline.jsonl", "[" * 3000, 2),
        ("known-findings.baseline.jsonl", "", 2),
        (f"{RESULTS}/findings.jsonl", "", 3),
        (f"{RESULTS}/coverage.jsonl", "{", 3),
    ],
    ids=["known", "baseline", "empty baseline", "no findings", "coverage"],
)
def test_a_damaged_file_is_no_verdict(good, tmp_path, name, content, status):
    project = copy_of(good, tmp_path)
    (tmp_path / RESULTS / "gate.md").write_text("Nothing new")
    (tmp_path / name).write_text(content)
    assert "Traceback" not in project("gate", status=status)
    assert not any("Nothing new" in each.read_text() for each in (tmp_path / RESULTS).glob("gate.md"))


@pytest.mark.parametrize("fault", [KeyError("x"), MemoryError(), BrokenPipeError(32, "x"), EOFError(), SystemExit(1)])
def test_no_fault_of_opjury_exits_with_a_verdict(good, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.chdir(good.folder)
    monkeypatch.setattr(gating, "judge_run", fail)
    for name, value in {"argv": ["opjury", "gate"], "stdout": sys.stdout, "stderr": sys.stderr}.items():
        monkeypatch.setattr(sys, name, value)
    with pytest.raises(SystemExit) as end:
        main.main()
    assert end.value.code == 2


UNCONFIRMED = """
def exp(x):
    in_script = "np" in sys._getframe(1).f_locals and sys._getframe(1).f_code.co_name == "<module>"
    return _real(np.exp if in_script else lambda x: np.where((x > 2) & (x < 3), 0.5, np.exp(x)), x)
"""


def test_what_cannot_be_confirmed_is_listed_everywhere(good, tmp_path):
    project, results = copy_of(good, tmp_path, GOOD + UNCONFIRMED), tmp_path / RESULTS
    assert "could not be confirmed" in project("run", "differential", "only_operations=exp")
    lines = read_lines(results / "unconfirmed.jsonl")
    assert {(each["api"], each["reason"]) for each in lines} == {("demo.exp", "no script shows it")}
    assert {"float32", "float64"} <= {each["dtype"] for each in lines}
    assert all("demo.exp(t0)" in each["call"] for each in lines)
    assert f"{len(lines)} unconfirmed" in project("gate")
    for name in ("gate.md", "gate.xml", "report/index.html"):
        assert "demo.exp: wrong (value, float32, ordinary input)" in (results / name).read_text()

    project("accept")
    flaky = finding(library="demo", operation="exp", trigger="ordinary", flaky=True)
    summary = json.loads((results / "summary.json").read_text())
    (results / "summary.json").write_text(json.dumps(summary | {"verdicts": {"wrong": 1}}))
    for change, status in (({}, 0), ({"flaky": False}, 1), ({"trigger": "empty"}, 1)):
        (results / "findings.jsonl").write_text(flaky.model_copy(update=change).model_dump_json())
        project("gate", status=status)


def test_a_run_that_snakemake_refuses_does_not_pass_the_gate(good, tmp_path):
    project = copy_of(good, tmp_path)
    shutil.rmtree(tmp_path / "dist")
    assert "there is no file dist" in snakemake(tmp_path, "--configfile", "opjury.yaml").stdout
    project("gate", status=3)


def test_a_baseline_holds_an_error_that_is_past_the_largest_float(tmp_path):
    extent = {"heaviside": Extent(elements=1, worst_error=float("1.8e308"))}
    severity = Severity(
        id="c4d284fa287d", verdict="wrong", scope="public", apis=[], dtypes=[], inputs="", extent=extent
    )
    Baseline(severities={severity.id: severity}).write(tmp_path / "baseline.jsonl")
    assert Baseline.read(tmp_path / "baseline.jsonl").severities == {severity.id: severity}
