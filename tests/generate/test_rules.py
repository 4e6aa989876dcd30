"""What each of Orion's rules produces, and the order in which mutants come."""

import math
import random
from itertools import islice

import numpy as np
import pytest

from opjury.calls import Call, DType, Step, Tensor
from opjury.generate.arguments import sites_of
from opjury.generate.crashes.mutants import combinations, singles
from opjury.generate.crashes.rules import RULES


def tensor(*shape, dtype="float32"):
    return Tensor.of(np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype))


def made(rule, *args):
    """The arguments of each mutant that the rule makes."""
    return [each.call.args for each in singles([Call("lib.f", args, {})]) if each.rules == (rule,)]


def by_rule(rule, *args):
    """The same at the first argument, with those that another rule makes too."""
    sites = sites_of(Call("lib.f", args, {}))
    return [change.values[sites[0].path] for change in RULES[rule - 1].changes(sites[0], sites)]


def test_1_one_tensor_loses_an_axis_as_the_other_gains_one():
    shapes = {(x.shape, y.shape) for x, y in made(1, tensor(2, 3), tensor(2, 3))}
    assert {((3,), (2, 3, 2)), ((2, 3, 2), (3,)), ((1, 3), (2, 3)), ((2, 3), (2, 25))} <= shapes
    assert all(x != y for x, y in shapes)
    assert made(1, tensor(2, 3), 1) == []


def test_2_an_integer_is_outside_the_tensors_axes_and_lengths():
    assert by_rule(2, 0, tensor(2, 5)) == [2, -3, 6, 89]
    assert made(2, 0, 1) == []


def test_3_a_lists_length_is_not_the_tensors_rank():
    assert [len(each) for each in by_rule(3, [0, 1], tensor(2, 5))] == [3, 1, 6, 70]
    assert {type(each) for each in by_rule(3, (0, 1), tensor(2, 5))} == {tuple}


def test_4_a_lists_element_is_outside_the_tensors_axes_and_lengths():
    lists = by_rule(4, [0, 1], tensor(2, 5))
    assert all(each in lists for each in ([0, 2], [0, -3], [0, 89], [89, 89], [89, 1]))
    assert {len(each) for each in lists} == {2}


def test_5_two_lists_differ_in_length():
    assert {(len(a), len(b)) for a, b in made(5, [1, 2], [3, 4])} >= {(1, 2), (3, 2), (2, 1), (2, 3)}
    assert by_rule(5, [1, 2], [3, 4]) == [[1], [1, 2, 1], []]


@pytest.mark.parametrize(
    ("dtype", "wanted"),
    [("float32", {0, -1, math.inf, 3.4028234663852886e38}), ("int32", {0, -1, 2**31 - 1, -(2**31)}), ("uint8", {255})],
)
def test_6_a_tensor_holds_large_zero_negative_and_nan_values(dtype, wanted):
    mutants = by_rule(6, tensor(2, 3, dtype=dtype))
    assert {(each.shape, each.dtype) for each in mutants} == {((2, 3), dtype)}
    everywhere = {each.array().flat[0].item() for each in mutants}
    in_one_place = {each.array().flat[-1].item() for each in mutants if each.array().flat[0] == 1}
    assert wanted <= everywhere & in_one_place
    assert any(map(math.isnan, everywhere)) == (dtype == "float32")


def test_7_the_first_axis_is_empty_or_long():
    shapes = [each.shape for each in by_rule(7, tensor(2, 3))]
    assert shapes == [(0, 3), (65537, 3), (0, 2, 3), (2**40, 0), (2**31, 0)]


def test_8_the_last_axis_is_empty_or_long():
    mutants = by_rule(8, tensor(2, 3))
    assert [each.shape for each in mutants] == [(2, 0), (2, 65537), (2, 3, 0), (0, 2**40), (0, 2**31)]
    assert all(each.array().shape == each.shape and len(each.data) <= 4 for each in mutants)


def test_9_a_tensor_becomes_a_scalar():
    assert [each.shape for each in by_rule(9, tensor(2, 3, 4))] == [(), (1, 1, 1), (1,), (1, 1)]
    assert made(9, tensor()) == []


def test_10_a_scalar_becomes_a_tensor():
    assert all(each.array().size > 1 for each in by_rule(10, tensor()))
    assert (2, 3) in [each.shape for each in by_rule(10, tensor())]
    assert made(10, tensor(2)) == []


@pytest.mark.parametrize(("number", "corners"), [(3, [0, -1, 2**63 - 1, -(2**63)]), (0.5, [0, -1, 1e38, math.inf])])
def test_11_a_number_takes_every_kind_of_corner(number, corners):
    values = [value for (value,) in made(11, number)]
    assert all(each in values for each in [*corners, None, []])
    assert any(value != value for value in values)
    assert any(isinstance(value, str) and not value.isascii() for value in values)
    assert len(values) >= 20


def test_12_a_boolean_becomes_a_large_or_negative_number():
    assert made(12, True) == [(-1,), (2**63 - 1,), (-(2**40),)]
    assert made(11, True) == []


def test_13_a_string_becomes_empty_or_not_ascii():
    values = by_rule(13, "same")
    assert "" in values
    assert any(not each.isascii() for each in values)


def test_14_a_lists_elements_take_every_kind_of_corner():
    lists = by_rule(14, [1, 2])
    assert all(each in lists for each in ([], [1, -1], [1, 0], [2**63 - 1] * 2, [-(2**40), 2], [1, None], [1, []]))
    assert [[0, 0], [-1, -1]] in by_rule(14, [[0, 0], [0, 0]])


def test_rules_reach_keywords_steps_lists_and_nested_calls():
    inner = Call("lib.sparse", (tensor(2),), {})
    seed = Call("lib.Layer", (DType("int8"), None), {"size": 3}, then=(Step("", ([tensor(1)], inner), {}),))
    assert [site.kind for site in sites_of(seed)] == ["int", "list", "tensor", "tensor"]
    assert [site.kind for site in sites_of(seed, unchecked="sparse")] == ["int", "list", "tensor"]


def test_a_small_budget_reaches_every_argument_and_its_rules_in_turn():
    seed = Call("lib.f", (tensor(2, 3), tensor(3), 1, [0]), {"flag": True})
    first = list(islice(singles([seed]), 25))
    assert len({next(iter(each.changes)) for each in first[:5]}) == 5
    assert {each.rules[0] for each in first} == {1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 14}


def test_no_mutant_is_the_seed_or_another_mutant():
    seed = Call("lib.f", (tensor(1), 0, [0]), {})
    calls = [repr(each.call) for each in singles([seed])]
    assert len({repr(seed), *calls}) == len(calls) + 1


def test_a_combination_changes_two_arguments_and_they_run_out():
    pairs = list(combinations(list(singles([Call("lib.f", (True, False), {})])), random.Random(0)))
    assert len(pairs) == 9
    assert all(each.rules == (12, 12) and bool not in map(type, each.call.args) for each in pairs)


def test_a_list_of_another_length_may_be_a_larger_size():
    """It may be how often a tensor is tiled, so running long on it is no hang."""
    mutants = [each for each in singles([Call("lib.f", (tensor(2, 3), [376, 1]), {})]) if each.rules == (3,)]
    assert mutants
    assert all(each.may_enlarge for each in mutants)
