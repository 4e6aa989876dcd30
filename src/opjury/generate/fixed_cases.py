"""The fixed cases of an operation. They are the same for every library, so each can run them on its own.

A case is one input, and its structure is all of it but the tensors' values. A block is a list of cases with one
signature (dtype, shapes and parameters), so a library that compiles does so once for the whole block. The canonical
cases are the few plain ones on which APIs are matched. Special values are boundary values, NaN and the infinities.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal

import numpy as np
from more_itertools import chunked, unique_everseen

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import LONGEST
from opjury.catalog.operation import Operation
from opjury.catalog.values import (
    Randomness,
    boundary_values,
    canonical_cases,
    log_uniform,
    make_case,
    nonfinite_values,
    ordinary,
    ordinary_case,
)
from opjury.config import Sweeps
from opjury.generate.combinations import option_structures, random_structures
from opjury.generate.covering import covering, structures
from opjury.generate.depth import settings_of
from opjury.generate.edges import edge_structures
from opjury.generate.long_inputs import counting_cases
from opjury.generate.patterns import patterned_cases
from opjury.oracles import dtypes

Block = list[Case]
# The kinds of further block: past what a dtype can count, with an option, with a pair of parameters, and at an edge.
Further = Literal["counting", "options", "pairs", "edges"]
# How many patterns of values each gets, if not all. Its structure is what is new about it.
_PATTERNS: dict[Further | None, int] = {"options": 4, "pairs": 2, "edges": 1}

BODY_AND_TAIL = 67  # 64 elements for a kernel's vector loop, whatever its width, and 3 for its scalar loop
TAIL_ONLY = 3  # shorter than any vector width, so only a kernel's scalar loop runs
_TAIL_CASES = 20
_TWINS = 10  # special values that are tried both alone and filling a tensor
_EXTRA_PARAMETER_SETS = 3
_LAYOUT_STRUCTURES = 4
# Long tensors already carry an elementwise operation's values, so its small shapes need few.
_ELEMENTWISE_PATTERNS = 2
_POSITIONS = 12  # at which a NaN is tried; an infinity gets half as many
_RARE_VALUES = 1024  # the length of a long tensor of a rare integer dtype
CANONICAL_STRUCTURES = 3
_RESERVE_REPEATS = 8 * CANONICAL_STRUCTURES
_RESERVE_STRUCTURES = 200
_MAX_BLOCK_LENGTH = 32  # block n's cases are numbered from n times this, so no block may be longer


def _special_columns(structure: Structure, rng: np.random.Generator, length: int) -> list[np.ndarray]:
    """Return a vector for each operand: the cross product of their special values, or a sample, in random order."""
    pools = [
        np.concatenate([boundary_values(dtype, domain.edges), nonfinite_values(dtype)])
        for _, domain, dtype in structure.slots
    ]
    sizes = [len(pool) for pool in pools]
    total = int(np.prod(sizes))
    picks = np.unravel_index(np.resize(rng.choice(total, min(total, length), replace=False), length), sizes)
    return [pool[pick] for pool, pick in zip(pools, picks, strict=True)]


def _moderate_reach(dtype: str) -> float:
    """Return the share of the dtype's exponents at which most functions neither overflow nor level off."""
    if dtype in ("float16", *dtypes.INTEGERS):
        return 0.3
    return 0.012 if "64" in dtypes.real_of(dtype) else 0.08


