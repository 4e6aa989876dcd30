"""The cases that calling forms (`table.py`) are tried on. A form needs few, but some need a certain kind of value."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.cases import Case, Structure
from opjury.catalog.operation import Operation
from opjury.catalog.values import Randomness, make_case, ordinary, ordinary_case
from opjury.generate.combinations import features, random_structures
from opjury.generate.forms.operands import MIXED_WITH
from opjury.generate.long_inputs import GATHERING_FAMILIES, lengthened

_POOL = 24  # random structures, from which the varied ones are chosen
_MAX_ELEMENTS = 300
_VECTOR_AND_TAIL = 19
# Kernels have paths of their own for these, as `pow` has for a square and a root.
_SCALARS = (2, 0.5, -1, 0, 1, 3, -2, -0.5, 1.7, 100)
_SCALAR_DTYPES = ("float32", "int32", "float64", "uint8", "float16", "bool")
_SHARED_AMONG_THREADS = 70_001  # past twice the 32,768 elements from which torch splits a loop
_PERIOD = 13


def _relation(structure: Structure) -> tuple[object, ...]:
    """Describe the tensors' ranks and their axes of length 1, which decide how they broadcast."""
    return tuple((len(shape), shape[-1:] == (1,)) for shape in structure.shapes)


class FormCases:
    """One operation's cases, by the names in `CallingForm.cases`. `few` is for a library that compiles."""

    def __init__(self, operation: Operation, seed: int, few: bool) -> None:
        self._operation, self._seed, self._few = operation, seed, few
        self._rng = Randomness(seed, operation, "forms").arrays
        self._made: dict[str, list[Case]] = {}

    def __getitem__(self, name: str) -> list[Case]:
        if name not in self._made:
            makers = {
                "plain": lambda: self._plain,
                "varied": self._varied,
                "equal": self._equal,
                "constant first": lambda: self._constant(0),
                "constant last": lambda: self._constant(-1),
                "mixed": self._mixed,
                "long": self._long,
            }
            self._made[name] = list(unique_everseen(makers[name](), lambda case: case.fingerprint))
        return self._made[name]

    def _drawn(self, dtype: str, variant: int = 0) -> Structure:
        return Structure.drawn(self._operation, dtype, plain=variant)

    def _with_zeros(self, structure: Structure) -> Case:
        """Make ordinary values of which about a third are zero, so that a sparse tensor has gaps."""
        arrays = ordinary_case(structure, self._rng).arrays
        kept = [
            self._rng.integers(3, size=a.shape) > 0 if n in structure.operands else True
            for a, n in zip(arrays, structure.slot_names, strict=True)
        ]
        return make_case(structure, [np.where(mask, array, 0) for array, mask in zip(arrays, kept, strict=True)])

    @cached_property
    def _plain(self) -> list[Case]:
        structures = (self._drawn(self._operation.dtypes[0], variant) for variant in ((2,) if self._few else (0, 2)))
        return [ordinary_case(each, self._rng) for each in unique_everseen(structures, lambda each: each.signature)]

    def _varied(self) -> Iterator[Case]:
        """Yield the plain structures, and then those with another broadcast or a parameter's next value."""
        yield from self._plain[:1]
        yield from (self._with_zeros(case.structure) for case in self._plain)
        covered = set().union(*(features(case.structure) | {_relation(case.structure)} for case in self._plain))
        for structure in [] if self._few else random_structures(self._operation, self._seed, _POOL):
            sizes = [int(np.prod(shape)) for shape in structure.shapes]
            new = {_relation(structure), *(each for each in features(structure) if isinstance(each, tuple))} - covered
            if new and 0 not in sizes and 1 < sum(sizes) <= _MAX_ELEMENTS:
                covered |= new
                yield self._with_zeros(structure)

    def _equal(self) -> Iterator[Case]:
        for case in self._plain:
            first = case.arrays[0] if case.arrays else np.zeros(0)
            alike = [first if (each.shape, each.dtype) == (first.shape, first.dtype) else each for each in case.arrays]
            if sum(each is first for each in alike) > 1:
                yield make_case(case.structure, alike)

    def _constant(self, position: int) -> Iterator[Case]:
        operation = self._operation
        for dtype in [each for each in _SCALAR_DTYPES if each in operation.dtypes][: 2 if self._few else None]:
            structure = self._drawn(dtype).but(shape=(_VECTOR_AND_TAIL,))
            for value in _SCALARS if operation.elementwise and len(structure.slots) > 1 else ():
                arrays = list(ordinary_case(structure, np.random.default_rng(self._seed)).arrays)
                arrays[position] = np.full(_VECTOR_AND_TAIL, value)
                yield make_case(structure, arrays)

    def _mixed(self) -> Iterator[Case]:
        """Yield cases whose first or last operand another dtype holds too."""
        for dtype in [each for each in MIXED_WITH if each in self._operation.dtypes][: 1 if self._few else None]:
            structure = self._drawn(dtype)
            own = [at for at, (_, _, its) in enumerate(structure.slots) if its == dtype]
            for position in (own[-1], own[0]) if len(own) > 1 else ():
                arrays = list(ordinary_case(structure, self._rng).arrays)
                values = np.abs(arrays[position]) if MIXED_WITH[dtype] == "uint8" else arrays[position].real
                arrays[position] = values.astype(MIXED_WITH[dtype])
                yield make_case(structure, arrays)

    def _long(self) -> Iterator[Case]:
        """Yield long inputs whose values repeat, so that a script can print them."""
        operation = self._operation
        kinds = [operation.dtypes[0], *(each for each in ("int64", "bfloat16") if each in operation.dtypes[1:])]
        for dtype in kinds if operation.family in GATHERING_FAMILIES else ():
            for structure in list(lengthened(operation, dtype, _SHARED_AMONG_THREADS))[:2]:
                if not any(domain.repair for _, domain, _ in structure.slots):
                    periods = [ordinary(self._rng, (_PERIOD,), domain, its) for _, domain, its in structure.slots]
                    yield make_case(
                        structure,
                        [np.resize(each, shape) for each, shape in zip(periods, structure.shapes, strict=True)],
                    )
