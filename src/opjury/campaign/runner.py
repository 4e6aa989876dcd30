"""The `Runner`, which takes operations through the steps of a campaign.

A Snakemake job does one step for many operations, and stores what it returns. `Runner.test` does all the steps for one
operation in one process, for timed runs, `opjury check` and tests. The project's terms, such as group, sweep and
screen, are defined in docs/contributing.md.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from more_itertools import map_reduce

from opjury.catalog import named, select
from opjury.catalog.operation import Operation
from opjury.checks.cases.check import binding_of
from opjury.checks.protocol import Candidate, Context
from opjury.checks.registry import candidate_of, case_checks, library_checks
from opjury.checks.value.screening import Screen, screen_recorded
from opjury.config import Settings, StageSettings
from opjury.generate.fixed_cases import SweepPlan
from opjury.generate.search import BatchRunner, mutator_for, search_group, worth_searching
from opjury.generate.sweep import Swept, sweep
from opjury.matching.apis import Api
from opjury.matching.binding import Binding, without_mirrors
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery, api_named, discover, library_of
from opjury.matching.groups import Group, settle
from opjury.matching.recording import Recording, record
from opjury.matching.validation import Validation, validate
from opjury.oracles.failures import Bucket
from opjury.runtime.client import Pool
from opjury.runtime.environments import Environment
from opjury.store.triaged import Published, Triaged
from opjury.triage.publish import triage

# What screening found for one operation: its `candidates`, and what was tested. An archive can store it.
Screened = dict[str, Any]


class Tested(NamedTuple):
    """What `Runner.test` found for one operation. `screenings` are by the name of the file that a job would write."""

    recordings: dict[str, Recording]
    validation: Validation
    group: Group
    screenings: dict[str, Screened]
    triaged: Triaged

    @property
    def published(self) -> list[Published]:
        return self.triaged.published


def without_extent(row: list[Any]) -> list[Any]:
    """Clear the counts of a row of the search, since a finding's extent is measured on the fixed cases alone."""
    bucket, case, as_seen, count, _elements, _worst_error = row
    return [bucket, case, as_seen, count, 0, 0]


