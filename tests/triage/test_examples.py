"""The example that a defect is published with: how mild it is, what its docs allow, and how its script proves it."""

import subprocess
import sys

import numpy as np
import pytest
from planted import ADAPTER, environment

from opjury.campaign.runner import Runner
from opjury.catalog import operations
from opjury.checks import traits
from opjury.checks.documentation import Documentation
from opjury.config import Limits, StageSettings, Sweeps
from opjury.store.findings import VERDICTS

PLATFORMS = """
import re
def platforms(docstring): return re.findall("Runs on (\\\\w+)", docstring)
def is_internal(name, docstring): return "raw" in docstring
"""


def published(folder, name, source):
    (folder / "lib_adapter.py").write_text(ADAPTER.format(folder=str(folder), name="lib") + PLATFORMS)
    settings = StageSettings(limits=Limits(seconds=1), sweeps=Sweeps(signatures=8, values=512), modes=["value"])
    settings.search = settings.search.model_copy(update={"cases": 0})
    with Runner.start([environment(folder, "lib", source)], settings) as runner:
        operation = operations()[name]
        apis = [each for each in runner.libraries["lib"].apis if each.normalised[0] in (name, *operation.aliases)]
        scripted = (each for each in runner.test(operation, apis).published if each.script)
        return sorted(scripted, key=lambda each: VERDICTS.index(each.finding.verdict))


def run(script):
    return subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)


def test_the_example_is_the_mildest_input_that_fails_and_its_script_works_out_the_answer(tmp_path):
    source = "def exp(x): return _real(lambda x: np.where(x < -5.5, 0, np.exp(x)), x)"
    (finding, script, *_), *_ = published(tmp_path, "exp", source)
    assert finding.title.endswith("for float32 -6.0")
    assert 'expected = np.exp(x.astype("float64"))' in script
    assert (run(script).returncode, "AssertionError" in finding.log) == (1, True)
    environment(tmp_path, "lib")  # the library is mended
    assert run(script).returncode == 0


def test_an_ignored_option_is_named_quoted_and_shown_on_the_whole_output(tmp_path):
    source = '''
    def sum(x, axis=None, keepdims=False, initial=0):
        """Add up the elements.

        Args:
            initial: The value to start from.
        """
        return _real(np.sum, x, axis=axis, keepdims=keepdims)
    '''
    ((finding, *_),) = published(tmp_path, "sum", source)
    assert (finding.title, "with initial=2" in finding.why) == ("lib.sum ignores `initial`", True)
    assert {traits.IGNORED_OPTION, traits.TYPICAL} <= set(finding.traits)
    assert [each.text for each in finding.docs] == ["Add up the elements.", "initial: The value to start from."]


def test_a_size_is_named_when_it_is_the_trigger_and_a_small_output_is_shown_whole(tmp_path):
    source = "def cumsum(x, axis): return _real(np.cumsum, x, axis=axis) + x.dtype.type({})"
    (long, *_), *_ = published(tmp_path, "cumsum", source.format("x.size > 100"))
    assert (" of shape (" in long.title, traits.LONG in long.traits, long.actual_output) == (True, True, None)
    (short, *_), *_ = published(tmp_path, "cumsum", source.format("x.size > 1"))
    assert [len(each.split(",")) for each in (short.expected_output, short.actual_output)] == [2, 2]
    assert short.log.startswith("actual:\n[")


def test_a_singular_matrix_is_not_called_ordinary(tmp_path):
    source = """
    def det(x):
        y = np.linalg.det(x.astype("float64"))
        return np.asarray(np.where((np.abs(y) < 1e-9) & (x.shape[-1] > 1), 7, y), x.dtype)
    """
    (finding, *_), *_ = published(tmp_path, "det", source)
    assert ("a singular float32 matrix" in finding.title, traits.ILL_CONDITIONED in finding.traits) == (True, True)


WRONG_MAXIMUM = '''
def {}(x, axis=None, keepdims=False):
    """{}"""
    y = _real(np.max, x, axis=axis, keepdims=keepdims)
    return np.where(y == np.inf, 0, y).astype(x.dtype)
'''


def test_a_platform_that_the_docs_leave_out_is_no_defect_and_keeps_its_id(tmp_path):
    ((supported, *_),) = published(tmp_path, "max", WRONG_MAXIMUM.format("max", "Runs on cpu."))
    ((left_out, *_),) = published(tmp_path, "max", WRONG_MAXIMUM.format("max", "Runs on ascend."))
    assert (supported.verdict, left_out.verdict, left_out.id) == ("wrong", "convention", supported.id)
    assert "does not list CPU" in left_out.why


@pytest.mark.parametrize("doc", ["Runs on ascend.", "A raw operator.", "This function is deprecated."])
def test_the_example_moves_to_the_api_with_the_best_standing(tmp_path, doc):
    source = WRONG_MAXIMUM.format("amax", doc) + WRONG_MAXIMUM.format("reduce_max", "The largest element.")
    ((finding, *_),) = published(tmp_path, "max", source)
    assert (finding.verdict, finding.apis, finding.scope) == ("wrong", ["lib.reduce_max", "lib.amax"], "public")


def test_a_defect_of_raw_operators_alone_is_not_public(tmp_path):
    ((finding, *_),) = published(tmp_path, "max", WRONG_MAXIMUM.format("max", "A raw operator."))
    assert (finding.scope, traits.INTERNAL in finding.traits) == ("developer", True)


@pytest.mark.parametrize(
    ("text", "outside", "inside"),
    [
        ("A density,\n\nfor :math:`0 < x < 1`, with more.", [0, 1, 2], [0.5, np.nan]),
        ("A density,\n\nfor :math:`x > 0`.", [0, -1], [1, np.inf]),
        ("Args:\n    x: Its values must be positive.", [0, -1], [1e-30]),
        ("Args:\n    x: It must be in the range [0, 1].", [-1, 2], [0, 1]),
        ("Args:\n    x: It must be positive or -1.\n    y: It must be positive.", [], [-1]),
    ],
)
def test_a_documented_domain_rules_out_only_what_lies_outside_it(text, outside, inside):
    ruled_out = [each for each in outside + inside if Documentation("lib.f", text).rules_out("x", np.array([each]))]
    assert ruled_out == outside


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("np.where(np.isnan(y), 0, y)", "may also pass over a NaN"),
        ("np.maximum(y, np.finfo(x.dtype).min)", "the largest finite number"),
    ],
)
def test_what_no_promise_settles_is_arguable_and_says_why(tmp_path, answer, reason):
    source = WRONG_MAXIMUM.format("max", "").replace("np.where(y == np.inf, 0, y)", answer)
    ((finding, *_),) = published(tmp_path, "max", source)
    assert (finding.verdict, reason in finding.why, traits.DISPUTABLE in finding.traits) == ("inaccurate", True, True)


def test_the_title_names_the_shape_that_a_failure_needs_and_the_reason_one_that_works(tmp_path):
    source = "def cumsum(x, axis): return _real(np.cumsum, x, axis=axis) + x.dtype.type(x.ndim == 2)"
    (finding, *_), *_ = published(tmp_path, "cumsum", source)
    assert finding.title.endswith("with `x` of shape (1, 1)")
    assert "It does not happen with `x` of shape (1,)" in finding.why
