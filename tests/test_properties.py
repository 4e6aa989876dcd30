"""What must hold for any input: of the wire format, the printing of calls, the comparison and the shrinker."""

import ast
import io
import os
import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from planted import environment

from opjury.calls import Call, DType, Outcome, Step, Tensor, wire
from opjury.calls.printing import print_array, print_literal, print_outputs, print_program
from opjury.campaign.experiments.design import largest_gap
from opjury.catalog import named
from opjury.catalog.cases import Structure
from opjury.catalog.values import make_case
from opjury.checks.cases.shrinking import complexity
from opjury.checks.protocol import Context
from opjury.checks.value.check import ValueCheck
from opjury.config import Limits, StageSettings
from opjury.generate.fixed_cases import long_block
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.oracles import judge as judging
from opjury.oracles.accuracy import Answer
from opjury.oracles.agreement import difference
from opjury.oracles.dtypes import WIDE_FLOATS, precision
from opjury.oracles.expectation import Expectation
from opjury.oracles.fast_check import fast_check
from opjury.runtime.client import Pool
from opjury.triage.shrink import shrink

seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
ARRAYS = arrays.arrays(
    st.sampled_from(["float16", "float32", "float64", "complex64", "int64", "uint64", "bool"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)
TENSORS = st.builds(
    lambda array, layout: Tensor.of(array, layout if array.ndim > 1 else "contiguous"),
    ARRAYS,
    st.sampled_from(["contiguous", "strided", "transposed"]),
)
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text(max_size=8) | TENSORS
) | st.builds(DType, st.sampled_from(["int8", "float32"]))
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.tuples(inner), max_leaves=4)
ARGUMENTS = st.tuples(st.lists(VALUES, max_size=3).map(tuple), st.dictionaries(st.sampled_from("abc"), VALUES))
CALLS = st.one_of(
    ARGUMENTS.map(lambda each: Call("lib.describe", *each)),
    st.builds(lambda made, used: Call("lib.Holder", *made, then=(Step("describe", *used),)), ARGUMENTS, ARGUMENTS),
    st.builds(lambda tensor: Call("lib.Tensor.copy", (tensor,), {}, method=True), TENSORS),
    st.builds(lambda tensor: Call("lib.describe", (Call("lib.exp", (tensor,), {}),), {}), TENSORS),
)
OUTCOMES = st.tuples(st.sampled_from(["ok", "crash"]), st.lists(TENSORS, max_size=2).map(tuple), st.text()).map(
    lambda fields: Outcome(*fields)
)
LIBRARY = """
def _seen(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.strides, repr(value.tolist()), np.signbit(value.real).tolist()
    return (type(value), [*map(_seen, value)]) if isinstance(value, (list, tuple)) else repr(value)

def describe(*args, **kwargs):
    return np.frombuffer(repr([_seen(args), _seen(list(kwargs.items()))]).encode(), "uint8")

class Holder:
    def __init__(self, *args, **kwargs): self.made = describe(*args, **kwargs)
    def describe(self, *args, **kwargs): return [self.made, describe(*args, **kwargs)]

def cumsum(x, axis):
    return _real(np.cumsum, np.where(np.isnan(x), 0, x).astype(x.dtype), axis=axis)
"""


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    with Pool([environment(tmp_path_factory.mktemp("lib"), "lib", LIBRARY)], Limits()) as pool:
        yield pool, discover(pool["lib"])


@seeded
@given(st.lists(CALLS, max_size=3), st.lists(OUTCOMES, max_size=3))
def test_calls_and_outcomes_survive_the_wire(calls, outcomes):
    stream = io.BytesIO()
    wire.send(stream, calls)
    wire.send(stream, pickle.PickleBuffer(wire.encode_outcomes(outcomes)))
    stream.seek(0)
    assert repr(wire.receive(stream)) == repr(calls)  # `repr`, since a NaN equals nothing
    assert repr(wire.decode_outcomes([(range(3), wire.receive(stream))], len(outcomes))) == repr(outcomes)


