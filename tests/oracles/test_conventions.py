"""A convention makes one other answer right. Anything else on the same input is still wrong."""

import numpy as np
import pytest
import scipy.special

from opjury.catalog import named, operations
from opjury.catalog.cases import Structure
from opjury.catalog.values import Randomness, make_case, ordinary_case
from opjury.oracles import dtypes
from opjury.oracles.accuracy import AccuracySpec, Answer, Inputs
from opjury.oracles.agreement import difference
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge
from opjury.oracles.rules import Rule

inf, nan = np.inf, np.nan
ALL_AXES = {"axis": None, "keepdims": False}
ROWS = {"axis": -1, "keepdims": False}
UNKNOWN = AccuracySpec(name="unknown", reference=None)
TRANSPOSE = AccuracySpec(name="einsum", reference=lambda x: np.einsum("ji", x))
NONZERO = AccuracySpec(name="nonzero", reference=np.flatnonzero, accuracy="exact")
NORM = AccuracySpec(name="norm", reference=lambda x: np.sqrt(np.sum(x * x, -1)))


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def expect(operation, dtype, x, **args):
    args = {name: np.array(v, dtype) if name in "xy" else v for name, v in {"x": x, **args}.items()}
    spec = named(operation) if isinstance(operation, str) else operation
    return Expectation(spec, Inputs(args, dtype, tuple(name for name in args if name in "xy")))


def answer(values, dtype):
    return Answer((np.array(values, dtype),), (dtype,))


def rulings(expectation, actual, result=None, api="lib.f"):
    """Return the names of the conventions that explain parts of the answer, and `blamed` if a part is left."""
    found = judge(expectation, answer(actual, result or expectation.inputs.dtype), (api,))
    return {each.symptom if each.verdict == "convention" else "blamed" for each in found}


@pytest.mark.parametrize(
    ("operation", "dtype", "x", "args", "rule", "explained", "wrong"),
    [
        ("cos", "float32", 1e-40, {}, None, [], [777, 0, nan]),
        ("log", "float32", 1e-40, {}, "subnormal-flush", [-inf, -103.97208, -88.0212], [777, -777, 0, nan]),
        ("lgamma", "float64", 1e-308, {}, "subnormal-flush", [inf, 745.1332191019412], [777, 0]),
        ("sign", "float32", 1e-40, {}, "subnormal-flush", [0, 1e-40], [777, -1]),
        ("divide", "float32", 1e-40, {"y": 2e-40}, "subnormal-flush", [nan, inf, 0], [777]),
        ("arctan2", "float32", 1e-40, {"y": -1}, "subnormal-flush", [-np.pi], [777, nan]),
        ("sum", "float32", [1, 2, 1e-8], ALL_AXES, None, [], [777, 0, inf, nan]),
        ("sum", "float32", [1e-8, 1e-8], ALL_AXES, None, [], [0]),
        ("sum", "float32", [1, 2, 1e9], ALL_AXES, None, [], [777, 0, inf, nan]),
        ("sum", "float32", [3e38, 3e38, -3e38], ALL_AXES, "intermediate-range", [inf], [777, 0]),
        (NORM, "float32", [3e20, 4e20], {}, "intermediate-range", [inf], [777]),
        (NORM, "float32", [3e-23, 4e-23], {}, "intermediate-range", [0, 5.3e-23], [777, 1e-20]),
        (NORM, "float32", [3, 4, 1e-30], {}, None, [], [777, 0, nan]),
        ("mean", "float16", [1, 2, 65], ALL_AXES, None, [], [777, 0, inf]),
        (NORM, "float16", [300, 400], {}, "torch-half-range", [inf], [777]),
        ("prod", "float32", [1e30, 1e30, 1e-30], ALL_AXES, "partial-product-range", [inf], [7e33]),
        ("sum", "int8", [1, 2, 3], ALL_AXES, None, [], [99, 0]),
        ("sum", "int8", [100, 100], ALL_AXES, "integer-result", [-56, 127], [99, 0]),
        ("mean", "int8", [100, 100, 100], ALL_AXES, "integer-overflow", [14], [99]),
        ("mean", "int8", [1, 2], ALL_AXES, "integer-result", [1, 2], [99]),
        ("sum", "int64", [2**63 - 2], ALL_AXES, None, [], [-(2**63)]),
        ("prod", "int64", [3**39, 3**39], ALL_AXES, "integer-result", [(3**78 + 2**63) % 2**64 - 2**63], [777]),
        ("power", "int32", 3, {"y": 2**20}, "integer-result", [(pow(3, 2**20, 2**32) + 2**31) % 2**32 - 2**31], [777]),
    ],
)
def test_a_convention_explains_only_its_own_answer(operation, dtype, x, args, rule, explained, wrong):
    expectation = expect(operation, dtype, x, **args)
    assert [rulings(expectation, each, api="torch.f") for each in explained] == [{rule}] * len(explained)
    assert [rulings(expectation, each, api="torch.f") for each in wrong] == [{"blamed"}] * len(wrong)


