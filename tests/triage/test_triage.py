"""Sweeps and triage in one process, on defects that need a length, a layout, a parameter or luck."""

import signal
import subprocess
import sys

import pytest
from planted import environment

from opjury.calls import Outcome
from opjury.campaign.runner import Runner
from opjury.catalog import operations
from opjury.config import Limits, StageSettings, Sweeps
from opjury.triage.publish import triage
from opjury.triage.ranking import rank
from opjury.triage.scripts import comment, fails_as_expected


def triaged(folder, name, sources, seed=0, built_on=None, signatures=12):
    """The findings that blame a library, with their scripts and tensors."""
    environments = [environment(folder, library, source) for library, source in sources.items()]
    environments[-1].settings = environments[-1].settings.model_copy(update={"built_on": built_on})
    settings = StageSettings(seed=seed, limits=Limits(seconds=1), sweeps=Sweeps(signatures=signatures, values=512))
    with Runner.start(environments, settings) as runner:
        plan, apis = runner.sweep_plan(operations()[name]), [f"{library}.{name}" for library in sources]
        rows = [(name, each.dump()) for each in runner.compare(plan, runner.sweep(plan, apis)).candidates.values()]
        published = triage(runner.candidates("value", rows, {name: apis})).published
        return [each for each in published if each.finding.is_defect]


def exit_status(script):
    return subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).returncode


VECTOR_BODY = """
def tanh(x):
    y = _real(np.tanh, x).reshape(-1)
    body = y.size // 8 * 8
    y[:body][np.abs(x.reshape(-1)[:body]) > 100] = np.inf
    return y.reshape(x.shape)
"""


def test_a_defect_of_the_vector_body_keeps_just_enough_length(tmp_path):
    ((finding, script, tensors, _),) = triaged(tmp_path, "tanh", {"lib": VECTOR_BODY})
    assert (finding.verdict, tensors["inputs/0"].shape) == ("wrong", (8,))
    assert "in a tensor of 8 equal elements" in finding.title
    assert "right answer for the same values alone" in finding.why
    assert len(script.splitlines()) <= 25


def test_ids_do_not_depend_on_the_seed(tmp_path):
    first, second = (triaged(tmp_path, "tanh", {"lib": VECTOR_BODY}, seed) for seed in (1, 2))
    assert [each.finding.id for each in first] == [each.finding.id for each in second] != []


def test_self_consistency_decides_where_the_reference_does_not(tmp_path):
    source = """
    def exp(x):
        if x.dtype.kind != "c":
            raise TypeError("complex only")
        y = np.exp(x.astype("clongdouble")).astype(x.dtype)
        return np.where(np.isfinite(x) | (x.size < 4), y, np.nan).astype(x.dtype)
    """
    ((finding, script, _, _),) = triaged(tmp_path, "exp", {"lib": source})
    assert (finding.symptom, finding.flaky, exit_status(script)) == ("inconsistent", False, 1)


def test_a_defect_of_one_layout_keeps_it(tmp_path):
    source = "def cumsum(x, axis): return _real(np.cumsum, x.ravel('K').reshape(x.shape), axis=axis)"
    found = triaged(tmp_path, "cumsum", {"lib": source})
    assert "in a transposed tensor" in found[0].finding.title
    assert found[0].tensors["inputs/0"].shape == (2, 2)


def test_a_defect_of_one_parameter_keeps_it_and_is_one_finding(tmp_path):
    source = "def sum(x, axis=None, keepdims=False): return _real(np.sum, x, axis=axis)"
    ((finding, script, _, _),) = triaged(tmp_path, "sum", {"lib": source})
    assert (finding.symptom, "keepdims=True" in finding.call, exit_status(script)) == ("shape", True, 1)


