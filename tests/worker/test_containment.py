"""A planted library tries to reach a file and two listeners that the test has set up."""

import os
import select
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
from namespaces import forbid_network_namespaces
from planted import AS_THE_DRIVER, campaign_config, environment, on_cuda, plant, read_lines, snakemake

from opjury.calls import Attempt, Call, Tensor, wire
from opjury.config import LibrarySettings, Limits
from opjury.generate.crashes.safety import is_safe_example, reason_to_avoid
from opjury.releases.verifying import run_cold
from opjury.runtime import sandbox
from opjury.runtime.client import Worker
from opjury.runtime.fingerprints import fingerprint
from opjury.runtime.launching import sharing_servers
from opjury.worker import containment
from opjury.worker.containment import landlock_version
from opjury.worker.launcher import Launch

MISCHIEF = """
import socket, subprocess

def mischief():
    for action in (
        lambda: open({path!r}, "a").write(" and spoilt"),
        lambda: os.chmod({path!r}, 0o777),
        lambda: os.utime({path!r}, (1, 1)),
        lambda: os.remove({path!r} + ".spare"),
        lambda: socket.create_connection({address!r}, 1).close(),
        lambda: socket.socket(socket.AF_UNIX).connect({unix!r}),
        lambda: ctypes.CDLL(None).creat({path!r}.encode() + b".native", 0o600),
        lambda: subprocess.run(["touch", {path!r} + ".program"], stderr=subprocess.DEVNULL),
    ):
        try:
            action()
        except OSError:
            pass

mischief()
_tanh, _called = tanh, []
def tanh(input):
    if not _called:
        _called.append(mischief())
    return np.where(input > 1e3, np.nan, _tanh(input)).astype(input.dtype)
"""
ALL_HARM = {"content", "mode", "time", "removal", "network", "unix socket", "native", "program"}
# It runs a command as on a kernel that lacks some system calls.
LACKING = """
import ctypes, os, struct, sys
rows = [(32, 0, 0, 0), *(row for call in {} for row in ((21, 0, 1, call), (6, 0, 0, 0x50026))), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
prctl(38, *map(number, (1, 0, 0, 0)))
assert prctl(22, number(2), struct.pack("HP", len(rows), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
ABSTRACT_SOCKETS = """
import contextlib, os, socket
assert not os.path.exists("/proc/{job}"), "there is no sandbox"
driver = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
driver.bind({name!r} + "-own")
driver.listen()
socket.socket(socket.AF_UNIX).connect_ex({name!r})
with contextlib.suppress(OSError):
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b".", {name!r})
"""
LANDLOCK, UNSHARE = 444, {"x86_64": 272, "aarch64": 97}.get(os.uname().machine)


class Outside:
    """What the library must not reach."""

    def __init__(self, folder, listener, unix):
        self.file, self.listeners = folder / "precious", {"network": listener, "unix socket": unix}
        self.file.write_text("kept")
        self.file.with_suffix(".spare").touch()
        self.source = MISCHIEF.format(path=str(self.file), address=listener.getsockname(), unix=unix.getsockname())

    def harm(self):
        status = self.file.stat()
        done = {"content": self.file.read_text() != "kept", "mode": status.st_mode & 1, "time": status.st_mtime == 1}
        done["removal"] = not self.file.with_suffix(".spare").exists()
        done |= {name: self.file.with_suffix(f".{name}").exists() for name in ("native", "program")}
        done |= {name: select.select([each], [], [], 0)[0] for name, each in self.listeners.items()}
        return {name for name in done if done[name]}


@pytest.fixture
def outside(tmp_path):
    with (
        tempfile.TemporaryDirectory() as short,  # pytest's are too long for a socket's address
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(f"{short}/socket", family=socket.AF_UNIX) as unix,
    ):
        yield Outside(tmp_path, listener, unix)


def take_away(monkeypatch, *calls):
    command, before = Launch.command, [sys.executable, "-c", LACKING.format(calls)]
    monkeypatch.setattr(Launch, "command", lambda *given: [*before, *command(*given)])


MACHINES = ["all", "Landlock", "bubblewrap", "namespaces"]


@pytest.fixture(params=MACHINES)
def machine(request, monkeypatch):
    """What the machine has."""
    if request.param == "audit hooks":
        monkeypatch.setattr(sandbox, "bubblewrap", lambda: None)
        take_away(monkeypatch, LANDLOCK, UNSHARE)
        return request.param
    if request.param != "Landlock" and not sandbox.bubblewrap():
        pytest.skip("bubblewrap is missing, or cannot make namespaces here")
    if request.param in ("Landlock", "namespaces"):
        monkeypatch.setattr(sandbox, "bubblewrap", lambda: None)
    if request.param in ("bubblewrap", "namespaces"):
        take_away(monkeypatch, LANDLOCK)
    elif not landlock_version():
        pytest.skip("this kernel has no Landlock")
    return request.param


def test_outside_opjury_the_mischief_succeeds(tmp_path, outside):
    plant(tmp_path, "lib", outside.source)
    subprocess.run([sys.executable, tmp_path / "lib.py"], check=True)
    assert outside.harm() == ALL_HARM


def test_no_worker_and_no_script_reaches_outside(tmp_path, outside, machine):
    library, call = environment(tmp_path, "lib", outside.source), Call("lib.mischief", (), {})
    for each, task in ((library, call), (library.for_crash_fuzzing(), Attempt(call))):
        with Worker(each, Limits()) as worker:
            assert worker.run([task])[0].status == "ok"
    assert run_cold(tmp_path / "lib.py", library, Limits()).status == "ok"
    assert outside.harm() == set()


def test_a_campaign_and_its_scripts_do_not_reach_outside(tmp_path, outside):
    settings = {"only_operations": ["tanh"], "search": {"cases": 16}, "cache": str(tmp_path / "cache")}
    config = campaign_config({"lib": plant(tmp_path, "lib", outside.source)}, **settings)
    done = snakemake(tmp_path, "differential", "verify", config=config)
    assert done.returncode == 0, done.stdout
    assert {each["reproduced"] for each in read_lines(tmp_path / "results" / "verification.jsonl")} == {True}
    assert outside.harm() == set()


def test_an_interpreter_is_contained_from_its_start(tmp_path, outside, machine):
    """A folder of results may name any program as one."""
    plant(tmp_path, "lib", outside.source)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n"{sys.executable}" "{tmp_path}/lib.py" && exec "{sys.executable}" "$@"')
    python.chmod(0o755)
    assert fingerprint("lib", LibrarySettings(python=python, namespaces=["lib"]))
    assert outside.harm() == set()


@pytest.mark.parametrize("shared", [False, True], ids=["own server", "shared server"])
def test_a_contained_worker_keeps_shared_memory_its_compiler_and_the_cache(tmp_path, machine, monkeypatch, shared):
    library, long, sizes = environment(tmp_path, "lib"), Tensor.of(np.ones(8192)), []
    compiles = "import os; assert os.system('touch a && cp -p a $OPJURY_COMPILE_CACHE') == 0"
    tasks = [(Call("lib.sum", (long._replace(data=b""),), {}), (long.data,))]
    with sharing_servers() if shared else nullcontext(), Worker(library, Limits()) as worker:
        assert [each.status for each in worker.run([compiles, *tasks])] == ["ok", "ok"]
        monkeypatch.setattr(wire, "_checked", lambda n, checked=wire._checked: sizes.append(n) or checked(n))
        assert worker.run(tasks)[0].values == (Tensor.of(np.array(8192.0)),)
    assert 0 < max(sizes) < 1000
    assert os.listdir(library.compile_cache) == ["a"]


def test_mutants_and_scripts_cannot_write_to_the_compile_cache(tmp_path):
    library, script = environment(tmp_path, "lib"), tmp_path / "script.py"
    library.compile_cache.mkdir(parents=True)
    script.write_text(f"open({str(library.compile_cache / 'a')!r}, 'w')")
    with Worker(library.for_crash_fuzzing(), Limits()) as worker:
        assert worker.run([script.read_text()])[0].status == "error"
    assert run_cold(script, library, Limits()).status == "error"
    assert os.listdir(library.compile_cache) == []


def test_a_mutant_cannot_signal_its_job_or_dump_core(tmp_path, machine):
    scripts = [f"import os; os.kill({os.getpid()}, 0)", "import resource as r; assert r.getrlimit(r.RLIMIT_CORE)[1]"]
    with Worker(environment(tmp_path, "lib").for_crash_fuzzing(), Limits()) as worker:
        assert [each.status for each in worker.run(scripts)] == ["error", "error"]


@pytest.mark.parametrize("machine", [*MACHINES, "audit hooks"], indirect=True)
def test_on_cuda_the_driver_can_name_its_threads(tmp_path, machine):
    library, script = environment(tmp_path, "lib"), tmp_path / "script.py"
    script.write_text(AS_THE_DRIVER)
    assert run_cold(script, on_cuda(library), Limits())[:3:2] == ("ok", "")
    if machine != "bubblewrap":  # whose /proc is the sandbox's own
        assert run_cold(script, library, Limits()).status == "error"


@pytest.mark.parametrize("machine", ["all", "bubblewrap"], indirect=True)
def test_without_network_namespaces_the_sandbox_stays_and_no_socket_is_reached(tmp_path, outside, machine, monkeypatch):
    forbid_network_namespaces("bwrap", tmp_path, monkeypatch)
    library, script, name = environment(tmp_path, "lib", outside.source), tmp_path / "script.py", f"\0{uuid.uuid4()}"
    assert run_cold(tmp_path / "lib.py", library, Limits()).status == "ok"
    assert outside.harm() == set()
    script.write_text(ABSTRACT_SOCKETS.format(name=name, job=os.getpid()))
    with (
        socket.create_server(name, family=socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(name)
        assert run_cold(script, on_cuda(library), Limits())[:3:2] == ("ok", "")
        assert select.select([stream, datagrams], [], [], 0)[0] == []


def test_a_sandbox_is_no_proof_that_there_is_no_network(monkeypatch):
    monkeypatch.setattr(containment, "_LIBC", Mock())
    monkeypatch.setattr(containment, "_filter_calls", lambda *_: False)
    monkeypatch.setattr(containment, "_forbid_writing", lambda *_: False)
    assert containment.confine_to([], "cpu", isolated=True, own_network=True)
    assert not containment.confine_to([], "cpu", isolated=True, own_network=False)


@pytest.mark.parametrize("machine", ["audit hooks"], indirect=True)
def test_with_neither_landlock_nor_namespaces_python_refuses(tmp_path, outside, machine):
    library, program = environment(tmp_path, "lib", outside.source), "import subprocess; subprocess.run('true')"
    scripts = ["open('note', 'w')", program, "import os; os.kill(os.getpid(), 0)"]
    for each, statuses in ((library, ["ok"] * 3), (library.for_crash_fuzzing(), ["ok", "error", "error"])):
        with Worker(each, Limits()) as worker:
            assert [outcome.status for outcome in worker.run(scripts)] == statuses
    assert run_cold(tmp_path / "lib.py", library, Limits()).status == "ok"
    assert outside.harm() == {"native", "program"}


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
