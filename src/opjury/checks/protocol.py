"""The `Check` protocol, and the data that pass between a check and triage.

Screening runs many inputs, and keeps those that fail as candidates. Triage has each candidate's check fail again,
which gives an observation. It shrinks that, and files it under a defect. A defect whose script fails is a finding.

For each candidate, by `order`, `triage/deduplicate.py` calls `recognise`, `reproduce`, `recognise` again, `shrinking`,
`confirm` and `identity`; then `cause_of` for each defect. `triage/publish.py` calls `examples` and what describes one.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from opjury.calls import Outcome, Program, Tensor
from opjury.calls.printing import printed
from opjury.checks.documentation import Documentation, documentation
from opjury.checks.traits import of_error, of_tensors
from opjury.config import Settings, StageSettings
from opjury.generate.arguments import apis_of, tensors_of
from opjury.generate.simpler_programs import fewer_statements, plainer_values, shorter_axes
from opjury.matching.discovery import Discovery
from opjury.oracles.crash_signatures import is_same_symptom
from opjury.oracles.failures import Bucket, Failure
from opjury.runtime.client import Pool, Worker
from opjury.store.findings import Extent, Kind, Verdict

# A fresh process gets this many times the time limit: it may have to compile, and slow is not hung.
PATIENCE = 3
_MAX_STORED_ELEMENTS = 1 << 16


class Context(NamedTuple):
    """What checks work with. `tested` maps each operation to the names of the APIs that are tested for it."""

    libraries: Mapping[str, Discovery]
    pool: Pool
    settings: Settings | StageSettings
    tested: Mapping[str, Sequence[str]] = {}


class Conditions(NamedTuple):
    """How to run an input: with the slow and precise reference, in a fresh process, or with another time limit."""

    precise: bool = True
    fresh: bool = False
    seconds: float | None = None


class Identity(NamedTuple):
    """What makes two failures one defect. It holds no input, seed or version, so it lasts from run to run."""

    library: str
    subject: str  # an operation, a family, a namespace or a native function; empty for the whole library
    kind: Kind
    failure_class: str

    @property
    def id(self) -> str:
        return hashlib.sha256("\n".join(self).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Observation:
    """One failure of an input, with the program that ran and its outcome."""

    check: "Check[Any]"
    input: Any
    failure: Failure
    program: Program
    outcome: Outcome
    is_flaky: bool = field(default=False, kw_only=True)

    @property
    def mode(self) -> str:
        return self.program.mode.name if self.program.mode else ""

    @property
    def has_died(self) -> bool:
        return self.failure.verdict in ("crash", "hang")


Seen = TypeVar("Seen", bound=Observation)


@dataclass(frozen=True)
class Candidate:
    """A failure that screening saw `count` times, in one `bucket` (an API, dtype, symptom and kind of input). Any of
    the `inputs` may show it again, and the first is smallest."""

    check: "Check[Any]"
    bucket: Bucket
    inputs: Sequence[Any]
    count: int = 1
    extent: Extent | None = None  # the APIs, dtypes and elements that it affects


class Dropped(NamedTuple):
    """The reason why a candidate is no finding. With `is_unconfirmed` it may still be real, and is listed as such."""

    reason: str
    is_unconfirmed: bool = False


NOT_AGAIN = Dropped("did not happen again", is_unconfirmed=True)


@dataclass(eq=False)
class Defect(Generic[Seen]):
    """The candidates (`members`) that have one identity, with the `examples` that they were shrunk to.

    `absorbed` are the examples of other defects that proved to follow from this one.
    """

    identity: Identity
    examples: list[Seen] = field(default_factory=list)
    members: list[Candidate] = field(default_factory=list)
    absorbed: list[Seen] = field(default_factory=list)

    @property
    def ranked(self) -> list[Seen]:
        """Return the examples, the best first."""
        return sorted(self.examples, key=lambda each: each.check.merit(each, self.identity))

    @property
    def apis(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.members for name in each.check.names))


@dataclass
class History(Generic[Seen]):
    """The earlier candidates that triage has shrunk or dropped. Those that only joined a defect are not kept."""

    shrunk: list[tuple[Candidate, Seen, Defect[Seen]]] = field(default_factory=list)
    dropped: list[tuple[Candidate, Dropped]] = field(default_factory=list)


class Explanation(NamedTuple):
    """A finding's title and reasoning. A `verdict`, if given, replaces the verdict of the failure."""

    title: str
    why: str
    verdict: Verdict | None = None
    traits: frozenset[str] = frozenset()  # those of `checks/traits.py` that the reasoning has shown

    def adding(self, sentence: str, *traits: str) -> "Explanation":
        return self._replace(why=f"{self.why} {sentence}", traits=self.traits.union(traits))


