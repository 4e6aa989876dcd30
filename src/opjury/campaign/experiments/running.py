"""Searches operations with every arm (variant of the method) and random seed, and confirms each failure once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call
from opjury.campaign.experiments.design import ARMS, ORACLES, Arm, flagging
from opjury.campaign.runner import Runner
from opjury.catalog.operation import Operation
from opjury.checks.cases.buckets import Buckets
from opjury.checks.value.screening import Screen
from opjury.config import Search, Tolerance
from opjury.generate.search import Batch, BatchRunner, mutator_for, search_group, worth_searching
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.groups import Group
from opjury.oracles.failures import Bucket
from opjury.runtime.client import Pool
from opjury.runtime.environments import Environment
from opjury.store.findings import DEFECTS, Finding
from opjury.triage.publish import triage
from opjury.worker import lines

_LOG = logging.getLogger(__name__)
_LINES_RUN = Call(f"{lines.__name__}.{lines.lines_run.__name__}", (), {})


def traced(environment: Environment) -> Environment:
    """Return the environment changed so that its workers record which lines of the library they run."""
    variables = environment.settings.environment | {lines.VARIABLE: environment.module}
    settings = environment.settings.model_copy(update={"environment": variables})
    return environment.model_copy(update={"settings": settings})


class _Flagged(NamedTuple):
    """A class of flagged inputs. Its `kind`, which counts as a raw candidate, is an operation, dtype and trigger."""

    kind: tuple[str, str, str]
    oracles: tuple[str, ...]
    buckets: frozenset[Bucket]

    @property
    def operation(self) -> str:
        return self.kind[0]


class _Run:
    """The counts of one arm with one seed."""

    def __init__(self, arm: Arm, seed: int) -> None:
        self.arm, self.seed = arm, seed
        self.groups = self.inputs = 0
        self.flagged: Counter[_Flagged] = Counter()
        self.lines: dict[str, np.ndarray] = {}

    def note(self, screen: Screen, batch: Batch) -> None:
        for case, outcomes, examined in batch:
            if oracles := flagging(screen, case, outcomes, examined):
                trigger = examined.expectation.trigger if examined.expectation else ""
                kind = (screen.operation.name, case.structure.dtype, trigger)
                self.flagged[_Flagged(kind, oracles, frozenset(examined.buckets))] += 1

    def note_lines(self, pool: Pool, library: str) -> None:
        """Collect the lines that a library has run. Call it after each group, since a worker that dies loses them."""
        (outcome,) = pool[library].run([_LINES_RUN])
        found = outcome.values[0].array()
        self.lines[library] = np.union1d(self.lines.get(library, found), found)

    def _under(self, oracle: str, confirmed: Mapping[tuple[str, Bucket], str]) -> dict[str, Any]:
        """Count what one oracle flagged. `confirmed` has the id of the defect of each operation and bucket."""
        shown = {
            each: {confirmed[key] for bucket in each.buckets if (key := (each.operation, bucket)) in confirmed}
            for each in self.flagged
            if oracle in each.oracles
        }
        return {
            "flagged_inputs": sum(self.flagged[each] for each in shown),
            "flagged_groups": len({each.operation for each in shown}),
            "candidates": len({each.kind for each in shown}),
            "real_candidates": len({each.kind for each, found in shown.items() if found}),
            "findings": sorted(set().union(*shown.values())),
        }

    def dump(self, confirmed: Mapping[tuple[str, Bucket], str]) -> dict[str, Any]:
        return {
            "arm": self.arm.name,
            "seed": self.seed,
            "groups": self.groups,
            "inputs": self.inputs,
            "oracles": {oracle: self._under(oracle, confirmed) for oracle in ORACLES},
            "lines": {library: each.tobytes() for library, each in self.lines.items()},
        }


class Experiments:
    """Runs the experiments on some operations. `_static` has the APIs that match each by name, validated or not."""

    def __init__(self, runner: Runner, groups: Sequence[Group], operations: Sequence[Operation]) -> None:
        self._runner, self._libraries = runner, runner.libraries
        self._groups = {group.operation: group for group in groups}
        self._static: dict[Operation, list[Binding]] = defaultdict(list)
        apis = [api for library in self._libraries.values() for api in library.apis]
        for operation, found in candidates(apis, operations).items():
            for api in found:
                with suppress(Unbindable):
                    self._static[operation].append(Binding(operation, api))
        self._hanging: set[Operation] = set()
        self._suspected: dict[str, Buckets] = defaultdict(Buckets)

    def _bindings(self, operation: Operation, validated: bool) -> list[Binding]:
        """Return the APIs to search. As in the paper, a group needs two libraries, and outliers are left out."""
        members = self._groups[operation.name].members if operation.name in self._groups else []
        bindings = worth_searching([b for b in self._static[operation] if not validated or b.api.name in members])
        return bindings if len({each.api.library for each in bindings}) > 1 else []

    def _keep_suspicions(self, screen: Screen) -> None:
        """Keep the failures that blame an API. Skip wrongly matched APIs, which fail as they are another operation."""
        name = screen.operation.name
        matched = self._groups[name].apis if name in self._groups else []
        self._suspected[name].absorb(
            screen.candidates, lambda bucket: bucket.api in matched and bucket.verdict in DEFECTS
        )

    def _search(self, run: _Run, search: Search, pool: Pool, tracing: bool) -> None:
        for worker in pool.values() if tracing else ():
            worker.ask("retire_child")  # it holds the previous arm's lines
        for operation in self._static:
            if bindings := self._bindings(operation, run.arm.validated):
                _LOG.info("%s, seed %d: %s", run.arm.name, run.seed, operation.name)
                screen, mutator = Screen(bindings, Tolerance()), mutator_for(operation, run.seed, search)
                runner = BatchRunner(bindings, self._libraries, pool, mutator.favoured)
                runner.has_hung = operation in self._hanging
                run.groups += 1
                run.inputs += search_group(screen.examine_all, runner, mutator, search, partial(run.note, screen))
                self._keep_suspicions(screen)
                self._hanging |= {operation} if runner.has_hung else set()
                for library in {each.api.library for each in bindings} if tracing else ():
                    run.note_lines(pool, library)

    def _confirm(self) -> tuple[list[Finding], dict[tuple[str, Bucket], str]]:
        """Triage all that was suspected. Return the defects, and for each operation and bucket, its defect's id."""
        rows = [(operation, each.dump()) for operation, found in self._suspected.items() for each in found.values()]
        published = triage(self._runner.candidates("value", rows, {})).published
        defects = [each for each in published if each.finding.is_defect]
        ids = {key: each.finding.id for each in defects for key in each.notes["buckets"]}
        return [each.finding for each in defects], ids

    def run(self, tracing_pool: Pool) -> dict[str, Any]:
        pool, settings = self._runner.pool, self._runner.settings
        first_seed, base, size = settings.seed, settings.search, settings.evaluation
        runs = [_Run(arm, first_seed + offset) for offset in range(size.seeds) for arm in ARMS]
        for run in sorted(runs, key=lambda each: -each.seed):  # the traced ones last, when much is compiled already
            tracing = run.seed - first_seed < size.traced_seeds
            self._search(run, run.arm.search(base, size.cases), tracing_pool if tracing else pool, tracing)
        findings, confirmed = self._confirm()
        return {
            "runs": [run.dump(confirmed) for run in runs],
            "findings": {each.id: each.model_dump(include={"title", "verdict", "library"}) for each in findings},
        }
