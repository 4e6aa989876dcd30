"""Prints what one API of each library answers to an operation's first canonical input, for `opjury check`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opjury.calls.printing import print_nested
from opjury.catalog import named
from opjury.catalog.cases import Case
from opjury.catalog.values import canonical_cases
from opjury.errors import OpjuryError
from opjury.matching.apis import unqualified
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.matching.recording import reading_records
from opjury.oracles.expectation import Expectation
from opjury.report.api_index import ApiIndex
from opjury.report.reasons import sentence
from opjury.report.terminal import say, show_answers, table
from opjury.store.findings import Finding
from opjury.store.folder import Results

_SHOWN_ELEMENTS = 3


def _first_values(arrays: Any) -> str:
    values = np.concatenate([np.zeros(0, "float32"), *arrays], None)
    values = values.astype("complex64" if values.dtype.kind == "c" else "float32")
    return print_nested(values[:_SHOWN_ELEMENTS]).replace("np.", "") + (" ..." if values.size > _SHOWN_ELEMENTS else "")


def _names(api: dict[str, Any]) -> list[str]:
    return [unqualified(api["name"]), *api["aliases"]]


def _row(results: Results, work: Path, case: Case, api: dict[str, Any]) -> list[str]:
    operation, folder = case.structure.operation, work / "libraries" / api["library"]
    library = Discovery.model_validate_json((folder / "discovery.json").read_bytes())
    binding = Binding(operation, library.by_name[api["name"]])
    with reading_records(work.glob("units/*/*/*/record.h5")) as records:
        outcome = records[operation.name][api["name"]].outcomes.get(0)
    if outcome and outcome.status == "ok":
        answer = _first_values(binding.answer(outcome, case).arrays)
    else:
        answer = outcome.gist if outcome else "it does not take this input"
    own = [each for each in results.defects if each.library == api["library"] and binding.name in each.apis]
    verdicts = ", ".join(dict.fromkeys(each.verdict for each in own)) or "ok"
    return [api["library"], binding.name, answer, str(sum(api["outcomes"].values())), verdicts]


@np.errstate(all="ignore")
def _show_group(results: Results, work: Path, group: dict[str, Any], asked: Collection[str]) -> None:
    """Print a table with one API of each library, and the one that was `asked` about if it is among them."""
    case = canonical_cases(named(group["operation"]))[0]
    apis = sorted(group["apis"] + group["suspects"], key=lambda api: set(asked).isdisjoint(_names(api)))
    firsts = [next((api for api in apis if api["library"] == name), None) for name in results.versions]
    reference = Expectation(case.structure.operation, case.inputs).values
    rows = [["reference", "", _first_values(reference), "", ""]] if reference else []
    given = [
        f"{name}={_first_values([array])}" for name, array in zip(case.structure.slot_names, case.arrays, strict=True)
    ]
    given += [f"{name}={value!r}" for name, value in case.structure.parameters.items()]
    say(f"{group['operation']}, for example on {case.structure.dtype} {', '.join(given)}", "bold")
    table(
        ("Library", "API", "Answer", "Calls", "Found"), rows + [_row(results, work, case, api) for api in firsts if api]
    )
    say("")


def _require_tested(results: Results, asked: Sequence[str]) -> None:
    """Raise if an API that an operation claims by its name has proved not to be testable as that."""
    index = ApiIndex(results)
    found = [api for library in results.versions for name in asked if (api := index.find(library, name))]
    if not any(api.operations for api in found):
        lines = (each for each in results.lines("stateful") if each["api"] in asked)
        reasons = [*(sentence(each["untested"]) for each in lines), *(api.checks["value"].text for api in found)]
        raise OpjuryError(" ".join([f"{asked[0]} was not tested.", *reasons[:1]]))


def _show_stateful(results: Results) -> None:
    def row(line: dict[str, Any]) -> list[str]:
        verdicts = dict.fromkeys(each.verdict for each in results.defects if line["api"] in each.apis)
        inputs = str(sum(line.get("outcomes", {}).values()))
        return [line["library"], line["api"], inputs, line.get("untested") or ", ".join(verdicts) or "ok"]

    if lines := results.lines("stateful"):
        table(("Library", "API", "Inputs", "Found"), map(row, lines))
        say("")


def show_check(results: Results, work: Path, name: str, asked: Sequence[str]) -> list[Finding]:
    """Print each group's answers, and the defects of the API with the names `asked`, or without any, all defects.
    Return those. `work` has what the libraries answered."""
    if asked:
        _require_tested(results, asked)
    for group in results.lines("groups"):
        _show_group(results, work, group, asked)
    _show_stateful(results)
    defects = [each for each in results.defects if not asked or not set(asked).isdisjoint(each.apis)]
    for finding in defects:
        show_answers(finding)
        say("")
    others = f" Other APIs have {count}." if (count := len(results.defects) - len(defects)) else ""
    subject = asked[0] if asked else name
    say(f"Defects in {subject}: {len(defects)}.{others} Report: {results.folder / 'report' / 'index.html'}")
    if defects:
        say(f"For the reasoning and the script: opjury show {defects[0].id} --results {results.folder}")
    return defects
