import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.special

from opjury.catalog import named
from opjury.oracles.accuracy import AccuracySpec, Answer, Inputs
from opjury.oracles.agreement import difference, inconsistency
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge
from opjury.oracles.rules import Rule

inf, nan = np.inf, np.nan
EXP = AccuracySpec(name="exp", reference=np.exp, exact=mpmath.exp, elementwise=True)
SIN = AccuracySpec(name="sin", reference=np.sin, elementwise=True)
ERFC = AccuracySpec(name="erfc", reference=scipy.special.erfc, elementwise=True)
GAMMA = AccuracySpec(name="gamma", reference=lambda x: np.abs(scipy.special.gamma(x)), elementwise=True)
SILU = AccuracySpec(name="silu", reference=lambda x: x * scipy.special.expit(x), elementwise=True)
HALF = AccuracySpec(name="half", reference=lambda x: x // 2, elementwise=True)
SUM = AccuracySpec(name="sum", reference=np.sum)
NORM = AccuracySpec(name="norm", reference=lambda x: np.sqrt(np.sum(x * x)))
INV = AccuracySpec(name="inv", reference=np.linalg.inv, accuracy="normwise", nonfinite="unspecified")


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def expect(spec, x, dtype="float32", confirm=False):
    return Expectation(spec, Inputs({"x": np.array(x, dtype)}, dtype, ("x",)), confirm)


def answer(values, dtype="float32"):
    return Answer((np.array(values, dtype).astype("float32" if dtype == "bfloat16" else dtype),), (dtype,))


def verdicts(spec, x, actual, dtype="float32", result=None, name="lib.f", confirm=False):
    found = judge(expect(spec, x, dtype, confirm), answer(actual, result or dtype), (name,))
    return [(failure.verdict, failure.symptom) for failure in found]


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_correct_rounding_is_never_a_failure_even_where_it_overflows_or_underflows(dtype):
    x = np.linspace(-800, 800, 4001).astype(dtype)
    right = np.exp(x.astype("float64").astype("longdouble")).astype("float64")
    assert verdicts(EXP, x, right, np.dtype(dtype).name) == []


@pytest.mark.parametrize(
    ("spec", "x", "actual", "wanted"),
    [
        (EXP, 20, np.exp(20) * (1 + 1e-6), []),  # hundreds off, which an absolute tolerance would flag
        (EXP, -10, 2 * np.exp(-10), [("wrong", "value")]),  # which an absolute tolerance would miss
        (EXP, 1, 2.7195, [("inaccurate", "digits")]),
        (EXP, 1, nan, [("wrong", "nan")]),
        (EXP, 1, inf, [("wrong", "infinite")]),
        (EXP, 88, inf, [("inaccurate", "infinite")]),  # shortly before the true limit
        (EXP, 100, nan, [("wrong", "nan")]),
        (EXP, 100, 3e38, [("wrong", "finite")]),
        (EXP, nan, 0, [("wrong", "finite")]),
        (EXP, [1, 1], [[np.e, np.e]], [("wrong", "shape")]),
        (EXP, 1, [np.e], [("convention", "scalar-as-vector")]),
        (EXP, -90, 0, [("convention", "subnormal-flush")]),
        (ERFC, 5, 0, [("inaccurate", "value")]),  # a lost tail
        (SIN, 1e7, 0.9, []),  # one rounding of the input moves it as far
        (SIN, 1e7, nan, [("wrong", "nan")]),  # but never to NaN
        (SILU, -inf, 0, []),
        (SILU, -inf, nan, []),
        (GAMMA, 0, -inf, []),
        (GAMMA, 0, 1e13, [("wrong", "finite")]),
        (SUM, [1e6, 0.01, -1e6], 0, []),  # cancellation
        (SUM, [1, -1], 1e-7, []),
        (SUM, [1, -1], 5, [("wrong", "value")]),  # an exact zero is no licence
        (SUM, [1, -1], nan, [("wrong", "nan")]),
        (SUM, [1, 2, 3], 6.01, [("inaccurate", "digits")]),
        (SUM, [1, inf, -inf], inf, []),
        (SUM, [1, nan], 1, [("wrong", "finite")]),
        (NORM, [3e20, 4e20], inf, [("convention", "intermediate-range")]),
        (NORM, [3, 4], inf, [("wrong", "infinite")]),
        (INV, [[1, 1], [1, 1 + 2**-23]], np.full((2, 2), nan), []),
        (INV, [[1, 2], [2, 4]], np.eye(2), []),
        (INV, [[1, nan], [0, 1]], np.eye(2), []),
        (INV, [[2, 0], [0, 2]], np.eye(2), [("wrong", "value")]),
    ],
)
def test_verdicts(spec, x, actual, wanted):
    assert verdicts(spec, x, actual) == wanted


@pytest.mark.parametrize("scale", [1, 1e4, 1e15])
def test_large_elements_excuse_no_wrong_inverse(scale):
    x = np.diag([scale, 2 * scale])
    assert verdicts(named("inv"), x, np.linalg.inv(x)) == []
    assert verdicts(named("inv"), x, 3 * np.linalg.inv(x)) != []


def test_a_determinant_may_cancel_as_its_cofactors_do():
    x = [[1e3, 1e3, 0], [1e3, 1e3, 0], [1e3, 1e3, 0]]
    assert verdicts(named("det"), x, 64) == []
    assert verdicts(named("det"), x, 1e7) == [("wrong", "value")]


def judged(name, actual, dtype, **args):
    tensors = {key: np.array(value, dtype) for key, value in args.items() if isinstance(value, list)}
    expectation = Expectation(named(name), Inputs(args | tensors, dtype, tuple(tensors)))
    return [failure.verdict for failure in judge(expectation, answer(actual, dtype), ("lib.f",))]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("standardize", {"x": [[0, -1000]], "axis": -1}),
        ("layer_norm", {"x": [[0, -1000]], "normalized_shape": (2,), "weight": [1, 1], "bias": [0, 0]}),
        ("group_norm", {"x": [[0, -1000]], "groups": 1, "weight": None, "bias": None}),
    ],
)
def test_large_input_excuses_no_collapse_of_a_standardised_result(name, args):
    assert judged(name, [[1, -1]], "float16", eps=2.0**-15, **args) == []
    assert judged(name, [[0, 0]], "float16", eps=2.0**-15, **args) != []


