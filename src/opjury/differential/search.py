"""The XAMT paper's variance-guided search (section II-C), run in batches."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.catalog.values import Randomness
from opjury.config import Search
from opjury.differential.design import structures
from opjury.differential.mutation import FAVOURED_STRUCTURES, Mutator
from opjury.differential.screening import Screen
from opjury.differential.sweeping import Allowance
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.oracles import dtypes
from opjury.oracles.standard import Answer
from opjury.runtime.client import Pool

# A batch holds several steps of several independent searches, because switching between seven libraries for every
# input would cost more than the calls. A small budget gets fewer searches, so that each can still climb.
MIN_CHAINS, MAX_CHAINS = 4, 16
STEPS = 8
_CASES_PER_CHAIN = 128
_SEED_STRUCTURES = 24
_LONG = (256,)
# An API that has failed this often on a dtype, and never returned on it, is taken not to support it.
_MAX_FAILURES = 8
_MAX_CRASHES = 6


def score(answers: Sequence[Answer]) -> float | None:
    """Equation 1: the variance of the outputs over their squared mean. None where shapes or non-finite values
    differ, which is for the inconsistency oracle."""
    count = min((len(answer.arrays) for answer in answers), default=0)
    if not count:
        return None
    shapes = {tuple(array.shape for array in answer.arrays[:count]) for answer in answers}
    if len(shapes) > 1:
        return None
    rows = np.array([a.arrays[0].ravel() if count == 1 else np.concatenate(a.arrays[:count], None) for a in answers])
    rows = rows.astype("complex128" if rows.dtype.kind == "c" else "float64")
    finite = np.isfinite(rows)
    if not finite.all():
        if not all(np.array_equal(row[~finite[0]], rows[0, ~finite[0]], equal_nan=True) for row in rows):
            return None
        rows = rows[:, finite[0]]
    mean = rows.sum(axis=0) / len(rows)
    deviations = rows - mean
    dtype = answers[0].dtypes[0]
    eps = dtypes.precision(dtype if dtype in dtypes.INEXACT else "float64").eps
    value = np.vdot(deviations, deviations).real / len(rows) / (np.vdot(mean, mean).real + mean.size * eps)
    return float(value) if np.isfinite(value) else None


@dataclass
class Chain:
    """One search: the best input since the last restart."""

    base: Case | None = None
    best: float = 0
    stale: int = 0

    def propose(self, mutator: Mutator, steps: int) -> list[Case]:
        if self.base is not None:
            return [mutator.mutate(self.base) for _ in range(steps)]
        seed = mutator.seed()
        return [seed, *(mutator.mutate(seed) for _ in range(steps - 1))]

    def advance(self, cases: Sequence[Case], scores: Sequence[float | None], search: Search) -> None:
        """An input with no score never becomes the base, which steers away from all that is found or explained."""
        for case, value in zip(cases, scores, strict=True):
            if value is not None and (self.base is None or value - self.best >= search.delta):
                self.base, self.best, self.stale = case, value, 0
            else:
                self.stale += 1
        if self.stale >= search.restart_after:
            self.base, self.stale = None, 0


class Runner:
    """Runs batches of cases through every API of a group, and learns what is not worth running.

    A library that compiles spends its few signatures on `favoured` cases, most of which the sweeps compile too.
    """

    def __init__(
        self, bindings: Sequence[Binding], libraries: dict[str, Discovery], pool: Pool, favoured: Sequence[Case] = ()
    ) -> None:
        self._pool = pool
        self._members: dict[str, list[tuple[Binding, Allowance]]] = defaultdict(list)
        for binding in bindings:
            library = libraries[binding.api.library]
            most = library.environment.settings.max_signatures
            allowance = Allowance(most and min(most, FAVOURED_STRUCTURES), library.has_layouts)
            for case in filter(binding.accepts, favoured):
                allowance.spend(case.structure)
            self._members[library.name].append((binding, allowance))
        self._history: dict[tuple[Binding, str], Counter[str]] = defaultdict(Counter)
        self._given_up: set[tuple[Binding, str]] = set()

    def avoid(self, binding: Binding, gaps: Iterable[str]) -> None:
        """The dtypes that the sweeps found the API to refuse or to hang on."""
        self._given_up.update((binding, dtype) for dtype in gaps)

    def _learn(self, key: tuple[Binding, str], status: str) -> None:
        history = self._history[key]
        history[status] += 1
        unsupported = history["error"] >= _MAX_FAILURES and not history["ok"]
        if unsupported or history["crash"] >= _MAX_CRASHES:
            self._given_up.add(key)
        if status == "hang":  # each costs the whole time limit, and other widths share the loop
            binding, kind = key[0], dtypes.kind(key[1])
            self._given_up.update((binding, dtype) for dtype in dtypes.ALL if dtypes.kind(dtype) == kind)

    def run(self, cases: Sequence[Case]) -> list[dict[str, Outcome]]:
        results: list[dict[str, Outcome]] = [{} for _ in cases]
        for library, members in self._members.items():
            sent = []
            for binding, allowance in members:
                for case, result in zip(cases, results, strict=True):
                    wanted = (binding, case.structure.dtype) not in self._given_up and allowance.admits(case.structure)
                    if wanted and binding.accepts(case):
                        allowance.spend(case.structure)
                        sent.append((binding, allowance, case, result))
            outcomes = self._pool[library].run([binding.call(case) for binding, _, case, _ in sent])
            for (binding, allowance, case, result), outcome in zip(sent, outcomes, strict=True):
                result[binding.api.name] = outcome
                key = (binding, case.structure.dtype)
                self._learn(key, outcome.status)
                if not self._history[key]["ok"]:
                    allowance.refund(case.structure)
        return results


def worth_searching(bindings: Sequence[Binding]) -> list[Binding]:
    """After the sweeps: not a slow API, nor a method or a layer whose function is searched."""
    functions = {name for each in bindings if not each.api.mirrors for name in each.api.names}
    return [each for each in bindings if not each.is_slow and not functions.intersection(each.api.mirrors)]


def mutator_for(operation: Operation, seed: int, search: Search) -> Mutator:
    pool = structures(operation, seed, _SEED_STRUCTURES)
    if operation.elementwise:  # long tensors carry many values at once
        lengthened = [each.but(shape=_LONG) if position % 2 == 0 else each for position, each in enumerate(pool)]
        pool = [pool[0], *lengthened]
    return Mutator(pool, Randomness(seed, operation, "search"), search)


@np.errstate(all="ignore")
def search_group(screen: Screen, runner: Runner, mutator: Mutator, search: Search) -> int:
    """Spend the budget, whatever is found on the way. Returns the number of inputs."""
    affordable = MAX_CHAINS if search.seconds else search.cases // _CASES_PER_CHAIN
    chains = [Chain() for _ in range(min(max(affordable, MIN_CHAINS), MAX_CHAINS))]
    deadline = search.seconds and time.monotonic() + search.seconds
    done = 0
    while time.monotonic() < deadline if deadline else done < search.cases:
        if search.strategy == "random":
            cases = [mutator.mutate(mutator.seed()) for _ in range(len(chains) * STEPS)]
        else:
            cases = [case for chain in chains for case in chain.propose(mutator, STEPS)]
        cases = cases if deadline else cases[: search.cases - done]
        examined = [screen.examine(case, outcomes) for case, outcomes in zip(cases, runner.run(cases), strict=True)]
        done += len(cases)
        if search.strategy == "guided":
            scores = [score(answers) if answers else None for answers in examined]
            for start, chain in zip(range(0, len(cases), STEPS), chains, strict=False):
                chain.advance(cases[start : start + STEPS], scores[start : start + STEPS], search)
    return done