def test_keras_is_held_to_the_narrowed_result():
    exp = expect("exp", "complex128", 1 + 1j)
    narrowed = np.exp(np.complex64(1 + 1j))
    for result in ("complex64", "complex128"):
        assert rulings(exp, narrowed, result, "keras.f") == {"keras-narrowing"}
        assert rulings(exp, narrowed, result) == {"blamed"}
        assert "blamed" in rulings(exp, 777, result, "keras.f")
    assert rulings(exp, narrowed.real, "float16", "keras.f") == {"blamed"}
    largest = expect("max", "uint64", [2**32 + 1, 5], **ALL_AXES)
    assert rulings(largest, 5, "uint32", "keras.f") == {"keras-narrowing"}
    assert rulings(largest, 777, "uint32", "keras.f") == {"blamed"}


def test_an_odd_element_explains_only_the_results_that_depend_on_it():
    expectation = expect(NORM, "float32", [[3e20, 4e20], [3, 4]])
    assert rulings(expectation, [inf, 5]) == {"intermediate-range"}
    assert rulings(expectation, [inf, inf]) == {"intermediate-range", "blamed"}
    assert rulings(expect("inv", "float32", [[1, 1e-30], [0, 1]]), np.zeros((2, 2))) == {"blamed"}


@pytest.mark.parametrize(("dtype", "odd"), [("float32", 1e-40), ("complex128", 1), ("uint64", 1)])
def test_no_convention_explains_a_missing_transposition(dtype, odd):
    for x in ([[odd, 2, 3], [4, 5, 6]], [[odd, 2], [3, 4]]):
        assert rulings(expect(TRANSPOSE, dtype, x), x, api="keras.ops.einsum") == {"blamed"}


def test_another_shape_is_right_only_with_the_values_of_the_flushed_input():
    expectation = expect(NONZERO, "float32", [1e-40, 1, 2])
    assert rulings(expectation, [1, 2], "int64") == {"subnormal-flush"}
    assert rulings(expectation, [0, 2], "int64") == rulings(expectation, [1], "int64") == {"blamed"}


@pytest.mark.parametrize(("dtype", "odd"), [("float32", 1e-40), ("float32", 1e-8), ("complex128", 1), ("uint64", 1)])
def test_libraries_are_still_compared_beside_an_odd_element(dtype, odd):
    expectation = expect(UNKNOWN, dtype, [odd, 2])
    assert difference(expectation, (answer([1, 2], dtype), answer([1, 777], dtype)), ("keras.f", "torch.f"))


def test_libraries_may_differ_by_a_convention():
    flushed, kept, nonsense = (answer([each], "float32") for each in (-inf, np.log(1e-40), 777))
    for answers in ((flushed, kept), (kept, flushed)):
        assert not difference(expect(UNKNOWN, "float32", [1e-40]), answers, ("a.f", "b.f"))
        assert not difference(expect("log", "float32", [1e-40]), answers, ("a.f", "b.f"), absolute=1e-3)
    assert difference(expect("log", "float32", [1e-40]), (flushed, nonsense), ("a.f", "b.f"), absolute=1e-3)


def test_an_infinity_times_a_flushed_number_is_nan_and_no_other_element_is():
    expectation = expect("matmul", "float32", [[inf, 1], [inf, inf], [1, 2]], y=[[1e-40, 1], [1, -1]])
    kept, flushed = ([[each, inf], [each, nan], [2, -1]] for each in (inf, nan))
    assert not difference(expectation, (answer(kept, "float32"), answer(flushed, "float32")), ("a.f", "b.f"))
    flushed[2][0] = 777
    assert difference(expectation, (answer(kept, "float32"), answer(flushed, "float32")), ("a.f", "b.f"))


def test_a_rule_of_ones_own_says_which_answer_it_allows():
    rule = Rule("saturates", "Documented.", "docstring", lambda e: e.args["x"] > 50, allows=lambda e: e.near(1e20))
    expectation = expect(AccuracySpec(name="exp", reference=np.exp, elementwise=True, rules=(rule,)), "float32", 60)
    assert rulings(expectation, 1e20) == {"saturates"}
    assert rulings(expectation, 777) == {"blamed"}


