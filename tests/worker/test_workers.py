import numpy as np
import psutil
import pytest
from planted import ADAPTER, environment
from processes import child_of

from opjury.calls import Call, Step, Tensor
from opjury.calls.printing import print_program
from opjury.config import Limits
from opjury.errors import OpjuryError
from opjury.matching.discovery import discover
from opjury.runtime.client import Worker
from opjury.runtime.launching import sharing_servers

FAULTS = '''
def segfault(): ctypes.string_at(0)
def abort(): os.write(2, b"check failed: planted"); os.abort()
def leave(): os._exit(3)
def spin():
    while True: pass
def deadlock(): time.sleep(1000)
def hog(): return np.ones(1 << 32, "uint8")
def killed(): os.kill(os.getpid(), signal.SIGKILL)
def stop(): os.kill(os.getpid(), signal.SIGSTOP)
def refuse(): raise ValueError("no")
def chatter(): print("x" * 100_000); os.write(1, b"\\0" * 64); return 1
def pid(): return os.getpid()
def strides(x): return [np.array(x.strides), (x, True)]
def secret(): return "SECRET" in os.environ
hyperbolic_tangent = tanh

class Scale:
    def __init__(self, by): self.by = by
    def __call__(self, x): return x * self.by

def builtin(*args, **kwargs):
    """builtin(input, dim=-1, *, keepdim=False) -> Tensor"""
'''
ONE = Tensor.of(np.float32([1]))
FINE = Call("lib.exp", (ONE,), {})


def call(name, *args):
    return Call(f"lib.{name}", args, {})


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", "1")
        with Worker(
            environment(tmp_path_factory.mktemp("lib"), "lib", FAULTS), Limits(seconds=0.3, memory_gib=2)
        ) as it:
            yield it


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        ("segfault", "crash", "SIGSEGV"),
        ("abort", "crash", "SIGABRT"),
        ("leave", "crash", "exit status 3"),
        ("spin", "hang", "limit on CPU time"),
        ("deadlock", "hang", "little use of the CPU"),
        ("hog", "out_of_memory", "MemoryError"),
        ("killed", "out_of_memory", "SIGKILL"),
        ("stop", "hang", "stopped"),
        ("refuse", "error", "ValueError: no"),
    ],
)
def test_a_fault_is_pinned_to_its_call_and_the_batch_goes_on(worker, name, status, detail):
    before, culprit, after = worker.run([FINE, call(name), FINE])
    assert (culprit.status, detail in culprit.detail) == (status, True)
    assert before == after
    assert after.values[0].array() == np.float32(np.e)


STEPS = """
def _step(number, x):
    if x[0] == number: os.abort()
    if x[0] == -number: raise ValueError(f"step {number}")
    return x
class Box:
    dtype = "float32"
    def __init__(self, x): self.x = _step(1000, x)
    def __add__(self, other): return Box(self.x + other.x)
def same(box): _step(2000, box.x); return box
def read(box): return _step(3000, box.x)
"""


def test_making_calling_and_reading_each_blame_their_own_call_in_a_long_batch(tmp_path):
    adapter = ADAPTER.replace('tensor="{{0}}"', 'tensor="lib.Box({{0}})"').replace("np.asarray(", "lib.read(")
    (tmp_path / "lib_adapter.py").write_text(adapter.format(folder=str(tmp_path), name="lib"))
    with Worker(environment(tmp_path, "lib", STEPS), Limits()) as it:
        for odd in (-1000, -2000, -3000, 1000, 2000, 3000):
            it.run([call("same", ONE)])  # only what a child has called before goes through the steps together
            values = [*range(70), odd, *range(70)]
            outcomes = it.run([call("same", Tensor.of(np.float32([each]))) for each in values])
            answers = [each.values[0].array()[0] if each.status == "ok" else each.detail for each in outcomes]
            assert answers == [*range(70), "SIGABRT" if odd > 0 else f"ValueError: step {-odd}", *range(70)]