def test_a_layer_may_fold_its_scale_and_shift():
    args = {"x": [[100]], "normalized_shape": (1,), "weight": [1000], "bias": [997], "eps": 2.0**-15}
    assert judged("layer_norm", [[996]], "float32", **args) == []
    assert judged("layer_norm", [[900]], "float32", **args) != []


def test_a_distance_between_large_numbers_is_held_to_their_rounding_not_to_their_product():
    args = {"x": [1000], "target": [990], "reduction": "none"}
    assert judged("l1_loss", [10.001], "float32", **args) == []
    assert judged("l1_loss", [10.25], "float32", **args) != []


def test_the_allowance_grows_with_the_length_of_a_sum():
    assert verdicts(SUM, np.ones(50_000), 50_000 * 1.002) == []
    assert verdicts(SUM, np.ones(5), 5 * 1.002) == [("inaccurate", "digits")]


def test_half_precision_may_not_stop_counting():
    assert verdicts(SUM, np.ones(4096), 2048, "float16") == [("inaccurate", "value")]


def test_integers_are_exact_until_they_overflow():
    assert verdicts(HALF, 2**62 + 2, 2**61, "int64") == [("wrong", "value")]
    assert verdicts(HALF, 2**62 + 2, 2**61 + 1, "int64") == []
    assert verdicts(SUM, [127, 1], -128, "int8") == [("convention", "integer-result")]


def test_a_result_may_be_wider_than_its_input_but_not_narrower():
    assert verdicts(EXP, 1, np.e, "float64", "float32") == [("inaccurate", "dtype")]
    assert verdicts(EXP, 1, np.float32(np.e), "float32", "float64") == []


