"""Every config key, with its type and meaning."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from packaging.utils import parse_wheel_filename
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt

T = TypeVar("T")
_LIBRARY_NAMES = {"pytorch": "torch", "tf": "tensorflow", "tensorflow-cpu": "tensorflow", "paddlepaddle": "paddle"}
KNOWN_FINDINGS = Path("known-findings.yaml")


def _items(value: Any) -> Any:
    items = value.split(",") if isinstance(value, str) else [] if value is None else value
    if not isinstance(items, list | tuple):
        return items
    return list(dict.fromkeys(name for item in items if (name := str(item).strip())))


def _names(value: Any) -> Any:
    items = _items(value)
    return list(dict.fromkeys(map(str.lower, items))) if isinstance(items, list) else items


def library_name(value: Any) -> Any:
    name = _lower(value)
    return _LIBRARY_NAMES.get(name, name) if isinstance(name, str) else name


def _library_names(value: Any) -> Any:
    items = _items(value)
    return list(dict.fromkeys(map(library_name, items))) if isinstance(items, list) else items


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _digits_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def _version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"it was read as the number {value}, where 2.10 and 2.1 are the same; put it in quotes")
    return _digits_as_text(value)


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opjury"


Names = Annotated[list[str], BeforeValidator(_names)]
Version = Annotated[str, BeforeValidator(_version)]
# Not resolved: a venv's interpreter is a link, and following it leaves the venv.
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Namespace = Annotated[str, Field(pattern=r"^\w+(\.\w+)*(\.\*)?$")]
AnyCase = BeforeValidator(_lower)
LibraryName = Annotated[str, BeforeValidator(library_name)]
Device = Literal["cpu", "cuda"]
Runtime = Literal["venv", "docker", "apptainer"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class CudaBuild(Section):
    package: str | None = None
    """In place of the library's own."""
    requires: list[str] | None = None
    """In place of the library's own."""


class LibrarySettings(Section):
    package: str = ""
    """The distribution to install."""
    version: Version = ""
    """Its release."""
    requires: list[str] = []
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

    @property
    def distribution(self) -> str:
        """What is installed: the wheel's, or `package` without its extras."""
        return parse_wheel_filename(self.wheel.name)[0] if self.wheel else self.package.partition("[")[0]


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


class Sweeps(Section):
    signatures: int = Field(default=32, ge=0, le=10_000)
    """Combinations of dtype, shapes and parameters for each operation. 0 turns sweeps off."""
    values: int = Field(default=8192, ge=256, le=1 << 20)
    """Length of the long tensors of elementwise operations."""
    min_cases: int = Field(default=100, ge=0, le=1000)
    """An API gets further cases until it has returned on this many. 0 leaves it at the fixed ones."""
    parts: int = Field(default=1, ge=1, le=1000)
    """Jobs that share one library's sweeps."""


class Search(Section):
    strategy: Annotated[Literal["reference", "guided", "random"], AnyCase] = "reference"
    """Mutation guided by the reference, or by the XAMT paper's variance, or a new seed for every input."""
    cases: int = Field(default=256, ge=0)
    """Inputs for each group."""
    seconds: PositiveFloat | None = None
    """Wall time for each group, in place of `cases`. Such runs do not repeat."""
    delta: float = Field(default=0.001, ge=0)
    """The rise in the score that counts as an improvement."""
    restart_after: PositiveInt = 20
    """Mutations in a row without improvement before a new seed."""
    boundary_every: int = Field(default=2, ge=0)
    """Every this many mutations draw on boundary values. 0 means never."""
    nonfinite_every: int = Field(default=5, ge=0)
    """Every this many mutations draw on NaN and the infinities. 0 means never."""
    parts: int = Field(default=1, ge=1, le=1000)
    """Jobs that share the groups of a set of libraries, if it has more than half of the run's."""


class Evaluation(Section):
    cases: int = Field(default=256, ge=16, le=1_000_000)
    """Inputs for each group, in each setting and with each seed."""
    seeds: int = Field(default=3, ge=1, le=100)
    """How many, counted from `seed`."""
    traced_seeds: int = Field(default=1, ge=0)
    """How many of them also measure line coverage, which makes them several times as slow."""
    parts: int = Field(default=2, ge=1, le=1000)
    """Jobs that share the operations."""