def test_a_crash_keeps_its_last_words(worker):
    assert "check failed: planted" in worker.run([call("abort")])[0].log


def test_an_api_that_keeps_crashing_is_skipped_and_others_are_not(worker):
    statuses = [outcome.status for outcome in worker.run([call("segfault")] * 5 + [FINE])]
    assert statuses == ["crash"] * 3 + ["skipped"] * 2 + ["ok"]


def test_what_a_library_prints_does_not_reach_the_protocol(worker):
    assert [outcome.status for outcome in worker.run([call("chatter"), FINE])] == ["ok", "ok"]


def test_only_a_fresh_run_gets_a_new_process(worker):
    first, again, fresh = (worker.run([call("pid")], fresh=fresh)[0].values for fresh in (False, False, True))
    assert first == again != fresh


def test_the_users_variables_stay_outside(worker):
    assert not worker.run([call("secret")])[0].values[0].array()


@pytest.mark.parametrize(("layout", "strides"), [("contiguous", [12, 4]), ("strided", [24, 8]), ("transposed", [4, 8])])
def test_layouts_change_the_strides_and_not_the_values(worker, layout, strides):
    values = np.arange(6, dtype="float32").reshape(2, 3)
    outcome = worker.run([call("strides", Tensor.of(values, layout))])[0]
    assert outcome.values[0].array().tolist() == strides
    assert outcome.values[1] == Tensor.of(values)


def test_methods_and_objects_are_forms_of_a_call(worker):
    method, layer = worker.run(
        [Call("lib.Tensor.repeat", (ONE, 2), {}, True), Call("lib.Scale", (3,), {}, then=(Step("", (ONE,), {}),))]
    )
    assert method.values[0].array().tolist() == [1, 1]
    assert layer.values[0].array().tolist() == [3]


def test_discovery_merges_names_and_reads_docstrings(worker):
    apis = discover(worker).by_name
    assert apis["lib.hyperbolic_tangent"].names == ("lib.hyperbolic_tangent", "lib.tanh")
    assert apis["lib.Scale"].form == "class"
    assert [(p.name, p.role, p.default, p.kind) for p in apis["lib.builtin"].signatures[0]] == [
        ("input", "data", None, "either"),
        ("dim", "axis", "-1", "either"),
        ("keepdim", "keepdims", "False", "keyword"),
    ]


def test_a_failed_import_is_an_error_with_its_log(tmp_path):
    broken = environment(tmp_path, "lib", "raise ImportError('libplanted.so is missing')")
    with Worker(broken, Limits()) as worker, pytest.raises(OpjuryError, match=r"(?s)failed to import.*libplanted"):
        worker.run([FINE])


def test_a_call_in_steps_prints_as_it_runs(tmp_path):
    source = """
    class Affine:
        def __init__(self, shift):
            self.shift, self.weight = shift, np.zeros(1)

        def __call__(self, x, twice=False):
            return (x * self.weight + self.shift) * (1 + twice)
    """
    call = Call("lib.Affine", (2,), {}, then=(Step("weight.fill", (3,), {}), Step("", (ONE,), {"twice": True})))
    with Worker(environment(tmp_path, "lib", source), Limits()) as worker:
        statements, expression = print_program(call, discover(worker).dialect)
        script = "\n".join(["import numpy as np, lib", *statements, f"assert ({expression} == 10).all()"])
        called, read, printed = worker.run([call, call._replace(then=(Step("shift", None, {}),)), script])
    assert (called.values[0].array().item(), read.values[0].array().item(), printed.status) == (10, 2, "ok")


