"""Says of every API that a run came across which checks it had, and why it had no others.

The index is made from the public result files alone. A name that it lacks is explained by its library's `Reach`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opjury.matching.apis import unqualified
from opjury.report.reasons import counted, kind_of, listed, sentence, why_not_compared
from opjury.store.findings import Finding
from opjury.store.folder import Results

# Each check with its heading. The first four are also the names of the config's `modes`.
CHECKS = {
    "value": "Values",
    "gradient": "Gradients",
    "compiled": "Compiled",
    "forms": "Calling forms",
    "self": "Self-check",
    "crash": "Crash fuzzing",
    "program": "Programs",
    "state": "State or sampling",
}
_MODES = ("value", "gradient", "compiled", "forms")
_DERIVATIVES = {"reverse": "reverse mode", "forward": "forward mode", "second": "second order"}
_HELD_TO = {"its rule": "its formula", "its law": "its distribution"}


class CheckResult(NamedTuple):
    """What one check did with one API. `gap` is a short reason, shared by many APIs, if it left something out."""

    tested: bool
    text: str
    gap: str = ""


class Reach(NamedTuple):
    """Where one check looks for a library's APIs, and why it has nothing on a name `inside` or `outside` of that.

    `modules` count without their submodules, unless they end in `.*`, and `packages` count with them. A check that was
    not run has neither.
    """

    inside: str
    outside: str
    modules: Sequence[str] = ()
    packages: Sequence[str] = ()

    def why_not(self, names: Iterable[str]) -> str:
        return self.inside if any(map(self._covers, names)) else self.outside

    def _covers(self, name: str) -> bool:
        module = name.rpartition(".")[0]
        is_listed = module in self.modules or f"{module.rpartition('.')[0]}.*" in self.modules
        return is_listed or any(name.startswith(f"{package}.") for package in self.packages)


@dataclass(eq=False)
class IndexedApi:
    """One callable under all its names. The first is the one that the run calls it by."""

    library: str
    names: list[str]
    scope: str = "public"
    operations: list[str] = field(default_factory=list)
    checks: dict[str, CheckResult] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    unconfirmed: int = 0

    def note(self, check: str, result: CheckResult) -> None:
        """Add a result. An API that implements several operations has one for each."""
        earlier = self.checks.setdefault(check, result)
        if result.text not in earlier.text:
            text = f"{earlier.text} {result.text}"
            self.checks[check] = CheckResult(earlier.tested or result.tested, text, earlier.gap or result.gap)


def _check_of_mode(mode: str) -> str:
    return "gradient" if mode in _DERIVATIVES else "compiled" if mode == "compiled" else "forms"


def _inputs_by_mode(modes: Mapping[str, int]) -> str:
    counts = ", ".join(f"{_DERIVATIVES.get(mode, mode)} {count:,}" for mode, count in modes.items())
    return f"{counted(sum(modes.values()), 'input')}: {counts}."


def _everywhere(reason: str) -> Reach:
    return Reach(reason, reason)


def _reaches(summary: Mapping[str, Any], library: str) -> dict[str, Reach]:
    """Work out each check's `Reach` from the targets that were run, their settings and the modules they searched."""
    entry, targets = summary["libraries"][library], summary["targets"]

    def reach(target: str, has_run: bool, modules: str, inside: str, packages: Sequence[str] = ()) -> Reach:
        if target not in targets:
            is_planned = target in summary.get("reach", {}).get("units", ())
            return _everywhere(f"The `{target}` target was not {'reached in the time' if is_planned else 'run'}.")
        if not has_run:
            return _everywhere(f"The `{target}` target was not run on this library.")
        if modules not in entry:  # an earlier release did not record them
            return _everywhere("This check did not come across it.")
        return Reach(inside, "Its module was not searched for this check.", entry[modules], packages)

    def missing(target: str, reason: str) -> str:
        settings = targets.get(target, {})
        is_limited = settings.get("only_operations") or settings.get("crashes", {}).get("apis")
        if "reach" in summary:
            return "This timed run did not reach it, or this check has nothing for it."
        return "Its module was searched, but this run limited the check to other operations." if is_limited else reason

    absent = "Its module was searched, and no callable is listed under this name."
    is_compared, internal = "discovered_apis" in entry, entry.get("developer_modules", ())
    compared = reach("differential", is_compared, "compared_modules", absent)
    reaches = dict.fromkeys(_MODES, compared)
    no_seed = missing("differential", "No valid call of it was found to start from.")
    reaches["self"] = reach("differential", is_compared, "seeded_modules", no_seed, internal)
    if is_compared and (settings := targets.get("differential")):
        left_out = _everywhere("This check was turned off in this run.")
        reaches |= {mode: left_out for mode in _MODES[1:] if mode not in settings["modes"]}
        if not settings.get("self_checks") or "reach" in summary:
            reaches["self"] = left_out
    is_fuzzed = "seeded_callables" in entry
    reaches["crash"] = reach("crashes", is_fuzzed, "seeded_modules", missing("crashes", absent), internal)

    programs = summary.get("programs", {}).get("libraries", {}).get(library)
    if programs is None:
        reaches["program"] = reach("programs", False, "", "")
    else:
        reaches["program"] = _everywhere(sentence(programs.get("untested", "no program is known to have used it")))

    has_state = library in summary.get("stateful", {}).get("libraries", {})
    others = missing("stateful", "It is not among the optimizers, schedules, metrics, layers and samplers listed.")
    reaches["state"] = reach("stateful", has_state, "stateful_modules", others)
    return reaches


