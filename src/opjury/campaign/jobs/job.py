"""What one job of a stage is given: its settings, its share of the work, and its files."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes
import mpmath
import numpy as np
import scipy.fft
from pydantic import BaseModel, PrivateAttr

from opjury.campaign.parts import Part
from opjury.campaign.runner import Runner
from opjury.config import Settings, StageSettings
from opjury.matching.discovery import Discovery
from opjury.matching.groups import Group, Manifest
from opjury.runtime.client import Pool
from opjury.runtime.cpu_profile import Stopwatch
from opjury.runtime.environments import Environment
from opjury.store.archive import digest_of
from opjury.store.cache import CachedArchive, writing_cached

# In the work folder: what jobs may take over from earlier runs.
CACHE = "cache"
# Inputs and reference answers are computed with these packages, so their versions are part of every cache key.
_VERSIONS = (sys.version, *(each.__version__ for each in (np, scipy, mpmath, ml_dtypes)))


class Job(BaseModel):
    """One job of a stage. `code` and `catalog` hash the source that it runs. Only its own stage reads `options`."""

    stage: str
    function: str
    code: str = ""
    catalog: str = ""
    settings: StageSettings = StageSettings()
    library: str = ""
    check: str = ""
    part: Part = Part(1, 1)
    options: dict[str, Any] = {}
    output: Path
    inputs: list[Path] = []
    _stopwatch: Stopwatch = PrivateAttr()

    def files(self, *starts: str) -> list[Path]:
        """Pick the input files by how their names start. `workflow/rules/files.smk` says which a stage gets."""
        return [path for start in starts for path in self.inputs if path.name.startswith(start)]

    def files_of(self, library: str) -> list[Path]:
        return [path for path in self.inputs if path.parent.name == library]

    @cached_property
    def libraries(self) -> dict[str, Discovery]:
        found = (Discovery.model_validate_json(path.read_bytes()) for path in self.files("discovery"))
        return {library.name: library for library in found}

    @cached_property
    def groups(self) -> list[Group]:
        manifests = (Manifest.model_validate_json(path.read_bytes()) for path in self.files("manifest", "matching"))
        return [group for each in manifests for group in each.groups]

    @property
    def work(self) -> Path:
        """The work folder of the results."""
        return next(each for each in self.output.parents if each.name == "work" and (each / "libraries").is_dir())

    @contextmanager
    def runner(
        self, adjust: Callable[[Environment], Environment] = lambda each: each, settings: Settings | None = None
    ) -> Iterator[Runner]:
        """Make a runner on the job's libraries. `adjust` changes their environments, such as to keep them on the
        CPU. A job that does the work of several stages gives the whole `settings`."""
        own = settings or self.settings
        with Pool((adjust(each.environment) for each in self.libraries.values()), own.limits) as pool:
            self._stopwatch = Stopwatch(pool.seconds)
            yield Runner(self.libraries, pool, own)

    def seconds(self) -> float:
        """Return the CPU time since the runner was made. It ends the workers' children, so it is asked for last."""
        return self._stopwatch.seconds()

    @contextmanager
    def cached_output(self) -> Iterator[CachedArchive]:
        """Open the output archive, whose documents may come from earlier runs of this stage."""
        # An operation's result does not depend on which other operations were chosen.
        settings = self.settings.model_dump_json(exclude={"only_operations"})
        libraries = [*self.files("discovery"), *(each.environment.adapter for each in self.libraries.values())]
        common = digest_of(self.code, _VERSIONS, settings, *(path.read_bytes() for path in libraries))
        folder = self.work / CACHE / "-".join(filter(None, (self.stage, self.check, self.library)))
        with writing_cached(self.output, folder, common) as output:
            yield output
            output.seconds += self.seconds()