def long_block(structure: Structure, rng: np.random.Generator, length: int) -> Block:
    """Make long vectors for an elementwise operation: every half-precision value, or mixed and special values."""
    if len(structure.slots) == 1 and structure.slots[0][2] in ("float16", "bfloat16"):
        every_value = np.arange(1 << 16, dtype="uint16").view(structure.slots[0][2])
        # Arithmetic never makes a signalling NaN.
        every_value[np.isnan(every_value.astype("float32"))] = np.nan
        return [make_case(structure.but(shape=every_value.shape), [every_value])]
    structure = structure.but(shape=(length,))

    def mixed(reaches: Sequence[float]) -> Case:
        """Each operand's values are ordinary (reach 0) or log-uniform, independently."""
        columns = []
        for _, domain, dtype in structure.slots:
            share = (-(-length // len(reaches)),)  # the quotient, rounded up
            kinds = [
                log_uniform(rng, share, dtype, reach) if reach else ordinary(rng, share, domain, dtype)
                for reach in reaches
            ]
            columns.append(rng.permutation(np.concatenate(kinds))[:length] if len(kinds) > 1 else kinds[0])
        return make_case(structure, columns)

    moderate = _moderate_reach(structure.dtype)
    *others, last = special = _special_columns(structure, rng, length)
    block = [mixed([0]), mixed([0, moderate, moderate, 1, 1]), make_case(structure, special)]
    if others and last.dtype.kind in "iu":
        # One zero divisor or negative exponent makes many APIs refuse the whole tensor, and so hides the rest.
        tamed = [make_case(structure, [*others, np.where(kept, last, 1)]) for kept in (last > 0, last != 0)]
        return [*tamed, *block]
    return block


def _short_blocks(structure: Structure, rng: np.random.Generator) -> Iterator[Block]:
    """Yield special values where kernels take another path: in a scalar tail, alone, and filling a tensor."""

    def led_by_ordinary(cases: Block) -> Block:
        return [ordinary_case(cases[0].structure, rng), *cases]

    columns = _special_columns(structure, rng, TAIL_ONLY * _TAIL_CASES)
    tail = structure.but(shape=(TAIL_ONLY,))
    yield led_by_ordinary([make_case(tail, [column[i::_TAIL_CASES] for column in columns]) for i in range(_TAIL_CASES)])
    if structure.dtype not in dtypes.INEXACT:
        return
    # Compare a lone value with a full tensor of it. Non-finite ones go first: there the reference may not decide.
    sample = make_case(structure.but(shape=(512,)), _special_columns(structure, rng, 512))
    nonfinite = np.any([~np.isfinite(array) for array in sample.arrays], axis=0)
    order = np.argsort(~nonfinite, kind="stable").tolist()
    picked = list(unique_everseen(order, lambda index: b"".join(a[index].tobytes() for a in sample.arrays)))[:_TWINS]
    yield led_by_ordinary([sample.element(index) for index in picked])
    yield led_by_ordinary([sample.element(index, (BODY_AND_TAIL,)) for index in picked])


def _elementwise_blocks(operation: Operation, seed: int, sweeps: Sweeps) -> tuple[list[Block], list[Block]]:
    randomness = Randomness(seed, operation, "elementwise")
    plain = [Structure.drawn(operation, dtype, plain=0) for dtype in operation.dtypes if dtype not in dtypes.RARE]
    varied = [each for each in plain if each.parameters]
    # One dtype of each kind, because parameters reach each kind by its own code.
    by_kind = list({dtypes.kind(each.dtype): each.dtype for each in reversed(varied)}.values())[::-1]
    others = covering(operation, by_kind * _EXTRA_PARAMETER_SETS, f"parameters {seed}")
    distinct = {each.but(shape=()).signature: each for each in [*plain, *others]}.values()
    long = [long_block(structure, randomness.arrays, sweeps.values) for structure in distinct]
    return long, [block for structure in plain for block in _short_blocks(structure, randomness.arrays)]


def _at_each_position(structure: Structure, rng: np.random.Generator) -> Block:
    """Put one NaN or infinity at each of several positions: a comparison that drops it does so only at some."""
    base = ordinary_case(structure, rng)
    places = [
        (operand, position)
        for operand, (_, domain, dtype) in enumerate(structure.slots)
        for position in range(base.arrays[operand].size if dtype in dtypes.INEXACT and not domain.bounds else 0)
    ]
    block = [base]
    for value, most in ((np.nan, _POSITIONS), (np.inf, _POSITIONS // 2)):
        for pick in sorted(rng.permutation(len(places))[:most]):
            arrays = [array.copy() for array in base.arrays]
            operand, position = places[pick]
            arrays[operand].flat[position] = value
            block.append(make_case(structure, arrays))
    return block


def _longest_blocks(operation: Operation) -> list[Block]:
    """Make tensors with more elements than half precision can count. All are equal, so a script can print them."""
    halves = [dtype for dtype in ("float16", "bfloat16") if dtype in operation.dtypes]
    longest = [Structure.drawn(operation, dtype, plain=0, longest=True) for dtype in halves]
    return [
        [make_case(structure, [np.full(shape, 0.25) for shape in structure.shapes])]
        for structure in longest
        if LONGEST in structure.choices
    ]


def _laid_out(shaped: Sequence[Block]) -> Iterator[Block]:
    """Repeat a few blocks with tensors that are strided, transposed, expanded or channels-last."""
    wide_enough = [block for block in shaped if any(a.ndim > 1 and min(a.shape[-2:]) > 1 for a in block[0].arrays)]
    for block in wide_enough[:_LAYOUT_STRUCTURES]:
        for layout in ("strided", "transposed"):
            structure = block[0].structure.but(layout=layout)
            yield [Case(structure, case.arrays) for case in block[:4]]
    deep_enough = [block for block in wide_enough if block[0].arrays[0].ndim > 2]
    for layout, blocks in (("expanded", wide_enough), ("channels_last", deep_enough)):
        for block in blocks[: _LAYOUT_STRUCTURES // 2]:
            yield [make_case(block[0].structure.but(layout=layout), list(case.arrays)) for case in block[:2]]


def _fixed_blocks(operation: Operation, seed: int, sweeps: Sweeps) -> list[Block]:
    """List all fixed blocks, the most valuable first, because a library that compiles gets only the first few."""
    blocks = list(chunked(canonical_cases(operation), 2))  # two cases for each canonical structure
    if not sweeps.signatures:
        return blocks
    rng = Randomness(seed, operation, "sweep").arrays
    rare = [Structure.drawn(operation, dtype, plain=0) for dtype in operation.dtypes if dtype in dtypes.RARE]
    if operation.elementwise:
        designed = structures(operation, seed, sweeps.signatures // 2)
        shaped = [patterned_cases(structure, rng, _ELEMENTWISE_PATTERNS) for structure in designed]
        long, short = _elementwise_blocks(operation, seed, sweeps)
        blocks += [*long, *shaped, *short, *(long_block(structure, rng, _RARE_VALUES) for structure in rare)]
    else:
        designed = structures(operation, seed, sweeps.signatures)
        shaped = [patterned_cases(structure, rng) for structure in designed]
        longest = _longest_blocks(operation)
        blocks += [*longest[:1], _at_each_position(designed[0], rng), *shaped, *longest[1:]]
        blocks += [patterned_cases(structure, rng) for structure in rare]
    return [*blocks, *_laid_out(shaped)]


def block_of(index: int) -> int:
    """Return the number of the block that holds the case with this index in a plan."""
    return index // _MAX_BLOCK_LENGTH


class SweepPlan:
    """An operation's numbered blocks. The fixed ones come first. Then come the probes, one for each dtype and canonical
    structure, a reserve for APIs that the fixed ones test too little, and the `further` blocks, from which each API
    gets those that suit it. All but the fixed ones are made only when asked for."""

    @np.errstate(all="ignore")
    def __init__(self, operation: Operation, seed: int, sweeps: Sweeps, fixed: list[Block] | None = None) -> None:
        self.operation, self._seed = operation, seed
        self.signatures = sweeps.signatures
        self.min_cases = sweeps.min_cases if sweeps.signatures else 0
        self.fixed = fixed or _fixed_blocks(operation, seed, sweeps)
        self._blocks = dict(enumerate(self.fixed))
        self._first_reserve = len(self.fixed) + len(operation.dtypes) * CANONICAL_STRUCTURES
        self._first_further = self._first_reserve + _RESERVE_REPEATS + _RESERVE_STRUCTURES
        self._structure, self.example = cache(self._draw), cache(self._example)

    @property
    def checksum(self) -> int:
        """Hash the fixed cases. Each job makes them again, and this shows that they came out the same."""
        return zlib.crc32(b"".join(case.fingerprint for block in self.fixed for case in block))

    @cached_property
    def varied(self) -> set[str]:
        """Return the parameters that take more than one value in the first dtype."""
        first = [block[0].structure for block in self.fixed if block[0].structure.dtype == self.operation.dtypes[0]]
        settings = {setting for structure in first for setting in settings_of(structure).items()}
        return {name for name, count in Counter(name for name, _ in settings).items() if count > 1}

    def probe(self, dtype: str, variant: int) -> int:
        """Return the number of the block that tries a dtype on the canonical structure `variant`."""
        return len(self.fixed) + self.operation.dtypes.index(dtype) * CANONICAL_STRUCTURES + variant

    def reserve(self) -> Iterator[tuple[int, Structure]]:
        """Yield the reserve's numbers and structures: first the canonical ones, compiled already, then new ones."""
        for number in range(self._first_reserve, self._first_further):
            yield number, self._structure(number)

    @cached_property
    def _further(self) -> dict[int, tuple[Further, Structure]]:
        operation, counting = self.operation, self._counting
        made: dict[Further, Iterable[Structure]] = {
            "counting": (case.structure for case in counting),
            "options": option_structures(operation, self._seed),
            "pairs": random_structures(operation, self._seed) if self.varied else (),
            "edges": edge_structures(operation, operation.dtypes[0]),
        }
        return dict(enumerate(((kind, each) for kind in made for each in made[kind]), self._first_further))

    @cached_property
    def _counting(self) -> list[Case]:
        return counting_cases(self.operation)

    def further(self, kind: Further) -> list[tuple[int, Structure]]:
        """List the numbers and structures of the further blocks of one kind."""
        return [(number, structure) for number, (its_kind, structure) in self._further.items() if its_kind == kind]

    def _randomness(self, number: int) -> Randomness:
        return Randomness(self._seed, self.operation, f"block {number}")

    def _draw(self, number: int) -> Structure:
        if number >= self._first_further:
            return self._further[number][1]
        position, variant = divmod(number - len(self.fixed), CANONICAL_STRUCTURES)
        dtype = self.operation.dtypes[position if number < self._first_reserve else 0]
        if number < self._first_reserve + _RESERVE_REPEATS:
            return Structure.drawn(self.operation, dtype, plain=variant)
        return Structure.drawn(self.operation, dtype, rng=self._randomness(number).scalars)

    @np.errstate(all="ignore")
    def _example(self, number: int) -> Case:
        """Make the first case of a block that is not fixed, without the cost of the others."""
        if 0 <= number - self._first_further < len(self._counting):
            return self._counting[number - self._first_further]
        return ordinary_case(self._structure(number), self._randomness(number).arrays)

    def _made(self, number: int) -> Block:
        kind = self._further[number][0] if number >= self._first_further else None
        if kind == "counting":
            return [self.example(number)]
        cases = patterned_cases(self._structure(number), self._randomness(number).arrays, _PATTERNS.get(kind))
        return list(unique_everseen(cases, lambda case: case.fingerprint)) if kind else cases

    @np.errstate(all="ignore")
    def indexed(self, number: int) -> list[tuple[int, Case]]:
        """List a block's cases, each with its index in the plan."""
        if number not in self._blocks:
            self._blocks[number] = self._made(number)
        return list(enumerate(self._blocks[number], number * _MAX_BLOCK_LENGTH))

    def cases(self, indices: Iterable[int]) -> dict[int, Case]:
        """Return, in order, all the cases of the blocks that hold these indices."""
        numbers = sorted({block_of(index) for index in indices})
        return {index: case for number in numbers for index, case in self.indexed(number)}
