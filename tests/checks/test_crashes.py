"""Whole crash campaigns on planted libraries."""

import json
import re
import subprocess
import sys

import pytest
from planted import IN_THREE_PARTS, plant, read_lines, restoring, snakemake

from opjury.generate.crashes.examples import statements_of

# Its faults are in different functions of a real native library, NumPy, or are marked by their last words.
FRAGILE = '''
import fragile_internals.kernels

def _abort(words):
    os.write(2, words.encode())
    os.abort()

def shift(x, by, wrap=False):
    """
    >>> x = np.ones((3, 5), "float32")
    >>> fragile.shift(x, 1)
    """
    if wrap and by < 0:
        _abort(f"F0000 0 shift.cc:12] Check failed: by >= 0 ({by} vs. 0)")
    return fragile_internals.kernels.rotate(x, [by])

def shift_(x, by, wrap=False):
    return shift(x, by, wrap)

def take(x, indices):
    if indices.dtype != "int64" or indices.ndim != 1:
        raise TypeError("indices must be a vector of int64")
    return np.lib.stride_tricks.as_strided(x, (2,), (int(indices.max(initial=0)) << 10,)).copy()

class Pool:
    def __init__(self, window):
        self.window = window

    def __call__(self, x):
        """Only the user's script calls it."""
        while self.window == 0:
            pass
        if self.window > 2**30:
            raise RuntimeError('window < 64 INTERNAL ASSERT FAILED at "/src/pool.cpp":7, please report a bug')

def greedy(size):
    """>>> fragile.greedy(3)"""
    if size == 2**40:
        _abort("terminate called after throwing an instance of 'std::bad_alloc'")
    while size == 2**62:
        pass

def sluggish(steps):
    """>>> fragile.sluggish(3)"""
    start = time.monotonic()
    while steps == 0 and time.monotonic() - start < 1.8:  # past the limit, and so no hang only because it ends
        pass

def save_weights(x):
    """>>> fragile.save_weights(1)"""
    os.abort()
'''
KERNELS = """
import os

def rotate(x, offsets):
    if len(offsets) == 0:
        os.kill(os.getpid(), 8)
"""
# No example calls it with a flag, and its parameters come in another order.
STURDY = """
def shift(by, x, wrap=False):
    '''>>> sturdy.shift(1, np.ones(3))'''
    if x.shape == (2, 2) and wrap and by == -3:
        os.write(2, b"Check failed: twice")
        os.abort()
"""
TESTS = """
import unittest, numpy as np, fragile

class Test(unittest.TestCase):
    def test_pool(self):
        fragile.Pool(2)(np.ones(4))

    def test_that_outlasts_the_limit(self):
        while True:
            pass

def test_skipped():
    raise BaseException("as pytest skips")
"""


def plant_fragile(folder, source=FRAGILE, kernels=KERNELS):
    (folder / "fragile_internals").mkdir(exist_ok=True)
    (folder / "fragile_internals" / "__init__.py").touch()
    (folder / "fragile_internals" / "kernels.py").write_text(kernels)
    return plant(folder, "fragile", source) | {"developer_modules": ["fragile_internals"]}


def run(folder, config, *targets):
    done = snakemake(folder, *targets, config=config)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("some crashes")
    (folder / "checkout").mkdir()
    (folder / "checkout" / "pool_test.py").write_text(TESTS)
    libraries = {"fragile": plant_fragile(folder), "sturdy": plant(folder, "sturdy", STURDY)}
    config = {
        "preset": "full",
        "libraries": libraries,
        "only_libraries": list(libraries),
        "limits": {"seconds": 1},
        "crashes": {"scripts": {"Fragile": "checkout"}, "script_seconds": 1, "cases": 3000, "parts": 1},
    }
    return folder, config, run(folder, config, "crashes", "verify")


def findings(campaign):
    return read_lines(campaign[0] / "results" / "findings.jsonl")


def test_each_planted_fault_is_one_finding_with_its_rule(campaign):
    assert sorted((each["apis"], each["symptom"], each["rule"], each["scope"]) for each in findings(campaign)) == [
        (["fragile.Pool"], "hang", 11, "public"),
        (["fragile.Pool"], "internal assertion", 11, "public"),
        (["fragile.shift", "fragile.shift_"], "SIGABRT", 2, "public"),
        (["fragile.take"], "SIGSEGV", 6, "public"),
        (["fragile_internals.kernels.rotate"], "SIGFPE", 14, "developer"),
        (["sturdy.shift"], "SIGABRT", 2, "public"),
    ]


def test_a_finding_is_shrunk_and_says_what_was_changed(campaign):
    (shift,) = [each for each in findings(campaign) if "fragile.shift" in each["apis"]]
    assert shift["title"] == "fragile.shift crashes (SIGABRT) when `by` is -3"
    assert shift["call"].endswith("fragile.shift(t0, -3, wrap=True)")
    assert "[[1.0, 1.0], [1.0, 1.0]]" in shift["call"]
    assert shift["actual"] == "SIGABRT: Check failed: by >= N"


