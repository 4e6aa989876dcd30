"""Edges, long counts and pairs of parameters, which every record gets without asking."""

import numpy as np
import pytest

from opjury.calls import Call, Outcome, Tensor
from opjury.calls.printing import print_array
from opjury.catalog import named
from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import FORCED
from opjury.catalog.values import ordinary_case
from opjury.checks.cases.coverage import CoverageRecorder
from opjury.checks.cases.shrinking import simpler_structures
from opjury.generate.combinations import adding_features, random_structures
from opjury.generate.edges import edge_structures, settled
from opjury.generate.long_inputs import counting_cases
from opjury.generate.patterns import with_extreme_indices
from opjury.worker.adapters.chainer import DIALECT


def edge_shapes(name):
    return {each.shapes[0] for each in edge_structures(named(name), "float32")}


def test_each_axis_is_emptied_and_ranks_0_and_5_are_reached():
    shapes = edge_shapes("sum")
    assert {(0, 3), (4, 0), (1, 1)} <= shapes
    assert 5 in map(len, shapes)
    assert () in edge_shapes("exp")


def test_an_edge_that_has_no_answer_is_left_out():
    empty = [each for each in edge_structures(named("max"), "float32") if 0 in each.shapes[0]]
    assert empty
    for each in empty:
        np.max(np.ones(each.shapes[0]), each.parameters["axis"])  # which raises if an empty axis is reduced
    assert not any(
        0 in each.shapes[0] and 0 not in each.shapes[1] and each.shapes[0][each.parameters["axis"]] == 0
        for each in edge_structures(named("index_select"), "float32")
    )


def test_a_forced_length_shrinks_by_halves_and_is_refused_past_the_limit():
    (long, *_) = counting_cases(named("count_nonzero"))
    assert long.size // 2 in [np.prod(each.shapes[0]) for each in simpler_structures(long.structure)]
    huge = long.structure.but(
        choices=tuple(FORCED + 2**40 if each > FORCED + 1 else each for each in long.structure.choices)
    )
    assert settled(huge) is None


def test_only_an_exact_count_gets_more_elements_than_float32_can_count():
    assert max(case.size for case in counting_cases(named("sum"))) < 2**24
    assert counting_cases(named("exp")) == []
    longest = max(counting_cases(named("histogram")), key=lambda case: case.size)
    assert longest.size > 2**24
    assert len(longest.contents[0]) == 4, "it is stored as one element"
    assert Case.load(named("histogram"), longest.dump()).arrays[0].shape == longest.arrays[0].shape


def test_an_api_gets_a_stride_with_a_dilation():
    pool = [(each, each) for each in random_structures(named("conv2d"), 0)]
    plain = Structure.drawn(named("conv2d"), "float32", plain=0)
    chosen = list(adding_features(pool, [plain], lambda each: each.parameters["padding"] == "same"))
    assert 0 < len(chosen) < len(pool) / 4
    assert any(min(max(each.parameters["stride"]), max(each.parameters["dilation"])) > 1 for each in chosen)


def test_indices_repeat_and_leave_gaps():
    case = ordinary_case(Structure.drawn(named("index_add"), "float32", plain=0), np.random.default_rng(0))
    last = case.args["x"].shape[case.args["axis"]] - 1
    assert [set(each.args["indices"].tolist()) for each in with_extreme_indices(case)] == [{0}, {last}, {0, last}]


@pytest.mark.parametrize("period", [2, 13])
def test_a_long_array_that_repeats_is_printed_briefly(period):
    array = np.resize(np.arange(period, dtype="float32"), (3, 5000))
    assert len(text := print_array(array)) < 150
    assert Tensor.of(eval(text)) == Tensor.of(array)


def test_a_refusal_of_a_long_tensor_has_a_script():
    (case,) = (each for each in counting_cases(named("count_nonzero")) if each.size > 1 << 24)
    recorder = CoverageRecorder("value")
    recorder.add(
        "key", [(case, Outcome("error", detail="ValueError: too long"))], lambda _: Call("f", case.tensors, {})
    )
    (refusal,) = recorder.dump(DIALECT)["refusals"]
    assert f"np.full({case.arrays[0].shape}, " in refusal["script"]
