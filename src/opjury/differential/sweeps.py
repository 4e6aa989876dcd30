"""The fixed cases of an operation. They are the same for every library, so each can record them on its own."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case, Structure
from opjury.catalog.operation import Operation
from opjury.catalog.values import (
    Randomness,
    boundary_values,
    canonical_cases,
    log_uniform,
    make_case,
    nonfinite_values,
    ordinary,
)
from opjury.config import Sweeps
from opjury.differential.design import covering, structures
from opjury.differential.patterns import patterned_cases
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.runtime.client import Worker

# Cases with one signature. The first is ordinary: an API that refuses it is spared the others.
Block = list[Case]

BODY_AND_TAIL = 67  # a multiple of every vector width, and then some
TAIL_ONLY = 3
_TAIL_CASES = 20
_TWINS = 10
_EXTRA_PARAMETER_SETS = 3
_LAYOUT_STRUCTURES = 4
# Long tensors already carry an elementwise operation's values, so its small shapes need few.
_ELEMENTWISE_PATTERNS = 2


def _special_columns(structure: Structure, rng: np.random.Generator, length: int) -> list[np.ndarray]:
    """The cross product of the operands' special values, or a sample of it, in random order."""
    pools = [
        np.concatenate([boundary_values(dtype, domain.edges), nonfinite_values(dtype)])
        for _, domain, dtype in structure.slots
    ]
    sizes = [len(pool) for pool in pools]
    total = int(np.prod(sizes))
    picks = np.unravel_index(np.resize(rng.choice(total, min(total, length), replace=False), length), sizes)
    return [pool[pick] for pool, pick in zip(pools, picks, strict=True)]


def _long_block(structure: Structure, rng: np.random.Generator, length: int) -> Block:
    if len(structure.slots) == 1 and structure.slots[0][2] in ("float16", "bfloat16"):
        every_value = np.arange(1 << 16, dtype="uint16").view(structure.slots[0][2])
        # Arithmetic never makes a signalling NaN.
        every_value[np.isnan(every_value.astype("float32"))] = np.nan
        return [make_case(structure.but(shape=every_value.shape), [every_value])]
    structure = structure.but(shape=(length,))

    def mixed(reaches: Sequence[float]) -> Case:
        """Each operand's values are ordinary (reach 0) or log-uniform, independently."""
        columns = []
        for shape, domain, dtype in structure.slots:
            kinds = [
                log_uniform(rng, shape, dtype, reach) if reach else ordinary(rng, shape, domain, dtype)
                for reach in reaches
            ]
            columns.append(np.stack(kinds)[rng.integers(len(kinds), size=length), np.arange(length)])
        return make_case(structure, columns)

    moderate = (
        0.3
        if structure.dtype in ("float16", *dtypes.INTEGERS)
        else 0.012
        if "64" in dtypes.real_of(structure.dtype)
        else 0.08
    )
    return [
        mixed([0]),
        mixed([0, moderate, moderate, 1, 1]),
        make_case(structure, _special_columns(structure, rng, length)),
    ]


def _short_blocks(structure: Structure, rng: np.random.Generator) -> Iterator[Block]:
    """Special values again, where kernels take another path: in a scalar tail, alone, and filling a tensor."""

    def led_by_ordinary(cases: Block) -> Block:
        shaped = cases[0].structure
        return [make_case(shaped, [ordinary(rng, *slot) for slot in shaped.slots]), *cases]

    columns = _special_columns(structure, rng, TAIL_ONLY * _TAIL_CASES)
    tail = structure.but(shape=(TAIL_ONLY,))
    yield led_by_ordinary([make_case(tail, [column[i::_TAIL_CASES] for column in columns]) for i in range(_TAIL_CASES)])
    if structure.dtype not in dtypes.INEXACT:
        return
    # The reference judges both paths wherever it decides. Non-finite values are where it may not.
    sample = make_case(structure.but(shape=(512,)), _special_columns(structure, rng, 512))
    nonfinite = np.any([~np.isfinite(array) for array in sample.arrays], axis=0)
    chosen: dict[bytes, int] = {}
    for index in np.argsort(~nonfinite, kind="stable"):
        chosen.setdefault(b"".join(array[index].tobytes() for array in sample.arrays), int(index))
    picked = list(chosen.values())[:_TWINS]
    yield led_by_ordinary([sample.element(index) for index in picked])
    yield led_by_ordinary([sample.element(index, (BODY_AND_TAIL,)) for index in picked])


