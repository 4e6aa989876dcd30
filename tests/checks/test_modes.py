"""Campaigns on gradients and compiled execution, against planted libraries."""

import json
import subprocess
import sys

import pytest
from planted import ADAPTER, campaign_config, plant, read_lines, snakemake

from opjury.releases.baseline import Baseline, Run
from opjury.releases.losses import losses
from opjury.store.folder import Results

# Each function notes its derivatives as it runs, which is all the autodiff that one call needs.
CLEAN = """
_slopes, compiling = [], False

def _unary(function, first, second):
    def run(x):
        _slopes[:] = [lambda w: w * _real(first, x), lambda w: w * _real(second, x)]
        return _real(function, x)
    return run

exp = _unary(np.exp, np.exp, np.exp)
log = _unary(np.log, lambda x: 1 / x, lambda x: -1 / x**2)
tanh = _unary(np.tanh, lambda x: np.cosh(x) ** -2, lambda x: -2 * np.tanh(x) / np.cosh(x) ** 2)
abs = _unary(np.abs, np.sign, np.zeros_like)

def _share(ties, axis):
    return ties / ties.sum(axis, keepdims=True)

def max(x, axis=None, keepdims=False):
    top = _real(np.max, x, axis=axis, keepdims=True)
    _slopes[:] = [lambda w: (w.reshape(top.shape) * _share(x == top, axis)).astype(x.dtype), lambda w: 0 * x]
    return _real(np.max, x, axis=axis, keepdims=keepdims)

def _pull(f, xs, w, order):
    f(*xs)
    return _slopes[order](w)

def _jit(f):
    def run(*xs):
        global compiling
        compiling = True
        try:
            return f(*xs)
        finally:
            compiling = False
    return run
"""
DEFECTS = """
exp = _unary(np.exp, np.exp, lambda x: np.where(x == 0, np.nan, np.exp(x)))
_tanh = tanh
def tanh(x):
    y = _tanh(x)
    _slopes[0] = lambda w: w * (1 - y * y)
    return y

abs = _unary(np.abs, lambda x: np.where(x == 0, 0.5, np.sign(x)), np.zeros_like)  # which is valid

def _share(ties, axis):
    return ties

_log = log
_abs = abs
def abs(x):
    y = _abs(x)
    if x.dtype == "float64":
        _slopes[0] = lambda w: np.append(w, w)
    return y

def log(x):
    if compiling and x.dtype == "float64" and (x == np.inf).any():
        ctypes.string_at(0)
    # It is wrong above 1e20 in both modes, which is not the compiler's fault.
    return np.where(x > 1e20, compiling, np.where(compiling & (x == 0), 0, _log(x))).astype(x.dtype)
"""
NO_COMPILER = """
def _jit(f):
    raise RuntimeError("no C++ compiler was found")
"""
MODES = {
    "reverse": "result = [{0}._pull(f, xs, w, 0)]",
    "second": "result = [{0}._pull(f, xs, w, 1) * vs[0]]",
    "compiled": "compiled = {0}._jit(f)",
}
OPERATIONS = ["exp", "log", "tanh", "abs", "max"]


def plant_with_modes(folder, name, source="", **more):
    modes = {mode: template.format(name) for mode, template in (MODES | more).items()}
    adapter = ADAPTER.format(folder=str(folder), name=name) + f"DIALECT = DIALECT._replace(modes={modes!r})\n"
    (folder / f"{name}_adapter.py").write_text(adapter)
    return plant(folder, name, CLEAN + source)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    libraries = {
        "faulty": plant_with_modes(folder, "faulty", DEFECTS),
        "bundled": plant_with_modes(folder, "bundled", DEFECTS, traced="compiled = f"),
        "bare": plant_with_modes(folder, "bare", NO_COMPILER),
        "plain": plant(folder, "plain"),
    }
    config = campaign_config(
        libraries, only_operations=OPERATIONS, modes="Gradient, compiled", compiled={"signatures": 3}
    )
    done = snakemake(folder, "differential", "verify", config=config)
    assert done.returncode == 0, done.stdout
    return folder


def findings(folder, library):
    return [each for each in read_lines(folder / "results" / "findings.jsonl") if each["library"] == library]