def test_conditioning_beside_a_pole_allows_only_what_the_neighbours_show():
    expectation = expect("erfinv", "float32", 0.99999994)
    assert rulings(expectation, 3.8325) == rulings(expectation, scipy.special.erfinv(1 - 2.0**-23)) == set()
    (failure,) = judge(expectation, answer(2.436, "float32"), ("mindspore.ops.erfinv",))
    assert failure.verdict != "convention"
    assert failure.margin > 3, "triage drops what is less far past the tolerance"


def test_cancellation_loses_digits_but_is_no_pole():
    expectation = expect("sum", "float32", [1e6, 0.01, -1e6], **ALL_AXES)
    assert rulings(expectation, 0) == set()
    assert rulings(expectation, 777) == rulings(expectation, nan) == {"blamed"}


# The operations in which the test below finds nonsense that passes. No convention is among the reasons.
_SINGULAR = "One extreme element makes the matrix singular to working precision, so a result of any size is right."
_LARGE_TERMS = "The result is a sum of terms far larger than any product of two elements, and has their rounding error."
EXCEPTIONS = {
    **dict.fromkeys(["inv", "solve", "solve_triangular", "lu_solve", "cholesky_inverse", "cholesky_solve"], _SINGULAR),
    **dict.fromkeys(["det", "householder_product"], _LARGE_TERMS),
}


def odd_values(dtype):
    """List values that bring the conventions into play, after None for an ordinary input."""
    if dtype not in dtypes.INEXACT:
        return [None, 0, -3, dtypes.integer_range(dtype)[1] - 1]
    precision = dtypes.precision(dtype)
    return [None, 0, precision.tiny / 4, precision.max**-0.45, precision.max**0.45, inf, nan]


def odd_cases(operation):
    """Yield inputs in a dtype of each kind, each with one odd element."""
    rng = Randomness(0, operation, "nonsense").arrays
    kinds = [each for each in ("float32", "float16", "complex128", "int32", "uint64") if each in operation.dtypes]
    for dtype in kinds or operation.dtypes[:1]:
        structure = Structure.drawn(operation, dtype, plain=0)
        slots = zip(structure.slot_names, structure.slots, strict=True)
        places = [at for at, (name, (shape, _, _)) in enumerate(slots) if name in structure.operands and 0 not in shape]
        for value in odd_values(dtype) if places else [None]:
            arrays = list(ordinary_case(structure, rng).arrays)
            if value is not None:
                place = rng.choice(places)
                arrays[place] = arrays[place].astype(dtypes.wider(structure.slots[place][2]))
                arrays[place].flat[0] = value
            yield make_case(structure, arrays)


def largest(values):
    return np.abs(values[np.isfinite(values)]).max(initial=0)


def nonsense_for(expectation):
    """Return a finite answer that is far from the right one and from any rounding of the operands' products."""
    dtype, values = expectation.inputs.dtype, expectation.values
    if dtype in dtypes.INTEGERS and all((each == np.rint(each.real)).all() for each in values):
        wrapped = [np.nan_to_num(each.real % 2**30) for each in values]
        arrays = [(each + 777_777_777).astype(dtype) for each in wrapped]
        return Answer(tuple(arrays), (dtype,) * len(values))
    dtype = dtype if dtype in dtypes.INEXACT else "float32"
    first, second, *_ = sorted([1, 1, *map(largest, expectation.operands)], reverse=True)
    value = 777 + 7 * max(map(largest, values)) + 100 * dtypes.precision(dtype).eps * first * second
    arrays = [np.full(each.shape, value).astype(dtype) for each in values]
    return Answer(tuple(arrays), (dtype,) * len(values)) if value < dtypes.precision(dtype).max else None


@pytest.mark.parametrize("name", [name for name, operation in operations().items() if operation.reference])
def test_nonsense_in_place_of_a_right_answer_is_blamed(name):
    operation = named(name)
    # One API that has every library's conventions.
    apis = ("torch.f", "keras.f", *(each.replace("*", "f") for rule in operation.rules for each in rule.apis.split()))
    tried, passed = 0, []
    for case in odd_cases(operation):
        expectation = Expectation(operation, case.inputs)
        if not (expectation.values and (nonsense := nonsense_for(expectation))):
            continue
        found = judge(expectation, nonsense, apis)
        assert [each for each in found if each.verdict == "convention"] == [], case.args
        for output, values in enumerate(expectation.values):
            if values.size and not expectation.undecided(output).all():
                tried += 1
                passed += [] if any(each.output == output for each in found) else [case.args]
    assert tried
    assert bool(passed) == (name in EXCEPTIONS), passed
