"""A program that is being generated, with the random choices and the shorthand that motifs are written in."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np

from opjury.calls import Ref
from opjury.calls.model import map_leaves
from opjury.catalog import named
from opjury.catalog.cases import Structure
from opjury.catalog.drawing import Domain, Slot
from opjury.catalog.operation import Operation
from opjury.catalog.values import fit, ordinary
from opjury.generate.programs.builder import Builder
from opjury.generate.programs.graph import Input, Statement, TensorOperand
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.syntax import BINARY_OPERATORS, GET_ITEM, NEGATION
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.runtime.client import Worker

T = TypeVar("T")
Shape = tuple[int, ...]
# What differs between the calls of a program. A "backward" one has a single call.
Variation = Literal["values", "backward", "scalars", "shapes", "aliasing"]
_CALLS = {"values": 2, "backward": 1, "scalars": 4, "shapes": 3, "aliasing": 3}
# Small ones are commonest. The rest lie on both sides of the usual vector widths.
_LENGTHS = (2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 8, 9, 16, 17, 33)
_SHARED_LENGTHS = (4, 4)  # most programs have these where each new shape costs a compile, even eagerly
_MAX_ELEMENTS = 600
_DTYPES = {
    "float32": 22,
    "float64": 2,
    "float16": 1,
    "bfloat16": 1,
    "int32": 3,
    "int64": 2,
    "int8": 3,
    "uint8": 2,
    "bool": 1,
}
_APIS_TRIED = 3
ANY, INDEX, MASK = Domain(), Domain(dtype="int64"), Domain(dtype="bool")


@cache
def _plain_arguments(operation: Operation) -> dict[str, Any]:
    return Structure.drawn(operation, operation.dtypes[0], plain=0).template


def _argument(operation: Operation, name: str, value: Any) -> Any:
    """Make operands of a value that is given for one of an operation's tensors. A parameter stays as it is."""
    plain, domain = _plain_arguments(operation).get(name), operation.domains.get(name, operation.domain)
    slot = plain[0] if type(plain) in (list, tuple) and plain else plain
    if not isinstance(slot, Slot):
        return value
    if slot.domain and slot.domain.dtype in dtypes.ALL:  # indices or a mask, whose bounds were for another shape
        domain = Domain(dtype=slot.domain.dtype)
    return map_leaves(lambda each: TensorOperand(each, domain), value)


