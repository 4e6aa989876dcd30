"""The config keys, with their types and meanings. Those of the stages are in `budgets`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from packaging.utils import parse_wheel_filename
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt

from opjury.config.budgets import Compiled, Crashes, Evaluation, Gradients, Programs, Search, StatefulBudget, Sweeps
from opjury.config.fields import (
    AnyCase,
    AnyCaseItems,
    DigitsAsText,
    LibraryName,
    LibraryNames,
    Location,
    Names,
    Namespace,
    Section,
    Version,
)
from opjury.config.platforms import for_this_machine, missing_build

T = TypeVar("T")
KNOWN_FINDINGS = Path("known-findings.yaml")
Device = Literal["cpu", "cuda"]
Runtime = Literal["venv", "docker", "apptainer"]
ModeName = Literal["value", "gradient", "compiled", "forms"]
Requirement = Annotated[str, AfterValidator(for_this_machine)]


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opjury"


class CudaBuild(Section):
    package: str | None = None
    """In place of the library's own."""
    requires: list[str] | None = None
    """In place of the library's own."""


class LibrarySettings(Section):
    package: Requirement = ""
    """The distribution to install."""
    version: Version = ""
    """Its release."""
    requires: list[Requirement] = []
    """Further requirements."""
    build_constraints: list[str] = []
    """Limits on the tools that build source distributions."""
    python_version: Version = "3.11"
    """The Python of the environment that is built."""
    python: Location | None = None
    """An interpreter that already has the library. Nothing is installed then."""
    wheel: Location | None = None
    """A wheel file to install, or a shell-style pattern that matches one. It sets `version`."""
    index: Annotated[str, Field(pattern=r"^(https?|file)://")] | None = None
    """A package index to look in, besides the usual one."""
    like: LibraryName | None = None
    """The library that this one is another version of. It has all the keys of that one that it does not set."""
    module: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    """What the library is imported as, if that is not the entry's name."""
    opt_in: bool = False
    """Whether it is tested only when `only_libraries` names it."""
    adapter: Location | None = None
    """The adapter file of a library that opjury has none for."""
    namespaces: list[Namespace] = Field(min_length=1)
    """The modules and tensor classes to discover; `.*` means submodules. An API is named by the first that has it."""
    crash_namespaces: list[Namespace] = []
    """Further public ones, for crash fuzzing alone."""
    developer_modules: list[Namespace] = []
    """Internal modules and packages, whose source is read for developer APIs."""
    environment: dict[str, Annotated[str, BeforeValidator(str)]] = {}
    """Variables that change the library's behaviour. They are set in workers and in scripts."""
    max_signatures: PositiveInt | None = None
    """For a library that compiles each combination of dtype, shapes and parameters: how many an API is given."""
    built_on: LibraryName | None = None
    """The library that does this one's arithmetic, and so is no independent witness."""
    cuda: CudaBuild | None = None
    """What `device=cuda` installs. A library without this key stays on the CPU."""

    def imported_as(self, name: str) -> str:
        """Return the module of the library whose entry has this name."""
        return self.module or self.like or name

    @property
    def distribution(self) -> str:
        """Name the distribution to install: the wheel's, or `package` without its extras."""
        return parse_wheel_filename(self.wheel.name)[0] if self.wheel else self.package.partition("[")[0]

    @property
    def missing_build(self) -> str:
        """Say why the library cannot be installed on this machine, or return "" if no reason is known."""
        return "" if self.python or self.wheel or self.index else missing_build(self.distribution, self.version)


class Limits(Section):
    seconds: PositiveFloat = 5
    """CPU seconds for one call."""
    memory_gib: PositiveFloat = 8
    """Address space of the process that runs calls. torch needs 4; under 2, JAX aborts on valid code."""

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_gib * 2**30)


class Tolerance(Section):
    kind: Annotated[Literal["relative", "absolute"], AnyCase] = "relative"
    """`absolute` is the XAMT paper's oracle: an input counts only if two APIs differ by more than `absolute`."""
    absolute: PositiveFloat = 1e-3
    """The paper's tau."""

    @property
    def fixed(self) -> float | None:
        """Return the XAMT paper's absolute tolerance, or None if the tolerance is relative."""
        return self.absolute if self.kind == "absolute" else None


class StageSettings(BaseModel):
    """The settings that one job gets. It gets only those that it uses, so that no other makes it rerun."""

    preset: str = ""
    seed: int = 0
    only_operations: list[str] = []
    minutes: float | None = None
    limits: Limits = Limits()
    tolerance: Tolerance = Tolerance()
    sweeps: Sweeps = Sweeps()
    search: Search = Search()
    modes: list[str] = []
    self_checks: bool = False
    gradients: Gradients = Gradients()
    compiled: Compiled = Compiled()
    crashes: Crashes = Crashes()
    programs: Programs = Programs()
    stateful: StatefulBudget = StatefulBudget()
    evaluation: Evaluation = Evaluation()
    left_out: dict[str, str] = {}

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=self.model_fields_set)

    def budget_of(self, library: str, mode: str) -> Gradients | Compiled:
        """Return the budget of a mode. `library` is ignored, since a job's settings already hold its library's."""
        return self.gradients if mode == "gradient" else self.compiled


