"""The derivative oracle, on claims whose truth is known in closed form."""

import numpy as np
import pytest

from opjury.catalog import named
from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import ordinary_case
from opjury.checks.gradient.lines import Lines
from opjury.generate.mode_cases import gradient_blocks
from opjury.oracles.derivatives import Claim, Pointwise
from opjury.oracles.dtypes import precision
from opjury.oracles.exact import exact_slopes
from opjury.oracles.expectation import Expectation


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def lines_at(name, *arrays, dtype="float32", **structure):
    arrays = tuple(np.array(each, dtype) for each in arrays)
    case = Case(Structure.drawn(named(name), dtype, plain=0).but(shape=arrays[0].shape, **structure), arrays)
    return Lines(case, Expectation(named(name), case.inputs), 0)


def rejects(name, point, slope, order=1):
    lines = lines_at(name, *([each] for each in point))
    claim = Claim(lines.constant({0: 1}), order, np.array([slope], float))
    return bool(lines.points.rule(claim, np.array([True])).rejects(claim.value)[0])


@pytest.mark.parametrize(
    ("name", "point", "order", "right", "wrong"),
    [
        ("exp", [1], 1, [np.e], [2.7, np.nan]),
        ("log", [1e-10], 1, [1e10], [0, np.inf]),
        ("arcsinh", [1e25], 1, [1e-25], [0]),
        ("sinc", [0], 1, [0], [1, np.nan]),  # a removable singularity
        ("sinc", [0], 2, [-(np.pi**2) / 3], [0, np.nan]),
        ("i1", [0], 1, [0.5], [1, 0]),
        ("abs", [0], 1, [-1, 0, 0.3, 1, np.nan], [1.5]),  # any subgradient; and no derivative, so NaN is no finding
        ("relu", [1e-7], 1, [1], [2]),  # a coarse step would pass over the kink
        ("maximum", [1, 1], 1, [0, 0.5, 1], [2, -1]),
        ("sqrt", [0], 1, [np.inf, np.nan, 0], []),
        ("sign", [0], 1, [0, 1, np.nan], []),
        ("elu", [0], 2, [0, 1, 7], []),
        ("sin", [1e30], 1, [-1, 0, 1], []),  # one ULP spans many periods
        ("hypot", [0, 0], 1, [0, 1, np.nan], [2]),
    ],
)
def test_elementwise_derivatives(name, point, order, right, wrong):
    assert [slope for slope in [*right, *wrong] if rejects(name, point, slope, order)] == wrong


def test_mpmath_gives_both_sides_of_a_kink():
    assert exact_slopes(named("abs"), lambda point: {"x": point[0]}, [0.0], [1.0], 1) == (-1, 1)
    left, right = exact_slopes(named("sin"), lambda point: {"x": point[0]}, [1e62], [1.0], 2)
    assert (left, right) == pytest.approx((-np.sin(1e62),) * 2)


def slope_along(lines, gradient, direction):
    return Claim(direction, 1, np.asarray((gradient * direction[0]).sum()), np.ones(lines.shape))


def test_a_singular_determinant_has_its_cofactors_as_gradient():
    lines = lines_at("det", [[1, 2], [2, 4]])
    assert lines.whole.is_smooth(2)
    right, wrong = (slope_along(lines, each, lines.generic([0])) for each in (np.array([[4, -2], [-2, 1]]), 0))
    assert [bool(lines.whole.rule(each).rejects(each.value)) for each in (right, wrong)] == [False, True]


@pytest.mark.parametrize("name", ["max", "median", "sort"])
def test_ties_are_not_smooth(name):
    assert not lines_at(name, [2, 2, 2]).whole.is_smooth(1)
    assert lines_at(name, [2, 1, 3]).whole.is_smooth(1)


@pytest.mark.parametrize(("gradient", "valid"), [([1, 0, 0], True), ([0.25, 0.5, 0.25], True), ([1, 1, 1], False)])
def test_subgradients_at_a_tie_agree_along_lines_that_keep_it(gradient, valid):
    lines = lines_at("max", [2, 2, 2])
    claims = [slope_along(lines, np.array(gradient), direction) for direction in lines.tie_keeping([0])]
    assert [not lines.whole.rule(claim).rejects(claim.value) for claim in claims] == [valid, valid]


def test_lines_keep_a_symmetric_matrix_symmetric():
    case = ordinary_case(Structure.drawn(named("cholesky"), "float64", plain=0), np.random.default_rng(0))
    (line,) = Lines(case, Expectation(named("cholesky"), case.inputs), 0).generic([0])
    assert line.any()
    assert np.array_equal(line, line.T)


def test_inputs_reach_zeros_tails_ties_and_singular_matrices():
    assert [block[0].structure.dtype for block in gradient_blocks(named("tanh"), 0, 2)] == ["float32", "complex64"]
    (points,) = gradient_blocks(named("tanh"), 0, 3)[0]
    assert {0, 20, -20, np.float32(1e-4)} <= set(points.arrays[0])
    x, y = gradient_blocks(named("maximum"), 0, 3)[0][0].arrays
    assert ((x == y) & (x != np.round(x))).any()
    matrices = [case.arrays[0] for case in gradient_blocks(named("det"), 0, 3)[0]]
    assert any(np.linalg.matrix_rank(each) == len(each) - 1 and each.all() for each in matrices)


@pytest.mark.parametrize(("limits", "is_rejected"), [((1, 1), False), ((2, 3), True)])
def test_a_slope_is_not_held_to_one_side_of_a_tie_among_three_operands(limits, is_rejected):
    """With equal limits a clamp is flat along its input, but any slope up to 1 is a subgradient."""
    point = [np.array([value], "longdouble") for value in (1, *limits)]
    clamp = Pointwise(lambda at: np.minimum(np.maximum(at[0], at[1]), at[2]), point, precision("float32"), 0)
    claim = Claim([np.ones(1), None, None], 1, np.ones(1))
    assert clamp.rule(claim, np.array([True])).rejects(claim.value).all() == is_rejected
