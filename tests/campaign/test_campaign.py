"""Whole campaigns on planted libraries."""

import json
import subprocess
import sys

import h5py
import pytest
from planted import IN_THREE_PARTS, OPERATIONS, campaign_config, jobs_of, plant, read_lines, restoring, snakemake

DEFECTS = """
def tanh(input):
    # Two defects of one API: overflow in the naive formula, and a dropped NaN.
    return np.where(np.isnan(input), 0, np.where(input > 1e3, np.nan, _real(np.tanh, input))).astype(input.dtype)

def exp(x):
    if x.dtype == "float64" and (x == -np.inf).any():
        ctypes.string_at(0)
    return _real(np.exp, x)

def log(x):
    while x.dtype == "float32" and (x == np.inf).any():
        pass
    return _real(np.log, x)

def cumsum(x, axis):
    # Wrong on ordinary input, so that validation rejects it.
    return _real(np.cumsum, x, axis=axis) + x.dtype.type(1)

def frobnicate(x):
    return x
"""


def run(folder, libraries, *arguments, cores=2, through=(), **settings):
    config = campaign_config(libraries, **settings)
    done = snakemake(folder, "differential", *arguments, config=config, cores=cores, through=through)
    assert done.returncode == 0, done.stdout
    return done.stdout


def plant_three(folder):
    return {"able": plant(folder, "able"), "baker": plant(folder, "baker"), "faulty": plant(folder, "faulty", DEFECTS)}


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a campaign")  # the space is on purpose
    libraries = plant_three(folder)
    return folder, libraries, run(folder, libraries, "verify")


def defects(results):
    return [each for each in read_lines(results / "findings.jsonl") if each["verdict"] != "convention"]


def test_each_planted_defect_is_one_finding_against_the_right_library(campaign):
    found = defects(campaign[0] / "results")
    assert sorted((each["apis"], each["verdict"], each["trigger"]) for each in found) == [
        (["faulty.cumsum"], "wrong", "ordinary"),
        (["faulty.exp"], "crash", "infinity"),
        (["faulty.log"], "hang", "infinity"),
        (["faulty.tanh"], "wrong", "large"),
        (["faulty.tanh"], "wrong", "nan"),
    ]
    assert {each["library"] for each in found} == {"faulty"}
    assert found[0]["operation"] == "cumsum", "a wrong answer on ordinary input ranks first"
    assert not any(each["flaky"] for each in found)


def test_findings_are_minimal_and_list_their_dtypes(campaign):
    results = campaign[0] / "results"
    by_symptom = {each["symptom"]: each for each in defects(results)}
    assert by_symptom["SIGSEGV"]["title"] == "faulty.exp crashes (SIGSEGV) on float64 -inf"
    assert by_symptom["SIGSEGV"]["dtypes"] == ["float64"]
    assert by_symptom["nan"]["dtypes"] == ["float32", "float64", "float16"]
    with h5py.File(results / "campaign.h5") as file:
        assert [file[f"findings/{each['id']}/inputs/0"].size for each in by_symptom.values()] == [1] * 5
        assert file[f"findings/{by_symptom['nan']['id']}/reference/0"][()].item() == 1


def test_each_library_answers_a_findings_input(campaign):
    results = campaign[0] / "results"
    (finding,) = [each for each in defects(results) if each["symptom"] == "nan"]
    assert [(each["api"], each["answer"], each["verdict"]) for each in finding["answers"]] == [
        ("able.tanh", "1.0", "right"),
        ("baker.tanh", "1.0", "right"),
        ("faulty.tanh", "nan", "wrong"),
    ]
    (curve,) = [each for each in read_lines(results / "curves.jsonl") if each["id"] == finding["id"]]
    assert 0 < max(curve["ulps"]["able"]) <= 0.5
    assert [ulps == -1 for ulps in curve["ulps"]["faulty"]] == [x > 1e3 for x in curve["inputs"]]


def test_groups_say_how_parameters_map(campaign):
    (group,) = [each for each in read_lines(campaign[0] / "results" / "groups.jsonl") if each["operation"] == "sum"]
    assert group["apis"][0]["parameters"] == {"x": "x", "axis": "dim", "keepdims": "keepdim"}
    assert group["apis"][0]["example"].startswith("able.sum(x")


