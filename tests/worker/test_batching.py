"""Every shortcut on the way to a library and back gives what the plain way gives."""

import numpy as np
import pytest
from planted import environment

from opjury.calls import Call, Outcome, Tensor, shared_memory, wire
from opjury.calls.model import refilled
from opjury.catalog import named
from opjury.catalog.cases import Structure
from opjury.checks.value import screening
from opjury.checks.value.repeated_values import one_period
from opjury.config import Limits, Sweeps, Tolerance
from opjury.generate import sweep
from opjury.generate.fixed_cases import SweepPlan, long_block
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.runtime.client import Worker

LAYOUTS = ("contiguous", "strided", "transposed")

LIBRARY = """
import functools

class Box:  # a NumPy array would not count as the library's tensor
    def __init__(self, values): self.values, self.dtype = np.asarray(values), values.dtype
    def __array__(self, *_, **__): return self.values

def _boxed(function): return functools.wraps(function)(lambda *args, **kwargs: Box(function(*args, **kwargs)))

@_boxed
def scale(x, by, factor):
    if x.flat[0] == 3: os.abort()
    if x.flat[0] == 5: raise ValueError("five")
    x *= factor
    return (x * by).astype("complex128" if x.flat[0] == 7 * factor else x.dtype)

@_boxed
def add(x, y): return x + y
def mean(x, axis): return np.asarray(x.mean(axis))
def concatenate(arrays, axis): return np.concatenate(arrays, axis)

@_boxed
def negative(x):
    if x.dtype == "int8": raise TypeError("no int8")
    if x.dtype == "int64" and x.size > 1000: raise ValueError("too long")
    if x.dtype.kind == "c" and not np.isfinite(x).all(): os.abort()
    while x.dtype == "uint8" and x.shape == (3,): pass
    return -x
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Worker(environment(tmp_path_factory.mktemp("lib"), "lib", LIBRARY), Limits(seconds=0.3)) as it:
        yield it


def bound(worker, name):
    return Binding(named(name), discover(worker).by_name[f"lib.{name}"])


@pytest.mark.parametrize("length", [4, 8192, 40_000], ids=["in the message", "in shared memory", "more than it holds"])
def test_refills_run_as_their_calls_do(worker, length):
    """Among them are a death, a refusal, a result that is larger than its arguments, and a changed argument."""
    ones = Tensor.of(np.ones(length))
    blank = refilled(Call("lib.scale", (ones,), {"by": ones, "factor": 2}), [b"", b""])
    refills = [
        (blank, (np.full(length, float(each)).tobytes(), np.arange(length * 1.0).tobytes())) for each in range(12)
    ]
    calls = [refilled(*each) for each in refills]
    expected = worker.run(calls)
    assert [each.status for each in expected[2:6]] == ["ok", "crash", "ok", "error"]
    assert expected[7].values[0].dtype == "complex128"
    assert expected[4].values[0] == Tensor.of(np.arange(length) * 8.0)
    assert worker.run(refills) == worker.run(refills) == expected


def test_long_tensors_stay_out_of_the_messages(worker, monkeypatch):
    case = long_block(Structure.drawn(named("add"), "float64", plain=0), np.random.default_rng(0), 8192)[0]
    tasks, sizes = bound(worker, "add").tasks([case]), []
    worker.run(tasks)
    monkeypatch.setattr(wire, "_checked", lambda n, checked=wire._checked: sizes.append(n) or checked(n))
    assert worker.run(tasks)[0].values == (Tensor.of(np.add(*case.arrays)),)
    assert 0 < max(sizes) < 1000


def test_a_result_outside_the_shared_memory_is_refused():
    with shared_memory.memory_file() as file:
        own = shared_memory.SharedMemory(file)
    for span, memory in [
        ((0, 4), own),
        ((shared_memory.CAPACITY, 3 * shared_memory.CAPACITY), own),
        ("text", own),
        ((0, 4), None),
    ]:
        with pytest.raises(wire.WireError):
            wire.decode_outcomes([([0], wire.encode_outcomes([("float32", (1,), span)]))], 1, memory)


@pytest.mark.parametrize(("name", "kind"), [("add", tuple), ("sum", tuple), ("concatenate", Call)])
def test_a_bindings_tasks_are_its_calls(worker, name, kind):
    binding = bound(worker, name)
    blocks = SweepPlan(binding.operation, 0, Sweeps(signatures=8, values=256)).fixed
    cases = [case for block in blocks for case in block if binding.accepts(case)]
    tasks = binding.tasks(cases)
    assert set(map(type, tasks)) == {kind}
    assert [each if kind is Call else refilled(*each) for each in tasks] == list(map(binding.call, cases))


def test_blocks_that_run_together_end_as_they_do_alone(worker, monkeypatch):
    requests, run = [], worker.run
    monkeypatch.setattr(worker, "run", lambda tasks, **more: requests.append(len(tasks)) or run(tasks, **more))

    def swept(name):
        binding = bound(worker, name)
        requests.clear()
        plan = SweepPlan(binding.operation, 0, Sweeps(signatures=12, values=2048))
        return sweep.sweep(plan, [binding], worker, LAYOUTS)[f"lib.{name}"], np.count_nonzero(requests)

    (faulty, _), (sound, few) = swept("negative"), swept("add")
    assert {each.status for each in faulty.outcomes.values()} == {"ok", "error", "crash", "hang", "skipped"}
    assert {"int8", "uint8"} <= set(faulty.gaps)
    monkeypatch.setattr(sweep, "_BLOCKS_TOGETHER", 1)
    (faulty_alone, _), (sound_alone, many) = swept("negative"), swept("add")
    assert (faulty.outcomes, set(faulty.gaps)) == (faulty_alone.outcomes, set(faulty_alone.gaps))
    assert sound == sound_alone
    assert few < many / 2


@pytest.mark.parametrize("wrong", ["one value", "one place"])
@np.errstate(all="ignore")
def test_one_period_of_special_values_stands_for_all(worker, monkeypatch, wrong):
    binding = bound(worker, "tanh")
    case = long_block(Structure.drawn(binding.operation, "float64", plain=0), np.random.default_rng(0), 8192)[-1]
    answer = np.tanh(case.arrays[0])
    answer[np.flatnonzero(case.arrays[0] == 2)[slice(None) if wrong == "one value" else -1]] = 7
    outcomes = {"lib.tanh": Outcome("ok", (Tensor.of(answer),))}
    assert (one_period(case, outcomes)[0].size < 100) == (wrong == "one value")

    def found():
        screen = screening.Screen([binding], Tolerance())
        screen.examine(case, outcomes)
        return screen.dump({})

    shortened = found()
    monkeypatch.setattr(screening, "one_period", lambda *both: both)
    whole = found()
    elements = [each["candidates"][0].pop(4) for each in (shortened, whole)]
    assert shortened == whole
    assert elements[0] == pytest.approx(elements[1], rel=0.02)
    assert [each[0].symptom for each in shortened["candidates"]] == ["value"]


def test_an_api_that_shares_few_structures_still_gets_every_dtype(worker):
    binding = bound(worker, "mean")  # which cannot keep dimensions
    plan = SweepPlan(binding.operation, 1, Sweeps(signatures=4, min_cases=1))
    offered = {block[0].structure.dtype for block in plan.fixed if binding.accepts(block[0])}
    outcomes = sweep.sweep(plan, [binding], worker, LAYOUTS)["lib.mean"].outcomes
    cases = plan.cases(outcomes)
    returned = {cases[index].structure.dtype for index, outcome in outcomes.items() if outcome.status == "ok"}
    assert {"float32", "float64", "float16"} <= returned
    assert not {"float32", "float64", "float16"} <= offered
