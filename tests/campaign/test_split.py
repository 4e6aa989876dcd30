"""How a campaign's work is split into jobs. The campaigns' own tests show that a split changes no finding."""

import re
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ROOT, snakemake

from opjury.campaign.costs import StageKey, estimate
from opjury.campaign.parts import Part, linked
from opjury.campaign.split import Split
from opjury.config import load_settings

SWEEP = StageKey("sweep", "jax")


def split_of(folder, cores, keys=None, **options):
    return Split(folder, estimate(load_settings(ROOT / "config", {"preset": "full"} | (keys or {}))), cores, **options)


@settings(derandomize=True, max_examples=50, database=None)
@given(st.lists(st.integers(0, 50), max_size=30), st.integers(1, 8))
def test_parts_take_each_item_once_and_about_the_same_load(costs, count):
    parts = [Part(number, count).of(range(len(costs)), costs.__getitem__) for number in range(1, count + 1)]
    loads = [sum(costs[index] for index in part) for part in parts]
    assert sorted(chain(*parts)) == list(range(len(costs)))
    assert max(loads) - min(loads) <= max(costs, default=0)


def test_items_are_linked_through_others_in_any_order():
    for items in (["ab", "x", "cd", "bc"], ["x", "cd", "bc", "ab"]):
        assert [sorted(group) for group in linked(items, list)] == [["ab", "bc", "cd"], ["x"]]


def test_more_cores_and_more_work_give_more_jobs_unless_the_user_has_said_how_many(tmp_path):
    few, many = split_of(tmp_path, 2).counts, split_of(tmp_path, 64).counts
    assert all(
        many[task] > few[task] for task in (SWEEP, StageKey("triage-value", "jax"), StageKey("crashes", "torch"))
    )
    assert split_of(tmp_path, 2, {"preset": "paper"}).counts[StageKey("shards")] > 10 * few[StageKey("shards")]
    assert split_of(tmp_path, 64, {"sweeps": {"parts": 3}}).counts[SWEEP] == 3


def test_a_task_that_has_begun_keeps_its_split_and_a_clusters_job_takes_the_runs(tmp_path):
    first = split_of(tmp_path, 64)
    first.save()
    assert split_of(tmp_path, 1, is_job=True).counts == first.counts
    first.files(SWEEP)[0].parent.mkdir(parents=True)
    first.files(SWEEP)[0].touch()
    later, other = split_of(tmp_path, 2).counts, StageKey("sweep", "torch")
    assert later[SWEEP] == first.counts[SWEEP]
    assert later[other] < first.counts[other]


def test_the_files_of_another_split_go_only_once_the_new_ones_are_made(tmp_path):
    split = split_of(tmp_path, 2)
    old, new = split.files(SWEEP, 2), split.files(SWEEP)
    old[0].parent.mkdir(parents=True)
    for path in (*old, *new):
        path.touch()
    split.remove_outdated(new[1:])
    assert set(old[0].parent.iterdir()) == {*old, *new}
    split.remove_outdated(new)
    assert set(old[0].parent.iterdir()) == set(new)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("cores", [2, 64, 1000])
def test_no_job_of_full_is_estimated_at_over_five_minutes(tmp_path, cores, on_cluster):
    assert split_of(tmp_path, cores, on_cluster=on_cluster).longest_seconds <= 300


def test_a_dry_run_gives_each_jobs_estimate_and_the_longest(tmp_path):
    done = snakemake(tmp_path, "--dry-run", "--config", "preset=full", cores=64)
    assert done.returncode == 0, done.stdout
    estimates = list(map(int, re.findall(r"about (\d+) s\)", done.stdout)))
    assert len(estimates) > 5 * 64
    assert f"is estimated at {max(estimates)} s." in done.stdout
