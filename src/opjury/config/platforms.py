"""Lists the packages that are renamed or missing on processors other than x86-64, since jobs cannot ask an index."""

import platform
import re

# On aarch64, `tensorflow` is a CPU build, unless it is installed with its extra for CUDA.
_RENAMED = {"aarch64": {"tensorflow-cpu": "tensorflow"}}
_NOT_BUILT = {"aarch64": {"paddlepaddle==3.3.1"}}


def for_this_machine(requirement: str) -> str:
    """Return a requirement with the name that its package has for this processor."""
    renamed = _RENAMED.get(platform.machine(), {})
    return re.sub(r"^[\w.-]+(?![\w.-]|\s*@)", lambda name: renamed.get(name[0], name[0]), requirement)


def missing_build(package: str, version: str) -> str:
    """Say that a release has no build for this processor, or return "" if it is not known to lack one."""
    release, machine = f"{package}=={version}", platform.machine()
    return f"{release} has no build for {machine}" if release in _NOT_BUILT.get(machine, ()) else ""
