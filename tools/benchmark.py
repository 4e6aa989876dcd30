"""Measures the campaign's loops against the floor: the same calls made bare, NumPy in and NumPy out."""

import json
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import psutil
import typer
from more_itertools import chunked

from opjury.calls import Outcome
from opjury.calls.printing import named_tensors, print_outputs
from opjury.calls.wire import tune_memory
from opjury.campaign.runner import Runner
from opjury.catalog import operations, select
from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import Randomness, canonical_cases
from opjury.checks.program.screening import BLOCK, ProgramScreening
from opjury.checks.value.screening import Screen, screen_recorded
from opjury.config import Settings, load_settings
from opjury.generate.fixed_cases import SweepPlan, long_block
from opjury.generate.mutation import Mutator
from opjury.generate.programs.generator import ProgramGenerator
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.generate.search import BatchRunner, search_group
from opjury.generate.sweep import sweep
from opjury.matching.binding import Binding
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery, discover
from opjury.matching.recording import record
from opjury.oracles.dtypes import WIDE_FLOATS
from opjury.runtime.building import ensure_built
from opjury.runtime.client import Pool
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved

SEARCHED = ("add", "sum", "softmax", "matmul", "cumsum", "inv")
SWEPT = ("tanh", "log", "erf", "add")
_INPUTS_PER_SWEEP = 256  # so that one option sets the length of both kinds of case
_BARE_SECONDS = 600
_BARE_LOOP = """\
import sys
for function, arrays in sys.opjury_calls:
    try:
        function(*arrays)
    except Exception:
        pass
"""

