"""The paper's experiments, on libraries whose differences are known."""

import json

import pytest
from planted import campaign_config, plant, snakemake

from opjury.releases.baseline import Baseline
from opjury.releases.gate import INCOMPLETE, judge_run

BAKER = """
def tanh(input):
    # A defect that only a value which is not finite reaches.
    if np.isnan(input).any():
        return np.where(np.isnan(input), 0, _real(np.tanh, input)).astype(input.dtype)
    return _real(np.tanh, input)

def log(x, base=10):
    # Another operation of the same name.
    return _real(np.log10, x)
"""
# Both are wrong alike, so only a reference can tell.
BOTH = """
def cumsum(x, axis):
    return _real(np.cumsum, np.where(x == np.inf, 0, x).astype(x.dtype), axis=axis)
"""
CASES = 384  # with fewer, some seeds never show what `cumsum` does to +inf


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    libraries = {"able": plant(folder, "able", BOTH), "baker": plant(folder, "baker", BOTH + BAKER)}
    config = campaign_config(libraries, only_operations=["tanh", "log", "cumsum"], evaluation={"cases": CASES})
    done = snakemake(folder, "evaluate", config=config)
    assert done.returncode == 0, done.stdout
    return folder / "results"


@pytest.fixture(scope="module")
def evaluation(results):
    found = json.loads((results / "summary.json").read_text())["evaluation"]
    return found | {"arms": {arm["name"]: arm for arm in found["arms"]}}


def test_each_setting_spends_its_budget_with_each_seed(evaluation):
    assert evaluation["seeds"] == [0, 1, 2]
    spent = {name: arm["inputs"] for name, arm in evaluation["arms"].items()}
    assert spent["the paper's method"] == spent["random search"] == [2 * CASES] * 3
    assert (spent["half the budget"], spent["twice the budget"]) == ([CASES] * 3, [4 * CASES] * 3)


def test_without_validation_a_wrong_match_gives_candidates_and_no_finding(evaluation):
    with_it, without = (evaluation["arms"][name] for name in ("the paper's method", "no validation"))
    assert (with_it["groups"], without["groups"]) == (2, 3)
    assert min(without["oracles"]["0.001"]["candidates"]) > max(with_it["oracles"]["0.001"]["candidates"])
    assert without["oracles"]["0.001"]["findings"] == with_it["oracles"]["0.001"]["findings"]


def test_ordinary_inputs_reach_none_of_the_defects(evaluation):
    assert evaluation["arms"]["ordinary inputs only"]["oracles"]["reference"]["findings"] == [0, 0, 0]


def test_the_papers_oracle_misses_what_both_libraries_get_wrong(evaluation):
    oracles = evaluation["arms"]["guided by the reference"]["oracles"]
    assert oracles["0.001"]["findings"] == [1, 1, 1]
    assert min(oracles["reference"]["findings"]) >= 3
    blamed = {each["title"].split()[0] for each in evaluation["findings"]}
    assert blamed == {
        "baker.tanh",
        "able.cumsum",
        "baker.cumsum",
    }


def test_lines_are_counted_for_each_setting_alone(evaluation):
    (extended,), (ordinary,) = (
        evaluation["arms"][name]["lines_run"]["baker"] for name in ("the paper's method", "ordinary inputs only")
    )
    assert evaluation["lines"]["baker"]["imported"] < ordinary == extended - 1
    assert extended < evaluation["lines"]["baker"]["lines"]


def test_the_report_has_them_and_the_gate_does_not_take_them_for_a_campaign(results):
    page = (results / "report" / "index.html").read_text()
    assert "Python lines only" in page
    assert page.count("<svg") == 3
    assert judge_run(results, [], Baseline(), ["wrong"], True).status == INCOMPLETE
