"""A maintainer's round, with opjury installed from its wheel: a planted library's releases on an index of their own."""

import json
import site
import subprocess
import sys

import pytest
from junitparser import JUnitXml
from planted import ADAPTER, ROOT, Project, build_wheel, jobs_of, read_lines
from uv import find_uv_bin

TANH = "def tanh(x): return np.where(np.isnan(x), 0, _real(np.tanh, x)).astype(x.dtype)\n"
EXP = "def exp(x): return np.where(x == -np.inf, 1, _real(np.exp, x)).astype(x.dtype)\n"
LOG = "def log_(x): return np.where(x == 0, 0, _real(np.log, x)).astype(x.dtype)\n"
RELEASES = {"2.8": LOG, "2.9": None, "2.10": TANH + LOG, "2.11": EXP + LOG, "2.12": EXP + LOG}
# As Windows saves it, with a version that YAML takes for a number.
CONFIG = """\ufefflibraries:
  Demo:
    package: demo-opjury-test
    version: 2.10
    index: {index}
    requires: [numpy]
    adapter: adapter.py
    namespaces: [demo]
only_libraries: DEMO
only_operations: [exp, log, tanh]
modes: value
cache: cache
sweeps: {{signatures: 2, values: 256, min_cases: 0}}
search: {{cases: 0}}
""".replace("\n", "\r\n")


