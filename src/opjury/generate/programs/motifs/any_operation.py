"""Adds any operation of the catalog, with drawn parameters, and fitted to the values that the program has."""

import math
import random
from contextlib import suppress
from typing import Any

import numpy as np

from opjury.calls import Ref
from opjury.calls.model import map_leaves
from opjury.catalog.cases import Structure
from opjury.catalog.drawing import NO_SUCH_INPUT, Domain, Draw, Slot
from opjury.catalog.operation import Operation
from opjury.generate.programs.draft import Draft, Shape
from opjury.generate.programs.graph import Statement, TensorOperand
from opjury.generate.programs.statements import MAX_ELEMENTS, Rejected
from opjury.generate.programs.vocabulary import lower, missing_refs
from opjury.matching.binding import Binding
from opjury.oracles import dtypes

_DRAWS = 12
_TRIALS = 4


class _Fitted(Draw):
    """Draws at random, but gives `wanted` as the first shape if the record allows it. No shape is empty."""

    def __init__(self, dtype: str, rng: random.Random, wanted: Shape | None) -> None:
        super().__init__(dtype, rng=rng)
        self._wanted = wanted

    def shape(self, min_rank: int = 1, max_rank: int = 3, *, min_size: int = 1, empty: bool = False) -> Shape:
        wanted, self._wanted = self._wanted, None
        ranks = range(min_rank, max_rank + 1 + (max_rank > 2))
        if wanted is not None and len(wanted) in ranks and min(wanted, default=min_size) >= min_size:
            return wanted
        return super().shape(min_rank, max_rank, min_size=min_size)


def _produced(d: Draft, shape: Shape, dtype: str, domain: Domain) -> Ref:
    """Add a tensor in a domain: an input, or a view or a function of one, which a compiler may fuse."""
    arrays, way = d.arrays(shape, dtype, domain), d.rng.randrange(8)
    with suppress(Rejected):
        if way == 0 and len(shape) > 1:
            return d.call("swapaxes", x=d.input([np.swapaxes(each, -1, -2) for each in arrays]), axis1=-1, axis2=-2)
        if way == 1 and shape:
            return d.indexed(d.input([np.repeat(each, 2, -1) for each in arrays]), "..., ::2")
        if way == 2 and dtype in dtypes.FLOATS:
            return d.operator("multiply", d.input([np.asarray(each / 2, each.dtype) for each in arrays]), 2)
    return d.input(arrays)


def _drawn(d: Draft, binding: Binding, x: Ref | None) -> Statement:
    """Draw arguments that the API takes. Each tensor is a constant, as a stand-in."""
    operation, own = binding.operation, d.builder.dtype(x) if x else d.dtype
    allowed = [each for each in operation.dtypes if each in (binding.recipe.dtypes or operation.dtypes)]
    dtype = own if own in allowed else (allowed or operation.dtypes)[0]
    for _ in range(_DRAWS):
        names = sorted(binding.options)
        options = ((d.rng.choice(names), d.rng.randrange(3)),) if names and d.chance(0.3) else ()
        structure = Structure(operation, dtype, (), options=options)

        def stand_in(leaf: Any, structure: Structure = structure) -> Any:
            if not isinstance(leaf, Slot) or leaf.domain is None:
                return leaf
            if not 0 < math.prod(leaf.shape) <= MAX_ELEMENTS:
                raise ValueError("the tensor is empty or too large")
            return TensorOperand(d.array(leaf.shape, structure.dtype_of(leaf.domain), leaf.domain), leaf.domain)

        with suppress(*NO_SUCH_INPUT):
            template = structure.arguments_from(_Fitted(dtype, d.rng, d.shape(x) if x else d.any_shape()))
            args = {name: map_leaves(stand_in, value) for name, value in template.items()}
            statement = Statement(operation, args, binding.name, binding, writes=binding.api.is_in_place)
            if statement.is_channels_last:
                moved = np.ascontiguousarray(np.moveaxis(args["x"].source, 1, -1))
                args["x"] = args["x"]._replace(source=moved)
            if binding.accepts(statement.case(d.builder.read)):
                return statement
    raise Rejected("no API takes it")


def _converted(statement: Statement) -> set[int]:
    """Find the positions of the operands that a recipe converts, and which must therefore stay constants."""
    arrays: list[np.ndarray] = []

    def as_ref(source: Any) -> Any:
        if not isinstance(source, np.ndarray):
            return source
        arrays.append(source)
        return Ref(len(arrays) - 1)

    probe = statement.mapped(as_ref)
    try:
        return {each.statement for each in missing_refs(probe, lower(probe, lambda ref: arrays[ref.statement]))}
    except NO_SUCH_INPUT as error:
        raise Rejected("no API takes it") from error


def _connected(d: Draft, statement: Statement, x: Ref | None) -> Statement:
    """Replace the stand-ins: the first that fits by `x`, and the others by values of the program or new inputs."""
    constants, unused, positions = _converted(statement), [x] if x else [], iter(range(len(statement.operands)))

    def connect(leaf: Any) -> Any:
        if not isinstance(leaf, TensorOperand) or next(positions) in constants:
            return leaf
        shape, dtype = leaf.source.shape, leaf.source.dtype.name

        def fits(ref: Ref) -> bool:
            return d.shape(ref) == shape and d.builder.dtype(ref) == dtype

        if unused and fits(unused[0]):
            return leaf._replace(source=unused.pop())
        is_free = not (leaf.domain.bounds or leaf.domain.repair)
        found = d.existing(fits) if x and is_free and d.chance(0.4) else None
        return leaf._replace(source=found or _produced(d, shape, dtype, leaf.domain))

    args = {name: map_leaves(connect, value) for name, value in statement.args.items()}
    return statement._replace(args=args)


def apply(
    d: Draft, operation: Operation, x: Ref | None = None, in_place: bool = False, number: Ref | None = None
) -> list[Ref]:
    """Add an operation, on `x` if it fits. With `number`, that is one of the parameters of its type."""
    bindings = list(d.bindings(operation, in_place))
    for turn in range(_TRIALS if bindings else 0):
        with suppress(Rejected), d.builder.all_or_nothing():
            on = x if turn < 2 or in_place else None
            statement = _drawn(d, bindings[turn % len(bindings)], on)
            if number:
                kind = type(d.builder.read(number).item())
                names = [name for name, value in statement.args.items() if type(value) is kind]
                if not names:
                    continue
                statement = _connected(d, statement, on)
                return d.add(statement._replace(args={**statement.args, d.rng.choice(names): number}))
            return d.add(_connected(d, statement, on))
    raise Rejected("no API takes it")
