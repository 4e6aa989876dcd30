"""The command that runs a library's interpreter, contained: on this machine, or in a container."""

import os
from collections.abc import Sequence
from pathlib import Path

from opjury.config.loading import PACKAGE
from opjury.runtime.environments import Environment
from opjury.runtime.sandbox import Command, contained, home_in
from opjury.worker.launcher import Launch

# A job has one core, and a sum split among threads would round differently from machine to machine.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
    "1",
)
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def _variables(environment: Environment, scratch: Path, compiled: Path) -> dict[str, str]:
    """Code under test sees a scratch folder as its home, and none of the user's variables."""
    private = home_in(scratch) | {"OPJURY_COMPILE_CACHE": str(compiled)}
    if environment.device == "cpu":  # or a CUDA build would take a GPU that nobody asked for
        return private | ONE_THREAD | {_VISIBLE: ""}
    # Docker numbers anew the GPUs that it hands over. Asking NVML, torch can count GPUs before a fork.
    granted = {_VISIBLE: os.environ[_VISIBLE]} if _VISIBLE in os.environ and environment.runtime != "docker" else {}
    return private | ONE_THREAD | granted | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def _quoted(field: str) -> str:
    """Both engines read some options as a line of CSV."""
    return '"' + field.replace('"', '""') + '"'


def _mounts(environment: Environment, writable: Sequence[Path], readable: Sequence[Path]) -> list[str]:
    """Everything keeps its path. Outer folders come first, or they would hide the inner ones."""
    modes = dict.fromkeys((PACKAGE, environment.adapter.parent, *environment.readable, *readable), ",readonly")
    modes |= dict.fromkeys(writable, "")
    return [
        f"--mount=type=bind,{_quoted(f'source={path}')},{_quoted(f'destination={path}')}{mode}"
        for path, mode in sorted(modes.items())
    ]


def _docker(environment: Environment, scratch: Path) -> list[str]:
    # Without `--init` the interpreter would be process 1, which cannot abort. A log would copy every reply to disk.
    words = ["docker", "run", "--rm", "--interactive", "--init", "--pull=never", "--log-driver=none", "--label=opjury"]
    words += ["--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    gpus = _quoted(f"device={os.environ[_VISIBLE]}") if os.environ.get(_VISIBLE) else "all"
    words += [f"--gpus={gpus}"] * (environment.device == "cuda")
    return [*words, f"--user={os.getuid()}:{os.getgid()}", f"--workdir={scratch}"]


def _apptainer(environment: Environment, scratch: Path) -> list[str]:
    words = ["apptainer", "--silent", "exec", "--containall", "--no-home", "--no-eval", "--no-mount=bind-paths"]
    return [*words, "--net", "--network=none", *["--nv"] * (environment.device == "cuda"), f"--pwd={scratch}"]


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
    """`script` can write only in `scratch` and `compile_cache`. In a container, it is killed when its standard input
    is closed."""
    writable = [scratch]
    if compile_cache:
        compile_cache.mkdir(parents=True, exist_ok=True)
        writable.append(compile_cache)
    variables = _variables(environment, scratch, compile_cache or scratch / "compiled") | variables
    python = str(environment.python)
    launch = Launch(python, str(script), list(map(str, writable)), variables, environment.device, memory_bytes)
    if environment.runtime == "venv":
        return contained(launch, outlives_job)
    engine = (_docker if environment.runtime == "docker" else _apptainer)(environment, scratch)
    mounts = _mounts(environment, writable, [script.parent])
    inside = [python, "-I", "-B", str(PACKAGE / "worker" / "tether.py")]
    inside += launch._replace(isolated=True).command(python)
    # The engine needs the user's settings, but these would put more of the user's files and variables inside.
    own = {name: value for name, value in os.environ.items() if not _widens(name)}
    return Command([*engine, *mounts, environment.image, *inside], own, True)


def _widens(name: str) -> bool:
    engines = ("APPTAINER", "SINGULARITY")
    return name.startswith(tuple(engine + rest for engine in engines for rest in ("ENV_", "_BIND", "_MOUNT")))