def test_a_lost_server_is_replaced_with_what_it_had_loaded_and_leaves_no_child(tmp_path):
    (tmp_path / "lazy.py").write_text("")
    with Worker(environment(tmp_path, "lib"), Limits()) as worker:
        worker.ask("preload", ["lazy"])
        server = child_of(worker).parent()
        children = server.children()
        server.kill()
        assert worker.run(["import sys; assert 'lazy' in sys.modules"])[0].status == "ok"
    _, alive = psutil.wait_procs(children, timeout=10)
    assert children
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_a_server_that_is_lost_again_and_again_is_an_error(tmp_path):
    with Worker(environment(tmp_path, "lib"), Limits()) as worker, pytest.raises(OpjuryError, match="lost its fork"):
        worker.run(["import os, time; os.kill(os.getppid(), 9); time.sleep(60)"])


@pytest.mark.parametrize("garbage", [b"\xff" * 64, b"\x01" * 3 + b"\0" * 61], ids=["oversized", "corrupt"])
def test_a_servers_bad_message_is_refused_without_waiting_for_its_end(tmp_path, garbage):
    # A server's first new descriptors are its requests and its replies.
    source = f"os.write(4, {garbage!r}); time.sleep(3600)"
    with (
        Worker(environment(tmp_path, "lib", source), Limits()) as worker,
        pytest.raises(OpjuryError, match=r"over the limit|corrupt message"),
    ):
        worker.run([FINE])


def test_a_death_among_small_calls_is_pinned_to_its_own(tmp_path):
    source = "def picky(x):\n    return ctypes.string_at(0) if x[0] == 7 else x + 1"
    calls = [call("picky", Tensor.of(np.float32([number]))) for number in range(12)]
    with Worker(environment(tmp_path, "lib", source), Limits()) as worker:
        worker.ask("preload", ["lib.picky"])
        worker.run(calls[:1])  # from now on they run in stretches
        outcomes = worker.run(calls)
    assert [each.values[0].array()[0] if each.values else each.detail for each in outcomes] == [
        *range(1, 8),
        "SIGSEGV",
        *range(9, 13),
    ]


def test_a_child_that_spins_when_idle_is_stopped_between_batches(tmp_path):
    spinning = environment(tmp_path, "lib", FAULTS)
    spinning.adapter.write_text(spinning.adapter.read_text() + "SPINS_WHEN_IDLE = True")
    with Worker(spinning, Limits()) as worker:
        (first,) = worker.run([call("pid")])
        child = child_of(worker)
        while (status := child.status()) != psutil.STATUS_STOPPED:
            assert status == psutil.STATUS_RUNNING  # the signal is on its way
        assert worker.run([call("pid")]) == [first]


def test_jobs_share_one_import_and_nothing_outlives_the_run(tmp_path):
    drawing = environment(tmp_path, "lib", "_drawn = list(os.urandom(16))\ndef drawn(): return np.array(_drawn)")
    imports = set()
    before = set(psutil.Process().children(True))
    with sharing_servers():
        for _ in range(2):
            with Worker(drawing, Limits()) as first, Worker(drawing, Limits()) as second:
                assert first.run(["import os; os.abort()"])[0].detail == "SIGABRT"
                imports |= {each.run([call("drawn")])[0].values[0] for each in (first, second)}
        started = set(psutil.Process().children(True)) - before
    assert len(imports) == 1
    assert started
    assert psutil.wait_procs(started, timeout=10)[1] == []


def test_a_shared_server_that_fails_to_import_tells_every_job_why(tmp_path):
    broken = environment(tmp_path, "lib", "raise ImportError('libplanted.so is missing')")
    with sharing_servers():
        for _ in range(2):
            with Worker(broken, Limits()) as worker, pytest.raises(OpjuryError, match=r"(?s)to import.*libplanted"):
                worker.run([FINE])


def test_a_failing_set_up_is_an_error_and_no_crash_of_the_library(tmp_path):
    broken = environment(tmp_path, "lib")
    broken.adapter.write_text(broken.adapter.read_text() + "def after_fork(): raise KeyError('no such setting')")
    with Worker(broken, Limits()) as worker, pytest.raises(OpjuryError, match="no such setting"):
        worker.run([FINE])