def test_every_callable_is_accounted_for(campaign):
    results = campaign[0] / "results"
    seeded = {each["api"]: each for each in read_lines(results / "seeded_apis.jsonl")}
    sources = {api: seeded[f"fragile.{api}"]["sources"] for api in ("shift", "take", "Pool", "exp")}
    assert sources == {"shift": ["examples"], "take": ["schemas"], "Pool": ["scripts"], "exp": ["catalog"]}
    assert all(seeded[f"fragile.{api}"]["fuzzed"] for api in sources)
    assert all(each["fuzzed"] == (each["calls"] >= 20) for each in seeded.values())
    unseeded = {each["api"]: each["reason"] for each in read_lines(results / "unseeded_apis.jsonl")}
    assert unseeded["fragile.save_weights"] == "it handles files"
    outcomes = json.loads((results / "summary.json").read_text())["crashes"]["outcomes"]
    assert outcomes["out_of_memory"] >= 1


def test_an_input_is_replayed_on_the_other_library(campaign):
    by_api = {each["apis"][0]: each for each in findings(campaign)}
    assert by_api["fragile.shift"]["counterparts"] == {"sturdy.shift": "crashes"}
    assert by_api["sturdy.shift"]["replayed_from"] == by_api["fragile.shift"]["id"]


def test_the_report_counts_findings_by_rule(campaign):
    page = (campaign[0] / "results" / "report" / "index.html").read_text()
    row = re.search(r">11<td>corner number(.*?)<tr>", page, re.DOTALL)[1]
    assert re.findall(r'"number">(\d*)', row) == ["2", "", "2"]
    assert "Matching" not in page


def test_scripts_die_cold_and_exit_0_once_the_faults_are_repaired(campaign):
    folder = campaign[0]
    checks = read_lines(folder / "results" / "verification.jsonl")
    assert [each["reproduced"] for each in checks] == [True] * len(findings(campaign))
    refusing = "def refuse(*_, **__): raise ValueError('no')\nshift = take = Pool = rotate = refuse"
    with restoring(folder / "fragile.py", folder / "fragile_internals" / "kernels.py"):
        plant_fragile(folder, refusing, refusing)
        scripts = [folder / "results" / each["repro"] for each in findings(campaign) if each["library"] == "fragile"]
        assert {subprocess.run([sys.executable, "-B", each]).returncode for each in scripts} == {0}


def test_another_split_gives_the_same_crashes(campaign):
    folder, config, _ = campaign
    done = snakemake(folder, "crashes", config=config | {"results": "split"}, through=IN_THREE_PARTS)
    assert "the crashes of fragile, part 3 of 3" in done.stdout
    assert read_lines(folder / "split" / "findings.jsonl") == findings(campaign)


def test_the_other_target_keeps_these_findings(campaign):
    folder, config, _ = campaign
    before = findings(campaign)
    assert "Nothing to be done" in run(folder, config, "crashes")
    output = run(
        folder, config | {"only_operations": ["exp"], "search": {"cases": 8}, "self_checks": False}, "differential"
    )
    assert "seeds" not in output
    assert [each["id"] for each in findings(campaign) if each["kind"] == "crash"] == [each["id"] for each in before]
    assert read_lines(folder / "results" / "groups.jsonl")[0]["operation"] == "exp"


def test_a_call_that_damages_memory_and_returns_is_blamed_not_the_one_that_dies(tmp_path):
    source = '''
    damage = 0

    def stretch(by):
        """>>> sly.stretch(3)"""
        global damage
        if damage:
            ctypes.string_at(0)
        damage = by == -100
    '''
    config = {"preset": "paper", "libraries": {"sly": plant(tmp_path, "sly", source)}, "only_libraries": ["sly"]}
    run(tmp_path, config | {"crashes": {"apis": "sly.stretch", "parts": 1}}, "crashes")
    (finding,) = read_lines(tmp_path / "results" / "findings.jsonl")
    assert (finding["title"], finding["flaky"]) == ("sly.stretch corrupts the heap when `by` is -100", True)


@pytest.mark.parametrize(
    ("docstring", "statements"),
    [
        ("Text.\n  >>> a = f(1,\n  ...   2)\n  [3]\n >>> g(a)", ["a = f(1,\n  2)", "g(a)"]),
        (">>> class A:\n>>>     x = 1\n>>> # note\n>>> f([1,\n>>> 2])", ["class A:\n    x = 1", "f([1,\n2])"]),
        (
            "Use:\n```python\nx = f(\n    1,\n)\nif x:\n    g()\nelse:\n    h()\n```",
            ["x = f(\n    1,\n)", "if x:\n    g()\nelse:\n    h()\n"],
        ),
    ],
)
def test_examples_are_read_in_every_style(docstring, statements):
    assert statements_of(docstring) == statements
