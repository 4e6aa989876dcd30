"""A campaign that holds callables to themselves, and compiles gradients, against a planted library."""

import json

import pytest
from planted import campaign_config, read_lines, snakemake
from test_modes import plant_with_modes

# No record has these names, nor the parameter `gain`. Their docstrings give the seeds.
SOURCE = """
def _documented(name, function):
    def run(x):
        return function(x)
    run.__doc__ = f">>> own.{name}(np.array([[0.5, 1.5], [2.5, 3.0]], 'float32'))"
    return run

swell = _documented("swell", _unary(lambda x: x**3, lambda x: 3 * x**2, np.zeros_like))
droop = _documented("droop", _unary(lambda x: x**3, lambda x: 2 * x**2, np.zeros_like))
detach_cube = _documented("detach_cube", _unary(lambda x: x**3, np.ones_like, np.zeros_like))
wobble = _documented("wobble", lambda x: x + np.random.rand())
warp = _documented("warp", lambda x: _unary(np.sin, np.cos, np.zeros_like)(x) + compiling)
# Rightly another result when compiled: the cast of what does not fit is undefined.
squash = _documented("squash", lambda x: (np.clip(x, -128, 127) if compiling else x).astype("int8"))

def _step(x, slope=_unary(np.square, np.ones_like, np.zeros_like)):
    x += 1
    return slope(x)

step = _documented("step", _step)

def exp(x, gain=1.0, plain=exp):
    return gain * plain(x)  # its gradient ignores the gain

def log(x, plain=log):
    y = plain(x)
    if compiling:
        _slopes[0] = lambda w: 2 * w / x
    return y

def any(x, axis=None, keepdims=False):  # its first dtype has no gradient to compile
    return np.asarray(np.any(x, axis, keepdims=keepdims))

tanh = _unary(np.tanh, np.zeros_like, np.zeros_like)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("self checks")
    settings = {"only_operations": [], "modes": "gradient, compiled", "self_checks": True, "cache": str(folder)}
    budgets = {"compiled": {"signatures": 4}, "crashes": {"sources": "examples"}}
    done = snakemake(
        folder,
        "differential",
        config=campaign_config({"own": plant_with_modes(folder, "own", SOURCE)}, **settings, **budgets),
    )
    assert done.returncode == 0, done.stdout
    return folder / "results"


def test_each_planted_defect_is_one_finding(results):
    findings = read_lines(results / "findings.jsonl")
    assert sorted((each["apis"][0], each["kind"], each["mode"], each["symptom"]) for each in findings) == [
        ("own.droop", "gradient", "reverse", "value"),
        ("own.exp", "gradient", "reverse", "value"),
        ("own.log", "compiled", "reverse", "value"),
        ("own.tanh", "gradient", "reverse", "absent"),
        ("own.warp", "compiled", "compiled", "value"),
    ]
    assert "gain=0.5" in next(each["call"] for each in findings if each["apis"] == ["own.exp"])


def test_what_was_not_judged_has_its_reason(results):
    lines = {each["api"]: each for each in read_lines(results / "self_checked.jsonl")}
    assert lines["own.swell"]["modes"].keys() == {"reverse", "compiled"}
    assert lines["own.detach_cube"]["modes"].keys() == {"compiled"}
    assert lines["own.squash"]["modes"].keys() == lines["own.step"]["modes"].keys() == {"compiled"}
    assert "random" in lines["own.wobble"]["reason"]
    assert json.loads((results / "summary.json").read_text())["self_checks"]["gradient_or_compiled"] == 6


def test_groups_say_which_parameters_kept_their_default(results):
    apis = {api["name"]: api for group in read_lines(results / "groups.jsonl") for api in group["apis"]}
    assert apis["own.exp"]["without_reference"] == ["gain"]
    assert apis["own.sum"]["at_default"]["name"] == "it steers the execution"
