"""The config keys that say how much each stage does."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from opjury.config.fields import AnyCase, AnyCaseItems, Items, LibraryName, Location, Section

# How many jobs share a stage. It changes no result, so it is left out of a job's settings and of the results.
Parts = Annotated[int | None, Field(ge=1, le=1000, exclude=True)]


class Sweeps(Section):
    signatures: int = Field(default=32, ge=0, le=10_000)
    """Combinations of dtype, shapes and parameters for each operation. 0 turns sweeps off."""
    values: int = Field(default=8192, ge=256, le=1 << 20)
    """Length of the long tensors of elementwise operations."""
    min_cases: int = Field(default=100, ge=0, le=1000)
    """An API gets further cases until it has returned on this many. 0 leaves it at the fixed ones."""
    parts: Parts = None
    """Jobs that share one library's sweeps. By default, it follows from the cores and the work."""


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
    parts: Parts = None
    """Jobs that share the groups. By default, it follows from the cores and the work."""


class Evaluation(Section):
    cases: int = Field(default=256, ge=16, le=1_000_000)
    """Inputs for each group, in each setting and with each seed."""
    seeds: int = Field(default=3, ge=1, le=100)
    """How many, counted from `seed`."""
    traced_seeds: int = Field(default=1, ge=0)
    """How many of them also measure line coverage, which makes them several times as slow."""
    parts: Parts = None
    """Jobs that share the operations. By default, it follows from the cores and the work."""


class Signatures(Section):
    signatures: int = Field(ge=1, le=1000)
    """Combinations of dtype, shapes and parameters for each API."""
    by_library: dict[LibraryName, Annotated[int, Field(ge=1, le=1000)]] = {}
    """Exceptions to `signatures`."""
    parts: Parts = None
    """Jobs that share one library's operations. By default, it follows from the cores and the work."""


class Gradients(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)


class Compiled(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)
    """For an elementwise operation. A distribution gets a sixth as many, rounded down, and any other a third."""
    apis: PositiveInt = 1
    """How many of a library's APIs for one operation are compiled."""


Source = Literal["catalog", "examples", "tests", "models", "schemas"]


class Crashes(Section):
    sources: Annotated[list[Source], AnyCaseItems] = list(get_args(Source))
    """Where seeds come from, besides `scripts`."""
    scripts: dict[LibraryName, Annotated[list[Location], Items]] = {}
    """By library: Python files to run, and folders of tests, whose calls become seeds."""
    script_seconds: PositiveFloat = 60
    """CPU seconds for one of those files."""
    apis: Annotated[list[str], Items] = []
    """Shell-style patterns. Empty means all."""
    cases: PositiveInt = 100_000
    """Mutants for each library. Every callable gets its minimum, even past this."""
    cases_by_library: dict[LibraryName, PositiveInt] = {}
    """Exceptions to `cases`."""
    cases_per_api: int | None = Field(default=None, ge=1, le=100_000)
    """In place of `cases`: every rule on every argument, and then combinations up to this many."""
    seconds: PositiveFloat = 0.25
    """CPU seconds for one mutant. A suspected hang gets the full limit."""
    parts: Parts = None
    """Jobs that share one library's callables. By default, it follows from the cores and the work."""