class Exclusion(NamedTuple):
    """Why a library promises nothing for an example, and where it says so."""

    reason: str
    source: str


class Budget(NamedTuple):
    """Limits on shrinking. They are counts and not seconds, so that a run repeats."""

    attempts: int = 200
    successes: int = 200  # proposals that still fail, and so are taken
    crashes: int = 20  # each costs a new process
    hangs: int = 1  # each costs a whole time limit


@dataclass
class Shrinking(Generic[Seen]):
    """Tells the shrinker how to simplify one observation's input. This base class is for a `Program`."""

    start: Seen
    budget: Budget = Budget()

    @property
    def deaths(self) -> Counter[str]:
        """Count the worker's crashes and hangs so far."""
        return self.start.check.worker.deaths

    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        """List the passes. Each takes the best observation so far, and proposes simpler inputs."""
        return [lambda best, each=each: each(best.input) for each in (fewer_statements, shorter_axes, plainer_values)]

    def fingerprint(self, input: Any) -> Hashable:
        """Return a key that equal inputs share, so that none is tried twice."""
        return repr(input)

    def is_worth_trying(self, input: Any, best: Seen) -> bool:
        return True

    def attempt(self, input: Any, best: Seen) -> Seen | None:
        """Run a proposal. Return its observation if that should replace `best`."""
        return best.check.observe(input)


