"""Timed runs and the gate, on the builds of a planted library. No test depends on how much fits into the time."""

import json
import sys
from pathlib import Path

import pytest
from planted import Project, plant, read_lines

from opjury.campaign.timed.agenda import TimedFolder, load_agenda
from opjury.releases.baseline import Baseline, Run, Scope
from opjury.releases.timed import timed_excuses
from opjury.store.folder import Results, write_lines
from opjury.store.reached import EVERYTHING

GOOD = """
def log(x):
    return np.where(x == 0, 0, _real(np.log, x)).astype(x.dtype)

def _squashed(x):
    return _real(np.tanh, x)

def tanh(x):
    return _squashed(x)
"""
# The change is in a helper, and `cumsum` is gone.
BROKEN = GOOD.replace("return _real(np.tanh, x)", "return np.where(x > 5, x, _real(np.tanh, x))") + "del cumsum\n"
ENDLESS = GOOD + "\ndef exp(x):\n    time.sleep(3)\n    return _real(np.exp, x)\n"
CONFIG = """
libraries:
  demo: %s
only_libraries: demo
only_operations: [exp, log, tanh, sum, cumsum]
modes: value
cache: cache
sweeps: {signatures: 2, values: 256, min_cases: 0}
search: {cases: 0}
crashes: {sources: catalog, cases: 50}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The baseline is of a timed run that has reached everything."""
    folder = tmp_path_factory.mktemp("timed")
    (folder / "opjury.yaml").write_text(CONFIG % json.dumps(plant(folder, "demo", GOOD)))
    project = Project(folder, Path(sys.executable).with_name("opjury"))
    project.first = project("run", "minutes=10")
    project("accept")
    return project


def results_of(project):
    return Results(project.folder / "results")


def test_a_run_shows_each_defect_and_none_of_snakemakes_lines(project):
    (defect,) = results_of(project).defects
    assert f"{defect.id}  wrong       {defect.title}\n" in project.first
    assert "Finished jobid" not in project.first
    assert "5 of 5 operations, 1 of 1 batches of mutants." in project.first
    assert "Finished jobid" in next(project.folder.glob(".snakemake/log/*.log")).read_text()
    assert {line["work"] for line in results_of(project).lines("costs")} == {"differential", "seeds", "crashes"}


def test_what_the_baseline_has_not_tested_counts_only_if_it_has_changed(project):
    results = results_of(project)
    (defect,) = results.defects

    def excuse(units, **line):
        run = Run(results)
        run.reached = [each.model_copy(update=line) for each in run.reached]
        scope = Scope(target="differential", library="", units=units, failing=["demo.log"])
        return timed_excuses(Baseline(scopes={("differential", ""): scope}), run).get(defect.id, "")

    assert "never tested" in excuse(["exp"])
    assert excuse(["exp"], is_changed=True) == excuse(["log"]) == excuse([EVERYTHING]) == ""
    assert "failed in the baseline" in excuse(["log"], failing=["demo.log", "demo.exp"])
    assert excuse(["log"], failing=["demo.exp"]) == ""
    assert timed_excuses(Baseline(Baseline.of(Run(results)).apis, scopes={("other", ""): None}), Run(results)) == {}
    assert timed_excuses(Baseline(), Run(results)) == {}


def test_a_changed_helper_puts_its_operation_first_and_fails_the_gate(project):
    plant(project.folder, "demo", BROKEN)
    project("run", "differential", "minutes=10")
    agenda = load_agenda(TimedFolder(project.folder / "results" / "work").agenda)
    assert agenda.units[0].name == "tanh"
    reach = results_of(project).reach
    assert reach.changed_files == {"demo": ["demo.py"]}
    assert (str(reach.baseline_calls), str(reach.stored_findings), reach.no_longer_showing) == ("5 of 5", "1 of 1", [])
    printed = project("gate", status=1)
    assert "demo.tanh returns" in printed
    assert "demo.cumsum is gone" in printed
    assert ", 1 lost (1 known)." in printed


def test_the_deadline_cuts_a_unit_short_and_the_gate_says_so(project):
    lines = read_lines(project.folder / "results" / "reached.jsonl")
    write_lines(project.folder / "results" / "reached.jsonl", [x | {"times": 9 * (x["name"] != "sum")} for x in lines])
    plant(project.folder, "demo", ENDLESS)
    project("run", "differential", "minutes=0.05", "only_operations=exp,sum,log")
    agenda = load_agenda(TimedFolder(project.folder / "results" / "work").agenda)
    assert [each.name for each in agenda.units] == ["exp", "sum", "log"], "the changed one, and then the least tested"
    (exp,) = (each for each in results_of(project).lines("reached") if each["name"] == "exp")
    assert (exp["is_changed"], exp["is_tested"]) == (True, False)
    assert "of 3 operations. The next run goes on." in project("gate")
    page = (project.folder / "results" / "report" / "index.html").read_text()
    assert "Nothing is known of what was not reached" in page
    assert json.loads((project.folder / "results" / "summary.json").read_text())["reach"]["minutes"] == 0.05
