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
from opjury.runtime.environments import VENV_IN_IMAGE, Environment
from opjury.runtime.installing import install, uv
from opjury.store.archive import write_text

_GLIBC = "2_36"  # of Debian 12, the oldest base that images are built for
_LOG_TAIL_CHARACTERS = 2000


def _engine(environment: Environment, *arguments: str | Path) -> str:
    program = environment.runtime
    if shutil.which(program) is None:
        raise OpjuryError(f"`runtime={program}` needs the program `{program}`, which is not on the PATH.")
    done = subprocess.run(
        [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, close_fds=False
    )
    if done.returncode:
        log = (done.stdout + done.stderr).strip()[-_LOG_TAIL_CHARACTERS:]
        raise OpjuryError(
            f"`{program} {arguments[0]}` failed for {environment.name} on {environment.base_image}:\n{log}"
        )
    return done.stdout.strip()


def _install_for_image(environment: Environment, venv: Path) -> None:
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
    _engine(environment, "version")  # an engine that is down should not be noticed only after gigabytes
    context = environment.folder / "context"
    _install_for_image(environment, context / "library")
    for file, text in environment.recipes.items():
        (context / file).write_text(text, encoding="utf-8")
    arguments = (
        f"--build-arg=BASE={environment.base_image}",
        f"--build-arg=PYTHON={environment.settings.python_version}",
    )
    _engine(
        environment,
        "build",
        "--quiet",
        "--force-rm",
        "--network=none",
        *arguments,
        f"--tag={environment.image}",
        context,
    )
    shutil.rmtree(context)
    return _engine(environment, "image", "inspect", "--format={{.Id}}", environment.image)


def _tree_digest(root: Path) -> str:
    """Apptainer gives a directory no digest of its own."""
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
    """A directory, which an ordinary user can make and run with neither FUSE nor fakeroot."""
    base, image = environment.base_image, Path(environment.image)
    local_or_uri = re.match(r"/|[a-z]+://|(docker|oci)-(archive|daemon):", base)
    _engine(environment, "build", "--fix-perms", "--sandbox", image, base if local_or_uri else f"docker://{base}")
    script = environment.recipes["prepare.sh"]
    isolated = ("--writable", "--containall", "--no-home", "--no-eval", "--pwd=/")
    _engine(environment, "exec", *isolated, image, "sh", "-c", script, "sh", environment.settings.python_version)
    _install_for_image(environment, image / VENV_IN_IMAGE.relative_to("/"))
    return _tree_digest(image)


def _is_built(environment: Environment) -> bool:
    if not (environment.folder / "complete").exists():
        return False
    if environment.runtime == "docker":
        return bool(_engine(environment, "images", "--quiet", environment.image))
    return Path(environment.image or environment.python).exists()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The installers inherit the lock. So one that outlives a killed job ends before the next build starts."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.set_inheritable(lock.fileno(), True)
        yield


def _build(environment: Environment) -> None:
    folder = environment.folder
    shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
    folder.mkdir()
    build = {"venv": _venv, "docker": _docker_image, "apptainer": _apptainer_image}[environment.runtime]
    try:
        write_text(folder / "complete", build(environment))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def ensure_built(environment: Environment) -> str:
    """The image's digest, if it has one. Quick when it is built: every job asks, because a cache may be emptied."""
    if environment.settings.python is not None:
        return ""
    if not _is_built(environment):
        with _locked(environment.folder):
            if not _is_built(environment):
                _build(environment)
    return (environment.folder / "complete").read_text()