class Signatures(Section):
    signatures: int = Field(ge=1, le=1000)
    """Combinations of dtype, shapes and parameters for each API."""
    by_library: dict[LibraryName, Annotated[int, Field(ge=1, le=1000)]] = {}
    """Exceptions to `signatures`."""
    parts: int = Field(default=1, ge=1, le=1000)
    """Jobs that share one library's operations."""


class Gradients(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)


class Compiled(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)
    """For an elementwise operation. A distribution gets a sixth as many, rounded down, and any other a third."""
    apis: PositiveInt = 1
    """How many of a library's APIs for one operation are compiled."""


ModeName = Literal["value", "gradient", "compiled"]
Source = Literal["catalog", "examples", "tests", "models", "schemas"]


class Crashes(Section):
    sources: Annotated[list[Source], BeforeValidator(_names)] = list(get_args(Source))
    """Where seeds come from, besides `scripts`."""
    scripts: dict[LibraryName, Annotated[list[Location], BeforeValidator(_items)]] = {}
    """By library: Python files to run, and folders of tests, whose calls become seeds."""
    script_seconds: PositiveFloat = 60
    """CPU seconds for one of those files."""
    apis: Annotated[list[str], BeforeValidator(_items)] = []
    """Shell-style patterns. Empty means all."""
    cases: PositiveInt = 100_000
    """Mutants for each library. Every callable gets its minimum, even past this."""
    cases_by_library: dict[LibraryName, PositiveInt] = {}
    """Exceptions to `cases`."""
    cases_per_api: int | None = Field(default=None, ge=1, le=100_000)
    """In place of `cases`: every rule on every argument, and then combinations up to this many."""
    seconds: PositiveFloat = 0.25
    """CPU seconds for one mutant. A suspected hang gets the full limit."""
    parts: int = Field(default=1, ge=1, le=1000)
    """Jobs that share one library's callables."""


class Settings(Section):
    format: Literal[1] = 1
    """The version of this file's format."""
    preset: Annotated[str, AnyCase] = "quick"
    """A file in config/presets. Any other key overrides it."""
    results: Annotated[Path, BeforeValidator(_digits_as_text)] = Path("results")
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
    only_libraries: Annotated[list[str], BeforeValidator(_library_names)] = []
    """Empty means all."""
    only_operations: Names = []
    """Empty means all."""
    modes: Annotated[list[ModeName], BeforeValidator(_names), Field(min_length=1)] = list(get_args(ModeName))
    """What the `differential` target judges."""
    libraries: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], LibrarySettings]
    """The libraries under test, by the name that they are imported as."""
    limits: Limits = Limits()
    tolerance: Tolerance = Tolerance()
    sweeps: Sweeps = Sweeps()
    search: Search = Search()
    gradients: Gradients = Gradients()
    compiled: Compiled = Compiled()
    crashes: Crashes = Crashes()
    evaluation: Evaluation = Evaluation()

    @property
    def known_file(self) -> Path | None:
        return self.known or (KNOWN_FINDINGS.absolute() if KNOWN_FINDINGS.is_file() else None)

    @property
    def selected(self) -> dict[str, LibrarySettings]:
        only = self.only_libraries or self.libraries
        return {name: library for name, library in self.libraries.items() if name in only}

    def _own(self, exceptions: Mapping[str, T], library: str, usual: T) -> T:
        """A second version has the first one's, unless it has its own."""
        return exceptions.get(library, exceptions.get(self.libraries[library].like or library, usual))

    def budget_of(self, library: str, mode: str) -> Gradients | Compiled:
        budget = self.gradients if mode == "gradient" else self.compiled
        signatures = self._own(budget.by_library, library, budget.signatures)
        return budget.model_copy(update={"signatures": signatures, "by_library": {}})

    def crashes_of(self, library: str) -> Crashes:
        """Without what concerns the others, so that a change there reruns nothing of this one's."""
        cases = self._own(self.crashes.cases_by_library, library, self.crashes.cases)
        scripts = {library: self._own(self.crashes.scripts, library, [])}
        return self.crashes.model_copy(update={"cases": cases, "cases_by_library": {}, "scripts": scripts})
