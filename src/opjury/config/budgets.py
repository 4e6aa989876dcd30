"""The config keys that say how much each stage does."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from opjury.config.fields import AnyCase, AnyCaseItems, Items, LibraryName, Location, Section

# How many jobs share a stage. It changes no result, so it is left out of a job's settings and of the results.
Parts = Annotated[int | None, Field(ge=1, le=1000, exclude=True)]


class Sweeps(Section):
    signatures: int = Field(default=32, ge=0, le=10_000)
    """How many combinations of dtype, shapes and parameters each operation is run on. 0 turns sweeps off."""
    values: int = Field(default=8192, ge=256, le=1 << 20)
    """How many elements the long input tensors of elementwise operations have."""
    min_cases: int = Field(default=100, ge=0, le=1000)
    """Give each API extra inputs until it has returned a result for this many. 0 adds no extra inputs."""
    parts: Parts = None
    """How many jobs one library's sweeps are split into. By default, this is chosen from the cores and the work."""


class Search(Section):
    strategy: Annotated[Literal["reference", "guided", "random"], AnyCase] = "reference"
    """How the next input is chosen. `reference` mutates inputs with rare magnitudes or errors, `guided` mutates those
    on which the libraries differ most (the XAMT paper's method), and `random` draws every input afresh."""
    cases: int = Field(default=256, ge=0)
    """How many inputs the search tries for each operation. 0 turns the search off."""
    seconds: PositiveFloat | None = None
    """Search each operation for this many seconds, in place of `cases`. Two such runs may find different things."""
    delta: float = Field(default=0.001, ge=0)
    """For `guided`: how much the relative variance of the libraries' results must rise for a mutation to be kept."""
    restart_after: PositiveInt = 20
    """For `guided`: start again from a fresh input after this many mutations in a row were not kept."""
    boundary_every: int = Field(default=2, ge=0)
    """One in this many mutations of values puts in boundary values, such as a dtype's largest. 0 means never."""
    nonfinite_every: int = Field(default=5, ge=0)
    """One in this many mutations of values puts in NaN or an infinity. 0 means never."""
    parts: Parts = None
    """How many jobs the search is split into. By default, this is chosen from the cores and the work."""


class Evaluation(Section):
    cases: int = Field(default=256, ge=16, le=1_000_000)
    """How many inputs each operation gets, for each variant of the method and each random seed."""
    seeds: int = Field(default=3, ge=1, le=100)
    """How many times each experiment is repeated, with the random seeds `seed`, `seed` + 1 and so on."""
    traced_seeds: int = Field(default=1, ge=0)
    """How many of those repetitions also measure line coverage, which makes them several times as slow."""
    parts: Parts = None
    """How many jobs the experiments are split into. By default, this is chosen from the cores and the work."""


class Signatures(Section):
    signatures: int = Field(ge=1, le=1000)
    """How many combinations of dtype, shapes and parameters each API is tested on."""
    by_library: dict[LibraryName, Annotated[int, Field(ge=1, le=1000)]] = {}
    """By library: a number to use in place of `signatures`."""
    parts: Parts = None
    """How many jobs one library's operations are split into. By default, this is chosen from the cores and the work."""


class Gradients(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)


class Compiled(Signatures):
    signatures: int = Field(default=6, ge=1, le=1000)
    """How many combinations of dtype, shapes and parameters are compiled for an elementwise operation. A distribution
    gets a sixth as many, rounded down, and any other operation a third."""
    apis: PositiveInt = 1
    """How many of a library's APIs for one operation are compiled."""


class Programs(Section):
    cases: int = Field(default=400, ge=1, le=1_000_000)
    """How many programs each library with a compiler gets."""
    cases_by_library: dict[LibraryName, Annotated[int, Field(ge=1, le=1_000_000)]] = {}
    """By library: a number to use in place of `cases`."""
    parts: Parts = None
    """How many jobs one library's programs are split into. By default, this is chosen from the cores and the work."""


class StatefulBudget(Section):
    sequences: int = Field(default=72, ge=1, le=10_000)
    """How many sequences of steps an optimizer gets. An API that is slow, or has few options, gets a share of that."""
    samplings: int = Field(default=24, ge=1, le=1000)
    """At most how many combinations of parameters and dtype a sampler gets."""
    parts: Parts = None
    """How many jobs one library's records are split into. By default, this is chosen from the cores and the work."""


Source = Literal["catalog", "examples", "tests", "models", "schemas"]


class Crashes(Section):
    sources: Annotated[list[Source], AnyCaseItems] = list(get_args(Source))
    """Where to collect the valid calls that crash fuzzing mutates, besides `scripts`."""
    scripts: dict[LibraryName, Annotated[list[Location], Items]] = {}
    """By library: Python files to run, and folders of tests, whose calls are collected and mutated."""
    script_seconds: PositiveFloat = 60
    """How many CPU seconds each file of `scripts` may run for."""
    apis: Annotated[list[str], Items] = []
    """Fuzz only the callables whose names match one of these shell-style patterns. Empty means all."""
    cases: PositiveInt = 100_000
    """How many mutated calls each library gets. The total may be higher, since each callable is allotted at least 20,
    or 5 in a library that compiles every call."""
    cases_by_library: dict[LibraryName, PositiveInt] = {}
    """By library: a number to use in place of `cases`."""
    cases_per_api: int | None = Field(default=None, ge=1, le=100_000)
    """In place of `cases`: try every single mutation of each callable's arguments, and then pairs of mutations until
    the callable has had this many calls."""
    seconds: PositiveFloat = 0.25
    """How many CPU seconds one mutated call may take. A suspected hang is run again with `limits.seconds`."""
    parts: Parts = None
    """How many jobs one library's mutants are split into. By default, this is chosen from the cores and the work."""
