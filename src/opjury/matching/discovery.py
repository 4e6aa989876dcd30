"""What one library offers: its release, how it is spoken to, and its public callables."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from opjury.calls.printing import Dialect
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

    @property
    def name(self) -> str:
        return self.environment.name

    @property
    def has_layouts(self) -> bool:
        return bool(self.dialect.swap_axes)

    @cached_property
    def by_name(self) -> dict[str, Api]:
        return {api.name: api for api in self.apis}


def discover(worker: Worker) -> Discovery:
    name, settings = worker.environment.name, worker.environment.settings
    # A user's own interpreter may have the library from another distribution, or from none.
    description = worker.ask("describe", name, "" if settings.python else settings.package)
    apis = describe_apis(name, worker.ask("discover", settings.namespaces))
    return Discovery(environment=worker.environment, apis=apis, **description)


def library_of(api: str) -> str:
    return api.partition(".")[0]