def test_a_rule_explains_only_its_inputs_and_its_apis():
    rule = Rule("saturates", "Documented.", "docstring", lambda e: e.args["x"] > 50, "lib.*")
    spec = AccuracySpec(name="exp", reference=np.exp, elementwise=True, rules=(rule,))
    assert verdicts(spec, [60, 1], [0, 0]) == [("convention", "saturates"), ("wrong", "value")]
    assert verdicts(spec, [60], [0], name="other.f") == [("wrong", "value")]


@pytest.mark.parametrize(("y", "verdict"), [(1.1e-37, "convention"), (2e-37, "wrong")])
def test_numbers_may_count_as_close_only_if_their_distance_is_subnormal(y, verdict):
    args = {"x": np.float32([1e-37]), "y": np.float32([y]), "rtol": 1e-5, "atol": 0.0, "equal_nan": False}
    expectation = Expectation(named("isclose"), Inputs(args, "float32", ("x", "y")))
    assert [each.verdict for each in judge(expectation, answer([True], "bool"), ("lib.f",))] == [verdict]


def test_mpmath_overrules_a_faulty_screening_reference():
    faulty = AccuracySpec(name="exp", reference=lambda x: np.exp(x) + 1, exact=mpmath.exp, elementwise=True)
    assert verdicts(faulty, 1, np.e) == [("wrong", "value")]
    assert verdicts(faulty, 1, np.e, confirm=True) == []


def test_the_cited_table_overrules_scipy():
    table = {(-inf,): inf}
    spec = AccuracySpec(name="f", reference=lambda x: x, elementwise=True, nonfinite="specified", special_values=table)
    assert verdicts(spec, -inf, inf) == []
    assert verdicts(spec, -inf, -inf) == [("wrong", "infinite")]


def test_libraries_disagree_only_where_the_reference_is_silent():
    assert difference(expect(SILU, [-inf]), (answer([0]), answer([nan])), ("a.f", "b.f")).verdict == "disagreement"
    assert difference(expect(SILU, [1]), (answer([0]), answer([nan])), ("a.f", "b.f")) is None


@pytest.mark.parametrize(
    ("first", "second", "flagged"),
    [
        (1, 1.0009, False),
        (1, 1.0011, True),
        (1e8, 1e8 + 8, True),
        (nan, nan, False),
        (inf, -inf, True),
        (nan, inf, True),
    ],
)
def test_the_papers_oracle(first, second, flagged):
    found = difference(expect(EXP, [1]), (answer([first]), answer([second])), ("a.f", "b.f"), absolute=1e-3)
    assert (found is not None) == flagged


def test_self_consistency_needs_no_reference():
    expectation = expect(AccuracySpec(name="f", reference=None, elementwise=True), [2, 2, 2])
    assert inconsistency(expectation, answer([5, 5, 5.000001]), answer([5]), ("a.f",)) is None
    found = inconsistency(expectation, answer([5, nan, 5]), answer([5]), ("a.f",))
    assert (found.verdict, found.symptom, found.element) == ("wrong", "inconsistent", 1)


@pytest.mark.parametrize(
    ("reference", "operands"),
    [
        (np.linalg.solve, {"x": [[1.0, 1], [-1, 1]], "y": [[1e308], [1e308]]}),
        (lambda x, y: scipy.linalg.cho_solve((x, False), y), {"x": [[1, -1e-12], [0, 7e-155]], "y": np.eye(2)}),
        (lambda x: np.linalg.matrix_power(x, 256), {"x": [[16.0, 1], [0, 4]]}),
    ],
    ids=["large", "tiny", "ordinary"],
)
def test_a_reference_that_may_have_overflowed_in_float64_decides_nothing(reference, operands):
    """Each result has an element that fits float64, but that the reference's steps may not reach."""

    def in_float64(*arrays):
        if any(each.dtype != "float64" for each in arrays):
            raise TypeError("LAPACK has no long double")
        return reference(*arrays)

    spec = AccuracySpec(name="solve", reference=in_float64, accuracy="normwise")
    arrays = {name: np.array(each, "float64") for name, each in operands.items()}
    with np.errstate(all="ignore"):
        expectation = Expectation(spec, Inputs(arrays, "float64", tuple(arrays)))
        assert np.isinf(expectation.values[0]).any()
        assert expectation.undecided(0).all()