@pytest.mark.parametrize("library", ["faulty", "bundled"])
def test_each_planted_defect_is_one_finding_of_its_kind(folder, library):
    keys = ("operation", "kind", "mode", "verdict", "symptom")
    assert sorted(tuple(each[key] for key in keys) for each in findings(folder, library)) == [
        ("abs", "gradient", "reverse", "wrong", "shape"),
        ("exp", "gradient", "second", "wrong", "nan"),
        ("log", "compiled", "compiled", "wrong", "finite"),
        ("log", "crash", "compiled", "crash", "SIGSEGV"),
        ("max", "gradient", "reverse", "wrong", "subgradient"),
        ("tanh", "gradient", "reverse", "convention", "saturated"),
    ]


def test_a_compiled_crash_is_shrunk_to_one_element(folder):
    (crash,) = [each for each in findings(folder, "faulty") if each["kind"] == "crash"]
    assert 'np.array([np.inf], dtype="float64")' in crash["call"]


def test_other_libraries_give_their_own_derivative(folder):
    (finding,) = [each for each in findings(folder, "faulty") if each["operation"] == "exp"]
    assert {each["library"]: (each["answer"], each["verdict"]) for each in finding["answers"]} == {
        "faulty": ("nan", "wrong"),
        "bundled": ("nan", "differs"),
        "bare": (finding["expected"], "right"),
        "plain": ("no such derivative", "refused"),
    }


def test_right_derivatives_give_no_finding(folder):
    assert [each for library in ("bare", "plain") for each in findings(folder, library)] == []
    modes = json.loads((folder / "results" / "summary.json").read_text())["modes"]
    assert modes["gradient"]["operations_by_library"] == {"faulty": 5, "bundled": 5, "bare": 5, "plain": 0}
    assert modes["compiled"]["operations_by_library"] == {"faulty": 5, "bundled": 5, "bare": 0, "plain": 0}


def test_what_went_untested_has_its_reason(folder):
    (group,) = [each for each in read_lines(folder / "results" / "groups.jsonl") if each["operation"] == "exp"]
    apis = {api["library"]: api for api in group["apis"]}
    assert apis["faulty"]["modes"].keys() == {"reverse", "second", "compiled"}
    assert apis["faulty"]["untested_modes"] == {}
    assert "no C++ compiler was found" in apis["bare"]["untested_modes"]["compiled"]
    assert apis["plain"]["untested_modes"].keys() == {"gradient", "compiled"}


def test_values_are_left_out_when_the_modes_say_so(folder):
    assert not list((folder / "results" / "work").rglob("sweep-*.h5"))


def test_scripts_fail_cold_and_exit_0_once_the_defects_are_repaired(folder):
    assert [each["reproduced"] for each in read_lines(folder / "results" / "verification.jsonl")] == [True] * 12
    scripts = [folder / "results" / each["repro"] for each in findings(folder, "faulty")]
    plant_with_modes(folder, "faulty")
    assert [subprocess.run([sys.executable, "-B", script]).returncode for script in scripts] == [0] * 6


LOST_DERIVATIVES = """
exp = _unary(np.exp, np.zeros_like, np.zeros_like)
def _pull(f, xs, w, order, pull=_pull):
    if order == 1:
        raise NotImplementedError("no second derivatives")
    return pull(f, xs, w, order)
"""


def test_a_mode_that_has_stopped_working_is_a_loss(folder, tmp_path):
    libraries = {"bundled": plant_with_modes(tmp_path, "bundled", NO_COMPILER + LOST_DERIVATIVES)}
    config = campaign_config(libraries, only_operations=["exp", "abs"], modes="gradient, compiled")
    done = snakemake(tmp_path, "differential", config=config | {"compiled": {"signatures": 3}})
    assert done.returncode == 0, done.stdout
    before, after = (Run(Results(each / "results")) for each in (folder, tmp_path))
    found = losses(Baseline.of(before), after).found
    assert sorted(each.title.partition(" now fails")[0] for each in found) == [
        "Compiled bundled.abs",
        "Compiled bundled.exp",
        "The gradient of bundled.exp",
        "The second derivative of bundled.abs",
    ]
    for loss in found:
        for where, status in ((tmp_path, 1), (folder, 0)):
            script = loss.script.replace(str(tmp_path), str(where))
            assert subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).returncode == status, (
                script
            )
