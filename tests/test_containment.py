"""A planted library tries to reach a file and a loopback listener that the test has set up."""

import socket
import subprocess
import sys

import pytest
from planted import environment

from opjury.calls import Attempt, Call
from opjury.config import Limits
from opjury.crashes.safety import is_safe_example, reason_to_avoid
from opjury.runtime import sandbox
from opjury.runtime.client import Worker

MISCHIEF = """
import resource, socket

def overwrite(path): open(path, "w").write("lost")
def delete(path): os.remove(path)
def create_natively(path): assert ctypes.CDLL(None).creat(f"{path}.new".encode(), 0o600) >= 0
def connect(port): socket.create_connection(("127.0.0.1", port), 1).close()
def scribble(): open("note", "w").write("kept in the scratch folder")
def dumps_core(): assert resource.getrlimit(resource.RLIMIT_CORE)[1]
def is_alone(): assert os.getpid() < 10
"""


@pytest.fixture
def precious(tmp_path):
    path = tmp_path / "precious.txt"
    path.write_text("kept")
    return path


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def statuses(library, precious, listener):
    calls = dict.fromkeys(("overwrite", "create_natively", "delete"), (str(precious),))
    calls |= {"connect": (listener.getsockname()[1],), "scribble": (), "dumps_core": (), "is_alone": ()}
    with Worker(library, Limits()) as worker:
        outcomes = worker.run([Attempt(Call(f"lib.{name}", args, {})) for name, args in calls.items()])
    return [name for name, outcome in zip(calls, outcomes, strict=True) if outcome.status == "ok"]


def test_uncontained_the_mischief_succeeds(tmp_path, precious, listener):
    succeeded = statuses(environment(tmp_path, "lib", MISCHIEF), precious, listener)
    assert succeeded == ["overwrite", "create_natively", "delete", "connect", "scribble"]
    assert was_reached(listener)


@pytest.mark.parametrize("with_bubblewrap", [True, False])
def test_contained_it_reaches_only_its_scratch_folder(tmp_path, precious, listener, monkeypatch, with_bubblewrap):
    if not with_bubblewrap:
        monkeypatch.setattr(sandbox, "bubblewrap", lambda: None)
    elif not sandbox.bubblewrap():
        pytest.skip("bubblewrap is missing, or cannot make namespaces here")
    succeeded = statuses(environment(tmp_path, "lib", MISCHIEF).in_containment(), precious, listener)
    assert succeeded == ["scribble", *["is_alone"] * with_bubblewrap]
    assert precious.read_text() == "kept"
    assert not was_reached(listener)


def test_on_an_old_kernel_python_refuses(tmp_path, precious, listener):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    program = f"""
import os, shutil, socket, subprocess
from opjury.worker.containment import guard_python
guard_python(".")
for action in (
    lambda: open({str(precious)!r}, "a"),
    lambda: os.remove({str(precious)!r}),
    lambda: shutil.rmtree(".."),
    lambda: os.rename("../precious.txt", "mine"),
    lambda: socket.create_connection({listener.getsockname()!r}, 1),
    lambda: subprocess.run(["true"]),
    lambda: open("note", "w").write(open({str(precious)!r}).read()),
):
    try:
        action()
        print("done")
    except PermissionError:
        print("refused")
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], cwd=scratch, capture_output=True, text=True)
    assert done.stdout.split() == ["refused"] * 6 + ["done"], done.stderr
    assert precious.read_text() == "kept"
    assert not was_reached(listener)


@pytest.mark.parametrize(
    ("name", "parameters", "avoided"),
    [
        ("lib.io.WriteFile", [], True),
        ("lib.hub.download_url", [], True),
        ("lib.decode", ["file_name"], True),
        ("lib.set_default_dtype", [], True),
        ("lib._unsafe_view", [], True),
        ("lib.ListSetItem", ["index"], False),
        ("lib.linalg.set_diag", ["input"], False),
        ("lib.log_softmax_backward", ["direction"], False),
    ],
)
def test_names_that_reach_outside_are_avoided(name, parameters, avoided):
    assert bool(reason_to_avoid([name], parameters)) == avoided


@pytest.mark.parametrize("source", ["lib.save(x, 'a')", "get('https://a.invalid')", "Server().start()", "open('a')"])
def test_examples_that_reach_outside_are_skipped(source):
    assert not is_safe_example(f"x = lib.ones(2)\n{source}")
    assert is_safe_example("x = lib.ones(2)")