class Settings(Section):
    format: Literal[1] = 1
    """The version of this file's format."""
    preset: Annotated[str, AnyCase] = "quick"
    """A file in config/presets. Any other key overrides it."""
    results: Annotated[Path, DigitsAsText] = Path("results")
    """The folder that a run writes to."""
    cache: Location = Field(default_factory=_default_cache)
    """Where environments and compiled code are kept. Checkouts can share it."""
    seed: int = Field(default=0, ge=0)
    """All randomness derives from it."""
    device: Annotated[Device, AnyCase] = "cpu"
    """Where the libraries compute."""
    runtime: Annotated[Runtime, AnyCase] = "venv"
    """What the libraries run in."""
    base_image: str = Field(default="python:{python_version}-bookworm", pattern=r"^[^\s-]")
    """What images are built on."""
    earlier: Location | None = None
    """The results of an earlier run, whose findings the `recheck` target runs again."""
    known: Location | None = None
    """The file of known findings. By default, known-findings.yaml if there is one."""
    only_libraries: LibraryNames = []
    """Empty means all but those with `opt_in`."""
    only_operations: Names = []
    """Operations, families, APIs, and shell-style patterns of these. Empty means all."""
    minutes: float | None = Field(default=None, gt=0, le=7 * 24 * 60)
    """Test for this long and then report. What has changed since the baseline comes first, and the next run goes on."""
    modes: Annotated[list[ModeName], AnyCaseItems, Field(min_length=1)] = list(get_args(ModeName))
    """What the `differential` target judges."""
    self_checks: bool = False
    """Whether it also holds to themselves the callables that have no record, and the parameters that no record varies.
    That needs the seeds of crash fuzzing."""
    libraries: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], LibrarySettings]
    """The libraries under test, each by the name that it is imported as, unless it has `module` or `like`."""
    limits: Limits = Limits()
    tolerance: Tolerance = Tolerance()
    sweeps: Sweeps = Sweeps()
    search: Search = Search()
    gradients: Gradients = Gradients()
    compiled: Compiled = Compiled()
    crashes: Crashes = Crashes()
    programs: Programs = Programs()
    stateful: StatefulBudget = StatefulBudget()
    evaluation: Evaluation = Evaluation()

    @property
    def known_file(self) -> Path | None:
        return self.known or (KNOWN_FINDINGS.absolute() if KNOWN_FINDINGS.is_file() else None)

    @property
    def left_out(self) -> dict[str, str]:
        """Explain each library that is skipped for want of a build for this machine. `only_libraries` skips none."""
        gaps = {name: each.missing_build for name, each in self.libraries.items() if not each.opt_in}
        sentences = {name: f"{name} is left out, since {gap}." for name, gap in gaps.items() if gap}
        return {} if self.only_libraries else sentences

    @property
    def selected(self) -> dict[str, LibrarySettings]:
        usual = {name for name, library in self.libraries.items() if not library.opt_in}
        only = self.only_libraries or usual - self.left_out.keys()
        return {name: library for name, library in self.libraries.items() if name in only}

    def module_of(self, library: str) -> str:
        """Name what a library is imported as."""
        return self.libraries[library].imported_as(library)

    def _value_for(self, exceptions: Mapping[str, T], library: str, usual: T) -> T:
        """Return the library's entry in `exceptions`, or else that of the library it is `like`, or else `usual`."""
        return exceptions.get(library, exceptions.get(self.libraries[library].like or library, usual))

    def budget_of(self, library: str, mode: str) -> Gradients | Compiled:
        budget = self.gradients if mode == "gradient" else self.compiled
        signatures = self._value_for(budget.by_library, library, budget.signatures)
        return budget.model_copy(update={"signatures": signatures, "by_library": {}})

    def programs_of(self, library: str) -> Programs:
        """Return one library's budget of programs, without the others' entries."""
        cases = self._value_for(self.programs.cases_by_library, library, self.programs.cases)
        return self.programs.model_copy(update={"cases": cases, "cases_by_library": {}})

    def crashes_of(self, library: str) -> Crashes:
        """Return one library's crash settings, without the others' entries, so that editing those does not rerun it."""
        cases = self._value_for(self.crashes.cases_by_library, library, self.crashes.cases)
        scripts = {library: self._value_for(self.crashes.scripts, library, [])}
        return self.crashes.model_copy(update={"cases": cases, "cases_by_library": {}, "scripts": scripts})
