"""`opjury check`: a campaign on one operation, and its answers as tables."""

import subprocess
from typing import Annotated, Any

import numpy as np
import typer

from opjury.calls.printing import print_nested
from opjury.catalog import named, select
from opjury.catalog.cases import Case
from opjury.catalog.values import canonical_cases
from opjury.cli.project import (
    ALL_CORES,
    CoresOption,
    FileOption,
    own_keys,
    places,
    settings_of,
    with_assignments,
    workflow_command,
)
from opjury.config import Settings
from opjury.config.fields import library_name
from opjury.errors import OpjuryError, unknown
from opjury.matching.apis import describe_api, unqualified
from opjury.matching.binding import Binding
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.matching.recording import reading_records
from opjury.oracles.expectation import Expectation
from opjury.report.gate import INCOMPLETE, NEW_FINDINGS, PASSED
from opjury.report.terminal import say, show_answers, table
from opjury.store.folder import Results

_ABBREVIATIONS = {"jnp": "jax.numpy", "lax": "jax.lax", "ms": "mindspore"}
_SHOWN_ELEMENTS = 3
_LOG_LINES = 30


def _in_full(api: str) -> str:
    first, _, rest = api.partition(".")
    return f"{_ABBREVIATIONS.get(first) or library_name(first)}.{rest}"


def _operations_of(api: str, settings: Settings) -> list[str]:
    """By its name alone, since its library has not been asked yet."""
    library = api.partition(".")[0]
    modules = {each.module or each.like or name for name, each in settings.selected.items()}
    if library not in modules:
        raise unknown("library", library, modules)
    entry: dict[str, Any] = {"form": "function", "signatures": []}
    apis = [describe_api(library, entry | {"names": [name]}) for name in {api, api.removesuffix("Loss")}]
    found = [operation.name for operation, members in candidates(apis, select([])).items() if members]
    if not found:
        hint = unknown("operation", api.rpartition(".")[2], (each.name for each in select([])))
        raise OpjuryError(f"No operation in the catalog claims {api}. {hint}")
    return found


def _first_values(arrays: Any) -> str:
    values = np.concatenate([np.zeros(0, "float32"), *arrays], None)
    values = values.astype("complex64" if values.dtype.kind == "c" else "float32")
    return print_nested(values[:_SHOWN_ELEMENTS]).replace("np.", "") + " ..." * (values.size > _SHOWN_ELEMENTS)


def _names(api: dict[str, Any]) -> list[str]:
    return [unqualified(api["name"]), *api["aliases"]]


def _row(results: Results, case: Case, api: dict[str, Any]) -> list[str]:
    operation, folder = case.structure.operation, results.folder / "work" / "libraries" / api["library"]
    binding = Binding(
        operation, Discovery.model_validate_json((folder / "discovery.json").read_bytes()).by_name[api["name"]]
    )
    with reading_records(folder.glob("record-*.h5")) as records:
        outcome = records[operation.name][api["name"]].outcomes.get(0)
    if outcome and outcome.status == "ok":
        answer = _first_values(binding.answer(outcome, case).arrays)
    else:
        answer = outcome.gist if outcome else "it does not take this input"
    own = [each for each in results.defects if each.library == api["library"] and binding.name in each.apis]
    verdicts = ", ".join(dict.fromkeys(each.verdict for each in own)) or "ok"
    return [api["library"], binding.name, answer, str(sum(api["outcomes"].values())), verdicts]


@np.errstate(all="ignore")
def _show_group(results: Results, group: dict[str, Any], asked: str) -> None:
    """One API of each library, on the first canonical input."""
    case = canonical_cases(named(group["operation"]))[0]
    apis = sorted(group["apis"] + group["suspects"], key=lambda api: asked not in _names(api))
    firsts = [next((api for api in apis if api["library"] == name), None) for name in results.versions]
    reference = Expectation(case.structure.operation, case.inputs).values
    rows = [["reference", "", _first_values(reference), "", ""]] if reference else []
    given = [
        f"{name}={_first_values([array])}" for name, array in zip(case.structure.slot_names, case.arrays, strict=True)
    ]
    given += [f"{name}={value!r}" for name, value in case.structure.parameters.items()]
    say(f"{group['operation']}, for example on {case.structure.dtype} {', '.join(given)}", "bold")
    table(("Library", "API", "Answer", "Calls", "Found"), rows + [_row(results, case, api) for api in firsts if api])
    say("")


def _require_tested(results: Results, groups: list[dict[str, Any]], api: str) -> None:
    entries = [each for group in groups for each in group["apis"] + group["suspects"]]
    tested = {name for each in entries for name in _names(each)}
    if api not in tested:
        reason = next((line["reason"] for line in results.lines("untested") if line["api"] == api), None)
        raise OpjuryError(f"{api} was not tested: {reason}") if reason else unknown("API", api, tested)


def check(
    name: Annotated[str, typer.Argument(help="An API, such as torch.special.i0, or an operation, such as softmax.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as modes=gradient.")
    ] = None,
    file: FileOption = None,
    cores: CoresOption = ALL_CORES,
) -> None:
    """Fuzz one API or operation now, and print the libraries' answers. Exits with 1 if it has a defect."""
    keys = own_keys(file) | {"preset": "quick", "modes": ["value"], "search": {"cases": 64}, "sweeps": {}}
    own_folder = places(file).results / "check"
    keys = with_assignments(keys | {"results": own_folder}, settings or ())
    api, chosen = _in_full(name) if "." in name else "", settings_of(keys)
    operations = _operations_of(api, chosen) if api else [each.name for each in select([name.lower()])]
    command = workflow_command(keys | {"only_operations": operations}, ["differential", "--cores", str(cores)])
    if chosen.results == own_folder:  # each check replaces the last, which is too small to be worth a copy
        (own_folder / "summary.json").unlink(missing_ok=True)
    log = chosen.results / "work" / "snakemake.log"
    typer.echo(f"Fuzzing {', '.join(operations)} in {', '.join(chosen.selected)}. The log is {log}.", err=True)
    with log.open("w") as stream:
        failed = subprocess.call(command, stdout=stream, stderr=stream)
    if failed:
        say("\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:]))
        raise typer.Exit(INCOMPLETE)
    results = Results(chosen.results)
    groups = results.lines("groups")
    if api:
        _require_tested(results, groups, api)
    for group in groups:
        _show_group(results, group, api)
    defects = [each for each in results.defects if not api or api in each.apis]
    for finding in defects:
        show_answers(finding)
        say("")
    others = f" Other APIs have {len(results.defects) - len(defects)}." * (len(results.defects) > len(defects))
    say(f"Defects in {api or name}: {len(defects)}.{others} Report: {results.folder / 'report' / 'index.html'}")
    if defects:
        say(f"For the reasoning and the script: opjury show {defects[0].id} --results {results.folder}")
    raise typer.Exit(NEW_FINDINGS if defects else PASSED)
