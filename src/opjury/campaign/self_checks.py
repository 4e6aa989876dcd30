"""Holds one library's callables to themselves, where the catalog has no reference: those that have no record, on their
seeds, and tested APIs with the parameters that no record varies. `generate/own_reference.py` has the method."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opjury.calls import Call
from opjury.checks.protocol import Candidate, Context
from opjury.checks.registry import candidate_of, case_checks
from opjury.config import Compiled, Gradients, StageSettings
from opjury.generate.arguments import size_of
from opjury.generate.crashes.seeds import Target
from opjury.generate.own_options import OptionFinder, unvaried
from opjury.generate.own_reference import NoSubject, Subject, subject_of
from opjury.matching.apis import Api, category_of, describe_api, qualified
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.runtime.client import Worker
from opjury.triage.publish import triage

# A subject has one shape. These give it its gradient, and one compile of its values.
_GRADIENTS, _COMPILED = Gradients(signatures=1), Compiled(signatures=3)
_MAX_SEEDS = 2  # of a public callable; a developer API gets one
# Nothing says that a seed is valid, or how accurate its API must be, so an exception or lost digits are no finding.
_VERDICTS = ("wrong", "crash")


@dataclass
class SelfCheck:
    """What is done with one callable. `subjects` have the names of the options that each sets. `refusals` say why a
    parameter kept its default, and `reason` why nothing was judged."""

    api: Api
    scope: str
    has_record: bool
    subjects: list[tuple[tuple[str, ...], Subject]] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)
    reason: str = ""
    judged: Counter[str] = field(default_factory=Counter)
    varied: set[str] = field(default_factory=set)
    candidates: list[Candidate] = field(default_factory=list)

    def add(self, call: Call, worker: Worker, options: tuple[str, ...] = ()) -> None:
        try:
            subject = subject_of(self.api, call, worker, options, self.scope == "public")
            self.subjects.append((options, subject))
            self.reason = subject.no_gradient or self.reason
            self.refusals |= dict.fromkeys(options, "it returns with another value, but no check applies to the call")
        except NoSubject as why:
            self.reason = str(why)
            self.refusals |= dict.fromkeys(options, self.reason)

    def line(self) -> dict[str, Any]:
        """Make its line of self_checked.jsonl."""
        return {
            "library": self.api.library,
            "api": self.api.name,
            "scope": self.scope,
            "has_record": self.has_record,
            "modes": dict(self.judged),
            "reason": "" if self.judged else self.reason,
            "varied": sorted(self.varied),
            "at_default": {name: why for name, why in self.refusals.items() if name not in self.varied},
        }


def of_target(target: Target, library: Discovery, worker: Worker) -> SelfCheck:
    """Prepare a callable that has no record, on its first seeds. Those of a few elements come last."""
    entry = {"names": target.names, "form": "function", "signatures": []}
    api = library.by_name.get(qualified(library.name, target.name)) or describe_api(library.name, entry)
    check = SelfCheck(api, target.scope, False, reason="its result is random or undefined")
    if target.scope != "public" and library.environment.settings.max_signatures:
        return replace(check, reason="it is a developer API, and each call of it is compiled")
    for seed in (
        sorted(target.seeds, key=lambda each: size_of(each) < 4) if category_of([target.name]) != "random" else ()
    ):
        if len(check.subjects) < (_MAX_SEEDS if target.scope == "public" else 1):
            check.add(seed, worker)
    return check


def of_tested(bindings: Sequence[Binding], worker: Worker) -> SelfCheck | None:
    """Prepare a tested API on the parameters that its records leave at their defaults. Return None if there is none."""
    if not (parameters := unvaried(bindings)):
        return None
    finder = OptionFinder(bindings[0], worker)
    check = SelfCheck(bindings[0].api, "public", True, reason="no other value was found for its parameters")
    calls = list(finder.calls(parameters))
    check.refusals = finder.refusals
    for options, call in calls:
        check.add(call, worker, options)
    return check


def _gets(name: str, check: SelfCheck, number: int, compiles: bool) -> bool:
    """Say whether a subject gets a check. A developer API is not meant to be called in other ways. Compiling costs
    most, so an option or a raw operator is compiled only if no gradient has judged it. In a library that `compiles`
    every call that holds for all, and forms are left out."""
    options, subject = check.subjects[number]
    if check.scope != "public" and name != "gradient":
        return False
    if name == "gradient":
        return not subject.no_gradient
    if name == "forms":
        return not compiles and not subject.overwrites
    if options:
        return not check.varied >= set(options)
    return number == 0 and (not check.judged["reverse"] or (bool(check.api.signatures) and not compiles))


@np.errstate(all="ignore")
def screen(context: Context, library: Discovery, checks: Sequence[SelfCheck]) -> None:
    """Take the subjects through the checks of the settings' modes."""
    settings, compiles = context.settings, bool(library.environment.settings.max_signatures)
    budgets = StageSettings(seed=settings.seed, limits=settings.limits, gradients=_GRADIENTS, compiled=_COMPILED)
    context = context._replace(settings=budgets)
    for name in ("gradient", "forms", "compiled"):
        kind = case_checks()[name]
        chosen = [
            (check, options, subject.binding)
            for check in checks
            for number, (options, subject) in enumerate(check.subjects)
            if kind.config_mode() in settings.modes and _gets(name, check, number, compiles)
        ]
        tallies = kind.screen(context, library, [[binding] for *_, binding in chosen]) if chosen else []
        for (check, options, binding), tally in zip(chosen, tallies, strict=True):
            check.judged += (judged := tally.judged[binding.api.name])
            check.varied.update(options if judged else ())
            check.reason = check.reason if name == "forms" else tally.reasons.get(binding.api.name, check.reason)
            flagged = (each for each in tally.candidates.values() if each.bucket.verdict in _VERDICTS)
            check.candidates += [candidate_of(name, context, binding, each.dump()) for each in flagged]


def conclude(checks: Sequence[SelfCheck]) -> Mapping[str, Any]:
    """Triage the candidates of callables that may share defects, and return a document that an archive can store."""
    triaged = triage(candidate for check in checks for candidate in check.candidates)
    public = {name for check in checks if check.scope == "public" for name in check.api.names}
    for finding, *_ in triaged.published:
        if public.isdisjoint(finding.apis):
            finding.scope = "developer"
    return triaged.dump() | {"lines": [check.line() for check in checks]}