class Draft:
    """Its methods that add a statement return the result, or raise `Rejected`. `rejections` counts why."""

    def __init__(self, vocabulary: Vocabulary, worker: Worker, rng: random.Random, variation: Variation) -> None:
        self.vocabulary, self.dialect, self.rng, self.variation = vocabulary, vocabulary.dialect, rng, variation
        self.builder = Builder(self.dialect, worker, _CALLS[variation])
        self.rejections: Counter[str] = Counter()
        self.kept: list[Ref] = []  # values to return although a later statement uses them
        self._arrays = np.random.default_rng(rng.getrandbits(64))
        # With few lengths, many axes are equal, and so a rewrite that confuses two of them goes unnoticed.
        self.lengths = rng.sample(_LENGTHS, 2)
        if vocabulary.compiles_each_call and self.chance(0.8):
            self.lengths = list(_SHARED_LENGTHS)
        self._varying = (self.lengths[0], *rng.sample((1, 3, 5, 8, 11, 18, 35), 2)) if variation == "shapes" else ()
        self.dtype = "float32" if variation == "backward" else self.any_dtype()
        self._has_special_values = self.chance(0.2)

    # Choices

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def choice(self, *options: T) -> T:
        return self.rng.choice(options)

    def usually(self, usual: T, *others: T) -> T:
        """Mostly choose what a compiler's pattern expects, and now and then one detail that is off."""
        return self.rng.choice(others) if self.chance(0.2) else usual

    def any_dtype(self) -> str:
        if self.variation == "backward":  # differences of the references need the digits
            return self.choice("float32", "float64")
        return self.rng.choices(list(_DTYPES), list(_DTYPES.values()))[0]

    @property
    def float_dtype(self) -> str:
        return self.dtype if self.dtype in dtypes.FLOATS else "float32"

    def length(self) -> int:
        return self.rng.choice(self.lengths) if self.chance(0.9) else self.choice(1, 2, 3)

    def any_shape(self, rank: int = 0) -> Shape:
        shape = [self.length() for _ in range(rank or self.choice(1, 1, 2, 2, 2, 2, 3, 3, 4))]
        while math.prod(shape) > _MAX_ELEMENTS:
            shape[shape.index(max(shape))] = self.choice(2, 3, 4)
        return tuple(shape)

    def axis(self, x: Ref) -> int:
        if not (rank := len(self.shape(x))):
            raise Rejected("there is no axis")
        return self.rng.randrange(-rank, rank)

    # Values

    def shape(self, x: Ref) -> Shape:
        return self.builder.memories[0].places[x].positions.shape

    def kind(self, x: Ref) -> str:
        return dtypes.kind(self.builder.dtype(x))

    def array(self, shape: Shape, dtype: str, domain: Domain = ANY, is_later: bool = False) -> np.ndarray:
        """Draw values. They are mostly whole or half numbers, which tie, and on which many answers are exact. Later
        calls may get NaN and infinities, and integers that wrap."""
        values = ordinary(self._arrays, shape, domain, dtype)
        is_free = not (domain.bounds or domain.repair or domain.dtype)
        if dtype in dtypes.FLOATS:
            # A gradient is judged only away from kinks and ties.
            steps = 64 if self.variation == "backward" else self.choice(1, 1, 2)
            coarse = np.round(values.astype("float64") * steps) / steps
            is_inside = (coarse >= domain.low) & (coarse <= domain.high) & ~np.isin(coarse, domain.edges)
            values = np.where(is_inside, coarse + 0.0, values)
            if is_later and is_free and self._has_special_values and values.size:
                values.flat[self._arrays.integers(values.size, size=2)] = self.choice(np.nan, np.inf, -np.inf)
        elif dtype in dtypes.INTEGERS and is_later and is_free and self.chance(0.7):
            low, high = dtypes.integer_range(dtype)
            reach = min(high, self.choice(high, 2 * math.isqrt(high)))
            values = self._arrays.integers(max(low, -reach), reach, shape, np.dtype(dtype), endpoint=True)
        return np.asarray(fit(np.asarray(values), domain, dtype))

    def arrays(self, shape: Shape, dtype: str, domain: Domain = ANY) -> list[np.ndarray]:
        """Draw an input's values for each call."""
        shapes = [shape] * len(self.builder.memories)
        if self._varying and not domain.repair and np.ndim(domain.low) == 0:
            shapes = [tuple(now if n == self._varying[0] else n for n in shape) for now in self._varying]
        return [self.array(each, dtype, domain, call > 0) for call, each in enumerate(shapes)]

    def input(self, values: Sequence[Any]) -> Ref:
        return self.builder.add(Input(tuple(values)))[0]

    def tensor(self, shape: Shape | None = None, dtype: str = "", domain: Domain = ANY) -> Ref:
        """Add an input."""
        return self.input(self.arrays(self.any_shape() if shape is None else shape, dtype or self.dtype, domain))

    def existing(self, fits: Callable[[Ref], bool] = lambda _: True) -> Ref | None:
        """Choose a value that fits, mostly a recent one."""
        found = list(filter(fits, self.builder.tensors))
        return found[-1 - min(int(self.rng.expovariate(0.8)), len(found) - 1)] if found else None

    def pick(self, min_rank: int = 1, is_float: bool = False) -> Ref:
        """Choose a value to go on from, or add an input."""

        kinds = ["real"] if is_float else ["real", "integer", "bool"]

        def fits(x: Ref) -> bool:
            return len(self.shape(x)) >= min_rank and self.kind(x) in kinds

        if self.chance(0.75) and (found := self.existing(fits)):
            return found
        shape = self.any_shape()
        return self.tensor(
            shape if len(shape) >= min_rank else self.any_shape(min_rank), self.float_dtype if is_float else ""
        )

    # Statements

    def add(self, statement: Statement) -> list[Ref]:
        try:
            return self.builder.add(statement)
        except Rejected as rejection:
            self.rejections[str(rejection)] += 1
            raise

    def attempt(self, motif: Callable[..., T], *args: Any, **kwargs: Any) -> T | None:
        """Run a motif as far as it gets."""
        with suppress(Rejected):
            return motif(self, *args, **kwargs)
        return None

    def bindings(self, operation: Operation, in_place: bool = False) -> Iterator[Binding]:
        """Yield a few of an operation's APIs to try, mostly the usual one first."""
        found = self.vocabulary.bindings(operation, in_place)
        yield from (found if self.chance(0.6) else self.rng.sample(found, len(found)))[:_APIS_TRIED]

    def call_all(self, name: str, **given: Any) -> list[Ref]:
        """Call an API for a catalog operation. Parameters that are not `given` have their plainest values."""
        operation = named(name)
        args = _plain_arguments(operation) | {key: _argument(operation, key, value) for key, value in given.items()}
        for binding in self.bindings(operation):
            with suppress(Rejected):
                return self.add(Statement(operation, args, binding.name, binding))
        raise Rejected("no API takes it")

    def call(self, name: str, **given: Any) -> Ref:
        return self.call_all(name, **given)[0]

    def operator(self, name: str, x: Any, y: Any, in_place: bool = False) -> Ref:
        """Add one of `BINARY_OPERATORS`. An operand may be a Python number."""
        (symbol, method), operation = BINARY_OPERATORS[name], named(name)
        args = {
            key: TensorOperand(each, operation.domains.get(key, operation.domain)) for key, each in (("x", x), ("y", y))
        }
        api = self.vocabulary.special_method(f"i{method}" if in_place else method)
        template = f"{{x}} {symbol}= {{y}}" if in_place else f"{{x}} {symbol} {{y}}"
        return self.add(Statement(operation, args, api, template=template, writes=in_place))[0]

    def negated(self, x: Ref) -> Ref:
        return self.add(negation(self.vocabulary, x))[0]

    def syntax(self, operation: Operation, form: str, api: str, template: str = "", **args: Any) -> Ref:
        """Add one of the records of `syntax.py`. The library runs `template`, or else `form` as the reference does."""
        template = template or form
        return self.add(Statement(operation, args | {"form": form}, api, None, template, template.endswith("] = {y}")))[
            0
        ]

    def indexed(self, x: Ref, key: str, **more: Any) -> Ref:
        return self.syntax(
            GET_ITEM, f"{{x}}[{key}]", self.vocabulary.special_method("getitem"), x=TensorOperand(x, ANY), **more
        )


def negation(vocabulary: Vocabulary, x: Ref) -> Statement:
    """Make the plainest statement there is."""
    return Statement(
        named("negative"), {"x": TensorOperand(x, ANY)}, vocabulary.special_method("neg"), template=NEGATION
    )
