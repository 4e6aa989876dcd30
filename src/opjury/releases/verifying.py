"""Runs a published script cold, as a maintainer would: in a new, contained interpreter with nothing imported."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from opjury.calls import Outcome
from opjury.config import Limits
from opjury.credentials import without_secrets
from opjury.errors import OpjuryError
from opjury.matching.discovery import Discovery
from opjury.runtime.building import ensure_built
from opjury.runtime.client import COMPILE_SECONDS
from opjury.runtime.commands import python_command
from opjury.runtime.environments import Environment
from opjury.store.findings import Finding

_IMPORT_SECONDS = 120
_LOG_TAIL_CHARACTERS = 2000
# A script's threads have stacks of the usual 8 MiB, and TensorFlow may keep two pools with a thread for every core.
_STACK_BYTES_A_CORE = 16 << 20


def _outcome(status: int, errors: str) -> Outcome:
    errors = without_secrets(errors)
    log = errors[-_LOG_TAIL_CHARACTERS:]
    if status == 0:
        return Outcome("ok", log=log)
    if status < 0:
        return Outcome("crash", (), signal.Signals(-status).name, log)
    # The first unindented line after each traceback's heading names its exception.
    raised = re.findall(r"^Traceback \(most recent call last\):\n(?: .*\n)*(.*)", errors, re.MULTILINE)
    return Outcome("error", (), raised[-1], log) if raised else Outcome("crash", (), f"exit status {status}", log)


def run_cold(script: Path, environment: Environment, limits: Limits, compiles: bool = False) -> Outcome:
    """Run a script. It gets the library's credentials, and must set its other `environment` variables itself."""
    ensure_built(environment)
    memory_bytes = limits.memory_bytes + _STACK_BYTES_A_CORE * (os.cpu_count() or 1)
    reading, writing = os.pipe()  # a container lasts as long as its input is open
    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch, open(reading) as input_pipe, open(writing, "w"):
        command = python_command(
            environment, Path(scratch), script.absolute(), environment.credentials(), memory_bytes=memory_bytes
        )
        try:
            done = subprocess.run(
                command.words,
                stdin=subprocess.DEVNULL if environment.runtime == "venv" else input_pipe,
                capture_output=True,
                text=True,
                errors="replace",
                cwd=scratch,
                env=command.variables,
                timeout=_IMPORT_SECONDS + (COMPILE_SECONDS if compiles else limits.seconds),
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Outcome("hang")
    # Through a wrapper, such as a container's, death by signal N arrives as the exit status 128 + N.
    signalled = command.indirect and done.returncode - 128 in signal.valid_signals()
    return _outcome(128 - done.returncode if signalled else done.returncode, done.stderr)


def run_script_of(finding: Finding, script: Path, environment: Environment, limits: Limits) -> Outcome:
    return run_cold(script, environment, limits, finding.circumstance == "compiled")


def for_device(source: str, library: Discovery) -> str:
    """Rewrite a script that was made for either device so that it runs on the device of `library`."""
    prelude, cuda = ("".join(f"{line}\n" for line in part) for part in (library.dialect.prelude, library.dialect.cuda))
    plain = source.replace(f"\n{prelude}{cuda}", f"\n{prelude}", 1)
    if library.environment.device == "cpu":
        return plain
    if f"\n{prelude}" not in plain:
        raise OpjuryError(f"A script does not import {library.name} as opjury does, so it cannot be moved to CUDA.")
    return plain.replace(f"\n{prelude}", f"\n{prelude}{cuda}", 1)