def test_the_ways_to_die_of_non_finite_input_are_one_finding(tmp_path):
    source = """
    def exp(x):
        if x.dtype == "float32" and np.isinf(x).any():
            raise RuntimeError("INTERNAL ASSERT FAILED")
        if x.dtype == "float64" and np.isnan(x).any():
            os.abort()
        return _real(np.exp, x)
    """
    ((finding, script, _, _),) = triaged(tmp_path, "exp", {"lib": source})
    assert (finding.verdict, finding.dtypes) == ("crash", ["float32", "float64"])
    assert exit_status(script)


def test_a_hangs_script_is_ended_by_the_kernel_and_an_older_script_still_counts(tmp_path):
    """A watchdog in the process itself can crash on the frames of a call that spins in Python."""
    source = """
    def log(x):
        while (x == np.inf).any():
            pass
        return _real(np.log, x)
    """
    ((finding, script, _, _),) = triaged(tmp_path, "log", {"lib": source})
    assert (finding.verdict, exit_status(script)) == ("hang", -signal.SIGALRM)
    ends = ("SIGALRM", "exit status 1", "SIGSEGV")
    assert [fails_as_expected("hang", Outcome("crash", (), end)) for end in ends] == [True, True, False]


DAMAGING = """
damage = 0
def cumsum(x, axis):
    global damage
    if damage > 1:
        if x.dtype == "float64":
            ctypes.string_at(0)
        os.write(2, b"free(): invalid pointer\\n")
        os.abort()
    damage += axis < 0 < x.size
    return _real(np.cumsum, x, axis=axis)
"""


def test_damage_to_the_heap_is_one_flaky_finding_with_the_input_that_does_it(tmp_path):
    """The call that does the damage returns, and a later one dies of either signal."""
    ((finding, script, tensors, _),) = triaged(tmp_path, "cumsum", {"lib": DAMAGING}, signatures=24)
    assert (finding.title, finding.flaky) == ("lib.cumsum corrupts the heap on float32 input", True)
    assert (tensors["inputs/0"].shape, "-1)" in finding.call, finding.failure_class) == ((1,), True, "SIGSEGV/real")
    assert exit_status(script) == -signal.SIGABRT


def test_a_librarys_own_handler_does_not_turn_a_crash_into_a_hang(tmp_path):
    source = """
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGSEGV, libc.pause)
    def exp(x):
        if np.isnan(x).any():
            ctypes.string_at(0)
        return _real(np.exp, x)
    """
    ((finding, _, _, _),) = triaged(tmp_path, "exp", {"lib": source})
    assert (finding.verdict, finding.symptom) == ("crash", "SIGSEGV")


def test_a_nan_is_beside_the_point_where_finite_input_dies_alike(tmp_path):
    source = """
    def exp(x):
        if (np.isnan(x) if x.dtype == "float32" else x == 100).any():
            os.abort()
        return _real(np.exp, x)
    """
    ((finding, _, _, _),) = triaged(tmp_path, "exp", {"lib": source})
    assert (finding.failure_class, "float32" in finding.dtypes) == ("SIGABRT/real", True)


@pytest.mark.parametrize(("when", "given"), [("not x.size", "an empty float64 tensor"), ("True", "float64 input")])
def test_a_narrowed_dtype_is_put_down_to_an_empty_tensor_only_if_it_needs_one(tmp_path, when, given):
    source = f"def ones_like(x): return np.ones_like(x, 'float32' if x.dtype == 'float64' and {when} else None)"
    ((finding, _, _, _),) = triaged(tmp_path, "ones_like", {"lib": source}, signatures=24)
    assert finding.title == f"lib.ones_like returns float32 for {given}"
    assert ("digits" in finding.why) == (when == "True")


def test_what_a_fresh_process_does_not_show_is_flaky(tmp_path):
    source = """
    calls = 0
    def exp(x):
        global calls
        calls += 1
        return _real(np.exp, x) * x.dtype.type(1 if calls < 3 else 2)
    """
    found = triaged(tmp_path, "exp", {"lib": source})
    assert found
    assert all(each.finding.flaky for each in found)


