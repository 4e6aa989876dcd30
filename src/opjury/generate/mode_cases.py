"""The cases (inputs) that test gradients and compiled execution. They come in blocks, the most valuable first. A
block's cases have one signature: the same dtype, shapes and parameters."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, cycle, islice

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import Domain
from opjury.catalog.operation import Operation
from opjury.catalog.values import Randomness, make_case, ordinary, ordinary_case
from opjury.generate.combinations import features, option_structures, random_structures
from opjury.generate.covering import covering
from opjury.generate.edges import edge_structures, is_answered
from opjury.generate.fixed_cases import Block, long_block
from opjury.generate.long_inputs import lengthened
from opjury.generate.patterns import FOR_DERIVATIVES, Pattern, patterned_cases
from opjury.matching.binding import Binding
from opjury.oracles import dtypes

DIFFERENTIATED = ("float32", "float64", "complex64")
HALF = "float16"  # it gets only a gradient on ordinary values, since it has too few digits for more
_COMPILED = ("float32", "int32", "float64", "float16", "uint8", "bool", "int64", "complex64", "bfloat16")
_TAIL = 19
# One length for all, so that a library that compiles each primitive does so once.
_POINTS = 160
_COMPILED_VALUES = 4099  # whole vectors and a tail
_MAX_ELEMENTS = 400


def _telling_values(domain: Domain, dtype: str, whole_range: bool) -> np.ndarray:
    """Return zeros, kinks and removable singularities, values beside them where formulas cancel, and flat tails."""
    if dtype in dtypes.COMPLEX:
        return np.array([0, 1, -1, 1j, -1j, 2, -2, 0.5j, 1 + 1j, 1e-4, 1e-4j])
    sizes = [1, 2, 0.5, 3, 1e-2, 1e-4, 1e-6, 6, 10, 20, 40, 100, 1000]
    if whole_range and dtype in dtypes.FLOATS:
        top = dtypes.precision(dtype).max
        sizes += [1e-3, 1e-5, 3e-8, 1e-10, 1e-15, 15, 30, 60, 0.95 * np.log(top), 1.1 * np.log(top), 1e5, 1e10]
        sizes += [top**0.4, top**0.6, top**-0.4, top**-0.6]
    beside = [edge + step for edge in (1, -1, *domain.edges) for step in (1e-3, -1e-3)]
    return np.array([0, *domain.edges, *sizes, *(-size for size in sizes), *beside])


def _points(structure: Structure, rng: np.random.Generator) -> Case:
    """Make one case of telling values. Each operand meets the others' zeros, ones and ordinary values, and ties."""
    structure = structure.but(shape=(_POINTS,))
    columns = [ordinary(rng, *slot).astype(dtypes.wider(slot[2])) for slot in structure.slots]
    pools = [_telling_values(domain, dtype, len(columns) == 1) for _, domain, dtype in structure.slots]
    if len(columns) == 1:
        columns[0][: len(pools[0])] = pools[0][:_POINTS]
        return make_case(structure, columns)
    for position, (column, pool) in enumerate(zip(columns, pools, strict=True)):
        # 27 combinations of 0, 1 and 2; then mostly special values, of which the last 16 tie with the first operand.
        column[:27] = np.array([0, 1, 2])[np.arange(27) // 3**position % 3]
        column[27:128] = np.where(rng.integers(3, size=101), rng.choice(pool, 101), column[27:128])
        column[112:128] = columns[0][112:128] if column.dtype == columns[0].dtype else column[112:128]
    return make_case(structure, columns)


def is_kernel(operation: Operation) -> bool:
    """Say whether it is elementwise with code of its own. A distribution's quantities are formulas in such kernels."""
    return operation.elementwise and operation.category != "distribution"


def _distinct(structures: list[Structure]) -> list[Structure]:
    return list(unique_everseen(structures, lambda each: each.signature))


def _is_small(structure: Structure) -> bool:
    sizes = [int(np.prod(shape)) for shape in structure.shapes]
    return min(sizes, default=0) > 0 and sum(sizes) <= _MAX_ELEMENTS


@np.errstate(all="ignore")
def gradient_blocks(operation: Operation, seed: int, count: int) -> list[Block]:
    """Make `count` blocks and two more, as an API may refuse some. Each starts with ordinary values, or has some."""
    kinds = [dtype for dtype in DIFFERENTIATED if dtype in operation.dtypes]
    if count <= 2 and operation.elementwise and len(kinds) == 3:
        kinds.remove("float64")  # it shares float32's formula, and complex numbers do not
    count += 2
    if not kinds or not Structure.drawn(operation, kinds[0], plain=0).operands:
        return []
    rng = Randomness(seed, operation, "gradient").arrays
    designed = covering(operation, list(islice(cycle(kinds), count + 1)), f"gradient {seed}")
    if operation.elementwise:
        plain = [Structure.drawn(operation, dtype, plain=0) for dtype in kinds]
        varied = _distinct([each.but(shape=(_POINTS,)) for each in [*plain, *designed]])
        # Broadcasting sums a gradient, and that is a kernel of its own.
        spread = [each for each in designed if _is_small(each) and len(set(each.shapes)) > 1]
        blocks = [[_points(each, rng)] for each in varied[:count]]
        broadcast = [[ordinary_case(each, rng)] for each in spread[:2]]
        return [*blocks[:2], *broadcast[:1], *blocks[2:4], *broadcast[1:], *blocks[4:]][:count]
    variants = zip(cycle(kinds[:2]), (0, 2, 1))
    canonical = [Structure.drawn(operation, dtype, plain=variant) for dtype, variant in variants]
    chosen = _distinct([*canonical, *filter(_is_small, designed)])[:count]
    # The weights lie in memory as the operands do, and backward kernels are apt to assume that they are contiguous.
    layouts = cycle(("contiguous", "transposed", "strided", "contiguous"))
    return [patterned_cases(each.but(layout=next(layouts)), rng, patterns=FOR_DERIVATIVES) for each in chosen]


@lru_cache(maxsize=2)
def _small_examples(operation: Operation, seed: int) -> list[Case]:
    """Make an ordinary case of each small structure that has options or random parameters."""
    has_parameters = Structure.drawn(operation, operation.dtypes[0], plain=0).parameters
    pool = [*option_structures(operation, seed), *(random_structures(operation, seed) if has_parameters else ())]
    small = filter(_is_small, _distinct(pool))
    return [ordinary_case(each, np.random.default_rng(0)) for each in small if each.dtype == operation.dtypes[0]]


def boldest_blocks(
    binding: Binding, seed: int, tried: Iterable[Structure], patterns: list[tuple[Pattern, bool]] | None = None
) -> Iterator[Block]:
    """Yield small blocks that an API takes, each time the one with the most settings and pairs not `tried` so far.
    What the plainest structure has counts as tried, so that the first has few parameters at their simplest."""
    operation = binding.operation
    covered = set().union(*map(features, [Structure.drawn(operation, operation.dtypes[0], plain=0), *tried]))
    with np.errstate(all="ignore"):
        pool = [case.structure for case in _small_examples(operation, seed) if binding.accepts(case)]
    rng = Randomness(seed, operation, "boldest").arrays
    while pool := [each for each in pool if features(each) - covered]:
        best = max(pool, key=lambda each: len(features(each) - covered))
        covered |= features(best)
        yield patterned_cases(best, rng, patterns=patterns)


def _small_edges(operation: Operation, dtype: str) -> Iterator[Structure]:
    """Yield the edges that have elements: 0-d, with axes of length 1, or of a high rank."""
    return filter(_is_small, edge_structures(operation, dtype))


def unusual_gradient_blocks(binding: Binding, seed: int, layouts: Collection[str]) -> Iterator[Block]:
    """Yield ordinary values in half precision, in an overlapping or channels-last view, and at edges."""
    operation = binding.operation
    rng, plain = Randomness(seed, operation, "unusual").arrays, Structure.drawn(operation, operation.dtypes[0], plain=2)
    half = (
        [plain.but(dtype=HALF, shape=(_POINTS,) if operation.elementwise else None)] if HALF in operation.dtypes else []
    )
    is_deep = len(plain.shapes[0]) > 2 and "channels_last" in layouts
    views = [plain.but(layout="channels_last" if is_deep else "expanded")] if is_deep or "expanded" in layouts else []
    edges = _small_edges(operation, operation.dtypes[0])
    for structure in chain(half, islice(edges, 1), views, edges):
        yield [ordinary_case(structure, rng)]


@np.errstate(all="ignore")
def compiled_blocks(operation: Operation, seed: int, count: int) -> list[Block]:
    """Make up to `count` blocks, each with all kinds of values: a signature costs a compile, and a value little."""
    rng = Randomness(seed, operation, "compiled").arrays
    kinds = list(dict.fromkeys([operation.dtypes[0], *(dtype for dtype in _COMPILED if dtype in operation.dtypes)]))
    plain = Structure.drawn(operation, kinds[0], plain=0)
    if operation.elementwise:
        long = [long_block(plain.but(dtype=dtype), rng, _COMPILED_VALUES) for dtype in kinds[:count]]
        return [*long[:4], patterned_cases(plain.but(shape=()), rng), *long[4:]][:count]
    # Code for 8-bit elements has the widest vectors, so an axis of this length is all tail.
    narrow = [each for each in kinds if each in ("uint8", "bool")][:1]
    tails = [next(filter(is_answered, lengthened(operation, each, _TAIL)), plain.but(dtype=each)) for each in narrow]
    second = Structure.drawn(operation, kinds[0], plain=2).but(layout="transposed")
    designed = covering(operation, list(islice(cycle(kinds), 1, count)), f"compiled {seed}")
    chosen = _distinct([plain, *tails, second, *islice(_small_edges(operation, kinds[0]), 1), *designed])[:count]
    return [patterned_cases(structure, rng) for structure in chosen if structure.slots]
