"""Asks a worker what its library offers: its release, its dialect (source templates), and its public callables."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from opjury.calls.printing import Dialect
from opjury.config.model import Device
from opjury.errors import OpjuryError
from opjury.matching.apis import Api, describe_apis
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment


class Discovery(BaseModel):
    format: Literal[1] = 1
    environment: Environment
    version: str
    python_version: str
    numpy_version: str
    dialect: Dialect
    submodules: list[str]  # those that importing the library does not bring in
    apis: list[Api]
    internal_errors: str = ""  # a pattern, from its adapter

    @property
    def name(self) -> str:
        return self.environment.name

    @property
    def layouts(self) -> tuple[str, ...]:
        """List the ways in which the library's tensors can lie in memory."""
        return (
            ("contiguous", "strided", "transposed", *self.dialect.views) if self.dialect.swap_axes else ("contiguous",)
        )

    @cached_property
    def by_name(self) -> dict[str, Api]:
        return {api.name: api for api in self.apis}


def description_of(worker: Worker) -> Any:
    settings = worker.environment.settings
    # A user's own interpreter may have the library from another distribution, or from none.
    return worker.ask("describe", worker.environment.module, "" if settings.python else settings.distribution)


def with_imported_submodules(library: Discovery, worker: Worker) -> Discovery:
    """Update `submodules` to all that the worker has had to import so far, since scripts must import them too."""
    return library.model_copy(update={"submodules": description_of(worker)["submodules"]})


def discover(worker: Worker, device: Device | None = None) -> Discovery:
    """List the APIs of a worker's library. With `device`, the later jobs run there, though this worker needs no GPU."""
    environment = worker.environment.model_copy(update={"device": device or worker.environment.device})
    name, description = environment.name, description_of(worker)
    if environment.device == "cuda" and not Dialect(*description["dialect"]).cuda:
        raise OpjuryError(f"Library {name!r} has the key `cuda`, but its adapter's dialect has no `cuda` statements.")
    entries = worker.ask("discover", environment.settings.namespaces)
    apis = describe_apis(name, entries, description.pop("narrowed_dtypes"))
    return Discovery(environment=environment, apis=apis, **description)


def library_of(api: str) -> str:
    """Return the library of a qualified name, such as `torch.exp` or `torch_next:torch.exp`."""
    return api.partition(".")[0].partition(":")[0]


def api_named(libraries: Mapping[str, Discovery], name: str) -> Api:
    return libraries[library_of(name)].by_name[name]