def _elementwise_blocks(operation: Operation, seed: int, sweeps: Sweeps) -> tuple[list[Block], list[Block]]:
    randomness = Randomness(seed, operation, "elementwise")
    plain = [Structure.drawn(operation, dtype, plain=0) for dtype in operation.dtypes]
    varied = [each for each in plain if each.parameters]
    # One dtype of each kind, because parameters reach each kind by its own code.
    by_kind = list({dtypes.kind(each.dtype): each.dtype for each in reversed(varied)}.values())[::-1]
    others = covering(operation, by_kind * _EXTRA_PARAMETER_SETS, randomness)
    distinct = {each.but(shape=()).signature: each for each in [*plain, *others]}.values()
    long = [_long_block(structure, randomness.arrays, sweeps.values) for structure in distinct]
    return long, [block for structure in plain for block in _short_blocks(structure, randomness.arrays)]


@np.errstate(all="ignore")
def plan(operation: Operation, seed: int, sweeps: Sweeps) -> list[Block]:
    """The blocks, the most valuable first, because a library that compiles gets only the first few."""
    canonical = canonical_cases(operation)
    blocks = [canonical[start : start + 2] for start in range(0, len(canonical), 2)]
    if not sweeps.signatures:
        return blocks
    rng = Randomness(seed, operation, "sweep").arrays
    count, most = (
        (sweeps.signatures // 2, _ELEMENTWISE_PATTERNS) if operation.elementwise else (sweeps.signatures, None)
    )
    shaped = [patterned_cases(structure, rng, most) for structure in structures(operation, seed, count)]
    laid_out = []
    wide_enough = [
        block for block in shaped if any(array.ndim > 1 and min(array.shape[-2:]) > 1 for array in block[0].arrays)
    ]
    for block in wide_enough[:_LAYOUT_STRUCTURES]:
        for layout in ("strided", "transposed"):
            structure = block[0].structure.but(layout=layout)
            laid_out.append([Case(structure, case.arrays) for case in block[:4]])
    long, short = _elementwise_blocks(operation, seed, sweeps) if operation.elementwise else ([], [])
    return [*blocks, *long, *shaped, *short, *laid_out]


def checksum(blocks: Sequence[Block]) -> int:
    """Inputs are made again by each job, not stored. This shows that they came out the same."""
    return zlib.crc32(b"".join(case.fingerprint for block in blocks for case in block))


class Allowance:
    """Which cases an API is given: those that its library can tell apart, and can afford to compile."""

    def __init__(self, max_signatures: int | None, has_layouts: bool) -> None:
        self._most, self._has_layouts = max_signatures, has_layouts
        self._signatures: set[str] = set()

    def admits(self, structure: Structure) -> bool:
        if structure.layout != "contiguous" and not self._has_layouts:
            return False
        return self._most is None or len(self._signatures) < self._most or structure.signature in self._signatures

    def spend(self, structure: Structure) -> None:
        self._signatures.add(structure.signature)

    def refund(self, structure: Structure) -> None:
        """A refusal compiles nothing."""
        self._signatures.discard(structure.signature)


def sweep(blocks: Sequence[Block], binding: Binding, worker: Worker, has_layouts: bool) -> dict[int, Outcome]:
    """One API's outcomes, by the index of the case among all the blocks' cases."""
    allowance = Allowance(worker.environment.settings.max_signatures, has_layouts)
    outcomes: dict[int, Outcome] = {}
    hung: set[str] = set()  # each hang costs the whole time limit, so one for a dtype is enough
    start = 0
    for block in blocks:
        structure = block[0].structure
        indexed = [(index, case) for index, case in enumerate(block, start) if binding.accepts(case)]
        start += len(block)
        if not indexed or structure.dtype in hung or not allowance.admits(structure):
            continue
        ran = worker.run([binding.call(indexed[0][1])])
        if ran[0].status == "ok":
            allowance.spend(structure)
            ran += worker.run([binding.call(case) for _, case in indexed[1:]])
        if any(outcome.status == "hang" for outcome in ran):
            hung.add(structure.dtype)
        outcomes |= {index: outcome for (index, _), outcome in zip(indexed, ran, strict=False)}
    return outcomes