class ApiIndex:
    """`apis` has each API with a result for every one of `CHECKS`. `reaches` is by library, and then by check."""

    def __init__(self, results: Results) -> None:
        self.apis: list[IndexedApi] = []
        self.reaches = {library: _reaches(results.summary, library) for library in results.versions}
        self._by_name: dict[tuple[str, str], IndexedApi] = {}
        self._held_to_reference: set[IndexedApi] = set()
        # The files that list aliases come first, so that a later line finds its API under any name.
        for group in results.lines("groups"):
            for line in group["apis"] + group["suspects"]:
                self._add_compared(group, line)
        readers = {
            "untested": self._add_untested,
            "seeded_apis": self._add_seeded,
            "unseeded_apis": self._add_unseeded,
            "self_checked": self._add_self_checked,
            "stateful": self._add_stateful,
        }
        for name, add in readers.items():
            for line in results.lines(name):
                add(self._api(line["library"], line["api"], *line.get("aliases", ()), scope=line.get("scope")), line)
        for finding in results.findings:
            self._add_finding(finding)
        for failure in results.unconfirmed:
            if api := self.find(failure.library, failure.api):
                api.unconfirmed += 1
        programs = results.summary.get("programs", {}).get("libraries", {})
        for api in self.apis:
            self._add_programs(api, programs.get(api.library, {}).get("operations", {}))
            self._explain_the_rest(api)

    def find(self, library: str, name: str) -> IndexedApi | None:
        return self._by_name.get((library, unqualified(name)))

    def _api(self, library: str, *names: str, scope: str | None = None) -> IndexedApi:
        """Find the API that has one of the names, or add it, and give it the others."""
        api = next(filter(None, (self.find(library, name) for name in names)), None)
        if api is None:
            self.apis.append(api := IndexedApi(library, [], scope or "public"))
        for name in map(unqualified, names):
            if (library, name) not in self._by_name:
                self._by_name[library, name] = api
                api.names.append(name)
        return api

    def _add_compared(self, group: Mapping[str, Any], line: Mapping[str, Any]) -> None:
        api, operation = self._api(line["library"], line["name"], *line["aliases"]), group["operation"]
        api.operations.append(operation)
        against = "a reference" if group["has_reference"] else "other libraries"
        text = f"It was tried only on the simple inputs that show it to be `{operation}`."
        if cases := line.get("distinct_cases"):
            text = f"Compared with {against} as `{operation}`, on {counted(cases, 'input')}."
        if line.get("reason"):
            text += f" It failed on simple inputs. {sentence(line['reason'])}"
        elif group["has_reference"]:
            self._held_to_reference.add(api)
        if shortfall := line.get("shortfall"):
            text += f" That is not in depth. {sentence(shortfall)}"
        api.note(
            "value", CheckResult(bool(cases), text, "it had too few inputs, shapes or values" if shortfall else "")
        )
        judged: dict[str, dict[str, int]] = defaultdict(dict)
        for mode, count in line["modes"].items():
            judged[_check_of_mode(mode)][mode] = count
        for check, modes in judged.items():
            text = f"{counted(modes[check], 'input')}." if check == "compiled" else _inputs_by_mode(modes)
            api.note(check, CheckResult(True, text))
        for check, reason in line["untested_modes"].items():
            api.note(check, CheckResult(False, sentence(reason), kind_of(reason)))

    def _add_untested(self, api: IndexedApi, line: Mapping[str, Any]) -> None:
        api.note("value", CheckResult(False, *why_not_compared(line["reason"])))

    def _add_seeded(self, api: IndexedApi, line: Mapping[str, Any]) -> None:
        text = f"{counted(line['calls'], 'mutant')} of {counted(line['seeds'], 'valid call')}."
        if line["fuzzed"]:
            api.note("crash", CheckResult(True, text))
        else:
            gap = "it ran too few mutants to count as fuzzed"
            api.note("crash", CheckResult(line["calls"] > 0, f"{text} That is too few to count as fuzzed.", gap))

    def _add_unseeded(self, api: IndexedApi, line: Mapping[str, Any]) -> None:
        api.note("crash", CheckResult(False, sentence(line["reason"]), kind_of(line["reason"])))

    def _add_self_checked(self, api: IndexedApi, line: Mapping[str, Any]) -> None:
        if not line["modes"]:
            reason = line["reason"] or "no check applies to its calls"
            api.note("self", CheckResult(False, sentence(reason), kind_of(reason)))
            return
        varied = f" It varied {listed([f'`{name}`' for name in line['varied']])}." if line["varied"] else ""
        text = f"Compared with its own plain call on {_inputs_by_mode(line['modes'])}{varied}"
        api.note("self", CheckResult(True, text))

    def _add_stateful(self, api: IndexedApi, line: Mapping[str, Any]) -> None:
        if "untested" in line:
            api.note("state", CheckResult(False, sentence(line["untested"]), kind_of(line["untested"])))
            return
        api.operations.append(line["operation"])
        outcomes, against = Counter(line["outcomes"]), _HELD_TO.get(line["held_to"], line["held_to"])
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
        text = f"Compared with {against} as `{line['operation']}`, on {counted(outcomes.total(), 'input')}: {counts}."
        api.note("state", CheckResult(True, text))

    def _add_finding(self, finding: Finding) -> None:
        """Give the finding to each API that it names. A disagreement has no library, so all are searched."""
        if finding.library:
            apis = [self._api(finding.library, name, scope=finding.scope) for name in finding.apis]
        else:
            apis = [api for library in self.reaches for name in finding.apis if (api := self.find(library, name))]
        # No file lists the APIs of programs, and a callable may crash before it has a seed.
        check = "program" if finding.kind == "program" else "crash" if finding.rule is not None else None
        for api in dict.fromkeys(apis):
            api.findings.append(finding)
            if check and not (check in api.checks and api.checks[check].tested):
                api.note(check, CheckResult(True, "One of its findings comes from this check."))

    def _add_programs(self, api: IndexedApi, programs: Mapping[str, int]) -> None:
        """Programs are counted by operation, and may have called another of the library's APIs for it."""
        for operation in api.operations:
            if count := programs.get(operation):
                text = f"`{operation}` was in {counted(count, 'compiled program')}, by this API or another."
                api.note("program", CheckResult(True, text))

    def _explain_the_rest(self, api: IndexedApi) -> None:
        value = api.checks.get("value")
        for check, reach in self.reaches[api.library].items():
            if check in api.checks:
                continue
            reason = reach.why_not(api.names)
            if value and reach.modules and check in _MODES:  # these checks start from the comparison of values
                reason = "No input of it was judged." if value.tested else value.text
            elif check == "self" and reach.modules and api in self._held_to_reference:
                reason = "It has no parameter that only a self-check could vary."
            api.checks[check] = CheckResult(False, reason)
