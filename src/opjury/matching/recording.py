"""Runs one library's candidate APIs on their operations' canonical inputs: six small, ordinary ones that no seed
changes. Validation compares the recorded outcomes later, without importing any library."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from opjury.calls import Outcome
from opjury.catalog.generic import is_generic
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.matching.apis import Api
from opjury.matching.binding import Binding, DifferentOperation, Unbindable
from opjury.matching.defaults import Default, defaults_of
from opjury.runtime.client import Worker
from opjury.store.archive import Archive, load_outcomes, reading

# Agreement on a single input may be a coincidence.
MIN_CANONICAL_INPUTS = 2
_canonical_cases = lru_cache(maxsize=1)(canonical_cases)  # an operation's APIs come one after the other


class Recording(NamedTuple):
    """One API's outcomes by canonical case, or why it could not be called. A `different` API is another operation."""

    outcomes: dict[int, Outcome]
    refusal: str = ""
    different: bool = False
    defaults: Sequence[Default] = ()

    @classmethod
    def load(cls, row: list[Any]) -> "Recording":
        return cls(load_outcomes(row[0]), row[1], row[2], [Default(*each) for each in row[3]])

    @property
    def returned(self) -> set[int]:
        return {index for index, outcome in self.outcomes.items() if outcome.status == "ok"}

    @property
    def died(self) -> bool:
        return any(outcome.status in ("crash", "hang") for outcome in self.outcomes.values())

    @property
    def runs(self) -> bool:
        return len(self.returned) >= MIN_CANONICAL_INPUTS

    @property
    def complaint(self) -> str:
        """Say why the API does not run. A crash or a hang is preferred to an exception, as it says more."""
        failures = [outcome for outcome in self.outcomes.values() if outcome.status != "ok"]
        failed = min(failures, key=lambda outcome: outcome.status not in ("crash", "hang"), default=None)
        if failed is None:
            return self.refusal
        what = "raises" if failed.status == "error" else failed.status.replace("_", " ") + ":"
        return f"{what} {failed.gist}"


class Records:
    """The recordings of several jobs, by operation and then by API."""

    def __init__(self, archives: Iterable[Archive]) -> None:
        self._archives: dict[str, list[Archive]] = {}
        for archive in archives:
            for operation in archive:
                self._archives.setdefault(operation, []).append(archive)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._archives))

    def __getitem__(self, operation: str) -> dict[str, Recording]:
        documents = (archive[operation] for archive in self._archives.get(operation, ()))
        return {api: Recording.load(row) for document in documents for api, row in document.items()}


@contextmanager
def reading_records(paths: Iterable[Path]) -> Iterator[Records]:
    with ExitStack() as stack:
        yield Records(stack.enter_context(reading(path)) for path in paths)


def record(operation: Operation, api: Api, worker: Worker) -> Recording:
    try:
        binding = Binding(operation, api)
    except Unbindable as refusal:
        return Recording({}, str(refusal), isinstance(refusal, DifferentOperation))
    accepted = {index: case for index, case in enumerate(_canonical_cases(operation)) if binding.accepts(case)}
    outcomes = worker.run(list(map(binding.call, accepted.values())))
    refusal_text = "" if accepted else "it shares no canonical input with the operation"
    recording = Recording(dict(zip(accepted, outcomes, strict=True)), refusal_text)
    if not recording.runs or recording.died or is_generic(operation.name):
        return recording
    return recording._replace(defaults=defaults_of(binding, accepted[min(recording.returned)], worker))
