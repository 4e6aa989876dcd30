"""Runs a published script cold, as a maintainer would: in a new interpreter with nothing imported."""

import re
import resource
import signal
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from opjury.calls import Outcome
from opjury.config import Limits
from opjury.modes.compiling import COMPILE_SECONDS
from opjury.runtime.environments import Environment, ensure_built
from opjury.runtime.launching import process_environment
from opjury.runtime.sandbox import wrapper
from opjury.worker.containment import confine_to

_IMPORT_SECONDS = 120
_LOG_TAIL_CHARACTERS = 2000


def run_cold(script: Path, environment: Environment, limits: Limits, compiles: bool = False) -> Outcome:
    ensure_built(environment)

    def limit(scratch: str, confined: bool) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (limits.memory_bytes, limits.memory_bytes))
        if confined:
            confine_to(scratch)

    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch:
        variables = process_environment(environment, scratch)
        for name in environment.settings.environment:  # the script must set these itself
            del variables[name]
        sandbox = wrapper(environment, Path(scratch))
        try:
            done = subprocess.run(
                [*sandbox, environment.python, "-I", script.absolute()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                cwd=scratch,
                env=variables,
                preexec_fn=partial(limit, scratch, environment.contained and not sandbox),
                timeout=_IMPORT_SECONDS + (COMPILE_SECONDS if compiles else limits.seconds),
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Outcome("hang")
    log = done.stderr[-_LOG_TAIL_CHARACTERS:]
    if done.returncode == 0:
        return Outcome("ok", log=log)
    if sandbox and done.returncode > 128:  # as a shell does, bubblewrap reports a signal so
        done.returncode = 128 - done.returncode
    if done.returncode < 0:
        return Outcome("crash", (), signal.Signals(-done.returncode).name, log)
    raised = re.findall(r"^Traceback \(most recent call last\):\n(?: .*\n)*(.*)", done.stderr, re.MULTILINE)
    return (
        Outcome("error", (), raised[-1], log) if raised else Outcome("crash", (), f"exit status {done.returncode}", log)
    )
