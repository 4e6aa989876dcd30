"""Crashes that several jobs, or both targets, have found."""

import pytest
from samples import finding

from opjury.releases.known import accept, mark, read_known
from opjury.store.triaged import Published
from opjury.triage.merging import distinct_crashes, merge_targets

CRASH = {"verdict": "crash", "kind": "crash", "symptom": "SIGFPE", "trigger": "large"}
VALID, MUTANT = "a" * 12, "b" * 12


def merged(valid=(), mutant=()):
    both = finding(MUTANT, **CRASH | dict(mutant), rule=6), finding(VALID, **CRASH | dict(valid))
    return [each.finding for each in merge_targets([Published(each, "", {}) for each in both])]


def test_crashes_that_share_a_key_are_one_finding():
    rows = [("a", "torch.i0", ["place", "i0"]), ("b", "torch.i1", ["place", "i1"]), ("c", "torch.j0", [])]
    found = distinct_crashes(
        Published(finding(id_, apis=[api]), "", {}, {"keys": keys, "order": []}) for id_, api, keys in rows
    )
    assert sorted((each.finding.apis, each.finding.occurrences) for each in found) == [
        (["torch.i0", "torch.i1"], 2),
        (["torch.j0"], 1),
    ]


@pytest.mark.parametrize(
    ("valid", "mutant", "is_one"),
    [
        ({}, {}, True),
        ({"place": "gcd_kernel"}, {"place": "gcd_kernel", "trigger": "zero"}, True),
        ({"place": "gcd_kernel"}, {"place": "check_shape"}, False),
        ({}, {"place": "check_shape"}, False),
        ({}, {"trigger": "empty"}, False),
        ({}, {"symptom": "SIGSEGV"}, False),
        ({}, {"apis": ["torch.gcd"]}, False),
        ({}, {"library": "torch_next"}, False),
        ({"mode": "compiled"}, {}, False),
    ],
)
def test_a_crash_that_both_targets_find_is_one_finding(valid, mutant, is_one):
    assert [each.ids for each in merged(valid, mutant)] == ([[VALID, MUTANT]] if is_one else [[MUTANT], [VALID]])


@pytest.mark.parametrize("old_id", [VALID, MUTANT])
def test_an_entry_for_either_id_matches_it(tmp_path, old_id):
    (tmp_path / "known.yaml").write_text(f"findings: [{{id: {old_id}, reason: reported}}]")
    (crash,) = merged()
    assert mark([crash], read_known(tmp_path / "known.yaml"), {}) == []
    assert crash.known.reason == "reported"


def test_accepting_it_covers_a_later_run_of_one_target(tmp_path):
    accept(tmp_path / "known.yaml", merged(), "reported")
    alone = finding(MUTANT, **CRASH, rule=6)
    mark([alone], read_known(tmp_path / "known.yaml"), {})
    assert alone.known
