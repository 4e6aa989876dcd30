"""Makes the command that runs a library's interpreter, contained: on this machine, or in a container."""

import os
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opjury.config.loading import PACKAGE
from opjury.runtime.docker_engine import user_options
from opjury.runtime.environments import Environment
from opjury.runtime.gpus import granted_gpus
from opjury.runtime.sandbox import Command, contained, worker_variables
from opjury.worker.launcher import Launch

_APPTAINER = ("apptainer", "--silent", "exec", "--containall", "--no-home", "--no-eval", "--no-mount=bind-paths")
_APPTAINER_NETWORK = ("--net", "--network=none")


def _quoted(field: str) -> str:
    """Quote a field of an option that Docker and Apptainer both read as a line of CSV."""
    return '"' + field.replace('"', '""') + '"'


def _mounts(environment: Environment, writable: Sequence[Path], readable: Sequence[Path]) -> list[str]:
    """Return the options that mount folders at their own paths. Outer ones come first, or they would hide the inner."""
    modes = dict.fromkeys((PACKAGE, environment.adapter.parent, *environment.readable, *readable), ",readonly")
    modes |= dict.fromkeys(writable, "")
    return [
        f"--mount=type=bind,{_quoted(f'source={path}')},{_quoted(f'destination={path}')}{mode}"
        for path, mode in sorted(modes.items())
    ]


def _is_built(environment: Environment) -> bool:
    """Say whether the environment's folder exists. Its build creates the folder, and removes it on failure."""
    return environment.folder.exists()


def _docker(environment: Environment, scratch: Path) -> list[str]:
    # Without `--init` the interpreter would be PID 1, for which the kernel ignores an unhandled SIGABRT.
    # Docker's log would copy every reply to disk.
    words = ["docker", "run", "--rm", "--interactive", "--init", "--pull=never", "--log-driver=none", "--label=opjury"]
    words += ["--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    if environment.device == "cuda":
        gpus = granted_gpus()
        words.append("--gpus=" + (_quoted(f"device={gpus}") if gpus else "all"))
    if _is_built(environment):  # until the image is built, there may be no engine to ask
        words += user_options()
    return [*words, f"--workdir={scratch}"]


@cache
def _apptainer_has_own_network(image: str) -> bool:
    """Test for a network namespace. Some sites forbid them, and Apptainer may have rights that its user lacks."""
    trial = [*_APPTAINER, *_APPTAINER_NETWORK, "--pwd=/", image, "true"]
    done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, env=_engine_variables())
    return done.returncode == 0


def _has_own_network(environment: Environment) -> bool:
    if environment.runtime == "apptainer" and _is_built(environment):
        return _apptainer_has_own_network(environment.image)
    return True


def _apptainer(environment: Environment, scratch: Path) -> list[str]:
    network = _APPTAINER_NETWORK if _has_own_network(environment) else ()
    gpu = ["--nv"] if environment.device == "cuda" else []
    return [*_APPTAINER, *network, *gpu, f"--pwd={scratch}"]


def python_command(
    environment: Environment,
    scratch: Path,
    script: Path,
    variables: dict[str, str],
    *,
    compile_cache: Path | None = None,
    memory_bytes: int | None = None,
    outlives_job: bool = False,
) -> Command:
    """Make the command that runs `script`, which can write only in `scratch` and `compile_cache`.

    In a container, it is killed when its standard input is closed. In a venv, `outlives_job` lets it survive the job
    that starts it, as a shared server must.
    """
    writable = [scratch]
    if compile_cache:
        compile_cache.mkdir(parents=True, exist_ok=True)
        writable.append(compile_cache)
    compiled = compile_cache or scratch / "compiled"
    variables = worker_variables(environment.device, scratch, compiled, environment.runtime) | variables
    python = str(environment.python)
    launch = Launch(python, str(script), list(map(str, writable)), variables, environment.device, memory_bytes)
    if environment.runtime == "venv":
        return contained(launch, outlives_job)
    engine = (_docker if environment.runtime == "docker" else _apptainer)(environment, scratch)
    mounts = _mounts(environment, writable, [script.parent])
    inside = [python, "-I", "-B", str(PACKAGE / "worker" / "container_init.py")]
    inside += launch._replace(isolated=True, own_network=_has_own_network(environment)).command(python)
    return Command([*engine, *mounts, environment.image, *inside], _engine_variables(), True)


def _engine_variables() -> dict[str, str]:
    """Return the user's variables for the container engine, less those that let more files or variables in."""
    widening = tuple(engine + rest for engine in ("APPTAINER", "SINGULARITY") for rest in ("ENV_", "_BIND", "_MOUNT"))
    return {name: value for name, value in os.environ.items() if not name.startswith(widening)}