@seeded
@given(OUTCOMES, st.data())
def test_a_damaged_message_is_never_taken_for_a_whole_one(outcome, data):
    message = b"".join(wire.framed((1, pickle.PickleBuffer(wire.encode_outcomes([outcome])))))
    at = data.draw(st.integers(0, len(message) - 1))
    with pytest.raises(EOFError):
        wire.receive(io.BytesIO(message[:at]))
    flipped = bytes([message[at] ^ data.draw(st.integers(1, 255))])
    for damaged in (message[:at] + flipped + message[at + 1 :], message[:at] + flipped + message[at:]):
        with pytest.raises(wire.WireError):  # not EOFError, which on a pipe would be a wait
            wire.receive(io.BytesIO(damaged))


@pytest.mark.parametrize("payload", [pickle.dumps(os.getcwd), b"\x80\x04garbage", b"", pickle.dumps([1])])
def test_a_message_of_anything_else_is_refused(payload):
    with pytest.raises(wire.WireError):
        wire.decode_outcomes([([0], payload)], 1)


def test_an_oversized_message_is_refused_before_it_is_read():
    with pytest.raises(wire.WireError, match="over the limit"):
        wire.receive(io.BytesIO(b"\xff" * 16))


@seeded
@given(ARRAYS)
def test_a_printed_array_has_the_same_values(array):
    again = eval(print_array(array))
    assert (again.dtype, again.shape) == (array.dtype, array.shape)
    np.testing.assert_array_equal(again, array)
    assert (np.signbit(again.real) == np.signbit(array.real)).all()


@seeded
@given(st.text())
def test_printed_text_stays_text(text):
    assert ast.literal_eval(print_literal((text,))) == (text,)


@seeded
@given(call=CALLS)
def test_a_printed_call_runs_to_the_same_outcome(lib, call):
    pool, library = lib
    (outcome,) = pool["lib"].run([call])
    assert pool["lib"].run([call]) == [outcome], "a second time, a plain call is prepared beforehand"
    statements, expression = print_program(call, library.dialect)
    lines = ["import numpy as np, lib", *statements, f"result = {expression}"]
    for read, value in zip(print_outputs(outcome, library.dialect, "result"), outcome.values, strict=True):
        lines.append(f"np.testing.assert_array_equal({read}, {print_array(value.array())}, strict=True)")
    (printed,) = pool["lib"].run(["\n".join(lines)])
    assert (printed.status, printed.detail) == (outcome.status, outcome.detail if outcome.status != "ok" else "")


@st.composite
def cases(draw, names, dtypes=("float16", "float32", "float64")):
    dtype = draw(st.sampled_from(dtypes))
    structure = Structure.drawn(named(draw(st.sampled_from(names))), dtype, rng=draw(st.randoms(use_true_random=True)))
    assume(all(np.prod(shape) < 200 for shape, _, _ in structure.slots))
    values = [draw(arrays.arrays(kind, shape)) for shape, _, kind in structure.slots]
    with np.errstate(all="ignore"):
        return make_case(structure, values)


def rounded(expectation, dtype, factor=1.0):
    return Answer((np.asarray(expectation.values[0] * factor).astype(dtype),), (dtype,))


COMPARED = cases(["tanh", "add", "log", "sum", "softmax", "matmul", "cumsum"])
FACTORS = st.sampled_from([1, 1 + 1e-13, 1 + 1e-6, 1 + 1e-4, 1.02, -1, 0, np.inf, np.nan])


@seeded
@given(COMPARED)
@np.errstate(all="ignore")
def test_the_rounded_reference_is_never_blamed(case):
    expectation = Expectation(case.structure.operation, case.inputs)
    if expectation.values:
        failures = judging.judge(expectation, rounded(expectation, case.structure.dtype), ())
        assert [each for each in failures if each.verdict != "convention"] == []


