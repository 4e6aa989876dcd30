"""Shows what a record's arguments are like, by drawing some. A record itself only says how to draw them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from more_itertools import unique_everseen

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import Slot
from opjury.catalog.operation import Operation

_SAMPLES = 40


@lru_cache(maxsize=8)
def sampled_arguments(operation: Operation) -> dict[str, list[Any]]:
    """List values of each of the record's arguments, the plainest first. A tensor is a `Slot`."""
    rng, dtype = random.Random(0), operation.dtypes[0]
    structures = [Structure.drawn(operation, dtype, plain=0)]
    structures += [Structure.drawn(operation, dtype, rng=rng) for _ in range(_SAMPLES)]
    return {
        name: list(unique_everseen((each.template.get(name) for each in structures), key=repr))
        for name in structures[0].template
    }


def slots_among(values: Sequence[Any]) -> list[Slot]:
    flat = (each for value in values for each in (value if type(value) in (list, tuple) else [value]))
    return [each for each in flat if isinstance(each, Slot)]


def spelt_like(value: Any, sample: Any) -> Any:
    """Spell a parameter's value as the record does, which has (2, 2) for a library's `stride=2`."""
    if type(sample) is not tuple or isinstance(sample, Slot):
        return value
    return (value,) * len(sample) if type(value) is int else tuple(value) if type(value) is list else value


@dataclass(frozen=True, eq=False)
class GivenStructure(Structure):
    """A structure whose arguments are given, and not drawn."""

    given: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def template(self) -> dict[str, Any]:
        return self.given


def with_arguments(case: Case, **changed: Any) -> Case:
    """Return a case with other values for some parameters, or None for some tensors."""
    structure = case.structure
    given = GivenStructure(
        structure.operation, structure.dtype, (), options=structure.options, given=structure.template | changed
    )
    return Case(
        given, tuple(x for x, name in zip(case.arrays, structure.slot_names, strict=True) if name not in changed)
    )
