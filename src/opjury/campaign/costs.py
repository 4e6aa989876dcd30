"""Estimates how long each stage of a campaign takes, by scaling the measured times of `preset=full`.

Estimates decide how work is split and how much time a cluster's job asks for. They never change a finding.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from opjury.catalog import select
from opjury.catalog.stateful import members_of, select_stateful
from opjury.catalog.stateful.laws import Sampler
from opjury.checks.program.screening import BLOCK
from opjury.checks.registry import ACROSS_LIBRARIES, case_checks
from opjury.config import Settings
from opjury.config.loading import script_files
from opjury.generate.crashes.fuzzing import minimum_for
from opjury.store.findings import read_findings


class StageKey(NamedTuple):
    """A stage's work for one library, or for all of them."""

    stage: str
    library: str = ""


class Work(NamedTuple):
    """The CPU `seconds` of one `StageKey`, which at most `pieces` jobs can share. Each job first starts `workers`
    libraries. `parts` is the number of jobs if the user has set it. With `is_timed`, each core has one job, which takes
    all the `seconds`."""

    seconds: float
    pieces: int = 1
    workers: int = 1
    parts: int | None = None
    is_timed: bool = False


class _Costs(NamedTuple):
    """One library's CPU seconds on an AMD EPYC, for the whole catalog. docs/figures.md describes the run."""

    record: float
    sweep: float  # at `_FULL_SIGNATURES`
    value_triage: float
    forms: float
    gradient: float  # for each signature
    gradient_triage: float
    compiled: float  # for each signature
    compiled_triage: float
    self_check: float
    harvest: float
    confirm: float
    per_1000_mutants: float
    callables: int


# fmt: off
_COSTS = {
    "torch":      _Costs( 11,   70,  40,  40,  18,  25, 210, 200,  70,  75,  45, 0.4, 3700),
    "tensorflow": _Costs(  9,  105,  70,  40,  31,  55,  36,  45, 100, 165, 105, 1.0, 3100),
    "keras":      _Costs( 13,  195,  90,  25,  37,  20,  20,  12,  60,  45,  12, 2.6,  950),
    "jax":        _Costs(135,  810, 295, 145, 145,  80,  34,   1,  95, 115,   3,  25,  820),
    "paddle":     _Costs(  7,   90, 150,  25,  13,  50,   7,   1,  16,  30,  50, 0.9, 1570),
    "mindspore":  _Costs( 24,  380, 365,  65,  43,  90,   9,   1,  65, 110,  25, 1.5, 2140),
    "chainer":    _Costs(  3,   22,   9,   5,   5,   6,   1,   0,   5,   7,   1, 0.7,  260),
}
# fmt: on
# CPU seconds for each program: to screen it, and to triage what fails.
_PROGRAMS = {
    "torch": (2.7, 1.2),
    "tensorflow": (0.38, 0.03),
    "keras": (0.5, 0.03),
    "jax": (1.2, 0.07),
    "paddle": (0.13, 0.25),
    "mindspore": (0.6, 0.02),
    "chainer": (0, 0),
}
# CPU seconds for each input that the `stateful` target's budget allows, triage included.
_STATEFUL = {
    "torch": 0.013,
    "tensorflow": 0.02,
    "keras": 0.024,
    "jax": 0.045,
    "paddle": 0.01,
    "mindspore": 0.028,
    "chainer": 0.007,
}
_KINDS_OF_FAILURE = 3  # into which a library's failing programs usually fall, each for one job
_FULL_SIGNATURES, _FULL_VALUES = 18, 8192  # the settings of `sweeps` that the costs were measured with
# CPU seconds of the stages that take all seven libraries together, for the whole catalog.
_VALIDATION, _COMPARISON, _DISAGREEMENTS, _ANSWERS = 10, 230, 110, 155
_SEARCH_PER_CASE = 210 / 16
_EXPERIMENT_PER_INPUT = 984 / (26 * 256 * 3)  # over all the settings
_SCRIPT = 4  # seconds to run a finding's script, most of them to import the library
_FINDINGS = 1700  # expected of all seven libraries and the whole catalog
_DEVICES_PER_CALLABLE = 0.2  # a guess, since it has never run on a GPU
# CPU seconds of the stages that are too short to split.
_SHORT = {"discover": 5, "replay": 5, "lines": 20}
_GATHERING, _FORMS_TRIAGE = 30, 5


def _costs(library: str, settings: Settings) -> _Costs:
    """Return a library's costs. One never measured counts as JAX if it compiles each call, and else as TensorFlow."""
    declared = settings.libraries[library]
    return _COSTS.get(declared.like or library) or _COSTS["jax" if declared.max_signatures else "tensorflow"]


def _differential(library: str, settings: Settings, operations: int, share: float) -> Iterator[tuple[str, Work]]:
    costs, sweeps = _costs(library, settings), settings.sweeps
    most = settings.libraries[library].max_signatures or math.inf
    depth = min(sweeps.signatures, most) / min(_FULL_SIGNATURES, most) * max(1, sweeps.values / _FULL_VALUES)
    yield "record", Work(share * costs.record, operations)
    yield "sweep", Work(share * costs.sweep * depth, operations, parts=sweeps.parts)
    yield "triage-value", Work(share * costs.value_triage, operations)
    yield "screen-forms", Work(share * costs.forms, operations)
    yield "triage-forms", Work(share * _FORMS_TRIAGE, operations)
    for name in case_checks().keys() - {*ACROSS_LIBRARIES, "forms", "gradient", "compiled"}:  # never measured
        yield f"screen-{name}", Work(share * costs.sweep * depth, operations)
        yield f"triage-{name}", Work(share * costs.value_triage, operations)
    for mode in ("gradient", "compiled"):
        budget = settings.budget_of(library, mode)
        yield f"screen-{mode}", Work(share * getattr(costs, mode) * budget.signatures, operations, parts=budget.parts)
        yield f"triage-{mode}", Work(share * getattr(costs, f"{mode}_triage"), operations)


