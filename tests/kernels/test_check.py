"""`opjury.check` on NumPy functions, which need no other library."""

import ctypes
import re
import socket
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import scipy.special

import opjury
from opjury.errors import OpjuryError

X = np.random.default_rng(0).random((4, 6), "float32")
SCALE = 1


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failure(*args, **keywords):
    with pytest.raises(AssertionError) as raised:
        opjury.check(*args, **keywords)
    return str(raised.value)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def unshifted_softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def double(x):
    return x + x


def test_a_right_kernel_is_tried_far_from_its_example(capsys):
    summary = opjury.check(softmax, (X, -1), like="softmax")
    assert summary.longest == 4097 and summary.judged > 50
    assert set(summary.dtypes) == {"float16", "float32", "float64"}
    assert f"right on {summary.judged} inputs" in capsys.readouterr().out


def scaled(x):
    return x * SCALE


def in_place(x):
    x *= 2
    return x


def first_block(x):
    return 2 * np.where(np.arange(x.shape[1]) < 1024, x, 0)


def in_memory_order(x):
    return 2 * x.ravel("K").reshape(x.shape)


def into_one_buffer(x, buffers={}):  # noqa: B006
    return np.multiply(x, 2, out=buffers.setdefault((x.shape, x.dtype), np.empty_like(x)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: np.exp(np.log(x)) * 2, r"gives NaN .*\n.*float32\[1, 1\]"),
        (first_block, r"wrong value.*\n.*float32\[1, 1025\]"),
        (in_memory_order, r"wrong value.*\n.*transposed float32\[2, 2\]"),
        (in_place, "writes to its input `x`"),
        (into_one_buffer, "overwrites the result of its previous call"),
        (lambda x: (2 * x).squeeze(), r"returns the shape \(\)"),
        (lambda x: (2 * x).astype("float32"), "returns float32 for float64 input"),
        (lambda x: 2 * x.astype("float16").astype(x.dtype), "loses more digits"),
    ],
)
def test_a_defect_is_shrunk_and_its_lines_fail_until_it_is_fixed(function, words):
    message = failure(function, (X,), reference=double)
    assert re.search(words, message), message
    lines = textwrap.dedent("\n".join(re.findall(r"^    .*", message.partition("paste this")[2], re.MULTILINE)))
    names = ("function", function.__name__)
    with pytest.raises(AssertionError):
        exec(lines, dict.fromkeys(names, function))
    exec(lines, dict.fromkeys(names, double))


def test_a_failing_input_is_tried_first_next_time(tmp_path):
    def check(function):
        return opjury.check(lambda x: function(x), (X,), reference=double)

    with pytest.raises(AssertionError, match="is stored in"):
        check(first_block)

    def wrong_at_once(x):
        return 0 * x if x.shape == (1, 1025) else in_place(x)

    with pytest.raises(AssertionError, match=r"wrong value.*\n.*\[1, 1025\]"):
        check(wrong_at_once)
    for each in tmp_path.glob(".opjury/*/*.npz"):
        each.write_bytes(each.read_bytes()[:40])
    assert check(double).skipped["a stored input is damaged"]


def test_a_crash_or_a_hang_fails_the_check_alone():
    crash = failure(lambda x: ctypes.string_at(0) if x.size > 100 else 2 * x, (X,), reference=double)
    assert "kills its process with SIGSEGV" in crash

    def endless(x):
        while x.min() < 0:
            pass
        return 2 * x

    assert "does not return within 0.3 seconds" in failure(endless, (X,), reference=double, seconds=0.3)


def test_a_kernel_cannot_write_files_or_make_sockets(tmp_path):
    assert "refuses its own example" in failure(lambda x: open("note", "w") and x, (X,), reference=double)  # noqa: SIM115
    assert not (tmp_path / "note").exists()
    assert "refuses its own example" in failure(lambda x: socket.socket() and x, (X,), reference=double)


def test_refusals_are_counted_and_too_many_fail():
    def even(x):
        assert x.dtype == "float32" and x.shape[1] % 2 == 0, "not for this kernel"
        return 2 * x

    def rigid(x):
        return 2 * x.reshape(4, 6)

    summary = opjury.check(even, (X,), reference=double)
    assert summary.dtypes == ["float32"] and summary.longest >= 4096 and summary.refused.total() > 2
    assert "refuses every shape but the example's" in failure(rigid, (X,), reference=double)
    assert opjury.check(rigid, (X,), reference=double, sizes={4: [4], 6: [6]}).shapes == 1


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (lambda x: 2 * np.abs(x), {"values": (0, None)}),
        (lambda x: 2 * np.clip(x, -1, 1), {"values": {"x": (-1, 1)}}),
        (first_block, {"sizes": (1, 1024)}),
        (first_block, {"sizes": {6: lambda n: n < 100}}),
        (in_memory_order, {"layouts": ["contiguous"]}),
        (in_place, {"writes": [0]}),
        (lambda x: (2 * x).astype("float32"), {"dtypes": [np.float32]}),
    ],
)
def test_keywords_state_a_contract(function, keywords):
    assert opjury.check(function, (X,), reference=double, **keywords).judged > 20


def test_equal_lengths_stay_equal_and_a_length_among_the_arguments_follows():
    def checked(x, w, n):
        if not x.shape[1] == len(w) == n:
            ctypes.string_at(0)
        return x * w

    assert opjury.check(checked, (X, X[0], 6), reference=lambda x, w, n: x * w[:, None].T).longest == 4097


