"""Signatures of saved logs, and the names of native functions."""

import pytest

from opjury.calls import Outcome
from opjury.oracles.crash_signatures import CORRUPTION, signature_of
from opjury.worker.symbols import bare_name

ABSEIL = "F0000 00:00:1766682000.5 {} tensor_shape.cc:357] Check failed: d < dims() ({} vs. 0) \n*** Check failure"
TORCH = (
    'RuntimeError: n >= {} INTERNAL ASSERT FAILED at "/pytorch/aten/Pool.cpp":{}, please report a bug to PyTorch. {}'
)


def died(signal, log="", place=""):
    return signature_of(Outcome("crash", (), signal, log, place))


def test_a_failed_check_loses_its_numbers():
    assert died("SIGABRT", ABSEIL.format(81, 3)) == died("SIGABRT", ABSEIL.format(1234, -7))
    assert died("SIGABRT", ABSEIL.format(81, 3)).check == "Check failed: d < dims()"


def test_an_internal_assertion_is_a_crash_and_keeps_its_file():
    first, second = (signature_of(Outcome("error", (), TORCH.format(*each))) for each in ((1, 70, "a"), (2, 75, "b")))
    assert first == second
    assert first.check == "n >= N INTERNAL ASSERT FAILED at Pool.cpp"


def test_a_long_assertion_keeps_the_words_that_its_script_looks_for():
    assert "INTERNAL ASSERT FAILED" in signature_of(Outcome("error", (), TORCH.format("x" * 120, 1, ""))).check


@pytest.mark.parametrize("log", ["free(): invalid pointer", "corrupted size vs. prev_size", "malloc(): invalid size"])
def test_a_damaged_heap_has_no_place(log):
    assert died("SIGABRT", f"warning\n{log}\n", "innocent") == ("SIGABRT", CORRUPTION, "")


@pytest.mark.parametrize(
    "outcome",
    [Outcome("ok"), Outcome("error", (), "ValueError: no"), Outcome("out_of_memory", (), "SIGABRT", "std::bad_alloc")],
)
def test_these_are_no_crashes(outcome):
    assert signature_of(outcome) is None


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("void ns::Op<float, std::pair<int, int> >::Compute(ns::Context*)", "ns::Op::Compute"),
        ("at::(anonymous namespace)::kernel(int)::{lambda()#1}::operator()() const [clone .isra.0]", "at::kernel"),
        ("std::vector<int> ns::sizes<4ul>(long const&)", "ns::sizes"),
        ("plain_c", "plain_c"),
    ],
)
def test_a_functions_name_is_the_same_for_every_dtype(signature, name):
    assert bare_name(signature) == name