Ran = list[tuple[Case, Mapping[str, Outcome]]]


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Measure the CPU time of `work` in this process and its descendants, less the time that listing those takes."""

    def of_descendants() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in psutil.Process().children(recursive=True))

    before = of_descendants() + time.process_time()
    work()
    return time.process_time() + of_descendants() - before


def _bare_calls(binding: Binding, ran: Ran, library: Discovery) -> str:
    """Make a script that leaves the same calls in `sys.opjury_calls`, as plain functions and their arrays."""
    functions: dict[str, str] = {}
    rows, dialect, name = [], library.dialect, binding.api.name
    for case, outcomes in sorted(ran, key=lambda each: each[1][name].status != "ok"):
        tensors, (expression,) = named_tensors(binding.call(case), dialect.dtype)
        if expression not in functions:
            body = [f"{each} = {dialect.tensor.format(each)}" for each in tensors]
            body += [f"result = {expression}", *print_outputs(outcomes[name], dialect, "result")]
            functions[expression] = f"def f{len(functions)}({', '.join(tensors)}): {'; '.join(body)}"
        arrays = (f"np.frombuffer({t.data!r}, {t.dtype!r}).reshape({t.shape}).copy()" for t in tensors.values())
        rows.append(f"(f{list(functions).index(expression)}, [{', '.join(arrays)}])")
    listed = f"sys.opjury_calls = [{', '.join(rows)}]"
    return "\n".join([f"import sys, numpy as np, {library.name}", *functions.values(), listed])


class _Bench(NamedTuple):
    libraries: dict[str, Discovery]
    pool: Pool
    settings: Settings

    def group(self, name: str) -> tuple[list[Binding], list[Structure]]:
        """Pick one API of each library for an operation, and the canonical structures that they all take."""
        operation = operations()[name]
        cases = canonical_cases(operation)
        bindings, shared = [], set(range(len(cases)))
        for library in self.libraries.values():
            recordings = {
                api.name: record(operation, api, self.pool[library.name])
                for api in candidates(library.apis, [operation])[operation]
            }
            api = max(recordings, key=lambda each: len(recordings[each].returned))
            bindings.append(Binding(operation, library.by_name[api]))
            shared &= recordings[api].returned
        return bindings, list(dict.fromkeys(cases[index].structure for index in sorted(shared)))

    def _run_script(self, library: str, script: str) -> None:
        (outcome,) = self.pool[library].run([script], seconds=_BARE_SECONDS)
        assert outcome.status == "ok", outcome

    def measure(self, bindings: list[Binding], loop: Callable[[Ran | None], int], rounds: int) -> dict[str, float]:
        """Time `loop`, which returns how much it did, and the floor. A first run warms up and notes the calls."""
        ran: Ran = []
        amount = loop(ran)
        for binding in bindings:
            self._run_script(binding.api.library, _bare_calls(binding, ran, self.libraries[binding.api.library]))
        ran.clear()
        # The loop and the floor take turns, so that a machine whose speed drifts favours neither.
        own = bare = 0.0
        for _ in range(rounds):
            own += _cpu_seconds(lambda: loop(None))
            bare += _cpu_seconds(lambda: [self._run_script(name, _BARE_LOOP) for name in self.libraries])
        return {"rate": rounds * amount / own, "floor": rounds * amount / bare}

    def search(self, name: str, inputs: int) -> dict[str, float]:
        bindings, structures = self.group(name)
        budget = self.settings.search.model_copy(update={"cases": inputs})

        def loop(ran: Ran | None) -> int:
            randomness = Randomness(self.settings.seed, bindings[0].operation, "benchmark")
            screen, runner = Screen(bindings, self.settings.tolerance), BatchRunner(bindings, self.libraries, self.pool)
            note = None if ran is None else lambda batch: ran.extend(each[:2] for each in batch)
            return search_group(
                screen.examine_all, runner, Mutator(structures, randomness, budget, closed=True), budget, note
            )

        return self.measure(bindings, loop, rounds=3)

    def sweep(self, name: str, inputs: int) -> dict[str, float]:
        bindings, structures = self.group(name)
        plain = [structures[0].but(dtype=dtype) for dtype in WIDE_FLOATS] * max(inputs // _INPUTS_PER_SWEEP, 1)
        operation, budget = bindings[0].operation, self.settings.sweeps.model_copy(update={"min_cases": 0})

        @np.errstate(all="ignore")
        def loop(ran: Ran | None) -> int:
            rng = Randomness(self.settings.seed, operation, "benchmark").arrays
            blocks = [long_block(structure, rng, budget.values) for structure in plain]
            plan = SweepPlan(operation, self.settings.seed, budget, blocks)
            recorded = {
                name: swept.outcomes
                for each in bindings
                for name, swept in sweep(plan, [each], self.pool[each.api.library], layouts=["contiguous"]).items()
            }
            screen_recorded(Screen(bindings, self.settings.tolerance), plan, recorded)
            cases = plan.cases(index for outcomes in recorded.values() for index in outcomes)
            if ran is not None:
                ran += [(case, {name: each[i] for name, each in recorded.items()}) for i, case in cases.items()]
            return sum(case.arrays[0].size for case in cases.values())

        return self.measure(bindings, loop, rounds=15)  # each takes under half a second


def programs(cases: int) -> dict[str, float]:
    """Screen programs with torch from an empty compile cache, and count the statements that Inductor was judged on."""
    settings = load_settings(Path("config"), {"preset": "full"})
    installed = resolved(environment_for("torch", settings))
    ensure_built(installed)
    with tempfile.TemporaryDirectory() as cache:
        # The same interpreter, given as a user's own, has its compiled code in another cache.
        own = installed.settings.model_copy(update={"python": installed.python})
        environment = installed.model_copy(update={"settings": own, "cache": Path(cache)})
        with Runner.start([environment], settings) as runner:
            library, worker, statements = runner.libraries["torch"], runner.pool["torch"], list[int]()

            def loop() -> None:
                generator = ProgramGenerator(Vocabulary(library, select([])), worker, settings.seed)
                screening = ProgramScreening(library, worker, generator)
                statements.extend(screening.screen(block).statements for block in chunked(range(cases), BLOCK))

            seconds = _cpu_seconds(loop)
    return {"rate": 60 * sum(statements) / seconds, "seconds": seconds}


def main(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: case name to rate and floor.")] = False,
    inputs: Annotated[int, typer.Option(min=64, help="For each search. The sweeps grow with it.")] = 4096,
    of_programs: Annotated[
        int, typer.Option("--programs", min=0, help="Measure this many programs through Inductor. 0 leaves that out.")
    ] = 80,
) -> None:
    """A search's small inputs, and a sweep's values, per CPU second of all processes, with one API of each library."""
    tune_memory()  # as every job does
    settings = load_settings(Path("config"), {})
    environments = [resolved(environment_for(name, settings)) for name in settings.selected]
    with Pool(environments, settings.limits) as pool:
        bench = _Bench({name: discover(pool[name]) for name in settings.selected}, pool, settings)
        figures = {name: bench.search(name, inputs) for name in SEARCHED}
        figures |= {f"sweep_{name}": bench.sweep(name, inputs) for name in SWEPT}
    compiled = programs(of_programs) if of_programs else {}
    if as_json:
        print(json.dumps(figures | ({"programs": compiled} if compiled else {}), indent=2))
        return
    print(f"{'a CPU second':14}{'rate':>12}{'floor':>12}{'share':>8}")
    for name, each in figures.items():
        print(f"{name:14}{each['rate']:12,.0f}{each['floor']:12,.0f}{each['rate'] / each['floor']:8.0%}")
    if compiled:
        print(f"Through Inductor: {compiled['rate']:,.0f} operations a CPU minute, in {compiled['seconds']:.0f} s.")


if __name__ == "__main__":
    typer.run(main)
