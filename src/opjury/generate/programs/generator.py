"""Makes the program with a given number. It depends only on the seed, the chosen operations and the library."""

import random
from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from opjury.calls import Ref
from opjury.catalog.operation import Operation
from opjury.generate.programs.builder import Builder
from opjury.generate.programs.draft import Draft, Variation
from opjury.generate.programs.graph import Graph, Statement
from opjury.generate.programs.motifs import arithmetic, dynamic, layers, movement, writes
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.oracles import dtypes
from opjury.runtime.client import Worker

Motif = Callable[[Draft], Any]
_MOTIFS: dict[Motif, float] = {
    arithmetic.chain: 2,
    arithmetic.reduced_chain: 4,
    arithmetic.trivial: 2,
    arithmetic.undone: 1.5,
    arithmetic.algebra: 3,
    movement.views: 2,
    movement.twice: 1,
    movement.traced_positions: 2,
    movement.joined: 1.5,
    writes.writes: 5,
    layers.dense: 1.2,
    layers.convolution: 0.7,
    layers.attention: 0.7,
    dynamic.control_flow: 0.5,
}
# Programs take these in turn. One whose calls differ in more than values is compiled alone, and perhaps for each call.
_VARIATIONS: tuple[Variation, ...] = (
    *("values", "backward", "values", "values", "backward", "values", "scalars"),
    *("values", "backward", "values", "values", "backward", "values", "shapes"),
    *("values", "backward", "values", "values", "backward", "aliasing"),
)
_OWN_MOTIFS: dict[Variation, Motif] = {
    "scalars": dynamic.scalars,
    "shapes": dynamic.sizes,
    "aliasing": dynamic.aliased_inputs,
}
# Motifs are added until a program has a number of statements in this range. A compiler that is slow to start takes
# little longer on a long program, but one that compiles for each call does.
_SIZES = {"values": (15, 19), "shapes": (3, 8)}
_BACKWARD_LEADS = 3  # a backward program has few motifs, since it costs twice as much to compile
_MAX_MOTIFS = 16
_MAX_OUTPUTS = 10


class Generated(NamedTuple):
    """A program, with the builder that has run it. `graph` is None if too few statements were valid."""

    graph: Graph | None
    builder: Builder
    rejections: Counter[str]
    is_uniform: bool  # its calls differ only in their tensors' values


def _any_motif(d: Draft) -> None:
    d.rng.choices(list(_MOTIFS), list(_MOTIFS.values()))[0](d)


def _unused(d: Draft) -> list[Ref]:
    """List the results that no statement uses. A write's result is only what it wrote to."""
    nodes = d.builder.nodes
    used = {ref for node in nodes if isinstance(node, Statement) for ref in node.refs}
    made = [ref for ref in d.builder.tensors if isinstance(node := nodes[ref.statement], Statement) and not node.writes]
    return [ref for ref in made if ref not in used]


def _lead(d: Draft, operation: Operation) -> None:
    """Add an operation that the program is built around, and something to fuse with its result."""
    x = d.existing(lambda each: d.kind(each) == "real") if d.chance(0.4) else None
    result = d.rng.choice(apply(d, operation, x))
    if d.variation != "backward" or d.chance(0.25):
        d.choice(arithmetic.elementwise, arithmetic.elementwise, arithmetic.reduction, movement.view)(d, result)


def _loss(d: Draft) -> Ref:
    """Add up the sums or means of the results, as a loss does. The gradients that flow back are then broadcast."""
    results = [ref for ref in _unused(d) if d.builder.dtype(ref) in dtypes.WIDE_FLOATS][-_BACKWARD_LEADS - 1 :]
    if len(results) == 1 and d.chance(0.3):
        return results[0]
    terms = [d.call(d.usually("sum", "mean"), x=ref, axis=None) if d.shape(ref) else ref for ref in results]
    if not terms:
        raise Rejected("there is nothing to differentiate")
    return reduce(lambda total, term: d.attempt(Draft.operator, "add", total, term) or total, terms)


class ProgramGenerator:
    """Most programs are built around one to three of the chosen operations, which are taken in turn."""

    def __init__(self, vocabulary: Vocabulary, worker: Worker, seed: int) -> None:
        self.vocabulary, self._worker, self._seed = vocabulary, worker, seed
        self._order = random.Random(seed).sample(vocabulary.operations, len(vocabulary.operations))
        self._differentiable = [each for each in self._order if "float32" in each.dtypes and each.family != "creation"]

    def _leads(self, number: int, variation: Variation) -> list[Operation]:
        """Choose the operations that a program is built around. Backward ones start at the other end of the order."""
        if variation in ("scalars", "aliasing"):
            return []
        is_backward = variation == "backward"
        rounds, place = divmod(number, len(_VARIATIONS))
        alike = [each == variation for each in _VARIATIONS]
        turn = rounds * sum(alike) + sum(alike[:place])
        order = self._differentiable[::-1] if is_backward else self._order
        count = _BACKWARD_LEADS if is_backward and not self.vocabulary.compiles_each_call else 1
        return [order[(count * turn + each) % len(order)] for each in range(count if order else 0)]

    def _draft(self, number: int) -> tuple[Draft, list[Ref]]:
        rng, variation = random.Random(self._seed << 32 | number), _VARIATIONS[number % len(_VARIATIONS)]
        leads, vocabulary = self._leads(number, variation), self.vocabulary
        # An eager backward pass that compiles each step costs as much as three other programs.
        is_too_costly = vocabulary.compiles_each_call and rng.random() < 2 / 3
        if variation == "backward" and (is_too_costly or "reverse" not in vocabulary.dialect.modes):
            variation = "values"
        d = Draft(vocabulary, self._worker, rng, variation)
        if variation in _OWN_MOTIFS:
            d.attempt(_OWN_MOTIFS[variation])
        if variation == "backward" and d.chance(0.4):
            d.attempt(_any_motif)
        for operation in leads:
            d.attempt(_lead, operation)
        size = rng.randint(*_SIZES.get(variation, (0, 0)))
        for _ in range(_MAX_MOTIFS):
            if len(d.builder.effects[0]) < size:
                d.attempt(_any_motif)
        if variation == "backward":
            return d, list(filter(None, [d.attempt(_loss)]))
        return d, list(dict.fromkeys([*d.kept, *_unused(d)]))[-_MAX_OUTPUTS:]

    def generate(self, number: int) -> Generated:
        d, outputs = self._draft(number)
        is_dynamic = d.variation == "shapes" and d.chance(0.7)
        graph = Graph(tuple(d.builder.nodes), tuple(outputs), d.variation == "backward", is_dynamic)
        live = graph.pruned()
        has_inputs = d.builder.differentiated(graph) if graph.is_backward else live.inputs
        is_valid = outputs and has_inputs and len(live.statements) > 1
        return Generated(graph if is_valid else None, d.builder, d.rejections, d.variation not in _OWN_MOTIFS)
