"""Makes a callable's mutants. A seed is a call that runs, and a mutant is a seed with arguments changed by a mutation
rule (`rules.py`). Seeds, arguments and rules are each taken in turn, so that a small budget reaches all of them."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from more_itertools import roundrobin

from opjury.calls import Call, Tensor
from opjury.generate.arguments import Path, Site, changed, sites_of, value_at
from opjury.generate.crashes.rules import RULES, MutationRule

# Draws in a row that give nothing new, after which a seed's combinations are taken to be used up.
_MAX_REPEATS = 50
_ENLARGING_RULES = {2, 3, 4}  # they raise an integer or lengthen a list, which may be a size


class Mutant(NamedTuple):
    """A seed and its changes. A trigger is the class of a new value. A combination has two rules, and two triggers."""

    seed: Call
    changes: dict[Path, Any]
    rules: tuple[int, ...]
    triggers: tuple[str, ...]

    @property
    def call(self) -> Call:
        return changed(self.seed, self.changes)

    @property
    def may_enlarge(self) -> bool:
        return "large" in self.triggers or not _ENLARGING_RULES.isdisjoint(self.rules)

    @property
    def kind(self) -> str:
        """Name the class of mutants that change the same arguments alike. If one dies or runs long, so would all."""
        return f"{sorted(self.changes, key=repr)} {'large' if 'large' in self.triggers else self.rules}"


def _identity(value: Any) -> Any:
    return value if isinstance(value, Tensor) else repr(value)


def _by_rule(seed: Call, site: Site, sites: Sequence[Site], rule: MutationRule) -> Iterator[Mutant]:
    for trigger, values in rule.changes(site, sites):
        if any(_identity(value) != _identity(value_at(seed, path)) for path, value in values.items()):
            yield Mutant(seed, values, (rule.number,), (trigger,))


def _distinct(mutants: Iterable[Mutant], max_repeats: int | None = None) -> Iterator[Mutant]:
    seen, repeats = set(), 0
    for mutant in mutants:
        key = id(mutant.seed), frozenset((path, _identity(value)) for path, value in mutant.changes.items())
        repeats = repeats + 1 if key in seen else 0
        if repeats == max_repeats:
            return
        if not repeats:
            seen.add(key)
            yield mutant


def _of_seed(seed: Call, unchecked: str) -> Iterator[Mutant]:
    sites = sites_of(seed, unchecked)

    def at(site: Site) -> Iterator[Mutant]:
        return roundrobin(*(_by_rule(seed, site, sites, rule) for rule in RULES if site.kind in rule.kinds))

    # Booleans and strings share one turn, since their mutants are nearly always refused before any kernel runs.
    flags = [site for site in sites if site.kind in ("bool", "str")]
    return roundrobin(*(at(site) for site in sites if site not in flags), roundrobin(*map(at, flags)))


def singles(seeds: Sequence[Call], unchecked: str = "") -> Iterator[Mutant]:
    """Yield the mutants of every rule on every argument, except inside nested calls that match the regex `unchecked`:
    constructors that are documented to trust their input."""
    return _distinct(roundrobin(*(_of_seed(seed, unchecked) for seed in seeds)))


def _overlap(first: Mutant, second: Mutant) -> bool:
    """Say whether two mutants change the same value, or one changes a part of what the other does."""
    return any(a[: len(b)] == b[: len(a)] for a in first.changes for b in second.changes)


def combinations(harmless: Sequence[Mutant], rng: random.Random) -> Iterator[Mutant]:
    """Yield random pairs of mutants at different arguments of one seed, each combined into one mutant."""

    def pairs() -> Iterator[Mutant]:
        while harmless:
            first = rng.choice(harmless)
            drawn = islice(iter(lambda: rng.choice(harmless), None), _MAX_REPEATS)
            second = next((each for each in drawn if each.seed is first.seed and not _overlap(first, each)), None)
            if second is None:
                return
            first, second = sorted((first, second), key=lambda each: "large" not in each.triggers)  # large first
            changes = first.changes | second.changes
            yield Mutant(first.seed, changes, first.rules + second.rules, first.triggers + second.triggers)

    return _distinct(pairs(), _MAX_REPEATS)
