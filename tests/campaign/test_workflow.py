"""What Snakemake makes of the workflow: its lint, its report, and the jobs that a change reruns."""

import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import pytest
import yaml
from planted import ROOT, campaign_config, jobs_of, plant, read_lines, snakemake

from opjury.campaign.digests import sources_of
from opjury.campaign.stages import STAGES
from opjury.config import load_settings
from opjury.config.loading import PACKAGE
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved
from tools.pin import config_schema

WRONG = "def log(x): return _real(np.log, x) * np.where(x > 100, 2, 1).astype(x.dtype)"
# Every other call is off in the last bit, which is within the tolerance.
UNREPEATABLE = """
_calls = []

def log(x):
    _calls.append(None)
    y = _real(np.log, x)
    is_off = (x > 3) & (x < 9) & (x.dtype == "float32") & (len(_calls) % 2 == 0)
    return np.where(is_off, np.nextafter(y, 9), y).astype(x.dtype)
"""
CRASHES = {"sources": ["catalog"], "cases": 100}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy that can be edited, with a finished campaign. `run` gives the jobs of another."""
    root = tmp_path_factory.mktemp("checkout") / "with {braces}"
    for folder in ("src", "workflow", "config", "profiles", "containers"):
        shutil.copytree(ROOT / folder, root / folder)
    shutil.copy(ROOT / "Snakefile", root)
    libraries = {"able": plant(root, "able", UNREPEATABLE), "charlie": plant(root, "charlie", WRONG)}
    config = campaign_config(libraries, crashes=CRASHES, only_operations=["exp", "log"], modes=["value", "gradient"])

    def run(*arguments):
        done = snakemake(root, *arguments, config=config, root=root, through=("env", f"PYTHONPATH={root / 'src'}"))
        assert done.returncode == 0, done.stdout
        return jobs_of(done.stdout)

    run()
    return root, libraries, run


def append(path, text):
    path.write_text(path.read_text() + text)


def test_an_upgrade_reruns_no_job_of_another_library_alone(checkout):
    _, libraries, run = checkout
    libraries["charlie"]["version"] = "2.0"
    assert [job for job in run() if "charlie" not in job] == [
        "Asking every library about the findings",
        "Confirming and shrinking: able in value mode",  # its group has charlie in it
        "Confirming and shrinking: disagreements",
        "Forming the groups",
        "Gathering the comparisons",
        "Gathering the crashes",
        "Gathering the programs",
        "Validating pairs of APIs",
        "Writing the report",
        "Writing the results",
    ]


def test_editing_the_report_reruns_no_fuzzing(checkout):
    root, _, run = checkout
    append(root / "src/opjury/report/templates/report.html", "<!-- edited -->")
    assert run() == ["Writing the report", "Writing the results"]
    assert "<!-- edited -->" in (root / "results/report/index.html").read_text()


def test_editing_the_known_findings_reruns_only_the_results(checkout):
    root, _, run = checkout
    for reason in ("first", "second"):
        (root / "known-findings.yaml").write_text(f"findings: [{{id: 0123456789ab, reason: {reason}}}]")
        assert run() == ["Writing the report", "Writing the results"]
    assert "(0123456789ab) matches nothing" in (root / "results/summary.json").read_text()


def test_snakemake_makes_its_own_report(checkout):
    root, _, run = checkout
    run("--report", "report.zip")
    names = zipfile.ZipFile(root / "report.zip").namelist()
    assert {"report.html", "index.html", "summary.json"} <= {name.rpartition("/")[2] for name in names}


def made(root):
    """What the last jobs did not take from the cache, as their logs say: the number for each stage."""
    counts = Counter()
    for log in (root / "results" / "logs").glob("*/*.log"):
        counts[log.parent.name] += sum(map(int, re.findall(r"^Made (\d+)", log.read_text(), re.MULTILINE)))
    return +counts


def test_editing_a_record_reruns_that_operation_alone(checkout):
    root, _, run = checkout
    family = root / "src/opjury/catalog/families/elementary.py"
    before = (root / "results/findings.jsonl").read_text()
    append(family, "# edited\n")
    assert not any(job.startswith(("Preparing", "Discovering")) for job in run())
    assert (made(root), (root / "results/findings.jsonl").read_text()) == ({}, before)
    assert '"operation": "log"' in before

    # From now on the reference of `exp` is wrong for large input, so both libraries seem to be.
    edited = "replace(each, reference=lambda x: np.exp(np.where(x.real > 20, 0, x)), exact=None)"
    edit = f"{edited} if each.name == 'exp' else each"
    append(family, f"from dataclasses import replace\nOPERATIONS = [{edit} for each in OPERATIONS]\n")
    run()
    assert {stage: count for stage, count in made(root).items() if stage not in ("triage", "answer")} == {
        "record": 2,
        "sweep": 2,
        "screen": 2,
        "compare": 1,
        "search": 1,
    }
    assert "log" not in (root / "results/logs/triage/charlie-value-1-of-1.log").read_text()
    blamed = {(each["library"], each["operation"]) for each in read_lines(root / "results/findings.jsonl")}
    assert blamed == {("able", "exp"), ("charlie", "exp"), ("charlie", "log")}


def test_a_forced_job_takes_nothing_from_the_cache_which_holds_only_current_files(checkout):
    root, _, run = checkout
    run("--forcerun", "sweep")
    assert made(root)["sweep"] == 4
    assert {path.stat().st_nlink for path in (root / "results/work/cache").glob("*/*")} == {2}


def test_a_check_in_one_new_file_gives_a_shrunk_finding_in_the_report(checkout):
    root, _, run = checkout
    page = (ROOT / "docs/contributing.md").read_text()
    path, source = re.search(r"`(src/\S+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL).groups()
    (root / path).write_text(source)
    run()
    (found,) = [each for each in read_lines(root / "results/findings.jsonl") if each["symptom"] == "unrepeatable"]
    assert (found["apis"], found["dtypes"]) == (["able.log"], ["float32"])
    assert found["call"] == 't0 = np.array([4.0], dtype="float32")\nable.log(t0)'
    script = root / "results" / found["repro"]
    assert b"AssertionError" in subprocess.run([sys.executable, "-B", script], capture_output=True).stderr
    report = (root / "results/report/index.html").read_text()
    assert found["id"] in report
    assert "assert_array_equal(second, first)" in report


def test_a_stage_depends_on_what_it_imports_and_every_file_of_the_engine_belongs_to_one():
    sources = {stage: sources_of(each.function) for stage, each in STAGES.items()}
    assert PACKAGE / "triage" / "shrink.py" in sources["triage"] - sources["sweep"]
    files = {path for path in PACKAGE.rglob("*.*") if path.suffix != ".pyc" and path.name != "__init__.py"}
    unused = {path.relative_to(PACKAGE).as_posix() for path in files.difference(*sources.values())}
    # The rest serve only the commands and the Snakefile, or are the catalog's, whose records are hashed one by one.
    engine = ("calls", "worker", "runtime", "oracles", "matching", "generate", "checks", "triage", "report/templates")
    assert {name for name in unused if name.startswith(engine)} == {"matching/conformance.py"}


def test_the_workflow_passes_snakemakes_lint(tmp_path):
    done = snakemake(tmp_path, "--lint")
    assert done.returncode == 0, done.stdout


def test_the_files_that_follow_from_others_are_current():
    assert (ROOT / "workflow/schemas/config.schema.yaml").read_text() == config_schema(), "run scripts/pin"
    pinned = {line.partition(" ;")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    assert set(yaml.safe_load((ROOT / "workflow/envs/opjury.yaml").read_text())["dependencies"][-1]["pip"]) <= pinned


@pytest.mark.real
def test_an_upgrade_is_resolved_once_and_moves_nothing_else(tmp_path):
    def keras(version):
        settings = load_settings(ROOT / "config", {"cache": tmp_path, "libraries": {"keras": {"version": version}}})
        return resolved(environment_for("keras", settings, ROOT / "containers")).requirements

    assert set(keras("3.15.1")) - set(keras("3.14.1")) == {"keras==3.15.1"}
    (kept,) = (tmp_path / "resolved").glob("*.txt")
    append(kept, "\nsix==0.9")
    assert "six==0.9" in keras("3.15.1")