def _crashes(library: str, settings: Settings, share: float) -> Iterator[tuple[str, Work]]:
    costs, crashes = _costs(library, settings), settings.crashes_of(library)
    callables = math.ceil(share * costs.callables)
    if crashes.apis:  # a pattern is taken to match a namespace of the usual size
        callables = min(callables, sum(100 if "*" in pattern else 1 for pattern in crashes.apis))
    share = callables / costs.callables
    mutants = callables * crashes.cases_per_api if crashes.cases_per_api else crashes.cases
    mutants = max(mutants, callables * minimum_for(bool(settings.libraries[library].max_signatures)))
    # A user's file is taken to need a tenth of its time limit.
    scripts = sum(len(script_files(path)) for path in crashes.scripts[library]) * crashes.script_seconds / 10
    yield "harvest", Work(share * costs.harvest + scripts)
    yield "mutants", Work(mutants / 1000 * costs.per_1000_mutants, callables, parts=crashes.parts)
    yield "crashes", Work(share * costs.confirm, callables)
    yield "devices", Work(callables * _DEVICES_PER_CALLABLE, callables, workers=2)


def _programs(library: str, settings: Settings) -> Iterator[tuple[str, Work]]:
    budget, costs = settings.programs_of(library), _PROGRAMS.get(settings.libraries[library].like or library)
    screening, triage = costs or _PROGRAMS["tensorflow"]
    yield "programs", Work(budget.cases * screening, math.ceil(budget.cases / BLOCK), parts=budget.parts)
    yield "shrunk-programs", Work(budget.cases * triage, _KINDS_OF_FAILURE)


def _stateful(library: str, settings: Settings) -> Work:
    module, budget = settings.module_of(library), settings.stateful
    counts = {record: len(members_of(record, module)) for record in select_stateful(settings.only_operations)}
    inputs = sum(
        count * (budget.samplings if isinstance(each, Sampler) else budget.sequences) for each, count in counts.items()
    )
    pieces = sum(map(bool, counts.values()))
    return Work(inputs * _STATEFUL.get(module, _STATEFUL["keras"]), max(pieces, 1), parts=budget.parts)


def _together(settings: Settings, operations: int, share: float) -> Iterator[tuple[StageKey, Work]]:
    """Estimate the stages that take all libraries together. `share` is the chosen fraction of the catalog."""
    libraries, search, evaluation = len(settings.selected), settings.search, settings.evaluation
    share *= libraries / len(_COSTS)
    searching = operations * search.seconds if search.seconds else share * _SEARCH_PER_CASE * search.cases
    comparing = share * _COMPARISON * settings.sweeps.signatures / _FULL_SIGNATURES
    experiments = operations * evaluation.cases * evaluation.seeds * _EXPERIMENT_PER_INPUT * libraries / len(_COSTS)
    yield StageKey("validation"), Work(share * _VALIDATION, operations, workers=0)
    yield StageKey("shards"), Work(comparing + searching, operations, libraries, search.parts)
    yield StageKey("triage-agreement"), Work(share * _DISAGREEMENTS, operations, libraries)
    yield StageKey("answers"), Work(share * _ANSWERS, operations, libraries)
    yield StageKey("experiments"), Work(experiments, operations, 2 * libraries, evaluation.parts)
    yield StageKey("verification"), of_scripts(math.ceil(share * _FINDINGS))
    yield StageKey("spend"), Work(60 * (settings.minutes or 0), workers=libraries, is_timed=True)
    yield StageKey("gather"), Work(share * _GATHERING, workers=0)


def of_scripts(count: int) -> Work:
    """Estimate the work of running `count` scripts, each in a new interpreter."""
    return Work(count * _SCRIPT, max(count, 1), workers=0)


def _earlier_scripts(settings: Settings) -> Counter[str | None]:
    listing = settings.earlier and settings.earlier / "findings.jsonl"
    findings = read_findings(listing) if listing and listing.is_file() else []
    return Counter(each.library for each in findings if each.repro)


def estimate(settings: Settings) -> dict[StageKey, Work]:
    """Estimate the work of every stage of every target."""
    operations = len(select(settings.only_operations))
    share, earlier = operations / len(select([])), _earlier_scripts(settings)
    work = dict(_together(settings, operations, share))
    for library in settings.selected:
        stages = [
            *((stage, Work(seconds)) for stage, seconds in _SHORT.items()),
            *_differential(library, settings, operations, share),
            *_crashes(library, settings, share),
            *_programs(library, settings),
            ("stateful", _stateful(library, settings)),
            ("self-check", Work(share * _costs(library, settings).self_check, operations)),
            ("recheck", of_scripts(earlier[library])),
        ]
        work |= {StageKey(stage, library): each for stage, each in stages}
    return work
