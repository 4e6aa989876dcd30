"""Builds a library's venv or image, once.

Packages are always installed from outside an image. So a build uses the user's index settings and download cache, and
no credential ends in a layer.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opjury.errors import OpjuryError
from opjury.runtime.docker_engine import BuildFailed, build_image, image_id
from opjury.runtime.environments import VENV_IN_IMAGE, Environment
from opjury.runtime.installing import install, is_resolved, resolved, uv
from opjury.store.archive import write_text

_GLIBC = "2_36"  # of Debian 12, the oldest base that images are built for
_LOG_TAIL_CHARACTERS = 2000


def _failure(environment: Environment, step: str, log: str) -> OpjuryError:
    tail = log.strip()[-_LOG_TAIL_CHARACTERS:]
    command = f"{environment.runtime} {step}"
    return OpjuryError(f"`{command}` failed for {environment.name} on {environment.base_image}:\n{tail}")


def _apptainer(environment: Environment, step: str, *arguments: str | Path) -> None:
    command = ["apptainer", step, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, close_fds=False)
    if done.returncode:
        raise _failure(environment, step, done.stdout + done.stderr)


def _install_for_image(environment: Environment, venv: Path) -> None:
    """Install the packages from outside the image, into the folder `venv` that the image will hold."""
    version = environment.settings.python_version
    packages = venv / "lib" / f"python{'.'.join(version.split('.')[:2])}" / "site-packages"
    wheels = f"{platform.machine()}-manylinux_{_GLIBC}"
    install(environment, "--system", "--python", version, "--python-platform", wheels, "--target", packages)


def _venv(environment: Environment) -> str:
    folder, version = environment.folder, environment.settings.python_version
    uv(environment, "venv", "--quiet", "--no-project", "--python", version, folder)
    install(environment, "--python", folder)
    return ""


def _docker_image(environment: Environment) -> str:
    context = environment.folder / "context"
    _install_for_image(environment, context / "library")
    for file, text in environment.recipes.items():
        (context / file).write_text(text, encoding="utf-8")
    arguments = {"BASE": environment.base_image, "PYTHON": environment.settings.python_version}
    try:
        digest = build_image(context, environment.image, arguments)
    except BuildFailed as error:
        raise _failure(environment, "build", str(error)) from error
    shutil.rmtree(context)
    return digest


def _tree_digest(root: Path) -> str:
    """Hash a directory's names and contents, since Apptainer gives a directory no digest of its own."""
    digest = hashlib.sha256()
    for path in sorted(root.rglob("*")):
        digest.update(os.fsencode(path.relative_to(root)))
        if path.is_symlink():
            digest.update(os.fsencode(path.readlink()))
        elif path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _apptainer_image(environment: Environment) -> str:
    """Build the image as a directory, which an ordinary user can make and run without FUSE or fakeroot."""
    base, image = environment.base_image, Path(environment.image)
    local_or_uri = re.match(r"/|[a-z]+://|(docker|oci)-(archive|daemon):", base)
    _apptainer(environment, "build", "--fix-perms", "--sandbox", image, base if local_or_uri else f"docker://{base}")
    script = environment.recipes["prepare.sh"]
    isolated = ("--writable", "--containall", "--no-home", "--no-eval", "--pwd=/")
    _apptainer(environment, "exec", *isolated, image, "sh", "-c", script, "sh", environment.settings.python_version)
    _install_for_image(environment, image / VENV_IN_IMAGE.relative_to("/"))
    return _tree_digest(image)


def _built_digest(environment: Environment) -> str | None:
    """Return the digest of a finished build, which is empty for a venv, or None if there is none."""
    mark = environment.folder / "complete"
    if environment.runtime == "docker":
        digest = image_id(environment.image)  # first, or an engine that is down is noticed only after gigabytes
        return digest if mark.exists() else None
    return mark.read_text() if mark.exists() and Path(environment.image or environment.python).exists() else None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a build's folder. Installers inherit the lock, so one that outlives a killed job ends before the next."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.set_inheritable(lock.fileno(), True)
        yield


def _build(environment: Environment) -> str:
    folder = environment.folder
    shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
    folder.mkdir()
    build = {"venv": _venv, "docker": _docker_image, "apptainer": _apptainer_image}[environment.runtime]
    try:
        digest = build(environment)
        write_text(folder / "complete", digest)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return digest


def is_built(planned: Environment) -> bool:
    """Tell whether a library can be started without installing anything, or asking an index."""
    if planned.settings.python is not None:
        return True
    return is_resolved(planned) and _built_digest(resolved(planned)) is not None


def ensure_built(environment: Environment) -> str:
    """Build an environment unless it is built, and return its image's digest, if it has one. It is quick when there is
    nothing to do: every job asks, because a cache may be emptied."""
    if environment.settings.python is not None:
        return ""
    if (program := environment.runtime) != "venv" and shutil.which(program) is None:
        raise OpjuryError(f"`runtime={program}` needs the program `{program}`, which is not on the PATH.")
    if (digest := _built_digest(environment)) is None:
        with _locked(environment.folder):
            if (digest := _built_digest(environment)) is None:
                digest = _build(environment)
    return digest
