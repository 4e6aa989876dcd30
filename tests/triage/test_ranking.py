"""Scores, groups and the shortlist, on findings that need no run."""

import pytest
from samples import finding

from opjury.checks import traits
from opjury.store.findings import Known, LibraryAnswer
from opjury.triage.ranking import MAX_SHORTLISTED, rank, shortlist

BUILT_ON = {"keras": "tensorflow"}
STRONG = {"traits": [traits.TYPICAL], "trigger": "ordinary"}


def answers(**verdicts):
    return [LibraryAnswer(library=name, api=f"{name}.i0", answer="1", verdict=each) for name, each in verdicts.items()]


def ranked(*findings):
    found = rank(findings, BUILT_ON)
    shortlist(found)
    return found


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"traits": [traits.TYPICAL]}, {}),
        ({"traits": [traits.SELF_CONTRADICTION]}, {}),
        ({"answers": answers(jax="right")}, {}),
        ({}, {"answers": answers(jax="wrong", paddle="inaccurate")}),
        ({}, {"traits": [traits.TIE]}),
        ({}, {"traits": [traits.EXTREME]}),
        ({}, {"traits": [traits.DEPRECATED]}),
        ({}, {"flaky": True}),
        ({"verdict": "crash"}, {"verdict": "crash", "traits": [traits.INTERNAL]}),
        ({"verdict": "raises", "traits": [traits.TYPICAL]}, {"traits": [traits.ILL_CONDITIONED]}),
        ({"verdict": "inaccurate", "traits": [traits.EXTREME]}, {"verdict": "convention"}),
    ],
)
def test_what_a_maintainer_would_fix_comes_first_whatever_the_ids(better, worse):
    assert [each.id for each in ranked(finding("a", **worse), finding("b", **better))] == ["b", "a"]


def test_a_wrapper_and_the_library_underneath_are_one_witness():
    (wrong,) = ranked(finding(library="tensorflow", answers=answers(keras="wrong", jax="refused")))
    assert list(wrong.score) == ["a wrong answer, and no warning"]


def test_each_library_has_a_shortlist_of_its_own_with_a_limit():
    many = [finding(f"{n:012}", operation=f"op{n}", **STRONG) for n in range(MAX_SHORTLISTED + 5)]
    listed = [each.library for each in ranked(*many, finding("j", library="jax", **STRONG)) if each.shortlisted]
    assert (listed.count("torch"), listed.count("jax")) == (MAX_SHORTLISTED, 1)


def test_the_weak_the_known_and_a_third_of_one_operation_are_not_shortlisted():
    known = finding("k", operation="exp", known=Known(reason="filed"), **STRONG)
    found = ranked(known, finding("w", operation="log", traits=[traits.TIE]), *(finding(n, **STRONG) for n in "abc"))
    assert [each.id for each in found if each.shortlisted] == ["a", "b"]


@pytest.mark.parametrize(
    "shared",
    [
        {"verdict": "crash", "kind": "crash", "scope": "developer"},
        {"verdict": "raises", "symptom": "KeyError: N"},
        {"kind": "state", "symptom": "differs", "failure_class": "differs, fused"},
        {"actual": "-0.011792317", "expected": "15.067411"},
    ],
)
def test_one_cause_in_one_library_is_one_entry_and_keeps_its_ids(shared):
    other = finding("c", **shared | {"library": "jax"})
    found = ranked(finding("a", operation="exp", **shared), finding("b", **shared | STRONG | {"trigger": ""}), other)
    assert [(each.id, each.grouped_under) for each in found] == [("b", None), ("c", None), ("a", "b")]
    assert (found[0].cause, found[1].cause) == (found[2].cause, None)
    assert found[0].cause


@pytest.mark.parametrize(("count", "entries"), [(3, 3), (9, 1)])
def test_results_with_single_precision_are_one_cause_only_if_there_are_many(count, entries):
    found = ranked(*(finding(str(n), verdict="inaccurate", failure_class="narrowed") for n in range(count)))
    assert sum(each.grouped_under is None for each in found) == entries


def test_equal_round_numbers_and_public_crashes_are_not_taken_for_one_cause():
    crashes = [finding(name, verdict="crash", kind="crash", place=f"{name}_kernel") for name in "ab"]
    found = ranked(*crashes, *(finding(name, actual="0.0", expected="1.0") for name in "cd"))
    assert [each.grouped_under for each in found] == [None] * 4


def test_a_wrappers_repeat_is_reported_under_the_library_underneath_even_if_it_scores_more():
    repeat = finding("k", library="keras", underlying_api="tensorflow.i0", **STRONG)
    base, repeat = ranked(repeat, finding("t", library="tensorflow", apis=["tensorflow.i0"]))
    assert (base.id, base.grouped_under, repeat.grouped_under, repeat.shortlisted) == ("t", None, "t", False)