@dataclass(frozen=True)
class Check(ABC, Generic[Seen]):
    """One kind of testing, applied to one API. The abstract members define it; the others tune how it is triaged."""

    context: Context
    symptom: str = field(default="", kw_only=True)  # the one that `observe` looks for

    @property
    @abstractmethod
    def library(self) -> Discovery: ...

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """Every name of the API. A finding shows the first."""

    @property
    @abstractmethod
    def operation(self) -> str: ...

    @abstractmethod
    def lower(self, input: Any) -> Program:
        """Make the plain program that gives an input to the API."""

    @abstractmethod
    def examine(self, input: Any, conditions: Conditions) -> Iterable[Seen]:
        """Run an input and judge it. List the ways in which it fails."""

    @abstractmethod
    def identity(self, seen: Seen) -> Identity: ...

    @abstractmethod
    def explain(self, seen: Seen, identity: Identity) -> Explanation: ...

    @abstractmethod
    def assertions(self, seen: Seen) -> list[str]:
        """Print the body of a script that fails for as long as the defect is there. Empty if it blames no library."""

    @property
    def worker(self) -> Worker:
        return self.context.pool[self.library.name]

    @property
    def patience(self) -> float:
        """The time limit in a fresh process."""
        return PATIENCE * self.context.pool.limits.seconds

    @property
    def documentation(self) -> Documentation:
        return documentation(self.worker, self.names[0])

    @property
    def standing(self) -> tuple[bool, ...]:
        """A key that sorts first the API that a maintainer cares most about."""
        return self.documentation.standing(self.library.environment.device)

    @property
    def is_public(self) -> bool:
        return not self.documentation.is_internal

    def shows_symptom(self, seen: Seen) -> bool:
        return is_same_symptom(seen.failure.symptom, self.symptom)

    def observe(self, input: Any, **conditions: Any) -> Seen | None:
        """Run an input under `Conditions`, and return its gravest failure with this check's symptom, if it has one."""
        shown = filter(self.shows_symptom, self.examine(input, Conditions(**conditions)))
        return max(shown, key=lambda each: each.failure.verdict == "wrong", default=None)

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        """Give the key by which candidates are triaged. The likeliest to give a good example comes first."""
        return candidate.bucket

    def recognise(
        self, candidate: Candidate, seen: Seen | None, history: History[Seen]
    ) -> Defect[Seen] | Dropped | None:
        """Return the earlier defect that a candidate joins, or why to drop it, which saves shrinking it. None goes on.

        It is called with `seen` None before the candidate is run again, and then with the new observation.
        """
        return None

    def reproduce(self, candidate: Candidate) -> Seen | Dropped:
        """Run a candidate's inputs again. Return the first failure, or the reason to drop the candidate."""
        return next(filter(None, map(self.observe, candidate.inputs)), NOT_AGAIN)

    def shrinking(self, start: Seen) -> Shrinking[Seen]:
        return Shrinking(start)

    def confirm(self, candidate: Candidate, start: Seen, smallest: Seen) -> Seen | Dropped:
        """Decide whether what a candidate has shrunk to is a defect. Return the example to file."""
        return smallest

    def cause_of(self, defect: Defect[Seen], defects: Mapping[Identity, Defect[Seen]]) -> Defect[Seen] | None:
        """Find another defect that this one only follows from."""
        return None

    def merit(self, seen: Seen, identity: Identity) -> tuple[Any, ...]:
        """Give the key by which a defect's examples are ranked. Lower is better."""
        return ()

    def examples(self, defect: Defect[Seen]) -> Iterator[Seen]:
        """List the examples to publish a defect with, the best first. The first whose script fails is taken."""
        return iter(defect.ranked)

    def ruled_out_by(self, seen: Seen) -> Exclusion | None:
        """Say why the library promises nothing for an example, or return None if nothing rules it out."""
        device = self.library.environment.device
        for docs in (documentation(self.worker, api) for api in dict.fromkeys([self.names[0], *apis_of(seen.program)])):
            if docs.leaves_out(device):
                reason = f"The documentation of {docs.api} does not list {device.upper()} among its platforms."
                return Exclusion(reason, f"its docstring, which lists {' and '.join(docs.platforms)}")
        return None

    def doubt(self, seen: Seen) -> str:
        """Say why a maintainer could fairly dispute a wrong result, as the end of a sentence, or return ""."""
        return ""

    def parameters_at_issue(self, seen: Seen) -> Sequence[str]:
        """Name the API's parameters whose documentation a finding should quote."""
        return ()

    def traits(self, seen: Seen) -> set[str]:
        """Name the example's traits (`checks/traits.py`), other than those of its API and of its explanation."""
        return of_tensors(tensors_of(seen.program)) | of_error(seen.failure.expected, seen.failure.actual)

    def passes(self, lines: list[str]) -> bool:
        """Tell whether some lines of a script run without an error."""
        source = "\n".join(["import numpy as np", *self.library.dialect.prelude, *lines, ""])
        return self.worker.run([source], seconds=self.script_seconds())[0].status == "ok"

    def printed(self, program: Program) -> str:
        """Print a program as a finding shows it."""
        return printed(program, self.library.dialect)

    def extra_imports(self) -> list[str]:
        return []

    def script_seconds(self) -> float:
        """Give the time limit for trying a script."""
        return self.patience

    def fields(self, seen: Seen, defect: Defect[Seen]) -> dict[str, Any]:
        """Give those fields of the `Finding` that triage cannot work out by itself."""
        return {}

    def tensors(self, seen: Seen) -> dict[str, Tensor]:
        """Give the tensors to store with a finding, by their paths in campaign.h5."""
        small = (each for each in tensors_of(seen.program) if math.prod(each.shape) <= _MAX_STORED_ELEMENTS)
        return {f"inputs/{position}": tensor for position, tensor in enumerate(small)}

    def notes(self, seen: Seen, defect: Defect[Seen]) -> dict[str, Any]:
        """Give what later stages need to know of a finding, in a form that an archive can store."""
        return {}