class Runner:
    """Runs the steps of a campaign on some libraries. Their workers start at their first use."""

    def __init__(self, libraries: Mapping[str, Discovery], pool: Pool, settings: Settings | StageSettings) -> None:
        self.libraries, self.pool, self.settings = libraries, pool, settings
        self.context = Context(libraries, pool, settings)

    @classmethod
    @contextmanager
    def start(cls, environments: Iterable[Environment], settings: Settings | StageSettings) -> Iterator["Runner"]:
        """Discover the libraries of these environments, and end their workers afterwards."""
        with Pool(environments, settings.limits) as pool:
            workers = [pool[name] for name in pool.environments]  # so that all import at once
            yield cls({each.environment.name: discover(each) for each in workers}, pool, settings)

    @property
    def on_cpu(self) -> "Runner":
        """The same libraries, kept off the GPU."""
        return Runner(self.libraries, self.pool.without_gpu, self.settings)

    def bindings(self, operation: Operation, apis: Iterable[str]) -> list[Binding]:
        return [Binding(operation, api_named(self.libraries, name)) for name in apis]

    def record(self, operation: Operation, apis: Iterable[Api]) -> dict[str, Recording]:
        """Run APIs that may implement an operation on its canonical inputs."""
        return {api.name: record(operation, api, self.pool[api.library]) for api in apis}

    def validate(self, operation: Operation, recordings: Mapping[str, Recording]) -> Validation:
        """Decide from their recorded outcomes which APIs really implement the operation."""
        apis = {name: api_named(self.libraries, name) for name in recordings}
        return validate(operation, apis, recordings, self.settings.tolerance)

    def sweep_plan(self, operation: Operation) -> SweepPlan:
        return SweepPlan(operation, self.settings.seed, self.settings.sweeps)

    def sweep(self, plan: SweepPlan, apis: Iterable[str]) -> dict[str, Swept]:
        """Run APIs on an operation's fixed cases."""
        by_library = map_reduce(self.bindings(plan.operation, apis), lambda each: each.api.library)
        swept = (sweep(plan, own, self.pool[name], self.libraries[name].layouts) for name, own in by_library.items())
        return {api: each for by_api in swept for api, each in by_api.items()}

    def compare(self, plan: SweepPlan, swept: Mapping[str, Swept]) -> Screen:
        """Judge what a group's APIs gave on the fixed cases."""
        screen = Screen(self.bindings(plan.operation, swept), self.settings.tolerance)
        screen_recorded(screen, plan, {name: each.outcomes for name, each in swept.items()})
        return screen

    def search(self, screen: Screen, gaps: Mapping[str, Sequence[str]]) -> None:
        """Search for further failures of a screen's APIs. `gaps` are the dtypes that each is known to refuse."""
        settings, bindings = self.settings, list(screen.bindings.values())
        mutator = mutator_for(screen.operation, settings.seed, settings.search)
        searched = worth_searching(bindings) if settings.sweeps.signatures else bindings
        batches = BatchRunner(searched, self.libraries, self.pool, mutator.favoured)
        for binding in searched:
            batches.avoid(binding, gaps.get(binding.api.name, ()))
        search_group(screen.examine_all, batches, mutator, settings.search)

    @np.errstate(all="ignore")
    def screen(self, check: str, library: str, members: Mapping[Operation, Sequence[str]]) -> dict[str, Screened]:
        """Screen one library's APIs for several operations with a check that needs no other, such as of gradients."""
        groups, kind = [], case_checks()[check]
        for operation, apis in members.items():
            bindings = self.bindings(operation, apis)
            own = bindings if kind.takes_mirrors else without_mirrors(bindings)
            groups.append(sorted(own, key=lambda each: (each.api.is_derived, each.name.count("."))))
        groups, discovery = [each for each in groups if each], self.libraries[library]
        tallies = kind.screen(self.context, discovery, groups) if groups else []
        return {
            own[0].operation.name: each.dump(own, discovery.dialect) for own, each in zip(groups, tallies, strict=True)
        }

    def candidates(
        self, check: str, rows: Iterable[tuple[str, Any]], tested: Mapping[str, Sequence[str]]
    ) -> list[Candidate]:
        """Make candidates from the rows that screening gave, each with its operation. A row starts with a `Bucket`."""
        context = self.context._replace(tested=tested)
        return [
            candidate_of(check, context, binding_of(context, named(operation), Bucket(*row[0]).api), row)
            for operation, row in rows
        ]

    def _group(self, validation: Validation) -> Group:
        """Settle an operation's group. A suspect is left out if it implements another operation, so those are tried."""
        suspects = [api_named(self.libraries, name) for name in validation.suspects]
        rivals = [
            self.validate(operation, self.on_cpu.record(operation, found))
            for operation, found in candidates(suspects, select([]) if suspects else []).items()
            if found and operation.name != validation.operation
        ]
        groups = (
            each for each in settle([validation, *rivals], self.libraries) if each.operation == validation.operation
        )
        return next(groups, Group(operation=validation.operation, members=[]))

    def _screen_values(self, operation: Operation, apis: Sequence[str]) -> dict[str, Screened]:
        swept = self.sweep(plan := self.sweep_plan(operation), apis)
        compared = self.compare(plan, swept).dump(self.libraries)
        screen = Screen(self.bindings(operation, apis), self.settings.tolerance)
        self.search(screen, {name: each.gaps for name, each in swept.items()})
        return {"compare": compared, "search": screen.dump(self.libraries, compared["fingerprints"])}

    def test(self, operation: Operation, apis: Iterable[Api]) -> Tested:
        """Validate APIs for an operation, screen them in each of the settings' modes, and triage what fails."""
        recordings = self.on_cpu.record(operation, apis)
        validation = self.validate(operation, recordings)
        group, screenings, rows = self._group(validation), {}, defaultdict(list)
        if group.apis and "value" in self.settings.modes:
            screenings = self._screen_values(operation, group.apis)
            searched = map(without_extent, screenings["search"]["candidates"])
            rows["value"] = [*screenings["compare"]["candidates"], *searched]
        members = map_reduce(group.members if operation.reference else [], library_of)
        for check, (library, own) in product(library_checks(self.settings.modes), members.items()):
            for screened in self.screen(check, library, {operation: own}).values():
                screenings[f"screen-{check}-{library}"] = screened
                rows[check] += screened["candidates"]
        tested = {operation.name: group.apis}
        found = (self.candidates(check, ((operation.name, row) for row in rows[check]), tested) for check in rows)
        return Tested(recordings, validation, group, screenings, Triaged.join(map(triage, found)))