def test_lengths_that_the_reference_ties_together_change_together():
    def gated(x, gate):
        return x[:, : len(gate)] * gate + x[:, len(gate) :]

    def reference(x, gate):
        first, second = np.split(x, 2, 1)
        return first * gate.reshape(first.shape[1]) + second

    assert opjury.check(gated, (X, X[0, :3]), reference=reference, sizes={4: [4]}).longest > 4000


def test_indices_and_probabilities_stay_valid():
    def checked(table, ids, p):
        if ids.max() >= len(table) or not np.allclose(p.astype("float64").sum(-1), 1, atol=0.05):
            ctypes.string_at(0)
        return table[ids].sum() * p

    args = X, np.array([3, 0, 3, 1, 2]), softmax(X[:3, :3] * 1, -1)
    assert opjury.check(checked, args, reference=lambda t, i, p: t.take(i, 0, mode="clip").sum() * p).longest > 1000


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (lambda x: 2 * scipy.special.expit(2 * x).astype(x.dtype) - 1, {"like": "tanh"}),
        (lambda x: x.shape[1] - 1 - x[:, ::-1].argmax(1), {"like": "argmax"}),
        (lambda x: np.log(1 + np.exp(x)), {"reference": lambda x: np.log1p(np.exp(x))}),
    ],
)
def test_rounding_ties_and_the_reference_s_own_limits_are_allowed_for(function, keywords):
    assert opjury.check(function, (X,), **keywords).excused


def test_what_exists_for_small_numbers_is_held_to_them():
    for keywords in ({"like": "expm1"}, {"reference": np.expm1}):
        assert "float32[1, 1]" in failure(lambda x: np.exp(x) - 1, (X,), **keywords)


def test_a_built_in_parameter_is_worked_out_or_stated():
    def rms_norm(x):
        return x / np.sqrt(np.square(x, dtype="float64").mean(-1, keepdims=True) + 1e-6).astype(x.dtype)

    assert "eps=1e-06" in opjury.check(rms_norm, (X,), like="rms_norm").reference
    assert "gives a wrong value" in failure(rms_norm, (X,), like="rms_norm", parameters={"eps": 0.1})
    assert "wrong value" in failure(lambda x, axis: softmax(x, -1), (X, 0), like="softmax")
    assert "NaN" in failure(unshifted_softmax, (X,), kwargs={"axis": 0}, like="torch.nn.functional.softmax")


def test_the_worker_sees_the_module_as_it_is_now(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 2)
    assert opjury.check(scaled, (X,), reference=double).judged


LOCK = threading.Lock()


def locked(x):
    with LOCK:
        return x * SCALE


def test_a_function_that_cannot_be_copied_is_imported(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 2)
    assert opjury.check(locked, (X,), reference=double).judged
    lock = threading.Lock()
    with pytest.raises(OpjuryError, match="cannot be sent"):
        opjury.check(lambda x: lock and x, (X,), reference=double)


@pytest.mark.parametrize(
    ("args", "keywords", "words"),
    [
        ((X,), {}, "either `like`"),
        ((X,), {"like": "sofmax"}, "Did you mean 'softmax'"),
        ((X,), {"like": "matmul"}, "nothing for `y`"),
        ((2.0,), {"like": "exp"}, "no tensor"),
        ((X[:0],), {"like": "exp"}, "from 1 to"),
        ((X,), {"reference": lambda x: x[9]}, "reference raises on the example"),
        ((X,), {"reference": lambda x: np.random.rand(*x.shape)}, "two answers"),
        ((X,), {"like": "exp", "values": (2, 3)}, "outside the range"),
        ((X,), {"like": "exp", "sizes": {5: [1]}}, "lengths 4, 6"),
        ((X,), {"like": "exp", "writes": ["y"]}, "no argument with a tensor"),
        ((X,), {"like": "exp", "dtypes": ["flaot16"]}, "Did you mean 'float16'"),
    ],
)
def test_misuse_is_an_error_and_no_verdict(args, keywords, words):
    with pytest.raises(OpjuryError, match=words):
        opjury.check(double, args, **keywords)


def test_a_check_in_a_script_loads_neither_snakemake_nor_a_library():
    code = """
        import sys, opjury
        assert "numpy" not in sys.modules
        import numpy as np
        opjury.check(lambda x: -x, (np.ones(3),), reference=np.negative)
        assert not {"snakemake", "torch", "jax", "tensorflow", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True, capture_output=True)


def test_a_mask_that_hides_nothing_in_the_example_is_varied():
    args = X, np.ones(X.shape, bool)
    assert "wrong value" in failure(lambda x, keep: x * 1, args, reference=np.multiply)
    assert opjury.check(lambda x, keep: np.where(keep, x, 0), args, reference=np.multiply).judged


def test_a_built_in_parameter_may_be_any_number_in_the_code():
    summary = opjury.check(lambda x: np.maximum(x, x * 0.15), (X,), like="leaky_relu")
    assert "negative_slope=0.15" in summary.reference


def test_weights_that_a_function_holds_keep_their_length_and_dtype():
    w = X[0] * 0 + 1
    assert opjury.check(lambda x: np.maximum(x, 0) * w, (X,), like="relu").judged


def test_float64_is_held_to_more_digits_than_float32_has_but_not_to_all():
    args = (X.astype("float64"),)
    assert opjury.check(lambda x: x * 1.414213562, args, reference=lambda x: x * 2**0.5).excused["short-constants"]
    assert "digits" in failure(lambda x: 2.0 * x.astype("float32").astype(x.dtype), args, reference=double)