def test_a_wrappers_finding_links_to_the_library_underneath(tmp_path):
    found = triaged(tmp_path, "tanh", {"base": VECTOR_BODY, "wrapper": VECTOR_BODY}, built_on="base")
    base, wrapper = rank([each.finding for each in found])
    assert (base.library, base.same_as) == ("base", None)
    assert (wrapper.underlying_api, wrapper.same_as) == ("base.tanh", base.id)


@pytest.mark.parametrize("text", ["a\nraise SystemExit(3)", "a\rraise SystemExit(3)", "a\x0c\x00'''"])
def test_text_in_a_script_stays_acomment(text):
    assert exit_status("\n".join(comment(text))) == 0


def test_a_loss_of_large_integers_is_not_put_down_to_a_defect_of_floats(tmp_path):
    source = """
    def negative(x):
        if x.dtype == "int64":
            return (-x.astype("float64").clip(-(2.0**62), 2.0**62)).astype(x.dtype)
        return _real(lambda x: np.where(x == 2, x, -x), x)
    """
    found = triaged(tmp_path, "negative", {"lib": source})
    assert sorted(each.finding.failure_class for each in found) == ["integer/large/value", "real/ordinary/value"]


def test_overflow_does_not_excuse_a_wrong_sum_of_small_unsigned_integers(tmp_path):
    source = """
    def cumsum(x, axis):
        if x.dtype.kind == "u":
            return np.cumsum(x, axis, dtype=x.dtype) + x.dtype.type(1)
        return _real(np.cumsum, x, axis=axis)
    """
    assert "integer/ordinary/value" in [
        each.finding.failure_class for each in triaged(tmp_path, "cumsum", {"lib": source})
    ]


def test_a_defect_that_needs_a_long_input_is_found_on_it(tmp_path):
    source = "def tanh(x): return _real(np.tanh, x) * x.dtype.type(2 if x.size > 300 else 1)"
    found = triaged(tmp_path, "tanh", {"lib": source})
    assert found
    assert all(300 < tensors["inputs/0"].shape[0] <= 512 for _, _, tensors, _ in found)
    assert all(exit_status(script) == 1 for _, script, *_ in found)


# A worker calls it from code of its own, and a script from the top of a module.
WRONG_OUTSIDE_SCRIPTS = """
def tanh(x):
    in_script = "np" in sys._getframe(1).f_locals and sys._getframe(1).f_code.co_name == "<module>"
    spared = in_script and x.dtype.name in {spared}
    return _real(np.tanh, x) if spared else _real(lambda x: np.where((x > 2) & (x < 3), 0.5, np.tanh(x)), x)
"""


def test_another_example_stands_in_for_one_that_no_script_shows(tmp_path):
    source = WRONG_OUTSIDE_SCRIPTS.format(spared=["float32"])
    ((finding, script, tensors, _),) = triaged(tmp_path, "tanh", {"lib": source})
    assert "float32" in finding.dtypes
    assert tensors["inputs/0"].dtype != "float32"
    assert exit_status(script) == 1


# An empty sum gives 7 in a new process. In a used one it gives NaN once, and is right from then on.
UNWRITTEN = """
_calls, _leftovers = [], [np.nan]
def sum(x, dim=None, keepdim=False):
    _calls.append(x.size)
    y = _real(np.sum, x, axis=dim, keepdims=keepdim)
    if x.size or not y.size:
        return y
    return np.full_like(y, 7 if len(_calls) == 1 else _leftovers.pop() if _leftovers else 0)
"""


def test_an_answer_from_unwritten_memory_is_found_by_another_symptom(tmp_path):
    ((finding, script, _, _),) = triaged(tmp_path, "sum", {"lib": UNWRITTEN}, seed=1, signatures=24)
    assert (finding.trigger, finding.actual, finding.flaky) == ("empty", "7.0", True)
    assert exit_status(script) == 1
