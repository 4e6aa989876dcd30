"""One side of a port: a user's file, and the worker of the library that it is written in."""

import ast
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from opjury.calls import Tensor
from opjury.calls.model import Procedure
from opjury.config import Settings
from opjury.errors import OpjuryError
from opjury.kernels.workers import own_environment
from opjury.ports.known_apis import KnownApis
from opjury.ports.trace import CallTrace, trace_of
from opjury.runtime.client import COMPILE_SECONDS, Worker
from opjury.runtime.environments import Environment, environment_for
from opjury.runtime.installing import resolved

NUMPY = "numpy"
_MAX_FILE_BYTES = 1 << 24
_BUILT_ON = {"flax": "jax", "equinox": "jax", "haiku": "jax"}


class Failed(OpjuryError):
    """The user's code raised an exception, or killed its process."""


def library_in(file: Path, settings: Settings) -> str:
    """Tell a file's library from its imports."""
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise OpjuryError(
            f"{file} is larger than {_MAX_FILE_BYTES >> 20} MiB. Load the weights from a file of their own."
        )
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes(), str(file))))
    except (SyntaxError, ValueError) as error:
        raise OpjuryError(f"{file} is no Python: {error}") from None
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {_BUILT_ON.get(package := name.partition(".")[0], package) for name in names}
    found = [name for name in settings.libraries if name in imported]
    if "keras" in found:  # such a file may import its backend as well
        stated = re.findall(r"KERAS_BACKEND'.{1,4}?'(\w+)'", " ".join(ast.unparse(nodes[0]).split()))
        variants = (f"keras_{backend}" for backend in (stated or found))
        return next((each for each in variants if each in settings.libraries), "keras")
    if len(found) > 1:
        raise OpjuryError(f"{file} imports {' and '.join(found)}. Say which it is written in, with --from or --to.")
    if not found and NUMPY not in imported:
        raise OpjuryError(f"{file} imports no library that opjury knows. Name it with --from or --to.")
    return found[0] if found else NUMPY


def environment_of(library: str, settings: Settings) -> Environment:
    return own_environment(NUMPY, []) if library == NUMPY else resolved(environment_for(library, settings))


class Side:
    """`worker/user_code/ports.py` has the procedures that this calls."""

    def __init__(self, file: Path, worker: Worker) -> None:
        self.file, self.worker = file, worker
        self.library = worker.environment.name

    def _perform(self, name: str, *arguments: Any) -> Any:
        outcome, reply = self.worker.perform(Procedure(f"ports.{name}", arguments), seconds=COMPILE_SECONDS)
        if outcome.status == "error":
            raise OpjuryError(f"opjury's own code failed in the worker:\n{outcome.log}")
        if outcome.status != "ok":
            vars(self).pop("names", None)
            raise Failed(
                f"{self.file} ends as {outcome.status.replace('_', ' ')}: {outcome.detail}\n{outcome.log}".strip()
            )
        if "error" in reply:
            raise Failed(f"{self.file} raises, in {self.library}'s environment:\n{reply['error'].rstrip()}")
        return reply["result"]

    @cached_property
    def names(self) -> list[str]:
        """Import the file, and list the functions that it defines."""
        return list(self._perform("load", str(self.file.absolute()), str(Path.cwd())))

    def require(self, name: str, purpose: str) -> None:
        if name not in self.names:
            raise OpjuryError(f"{self.file} must define `{name}`, {purpose}.")

    def example(self) -> tuple[Any, ...]:
        self.require("function", "which is what is compared")
        self.require("example", "which returns the arguments of `function`")
        return tuple(self._perform("example"))

    def weights(self) -> dict[str, Tensor]:
        return dict(self._perform("weights"))

    def change_weights(self, factor: float, noise: float) -> bool:
        return bool(self._perform("change_weights", factor, noise))

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self._perform("load_weights", dict(weights))

    def call(self, args: Any) -> list[Tensor]:
        self.require("function", "which is what is compared")
        return list(self._perform("call", args))

    @cached_property
    def apis(self) -> KnownApis:
        return KnownApis(self.worker)

    def trace(self, args: Any) -> CallTrace:
        namespaces = self.worker.environment.settings.namespaces
        return trace_of(*self._perform("trace", args, namespaces, self.apis.in_catalog))
