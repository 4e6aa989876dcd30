"""The command that runs a library's interpreter: bare, in bubblewrap, or in a container."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opjury.config.loading import PACKAGE
from opjury.runtime.environments import Environment
from opjury.runtime.sandbox import wrapper

# A job has one core, and a sum split among threads would round differently from machine to machine.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
    "1",
)
_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Command(NamedTuple):
    """With `indirect`, the process is not the interpreter itself, and reports a signal as a shell does."""

    words: list[str]
    variables: dict[str, str]
    indirect: bool


def _variables(environment: Environment, scratch: Path) -> dict[str, str]:
    """Code under test sees a scratch folder as its home, and none of the user's variables."""
    compiled = scratch / "compiled" if environment.contained else environment.compile_cache
    # Compilers ask for the user's name, and an image may have no entry for this one.
    private = {"HOME": str(scratch), "TMPDIR": str(scratch), "USER": "opjury", "OPJURY_COMPILE_CACHE": str(compiled)}
    if environment.device == "cpu":  # or a CUDA build would take a GPU that nobody asked for
        return private | ONE_THREAD | {_VISIBLE: ""}
    # Docker numbers anew the GPUs that it hands over. Asking NVML, torch can count GPUs before a fork.
    granted = {_VISIBLE: os.environ[_VISIBLE]} if _VISIBLE in os.environ and environment.runtime != "docker" else {}
    return private | ONE_THREAD | granted | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def _quoted(field: str) -> str:
    """Both engines read some options as a line of CSV."""
    return '"' + field.replace('"', '""') + '"'


def _mounts(environment: Environment, scratch: Path, readable: Sequence[Path]) -> list[str]:
    """Everything keeps its path. Outer folders come first, or they would hide the inner ones."""
    modes = dict.fromkeys((PACKAGE, environment.adapter.parent, *environment.readable, *readable), ",readonly")
    modes[scratch] = ""
    if not environment.contained:
        environment.compile_cache.mkdir(parents=True, exist_ok=True)
        modes[environment.compile_cache] = ""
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
    outlives_job: bool = False,
) -> Command:
    """In a container, `script` is killed when its standard input is closed."""
    variables = _variables(environment, scratch) | variables
    python = [str(environment.python), "-I", "-B"]
    if environment.runtime == "venv":
        kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "LANG") if name in os.environ}
        sandbox = wrapper(environment, scratch, outlives_job)
        return Command([*sandbox, *python, str(script)], kept | variables, bool(sandbox))
    engine = (_docker if environment.runtime == "docker" else _apptainer)(environment, scratch)
    mounts = _mounts(environment, scratch, [script.parent])
    inside = ["env", *(f"{name}={value}" for name, value in variables.items())]
    inside += [*python, str(PACKAGE / "worker" / "tether.py"), *python, str(script)]
    # The engine needs the user's settings, but these would put more of the user's files and variables inside.
    own = {name: value for name, value in os.environ.items() if not _widens(name)}
    return Command([*engine, *mounts, environment.image, *inside], own, True)


def _widens(name: str) -> bool:
    engines = ("APPTAINER", "SINGULARITY")
    return name.startswith(tuple(engine + rest for engine in engines for rest in ("ENV_", "_BIND", "_MOUNT")))
