"""The baseline: which calls worked in an accepted build, and how bad its defects were."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from opjury.errors import OpjuryError
from opjury.store.archive import write_text
from opjury.store.coverage import Covered, Definitions, Tried
from opjury.store.findings import Extent, Finding, Unconfirmed, Verdict
from opjury.store.folder import Results
from opjury.store.reached import EVERYTHING, Reached

MAX_FILE_BYTES = 64 << 20
# A finding's mode as the config's `modes` names it, and then the config section that holds that mode's budget.
_CONFIG_MODES = {"reverse": "gradient", "forward": "gradient", "second": "gradient"}
_BUDGETS = {"gradient": "gradients", "compiled": "compiled"}


class Severity(BaseModel):
    """How bad a defect was. Two with the same `inputs` were measured on the same fixed cases."""

    id: str
    verdict: Verdict
    scope: str
    apis: list[str]
    dtypes: list[str]
    inputs: str
    extent: dict[str, Extent]


class Unsteady(BaseModel, frozen=True):
    """An operation and kind of input on which a build failed now and then, so that a finding is a matter of luck."""

    library: str
    operation: str
    trigger: str

    @classmethod
    def of(cls, failure: Finding | Unconfirmed) -> "Unsteady":
        return cls(library=failure.library or "", operation=failure.operation, trigger=failure.trigger)


class Scope(BaseModel):
    """The units of one target that an accepted run has tested, and the programs or callables that were `failing`."""

    target: str
    library: str
    units: list[str]
    failing: list[str] = []

    def has(self, unit: Reached) -> bool:
        return unit.name in self.units or EVERYTHING in self.units


class _Header(BaseModel):
    format: Literal[1]


_LINE: TypeAdapter[BaseModel] = TypeAdapter(Covered | Severity | Unsteady | Scope | Definitions | _Header)


class Run:
    """A run's results, as they are compared with a baseline."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self._settings = results.summary["targets"].get("differential", {})

    @property
    def has_coverage(self) -> bool:
        """Whether the run recorded what worked. The `crashes` target and earlier releases of opjury do not."""
        return "covered_operations" in self.results.summary

    @property
    def left_out(self) -> dict[str, str]:
        """A sentence for each library that has no build for the run's machine."""
        return dict(self.results.summary.get("left_out", {}))

    @cached_property
    def tried(self) -> list[Tried]:
        return [Tried(**line) for line in self.results.lines("coverage")]

    @cached_property
    def reached(self) -> list[Reached]:
        return [Reached(**line) for line in self.results.lines("reached")]

    @cached_property
    def tested(self) -> set[tuple[str, str]]:
        """Each library and operation that had an API in this run."""
        return {(line.library, line.operation) for line in self.tried}

    def asked_for_mode(self, mode: str) -> bool:
        return _CONFIG_MODES.get(mode, mode) in self._settings["modes"]

    def asked_for(self, line: Covered) -> bool:
        """Whether this run's settings would have had the API tested."""
        summary = self.results.summary
        if not self.has_coverage or not {line.library, *line.partners} <= set(summary["covered_libraries"]):
            return False
        operations = summary["covered_operations"] or [line.operation]
        return line.operation in operations and summary["libraries"][line.library]["device"] == line.device

    def require_libraries_of(self, baseline: "Baseline") -> None:
        """Raise if the run left out a library of the baseline, though it was asked for every library."""
        for name, sentence in self.left_out.items():
            if any(line.library == name for line in baseline.apis.values()):
                remedy = "To go on without it, name the others in `only_libraries`."
                raise OpjuryError(f"{sentence} The baseline has it. {remedy}")

    def severity(self, finding: Finding) -> Severity:
        mode = finding.circumstance if finding.kind == "compiled" else finding.mode or ""
        budget = _BUDGETS.get(_CONFIG_MODES.get(mode, mode), "sweeps")
        deciding = [self._settings.get(key) for key in ("seed", "tolerance", budget)]
        deciding += [self.results.summary["libraries"][finding.library]["device"], self.has_coverage]
        inputs = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:8]
        return Severity(inputs=inputs, **finding.model_dump(include=set(Severity.model_fields)))


def place_of(line: Covered) -> tuple[str, ...]:
    """Return the key of an API's line in the baseline."""
    return line.library, line.device, line.operation, line.api


