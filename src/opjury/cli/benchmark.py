"""Measures the campaign's search loop against the floor: the same calls made bare, NumPy in and NumPy out."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import psutil
import typer

from opjury.calls import Call, Tensor
from opjury.calls.printing import print_array, print_literal, print_outputs
from opjury.catalog import operations
from opjury.catalog.values import Randomness, canonical_cases
from opjury.config import Search, Settings, load_settings
from opjury.differential.mutation import Mutator
from opjury.differential.screening import Screen
from opjury.differential.search import Runner, search_group
from opjury.matching.binding import Binding
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery, discover
from opjury.matching.recording import record
from opjury.runtime.client import Pool
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved

OPERATIONS = ("add", "sum", "softmax", "matmul", "cumsum", "inv")
_WARM_UP = 128
_BARE_SECONDS = 120


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and all its descendants."""

    def used() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in (psutil.Process(), *psutil.Process().children(True)))

    before = used()
    work()
    return used() - before


def _bare_loop(calls: Sequence[Call], library: Discovery, pool: Pool, repeats: int) -> str:
    """A script that makes the calls with nothing of opjury's around them."""
    setup: list[str] = []

    def operand(tensor: Tensor) -> str:
        setup.append(f"a{len(setup)} = {print_array(tensor.array())}")
        return library.dialect.tensor.format(f"a{len(setup) - 1}")

    body = []
    for call, outcome in zip(calls, pool[library.name].run(calls), strict=True):
        arguments = [print_literal(value, operand) for value in call.args]
        arguments += [f"{name}={print_literal(value, operand)}" for name, value in call.kwargs.items()]
        body += [f"result = {call.api}({', '.join(arguments)})", *print_outputs(outcome, library.dialect, "result")]
    loop = [f"for _ in range({repeats}):", *(f"    {line}" for line in body)]
    return "\n".join(["import numpy as np", f"import {library.name}", *setup, *loop])


def _measure(
    name: str, libraries: dict[str, Discovery], pool: Pool, settings: Settings, inputs: int
) -> dict[str, float]:
    operation = operations()[name]
    cases = canonical_cases(operation)
    bindings, shared = [], set(range(len(cases)))
    for library in libraries.values():
        recordings = record(operation, candidates(library.apis, [operation])[operation], pool[library.name])
        api = max(recordings, key=lambda each: len(recordings[each].returned))
        bindings.append(Binding(operation, library.by_name[api]))
        shared &= recordings[api].returned
    cases = [cases[index] for index in sorted(shared)]

    def search(count: int) -> None:
        budget = Search(cases=count)
        structures = list(dict.fromkeys(case.structure for case in cases))
        mutator = Mutator(structures, Randomness(settings.seed, operation, "benchmark"), budget, closed=True)
        search_group(Screen(bindings, settings.tolerance), Runner(bindings, libraries, pool), mutator, budget)

    repeats = inputs // len(cases)
    scripts = {
        each.api.library: _bare_loop([each.call(case) for case in cases], libraries[each.api.library], pool, repeats)
        for each in bindings
    }

    def bare() -> None:
        for library, script in scripts.items():
            (outcome,) = pool[library].run([script], seconds=_BARE_SECONDS)
            assert outcome.status == "ok", outcome

    search(_WARM_UP)
    return {"rate": inputs / _cpu_seconds(lambda: search(inputs)), "floor": repeats * len(cases) / _cpu_seconds(bare)}


def main(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: case name to rate and floor.")] = False,
    inputs: Annotated[int, typer.Option(min=64, help="For each case.")] = 2048,
) -> None:
    """Inputs per CPU second, all processes counted, with one API from each library on small warm shapes."""
    settings = load_settings(Path("config"), {})
    environments = [resolved(environment_for(name, settings)) for name in settings.selected]
    with Pool(environments, settings.limits) as pool:
        libraries = {name: discover(pool[name]) for name in settings.selected}
        figures = {name: _measure(name, libraries, pool, settings, inputs) for name in OPERATIONS}
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    print(f"{'inputs a CPU second':20}{'search':>8}{'floor':>8}{'share':>8}")
    for name, each in figures.items():
        print(f"{name:20}{each['rate']:8.0f}{each['floor']:8.0f}{each['rate'] / each['floor']:8.0%}")


if __name__ == "__main__":
    typer.run(main)