def test_every_api_is_accounted_for(campaign):
    results = campaign[0] / "results"
    groups = {group["operation"]: group for group in read_lines(results / "groups.jsonl")}
    assert sorted(groups) == sorted(OPERATIONS)
    assert [api["name"] for api in groups["cumsum"]["apis"]] == ["able.cumsum", "baker.cumsum"]
    assert [api["name"] for api in groups["cumsum"]["suspects"]] == ["faulty.cumsum"]
    assert groups["sum"]["distinct_cases"] > 100
    assert [line["api"] for line in read_lines(results / "untested.jsonl")] == ["faulty.frobnicate"]
    funnel = json.loads((results / "summary.json").read_text())["funnel"]
    assert [funnel[key] for key in ("pairs", "pass", "skip", "reject", "matched_apis")] == [15, 13, 0, 2, 14]


def test_the_run_says_what_it_found_and_where(campaign):
    folder, _, output = campaign
    assert "3 wrong, 1 crash, 1 hang" in output
    assert f"Report: {folder / 'results' / 'report' / 'index.html'}" in output
    page = (folder / "results" / "report" / "index.html").read_text()
    assert all(
        each["id"] in page and (folder / "results" / each["draft"]).exists() for each in defects(folder / "results")
    )


def test_verify_runs_every_script_cold(campaign):
    results = campaign[0] / "results"
    checks = read_lines(results / "verification.jsonl")
    assert {each["id"] for each in checks} == {each["id"] for each in read_lines(results / "findings.jsonl")}
    assert all(each["reproduced"] for each in checks)


def test_scripts_exit_0_once_the_defects_are_repaired(campaign):
    folder = campaign[0]
    scripts = [folder / "results" / each["repro"] for each in defects(folder / "results")]
    with restoring(folder / "faulty.py"):
        plant(folder, "faulty")
        assert [subprocess.run([sys.executable, "-B", script]).returncode for script in scripts] == [0] * 5


def test_a_second_run_has_nothing_to_do_even_with_other_cores(campaign):
    assert "Nothing to be done" in run(campaign[0], campaign[1], cores=64, through=IN_THREE_PARTS)


def test_other_cores_and_another_split_give_the_same_results(campaign):
    folder, libraries, _ = campaign
    assert "shrinking: faulty in value mode, part 3 of 3" in run(
        folder, libraries, cores=3, through=IN_THREE_PARTS, results="again"
    )
    for name in ("findings.jsonl", "groups.jsonl", "coverage.jsonl", "curves.jsonl", "untested.jsonl"):
        assert (folder / "again" / name).read_text() == (folder / "results" / name).read_text()


def test_a_clean_library_gives_no_finding_and_an_upgrade_reruns_only_its_own_jobs(tmp_path):
    libraries = {
        "able": plant(tmp_path, "able"),
        "baker": plant(tmp_path, "baker"),
        "charlie": plant(tmp_path, "charlie", "del sum, cumsum"),
    }
    run(tmp_path, libraries)
    assert defects(tmp_path / "results") == []

    libraries["charlie"]["version"] = "2.0"
    output = run(tmp_path, libraries)
    assert jobs_of(output) == [
        "Asking every library about the findings",
        "Confirming and shrinking: able in value mode",
        "Confirming and shrinking: baker in value mode",
        "Confirming and shrinking: charlie in value mode",
        "Confirming and shrinking: disagreements",
        "Discovering the APIs of charlie",
        "Forming the groups",
        "Gathering the comparisons",
        "Judging the fixed cases of able+baker+charlie-0",
        "Preparing the environment of charlie",
        "Running charlie on the canonical inputs",
        "Running charlie on the fixed cases",
        "Searching the groups of able+baker+charlie-0",
        "Validating pairs of APIs",
        "Writing the report",
        "Writing the results",
    ]
    assert (tmp_path / "results" / "work" / "shards" / "able+baker-0" / "search.h5").exists()


def test_a_library_that_fails_to_import_stops_the_run(tmp_path):
    libraries = {"able": plant(tmp_path, "able"), "broken": plant(tmp_path, "broken", "import no_such_module")}
    done = snakemake(tmp_path, config=campaign_config(libraries))
    assert done.returncode != 0
    assert "broken failed to import" in done.stdout
    assert "No module named 'no_such_module'" in done.stdout
    assert not (tmp_path / "results" / "summary.json").exists()


@pytest.mark.parametrize(("setting", "hint"), [("only_operations=sofmax", "'softmax'"), ("prest=full", "'preset'")])
def test_bad_config_stops_before_any_job(tmp_path, setting, hint):
    done = snakemake(tmp_path, "--config", setting)
    assert done.returncode != 0
    assert f"Did you mean {hint}?" in done.stdout
    assert "Traceback" not in done.stdout
