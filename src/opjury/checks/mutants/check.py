"""The base of the checks whose input is a mutant: a valid call with arguments changed by `generate/crashes/rules.py`.
`checks/protocol.py` says when each method is called. A kernel is the routine that several callables lead to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from opjury.calls import Call, Program
from opjury.calls.printing import print_program
from opjury.checks.mutants.shrinking import MutantShrinking
from opjury.checks.protocol import Check, Context, Defect, Observation, Shrinking
from opjury.checks.traits import EXTREME, NON_FINITE, SEVERAL_CONDITIONS, holding
from opjury.generate.arguments import apis_of, value_at
from opjury.generate.crashes.counterparts import operation_of
from opjury.generate.crashes.seeds import CrashingCall, Target
from opjury.matching.discovery import Discovery, with_imported_submodules

_LONG_LIST = 16  # items; no real call has more axes or operands


class Callables:
    """A library's callables that have seeds (valid calls): by name, and by their kernel, the best known first."""

    def __init__(self, library: str, targets: Sequence[Target]) -> None:
        self.library, self.by_name = library, {target.name: target for target in targets}
        self.by_kernel: dict[str, list[Target]] = defaultdict(list)
        for target in sorted(targets, key=lambda each: each.indirectness):
            self.by_kernel[target.kernel].append(target)


def with_imports(context: Context, library: str, calls: Iterable[Call]) -> Context:
    """Have the worker import what the calls need, and note the submodules that scripts must therefore import."""
    worker = context.pool[library]
    worker.ask("preload", sorted({api for call in calls for api in apis_of(call)}))
    return context._replace(libraries={library: with_imported_submodules(context.libraries[library], worker)})


@dataclass(frozen=True)
class MutantCheck(Check[Observation]):
    """A check of one callable. `mutant` is the call that it is about, before any shrinking."""

    callables: Callables
    mutant: CrashingCall

    @property
    def target(self) -> Target:
        return self.callables.by_name[self.mutant.call.api]

    @property
    def library(self) -> Discovery:
        return self.context.libraries[self.callables.library]

    @property
    def names(self) -> Sequence[str]:
        return self.target.names

    @property
    def operation(self) -> str:
        return operation_of(self.target.name)

    def lower(self, input: CrashingCall) -> Program:
        return Program.of(input.call)

    def shrinking(self, start: Observation) -> Shrinking[Observation]:
        return MutantShrinking(start, target=self.target)

    def extra_imports(self) -> list[str]:
        """Import an internal module by name, since a library may hide it from attribute access."""
        settings, module = self.library.environment.settings, self.target.name.rpartition(".")[0]
        is_internal = any(f"{module}.".startswith(f"{each}.") for each in settings.developer_modules)
        package, _, name = module.rpartition(".")
        return [f"from {package} import {name}"] if is_internal and module not in settings.namespaces else []

    def print_call(self, seen: Observation) -> tuple[list[str], str]:
        """Print the statements that prepare the call, and the call, under the name that its script imports."""
        call = seen.input.call
        if self.extra_imports():
            call = call._replace(api=".".join(call.api.split(".")[-2:]))
        return print_program(call, self.library.dialect)

    @property
    def is_public(self) -> bool:
        return self.target.scope == "public" and super().is_public

    @property
    def standing(self) -> tuple[bool, ...]:
        is_left_out, _, *rest = super().standing
        return is_left_out, not self.is_public, *rest

    def parameters_at_issue(self, seen: Observation) -> Sequence[str]:
        return [self.target.parameter_at(path) for path, _ in seen.input.changed]

    def traits(self, seen: Observation) -> set[str]:
        changed = (value_at(seen.input.call, path) for path, _ in seen.input.changed)
        is_long = any(type(each) in (list, tuple) and len(each) > _LONG_LIST for each in changed)
        holds = {EXTREME: is_long or "large" in seen.input.triggers, SEVERAL_CONDITIONS: len(seen.input.changed) > 1}
        # Its dtypes and lengths are those of a seed, and are not what it needs.
        return (super().traits(seen) & {EXTREME, NON_FINITE}) | holding(holds)

    def fields(self, seen: Observation, defect: Defect[Observation]) -> dict[str, Any]:
        return {"rule": seen.input.rules[0]}