@seeded
@given(st.sampled_from(["float32", "float64"]), st.floats(0.01, 5), st.floats(1.1, 1e6))
def test_most_digits_wrong_is_always_blamed(dtype, value, factor):
    case = make_case(Structure.drawn(named("tanh"), dtype, plain=0).but(shape=(1,)), [np.array([value])])
    expectation = Expectation(case.structure.operation, case.inputs)
    assert [each.verdict for each in judging.judge(expectation, rounded(expectation, dtype, factor), ())] == ["wrong"]


@seeded
@given(COMPARED, FACTORS, FACTORS)
@np.errstate(all="ignore")
def test_the_fast_check_clears_only_what_the_judge_would_and_differing_is_mutual(case, first, second):
    expectation, dtype = Expectation(case.structure.operation, case.inputs), case.structure.dtype
    if expectation.values:
        answers = (rounded(expectation, dtype, first), rounded(expectation, dtype, second))
        if fast_result := fast_check(expectation, [(Tensor.of(each.arrays[0]),) for each in answers]):
            assert {
                at for at, each in enumerate(answers) if judging.judge(expectation, each, ())
            } <= fast_result.doubtful
            assert not (fast_result.agrees_where_undecided(expectation) and difference(expectation, answers, ()))
        assert difference(expectation, answers[:1] * 2, ()) is None
        assert largest_gap([*answers]) == largest_gap([*answers[::-1]])
        assert (largest_gap([*answers]) == 0) == np.array_equal(*(each.arrays[0] for each in answers), equal_nan=True)


@settings(seeded, max_examples=25)
@given(st.sampled_from(["tanh", "log", "exp", "add", "divide"]), st.sampled_from(WIDE_FLOATS), st.integers(0, 99))
@np.errstate(all="ignore")
def test_judging_the_suspicious_elements_is_judging_them_all(name, dtype, seed):
    rng = np.random.default_rng(seed)
    case = long_block(Structure.drawn(named(name), dtype, plain=0), rng, 4096)[seed % 3]
    expectation = Expectation(case.structure.operation, case.inputs)
    eps = precision(dtype).eps * precision(dtype).ulps
    odd = rng.choice([1 + 0.9 * eps, 1 + 1.1 * eps, 1 + 99 * eps, 2, 0, np.inf, np.nan], 4096)
    answer = rounded(expectation, dtype, np.where(rng.random(4096) < 0.02, odd, 1))
    everything = judging.judge(expectation, answer, (), within=[np.ones(4096, bool)])
    assert everything
    assert repr(judging.judge(expectation, answer, ())) == repr(everything)


@settings(seeded, max_examples=20)
@given(case=cases(["cumsum"], ["float32", "float64"]), where=st.integers(0, 999))
@np.errstate(all="ignore")
def test_the_shrinker_keeps_the_failure_ends_small_and_repeats(lib, case, where):
    pool, library = lib
    binding = Binding(case.structure.operation, library.by_name["lib.cumsum"])
    check = ValueCheck(Context({"lib": library}, pool, StageSettings()), binding, symptom="finite")
    values = np.nan_to_num(case.arrays[0]).clip(-1e6, 1e6).round(3)  # a convention would cover extremes
    with suppress(ZeroDivisionError):
        values = np.where(np.arange(values.size).reshape(values.shape) == where % values.size, np.nan, values)
    start = check.observe(make_case(case.structure, [values]))
    assert bool(start) == bool(values.size and check.binding.accepts(case))
    if start:
        smallest = shrink(check.shrinking(start)).case
        assert complexity(smallest) <= complexity(start.case)
        assert check.observe(smallest, fresh=True).failure.symptom == "finite"
        assert np.isnan(smallest.arrays[0]).all()
        assert smallest.size == 1
        assert shrink(check.shrinking(start)).case.fingerprint == smallest.fingerprint
