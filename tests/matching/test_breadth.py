"""Methods, layers, unrecorded names and depth, on planted libraries."""

import json
import subprocess
import sys

import pytest
from planted import campaign_config, plant, read_lines, snakemake

SHARED = """
def warble(x):
    return _real(lambda x: np.sin(x) + 1, x)

def spread(x, axis=None, keepdims=False):
    return _real(np.ptp, x, axis=axis, keepdims=keepdims)

def passes_through(x):
    return x

def count_axes(x):
    return x.ndim

def set_scale(x):
    os.abort()

def rand_like(x):
    os.abort()

del sum, cumsum, log
"""
FIRST = """
def namesake(x):
    return x + 1

def fragile(x):
    os.abort()

def flip(x, axis):
    if x.ndim != 2:
        raise ValueError("only matrices")
    return np.flip(x, axis)

def sort(x, axis=-1, descending=False):
    if descending:
        raise NotImplementedError("ascending only")
    return np.sort(x, axis)

class LeakyReLU:
    def __init__(self, negative_slope=0.01):
        self.slope = negative_slope

    def forward(self, input):
        return _real(lambda x: np.where(x > 0, x, x * min(self.slope, 1)), input)

    __call__ = forward
"""
SECOND = """
def namesake(x):
    return x + 2

def warble(x):
    return _real(lambda x: np.where(x > 100, 7, np.sin(x) + 1), x)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breadth")
    libraries = {"able": plant(folder, "able", SHARED + FIRST), "baker": plant(folder, "baker", SHARED + SECOND)}
    done = snakemake(folder, "differential", config=campaign_config(libraries, preset="full", only_operations=[]))
    assert done.returncode == 0, done.stdout
    return folder / "results"


def apis_by_operation(results):
    return {
        group["operation"]: {api["name"]: api for api in group["apis"]}
        for group in read_lines(results / "groups.jsonl")
    }


def test_an_unrecorded_name_gets_the_family_on_which_its_members_agree(results):
    generic = {name: sorted(apis) for name, apis in apis_by_operation(results).items() if "@" in name}
    assert generic == {
        "spread@reduction": ["able.spread", "baker.spread"],
        "warble@unary": ["able.warble", "baker.warble"],
    }
    found = [each for each in read_lines(results / "findings.jsonl") if "@" in each["operation"]]
    assert [(each["operation"], each["verdict"]) for each in found] == [("warble@unary", "disagreement")]


def test_what_is_left_out_has_its_reason(results):
    reasons = {line["api"]: line["reason"] for line in read_lines(results / "untested.jsonl")}
    assert "about state" in reasons["able.set_scale"]
    assert "crash: SIGABRT" in reasons["able.fragile"]
    assert "random" in reasons["able.rand_like"]
    assert all("no generic family" in reasons[f"able.{name}"] for name in ("namesake", "passes_through", "count_axes"))
    summary = json.loads((results / "summary.json").read_text())
    assert summary["libraries"]["able"]["discovered_apis"] == summary["libraries"]["able"]["tested_apis"] + 6


def test_a_layer_is_made_from_the_parameters_and_its_script_shows_the_defect(results):
    (finding,) = [each for each in read_lines(results / "findings.jsonl") if each["verdict"] == "wrong"]
    assert finding["apis"] == ["able.LeakyReLU"]
    assert finding["call"].endswith("able.LeakyReLU(negative_slope=2.0)(t0)")
    done = subprocess.run([sys.executable, "-B", results / finding["repro"]], capture_output=True, text=True)
    assert "AssertionError" in done.stderr


def test_every_api_is_tested_in_depth_or_says_why_not(results):
    apis = {name: api for group in apis_by_operation(results).values() for name, api in group.items()}
    assert all(api["distinct_cases"] >= 100 and api["shapes"] >= 3 for api in apis.values())
    assert {name: api["shortfall"] for name, api in apis.items() if api["shortfall"]} == {
        "able.sort": "one value of `descending`, because it fails on others: NotImplementedError: ascending only"
    }
    assert apis["able.exp"]["dtypes"] == ["float16", "float32", "float64"]
    assert apis["able.exp"]["outcomes"]["error"] < 100, "a dtype that is refused is soon left alone"