@dataclass
class Baseline:
    apis: dict[tuple[str, ...], Covered] = field(default_factory=dict)
    severities: dict[str, Severity] = field(default_factory=dict)
    unsteady: set[Unsteady] = field(default_factory=set)
    scopes: dict[tuple[str, str], Scope] = field(default_factory=dict)  # by target and library
    definitions: dict[str, Definitions] = field(default_factory=dict)  # by library

    @classmethod
    def of(cls, run: Run) -> "Baseline":
        baseline = cls()
        baseline.take_coverage(run)
        baseline.take_severities(run, run.results.defects)
        return baseline

    def take_coverage(self, run: Run, kept: Collection[tuple[str, ...]] = ()) -> None:
        """Replace the lines of the APIs that the run was asked to test, except those whose `place_of` is in `kept`. A
        narrower run thus removes nothing else."""
        before = self.apis
        self.apis = {place: line for place, line in before.items() if place in kept or not run.asked_for(line)}
        for tried in run.tried:
            if (place := place_of(tried)) in kept:
                continue
            line = Covered(**tried.model_dump(include=set(Covered.model_fields)))
            line.modes = {mode: worked for mode, worked in line.modes.items() if worked.calls}
            if earlier := before.get(place):
                line.modes |= {mode: each for mode, each in earlier.modes.items() if not run.asked_for_mode(mode)}
            if line.modes:
                self.apis[place] = line

    def take_severities(self, run: Run, findings: Iterable[Finding]) -> None:
        for finding in findings:
            severity = run.severity(finding)
            earlier = self.severities.get(finding.id)
            if earlier and earlier.inputs == severity.inputs:  # a defect may span operations that this run left out
                others = {
                    name: each for name, each in earlier.extent.items() if (finding.library, name) not in run.tested
                }
                severity.extent = others | severity.extent
            self.severities[finding.id] = severity

    def take_unsteady(self, run: Run) -> None:
        failures: list[Finding | Unconfirmed] = [*run.results.unconfirmed, *(f for f in run.results.defects if f.flaky)]
        others = {each for each in self.unsteady if (each.library, each.operation) not in run.tested}
        self.unsteady = others | set(map(Unsteady.of, failures))

    def take_build(self, run: Run) -> None:
        """Record the build's Python definitions, and add the units that the run has tested. Timed runs go by these."""
        self.definitions |= {each["library"]: Definitions(**each) for each in run.results.lines("definitions")}
        for line in (each for each in run.reached if each.is_tested):
            scope = self.scopes.get((line.target, line.library))
            if scope is None or line.name == EVERYTHING:
                scope = self.scopes[line.target, line.library] = Scope(
                    target=line.target, library=line.library, units=[]
                )
            scope.units = scope.units if scope.has(line) else sorted([*scope.units, line.name])
            scope.failing = sorted({*scope.failing, *line.failing})

    def write(self, path: Path) -> None:
        """Write a line for each API and each defect, in a fixed order, so that a change can be reviewed."""
        lines: list[BaseModel] = [each for by_key in (self.severities, self.apis) for _, each in sorted(by_key.items())]
        lines += sorted(self.unsteady, key=str)
        lines += [self.scopes[key] for key in sorted(self.scopes)]
        lines += [self.definitions[key] for key in sorted(self.definitions)]
        texts = [_Header(format=1).model_dump_json(), *(each.model_dump_json(exclude_defaults=True) for each in lines)]
        write_text(path.resolve(), "".join(f"{text}\n" for text in texts))

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        if path.stat().st_size > MAX_FILE_BYTES:
            raise OpjuryError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        remedy = "Restore it, or delete it and run `opjury accept` on the results of a good build."
        lines = []
        for number, text in enumerate(path.read_bytes().decode("utf-8-sig", "replace").split("\n"), 1):
            try:
                if text.strip():
                    lines.append(_LINE.validate_json(text))
            except ValidationError as error:
                raise OpjuryError(
                    f"{path}, line {number}: this is no line of a baseline of format 1. {remedy}"
                ) from error
        if not any(isinstance(each, _Header) for each in lines):
            raise OpjuryError(f"{path} has no line that gives its format. {remedy}")
        return cls(
            {place_of(each): each for each in lines if isinstance(each, Covered)},
            {each.id: each for each in lines if isinstance(each, Severity)},
            {each for each in lines if isinstance(each, Unsteady)},
            {(each.target, each.library): each for each in lines if isinstance(each, Scope)},
            {each.library: each for each in lines if isinstance(each, Definitions)},
        )
