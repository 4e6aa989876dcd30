"""What every record must satisfy. The references are checked against each other here."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from opjury.catalog import operations
from opjury.catalog.cases import Structure
from opjury.catalog.values import Randomness, canonical_cases, carried_over, make_case, ordinary_case
from opjury.config import Search, Sweeps
from opjury.generate.combinations import option_structures
from opjury.generate.covering import structures
from opjury.generate.edges import edge_structures
from opjury.generate.fixed_cases import SweepPlan
from opjury.generate.search import mutator_for
from opjury.oracles.accuracy import Answer, apply
from opjury.oracles.exact import evaluate_exactly
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge
from opjury.oracles.special_values import TABLE

OPERATIONS = operations()


def each(wanted=lambda operation: True):
    chosen = {name: operation for name, operation in OPERATIONS.items() if wanted(operation)}
    return pytest.mark.parametrize("operation", chosen.values(), ids=chosen)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@each()
def test_mutants_are_valid_and_the_reference_takes_them(operation):
    mutator = mutator_for(operation, 0, Search())
    cases = canonical_cases(operation)
    answered = [Expectation(operation, case.inputs).values is not None for case in cases]
    assert sum(answered) >= 2 or operation.reference is None
    for step in range(24):
        case = mutator.mutate(cases[-1] if step % 4 else mutator.seed())
        cases.append(case)
        assert [(a.shape, a.dtype.name) for a in case.arrays] == [(s, d) for s, _, d in case.structure.slots]
        expectation = Expectation(operation, case.inputs)
        assert expectation.decides_everything in (True, False)
    for recipe_or_rule in (*operation.recipes, *operation.rules):
        assert recipe_or_rule.reason.strip()
    assert all(rule.source.strip() for rule in operation.rules)


@each(lambda operation: operation.reference is not None)
def test_edges_and_options_can_be_judged(operation):
    with_options = option_structures(operation, 0)[:24]
    answered = set()
    for structure in [*islice(edge_structures(operation, operation.dtypes[0]), 12), *with_options]:
        case = ordinary_case(structure, np.random.default_rng(0))
        expectation = Expectation(operation, case.inputs, confirm=bool(structure.options) and case.size < 24)
        if expectation.values is not None:
            answered |= dict(structure.options).keys() & case.args.keys()
            wrong = Answer(tuple(np.real(each).astype("float32") + 7 for each in expectation.values), ("float32",) * 9)
            for names in {("lib.f",), *(tuple(rule.apis.replace("*", "f").split()) for rule in operation.rules)}:
                assert isinstance(judge(expectation, wrong, names), list)
    assert answered == {name for structure in with_options for name, _ in structure.options}


@each(lambda operation: operation.exact is not None)
def test_numpy_and_mpmath_agree(operation):
    compared = 0
    for case in canonical_cases(operation)[::2]:
        screening = Expectation(operation, case.inputs).values
        exact = screening and evaluate_exactly(operation, case.inputs, [each.dtype.kind != "c" for each in screening])
        for screened, confirmed in zip(screening or (), exact or (), strict=False):
            both = np.isfinite(screened) & np.isfinite(confirmed)
            np.testing.assert_allclose(screened[both], confirmed[both].astype(screened.dtype), rtol=1e-9, atol=1e-12)
            compared += both.sum()
    assert compared


@pytest.mark.parametrize("name", TABLE)
def test_the_table_of_special_values_agrees_with_the_references(name):
    for point, result in TABLE[name].items():
        if (name, point) != ("lgamma", (-np.inf,)):  # SciPy is wrong there
            args = dict(zip("xy", map(np.array, point), strict=False))
            args |= {key: options[0] for key, options in OPERATIONS[name].params.items()}
            np.testing.assert_allclose(apply(OPERATIONS[name].reference, args), result, err_msg=str(point))


def test_kin_are_operations():
    roots = {replace(operation, same_kernel_as="").root for operation in OPERATIONS.values()}
    assert {operation.root for operation in OPERATIONS.values()} <= roots


def swept(name, dtype, seed=0):
    blocks = SweepPlan(OPERATIONS[name], seed, Sweeps(signatures=16)).fixed
    return [case for block in blocks for case in block if case.structure.dtype == dtype]


def test_sweeps_reach_what_kernels_get_wrong():
    half = max(swept("tanh", "float16"), key=lambda case: case.size).arrays[0]
    assert len(np.unique(half[np.isfinite(half)].view("uint16"))) == 2**16 - 2**11
    values = np.concatenate([case.arrays[0].ravel() for case in swept("erfinv", "float32")])
    assert {np.nextafter(np.float32(1), np.float32(0)), 1, -1, 0, np.inf} <= set(values)
    assert 2**53 + 1 in np.concatenate([case.arrays[0].ravel() for case in swept("add", "int64")]).tolist()
    sums = swept("sum", "float32")
    assert {case.structure.layout for case in sums} == {"contiguous", "strided", "transposed", "expanded"}
    lone = [np.isnan(case.arrays[0]) for case in sums if case.structure.signature == sums[0].structure.signature]
    assert np.any([mask for mask in lone if mask.sum() == 1], axis=0).all(), "a NaN stands at each position"
    assert max(case.size for case in swept("mean", "float16")) > np.finfo("float16").max.item()
    assert 2**64 - 1 in np.concatenate([case.arrays[0].ravel() for case in swept("add", "uint64")]).tolist()
    every = [block[0] for block in SweepPlan(OPERATIONS["sum"], 0, Sweeps(signatures=16)).fixed]
    assert len({(case.args["axis"] is None, case.args["keepdims"]) for case in every}) == 4


def test_sweeps_follow_from_the_seed():
    first, again, other = (SweepPlan(OPERATIONS["sum"], seed, Sweeps()).checksum for seed in (0, 0, 1))
    assert first == again != other


def test_a_longer_design_starts_as_a_shorter_one_does():
    short, long = ([each.signature for each in structures(OPERATIONS["conv2d"], 0, count)] for count in (6, 20))
    assert short == long[: len(short)]


def test_cropping_can_keep_the_odd_value():
    structure = Structure.drawn(OPERATIONS["sum"], "float32", plain=0)
    values = Randomness(0, OPERATIONS["sum"], "test").arrays.uniform(1, 2, structure.slots[0][0])
    values[1, 1] = np.nan
    smallest = Structure.drawn(OPERATIONS["sum"], "float32")
    assert np.isnan(carried_over(make_case(structure, [values]), smallest, "oddest").arrays[0]).all()
