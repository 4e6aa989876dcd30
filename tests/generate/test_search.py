import numpy as np
import pytest
from planted import environment

from opjury.catalog import operations
from opjury.checks.value.screening import Screen
from opjury.config import Limits, Search, Tolerance
from opjury.generate.guidance import Chain, score
from opjury.generate.search import BatchRunner, mutator_for, search_group
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.oracles.accuracy import Answer
from opjury.runtime.client import Pool


def answers(*rows):
    return [Answer((np.array(row, "float32"),), ("float32",)) for row in rows]


def test_the_score_is_equation_1():
    # The mean is (2, 4), and each answer is 1 + 4 away from it, squared.
    assert score(answers([1, 2], [3, 6])) == pytest.approx(5 / (20 + 2 * 2**-23))
    assert score(answers([1, 2, np.nan, np.inf], [3, 6, np.nan, np.inf])) == score(answers([1, 2], [3, 6]))
    assert score(answers([0], [0])) == 0


@pytest.mark.parametrize("rows", [([1], [1, 1]), ([1], [np.nan]), ([np.nan], [1]), ([np.inf], [-np.inf])])
@np.errstate(invalid="ignore")
def test_other_shapes_or_masks_get_no_score(rows):
    assert score(answers(*rows)) is None


def test_a_chain_moves_on_a_rise_of_delta_and_restarts_after_r():
    chain, search = Chain(), Search(delta=0.1, restart_after=3)
    chain.advance(["flagged", "seed", "small rise", "rise"], [None, 0.0, 0.09, 0.1], search)
    assert chain.base == "rise"
    chain.advance(["lower", "flagged"], [0.0, None], search)
    assert chain.base == "rise"
    chain.advance(["same"], [0.1], search)
    assert chain.base is None


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    faulty = "def reduce_sum(x, axis, keepdims): return sum(np.where(np.isnan(x), 0, x), axis, keepdims)"
    with Pool([environment(folder, "able"), environment(folder, "baker", faulty)], Limits()) as workers:
        yield workers


def searched(pool, **settings):
    libraries = {name: discover(pool[name]) for name in ("able", "baker")}
    operation, search = operations()["sum"], Search(**settings)
    bindings = [
        Binding(operation, libraries[n.split(".")[0]].by_name[n]) for n in ("able.sum", "baker.sum", "baker.reduce_sum")
    ]
    screen = Screen(bindings, Tolerance())
    count = search_group(
        screen.examine_all, BatchRunner(bindings, libraries, pool), mutator_for(operation, 0, search), search
    )
    return screen, count


@pytest.mark.parametrize("strategy", ["reference", "guided", "random"])
def test_every_api_runs_and_the_search_goes_on_after_a_discrepancy(pool, strategy):
    screen, count = searched(pool, cases=500, strategy=strategy)
    wrong = [each for each in screen.candidates.values() if each.bucket.verdict == "wrong"]
    assert count == 500
    assert {(each.bucket.api, each.bucket.trigger) for each in wrong} == {("baker.reduce_sum", "nan")}
    assert sum(each.count for each in wrong) > 1
    assert screen.counts["able.sum"] == screen.counts["baker.sum"]


def test_without_nonfinite_values_that_defect_is_out_of_reach(pool):
    screen, _ = searched(pool, cases=200, nonfinite_every=0)
    assert not [bucket for bucket in screen.candidates if bucket.verdict == "wrong"]


def test_what_a_search_stores_does_not_grow_with_its_budget(pool):
    sweeps = searched(pool, cases=32)[0].dump({})
    small, large = (searched(pool, cases=cases)[0].dump({}, sweeps["fingerprints"]) for cases in (32, 1000))
    assert (small["distinct_cases"], large["fingerprints"]) == (0, b"")
    assert large["distinct_cases"] > 500
    assert len(large["candidates"]) < 50


def test_a_search_repeats(pool):
    assert searched(pool, cases=100)[0].dump({}) == searched(pool, cases=100)[0].dump({})