def install_opjury(folder):
    """Its dependencies are borrowed, but none of the checkout is in sight."""
    uv, venv = find_uv_bin(), folder / "venv"
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    options = ["--quiet", "--no-deps", "--compile-bytecode", "--python", venv]
    subprocess.run([uv, "pip", "install", *options, *folder.glob("*.whl")], check=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    return venv / "bin" / "opjury"


@pytest.fixture(scope="module")
def opjury(tmp_path_factory):
    """`results` are of 2.10, and `next` of a wheel that has the source of 2.11."""
    folder, index = tmp_path_factory.mktemp("a project"), tmp_path_factory.mktemp("index")
    wheels = [build_wheel(index / "demo-opjury-test", *release) for release in RELEASES.items()]
    links = "".join(f'<a href="{each.name}">{each.name}</a>' for each in wheels)
    (index / "demo-opjury-test" / "index.html").write_text(links)
    (folder / "adapter.py").write_text(ADAPTER.format(folder="", name="demo"))
    (folder / "opjury.yaml").write_bytes(CONFIG.format(index=index.as_uri()).encode())
    project = Project(folder, install_opjury(tmp_path_factory.mktemp("installed")))
    project("run", "differential")
    build_wheel(folder / "dist", "2.11.dev1", RELEASES["2.11"])
    project("run", *FROM_WHEEL)
    return project


FROM_WHEEL = ("differential", "results=next", "libraries.demo={wheel: dist/*.whl, index: null}")


def test_an_installed_opjury_tests_the_release_that_was_typed(opjury):
    assert json.loads((opjury.folder / "results/summary.json").read_text())["libraries"]["demo"]["version"] == "2.10"
    assert opjury.ids("results").keys() == {"tanh", "log"}
    assert "2.10 imports" in opjury("doctor")


def test_show_gives_the_answers_and_the_script(opjury):
    shown = opjury("show", opjury.ids("results")["tanh"][:6].upper())
    assert "demo.tanh returns 0.0 instead of nan" in shown
    assert "np.testing.assert_array_equal(actual.item(), expected.item())" in shown
    assert "No finding has the id 'xyz'" in opjury("show", "xyz", status=2)


def test_replay_tells_builds_apart(opjury):
    tanh = opjury.ids("results")["tanh"]
    assert "demo 2.10 has the defect" in opjury("replay", tanh, status=1)
    assert "passes" in opjury("replay", tanh, "--wheel", next((opjury.folder / "dist").iterdir()))
    assert "No module named 'demo'" in opjury("replay", tanh, "--python", sys.executable, status=3)


def test_diff_replays_what_only_one_run_found(opjury):
    old, new = opjury.ids("results"), opjury.ids("next")
    expected = {old["tanh"]: "fixed", new["exp"]: "regressed", old["log"]: "unchanged"}
    assert opjury.changes("results", "next") == expected


def test_a_defect_that_the_search_missed_is_not_fixed(opjury):
    opjury("run", *FROM_WHEEL, "results=narrow", "only_operations=tanh")
    old = opjury.ids("results")
    assert opjury.changes("results", "narrow") == {old["tanh"]: "fixed", old["log"]: "unchanged"}
    assert opjury.changes("narrow", "results") == {old["tanh"]: "regressed", old["log"]: "new"}


def test_bisect_names_the_releases_and_takes_no_side_on_a_broken_one(opjury):
    tanh = opjury.ids("results")["tanh"]
    assert "demo 2.11 is the first release with the fix" in opjury("bisect", tanh, "--fix")
    conclusion = (
        "demo 2.10 is the first testable release with the defect, and 2.8 passes. Untestable between them: 2.9."
    )
    assert conclusion in opjury("bisect", tanh)
    assert len([*(opjury.folder / "cache" / "environments").glob("*/complete")]) == 2


def test_the_gate_passes_the_baseline_and_stops_a_regression(opjury):
    assert "2 new findings" in opjury("gate", status=1)
    assert "Added 2" in opjury("accept")
    assert "Nothing new (2 known)" in opjury("gate")
    stopped = opjury("gate", "--results", "next", status=1)
    assert f"({opjury.ids('results')['tanh']}) matches nothing" in stopped
    (suite,) = JUnitXml.fromfile(str(opjury.folder / "next" / "gate.xml"))
    assert (suite.tests, suite.failures, suite.skipped, suite.errors) == (3, 1, 1, 0)
    assert opjury.ids("next")["exp"] in (opjury.folder / "next" / "gate.md").read_text()
    opjury("gate", "--results", "next", "--fail-on", "crash,hang")
    assert "no folder" in opjury("gate", "--results", "nowhere", status=2)


def test_a_rebuilt_wheel_is_noticed_and_a_failed_run_does_not_pass_the_gate(opjury):
    assert "Discovering the APIs of demo" not in jobs_of(opjury("run", *FROM_WHEEL, "--verbose"))
    build_wheel(opjury.folder / "dist", "2.11.dev1", "import no_such_module")
    assert "No module named 'no_such_module'" in opjury("run", *FROM_WHEEL, status=1)
    assert "incomplete" in opjury("gate", "--results", "next", status=3)
    (suite,) = JUnitXml.fromfile(str(opjury.folder / "next" / "gate.xml"))
    assert suite.errors == 1


def test_two_versions_face_each_other(opjury):
    second = ("libraries.later={like: demo, version: 2.11}", "only_libraries=demo,later")
    opjury("run", "results=both", "crashes={sources: catalog, cases: 50}", *second)
    findings = read_lines(opjury.folder / "both" / "findings.jsonl")
    wrong = {(each["library"], each["operation"]): each for each in findings if each["verdict"] == "wrong"}
    assert wrong.keys() == {("demo", "tanh"), ("demo", "log"), ("later", "exp"), ("later", "log")}
    assert wrong["later", "log"]["same_as"] == wrong["demo", "log"]["id"]
    assert [each["api"] for each in wrong["later", "log"]["answers"]] == ["demo.log_"] * 2, "and not the right `log`"
    answers = [(each["library"], each["api"], each["verdict"]) for each in wrong["later", "exp"]["answers"]]
    assert answers == [("demo", "demo.exp", "right"), ("later", "demo.exp", "wrong")]
    assert {each["library"] for each in read_lines(opjury.folder / "both" / "seeded_apis.jsonl")} == {"demo", "later"}


def test_check_prints_the_answers_of_one_api(opjury):
    printed = opjury("check", "demo.tanh", status=1)
    assert "demo.tanh returns 0.0 instead of nan" in printed
    assert "reference" in printed
    assert "demo.log" not in printed
    assert "The nearest that are: demo.tanh (tanh)" in opjury("check", "demo.tanhh", status=2)


@pytest.mark.parametrize("options", [(), ("--newest",)])
def test_init_writes_a_config_that_works_and_overwrites_none(opjury, options):
    name = f"fresh{len(options)}.yaml"
    opjury("init", name, *options)
    assert "there already" in opjury("init", name, status=2)
    assert ('"2.16.0"' in (opjury.folder / name).read_text()) == bool(options)
    assert "Preparing the environment of torch" in opjury("run", "results=dry", "--file", name, "--dry-run")
