"""Workers and scripts on a machine that seems to have 256 cores."""

import os
import runpy
import subprocess
import sys

import pytest
from many_cores import build_preload
from planted import ROOT, environment

from opjury.config import Limits, load_settings
from opjury.releases.verifying import run_cold
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved
from opjury.runtime.sandbox import bubblewrap

CORES = 256
COUNTS = """
import os
print(os.cpu_count(), len(os.sched_getaffinity(0)), open("/proc/cpuinfo").read().count("processor\\t"))
print(int(open("/sys/devices/system/cpu/online").read().split("-")[1]) + 1)
"""
# The two libraries whose pools grow with the machine. Keras has TensorFlow's.
USES = {
    "jax": "jax.jit(jax.grad(lambda x: jax.numpy.tanh(x @ x).sum()))(np.ones((64, 64))).block_until_ready()",
    "tensorflow": """
tensorflow.function(tensorflow.tanh, jit_compile=True)(np.ones(64))
iterators = [iter(tensorflow.data.Dataset.range(4)) for _ in range(3)]
assert [int(next(each)) for each in iterators] == [0, 0, 0]""",
}
TWO_POOLS = f"""
import threading
done = threading.Event()
threading.stack_size(8 << 20)
for _ in range({2 * CORES}):
    threading.Thread(target=lambda: (bytes(4096), done.wait()), daemon=True).start()
"""


@pytest.mark.skipif(not bubblewrap(), reason="needs bubblewrap")
def test_the_fake_count_reaches_a_script_that_gets_no_variables(tmp_path):
    (tmp_path / "script.py").write_text(COUNTS)
    job = (
        "import subprocess, sys; from opjury.runtime.sandbox import *; "
        "words, variables, _ = contained(Launch(sys.executable, 'script.py', [sys.argv[1]], {})); "
        "subprocess.run(words, env=variables)"
    )
    command = [sys.executable, ROOT / "tests" / "many_cores.py", str(CORES), sys.executable, "-c", job, tmp_path]
    assert subprocess.check_output(command, text=True).split() == [str(CORES)] * 4


@pytest.mark.real
@pytest.mark.parametrize("name", USES)
def test_valid_calls_fit_in_half_the_memory(tmp_path, name):
    variables = {"LD_PRELOAD": build_preload(tmp_path, CORES)}
    settings = load_settings(ROOT / "config", {"libraries": {name: {"environment": variables}}})
    library = resolved(environment_for(name, settings))
    prelude = runpy.run_path(str(library.adapter))["DIALECT"].prelude
    script = "\n".join(["import os, numpy as np", f"assert os.cpu_count() == {CORES}", *prelude, USES[name]])
    with Worker(library, Limits(seconds=60, memory_gib=4)) as worker:
        (outcome,) = worker.run([script])
    assert outcome.status == "ok", outcome


def test_a_script_has_room_for_a_thread_on_every_core(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: CORES)
    (tmp_path / "script.py").write_text(TWO_POOLS)
    assert run_cold(tmp_path / "script.py", environment(tmp_path, "lib"), Limits(memory_gib=0.5)).status == "ok"
