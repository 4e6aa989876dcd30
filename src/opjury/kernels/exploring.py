"""Chooses the inputs that a kernel is tried on, each in the light of what the earlier ones gave.

Axes of one length in the example keep one length. A `_Variable` is one such length, or several that the reference takes
only in a fixed ratio. `lengths` always maps the example's lengths to new ones.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from opjury.kernels.contract import Contract
from opjury.kernels.example import KernelExample
from opjury.kernels.inputs import LEAST_RANKS, KernelInput
from opjury.kernels.values import NEGATIVE, SIGNED, STALLING, Values, extreme_values, scaled
from opjury.oracles import dtypes

# `undecided`: the reference has no answer. `invalid`: it raises. `refused`: the kernel does.
Result = Literal["right", "undecided", "invalid", "refused"]
Lengths = dict[int, int]
_Variable = dict[int, int]  # maps each of its lengths in the example to that length's multiple of the variable

# All are odd, and none is 3: the halves of 3 elements would broadcast against each other, and so seem valid.
_SMALL = (17, 5, 7, 9, 11, 13)
_SEVERAL_BLOCKS = (67, 35, 19)
_LADDER = (1, 2, 33, 128, 1025, 4097)
_LADDER_IF_COMPILED = (1, 1025, 4097)
_MAX_ELEMENTS = 1_100_000  # a square of side 1,025 fits
_MANY_ELEMENTS = 1 << 15  # from here on the other axes are made short, and one set of values is enough
_FEW_ELEMENTS = 512  # the tolerance grows with the length of sums, so extreme values go into small tensors
_MAX_VARIED_ALONE = 5
# A longer axis is tried if it is expected to take no more CPU seconds than these: up to 1,025, and beyond.
# More than three variables share that.
_PATIENCE, _PATIENCE_BEYOND = 2.5, 1.0
_QUICK_SECONDS = 0.1
_TELLING_SECONDS = 0.25  # a shorter time may be a garbage collection, and says nothing of how a cost grows


class _Tried(NamedTuple):
    result: Result
    seconds: float


class Exploration:
    """`attempt` judges an input, and raises if it shows a defect. `is_valid` only asks the reference. `spent` gives the
    CPU seconds so far. `skipped` counts the inputs that were not tried, by reason."""

    def __init__(
        self,
        example: KernelExample,
        contract: Contract,
        seed: int,
        attempt: Callable[[KernelInput], Result],
        is_valid: Callable[[KernelInput], bool],
        spent: Callable[[], float],
    ) -> None:
        self._example, self._contract, self._rng = example, contract, np.random.default_rng(seed)
        self._attempt, self._is_valid, self._spent = attempt, is_valid, spent
        self._numbers = [at for at, each in enumerate(example.operands) if each.role == "numbers"]
        self._is_thrifty = example.support.compiles_each_shape
        self._tried: dict[tuple[int, ...], _Tried] = {}  # by lengths
        self.variables: list[_Variable] = []
        self.skipped: Counter[str] = Counter()

    def drawn(self, lengths: Lengths, values: Mapping[int, Values] = {}, dtype: str = "") -> KernelInput:
        """Draw an input. An operand that is not in `values` gets values like the example's."""
        example, rng, arrays = self._example, self._rng, []
        for at, (operand, shape) in enumerate(zip(example.operands, example.shapes(lengths), strict=True)):
            parts = [
                values[at](rng.standard_normal(shape), rng) if at in values else operand.drawn(rng, shape, lengths)
                for _ in range(1 + (operand.example.dtype.kind == "c"))
            ]
            arrays.append(np.asarray(parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]))
        dtype = dtype or example.dtype
        return example.input.but(lengths=lengths, dtype=dtype, arrays=example.valid(arrays, lengths, dtype))

    def everywhere(self, values: Values) -> dict[int, Values]:
        return dict.fromkeys(self._numbers, values)

    def _ordinary(self, lengths: Lengths, dtype: str = "", **fields: object) -> Result:
        """Try values of both signs, and if the reference has no answer to those, values like the example's."""
        result = self._attempt(self.drawn(lengths, self.everywhere(SIGNED), dtype).but(**fields))
        if result == "right":
            return result
        return self._attempt(self.drawn(lengths, {}, dtype).but(**fields))

    def with_sizes(self, lengths: Lengths, sizes: Sequence[tuple[_Variable, int]]) -> Lengths:
        """Give each variable a size, or the nearest that the contract allows."""
        changed = dict(lengths)
        for variable, size in sizes:
            least = min(variable.values())
            wanted = {old: multiple * -(-size // least) for old, multiple in variable.items()}
            allowed = self._contract.lengths
            changed |= {old: min(allowed.get(old, [new]), key=lambda n: abs(n - new)) for old, new in wanted.items()}
        return changed

    def _small(self, variables: Sequence[_Variable], sizes: Sequence[int] = _SMALL) -> Lengths:
        """Give the first of `sizes` to the first tensor's last axis, which is what most kernels work along."""
        last = self._example.operands[0].example.shape[-1:]
        ordered = sorted(variables, key=lambda each: not set(last) & each.keys())
        return self.with_sizes(
            self._example.lengths, [(each, sizes[at % len(sizes)]) for at, each in enumerate(ordered)]
        )

    def _takes(self, variables: Sequence[_Variable], sizes: Sequence[int] = _SMALL) -> bool:
        lengths = self._small(variables, sizes)
        return lengths != self._example.lengths and self._is_valid(self.drawn(lengths))

    def find_variables(self) -> None:
        """Ask the reference which lengths are free, which must be even or a multiple, and which go together."""
        free = [{length: 1} for length in self._example.varying_lengths]
        if self._takes(free):
            self.variables = free
            return
        bound = []
        for length in self._example.varying_lengths:
            # Sizes above and below the example's, since one axis may have to be longer than another.
            sizes = [each for each in (17, 2 * length + 1, 5) if each != length]
            options = ({length: step} for step in dict.fromkeys((1, 2, 4, length)) if length % step == 0)
            found = next((each for each in options if any(self._takes([each], [size]) for size in sizes)), None)
            self.variables += [found] if found else []
            bound += [] if found else [length]
        for group in (each for count in (2, 3) for each in combinations(list(bound), count)):
            variable = {length: length // math.gcd(*group) for length in group}
            if set(group) <= set(bound) and self._takes([variable], [min(group) + 5]):
                self.variables.append(variable)
                bound = [length for length in bound if length not in group]

    def _elements(self, lengths: Lengths) -> int:
        return max(map(math.prod, self._example.shapes(lengths)))

    def _shape(self, lengths: Lengths, has_gradient: bool = True) -> _Tried:
        """Try a shape, unless that is done. One that is cheap gets several kinds of values."""
        key = tuple(lengths.values())
        if key not in self._tried:
            before = self._spent()
            result = self._ordinary(lengths, cotangent_layout="contiguous" if has_gradient else "")
            seconds = self._spent() - before
            is_cheap = self._is_thrifty or seconds < _QUICK_SECONDS
            if result == "right" and is_cheap and self._elements(lengths) < _MANY_ELEMENTS:
                wide = scaled(8 if self._example.dtype == "float16" else 40)  # a long sum must still fit
                for values in ({}, self.everywhere(NEGATIVE), dict.fromkeys(self._numbers[:1], wide)):
                    before = self._spent()
                    self._attempt(self.drawn(lengths, values))
                if self._is_thrifty:  # the first call was mostly compiling, which does not grow with the length
                    seconds = self._spent() - before
            self._tried[key] = _Tried(result, seconds)
        return self._tried[key]

    def _base(self) -> Lengths:
        """Find small lengths that the kernel takes: odd ones, or else powers of two, or else the example's."""
        for sizes in (_SMALL, (32, 16)):
            if self._shape(lengths := self._small(self.variables, sizes)).result == "right":
                return lengths
        return self._example.lengths

    def _values(self, lengths: Lengths) -> Iterator[KernelInput]:
        """Give each kind of values to all operands, and then to each alone. They share a shape, so nothing compiles."""
        alone = self._numbers[:_MAX_VARIED_ALONE] if len(self._numbers) > 1 else []
        for dtype in self._contract.dtypes:
            for values in extreme_values(dtype) if dtype in self._contract.promised else ():
                for chosen in (self.everywhere(values), *({at: values} for at in alone)):
                    yield self.drawn(lengths, chosen, dtype).but(cotangent_layout="contiguous")
        for at in self._numbers:  # the poles and kinks that the catalog knows
            domain, shape = self._example.operands[at].domain, self._example.shapes(lengths)[at]
            if domain.edges:
                edges = np.resize(domain.edges, shape)
                yield self.drawn(lengths, {at: lambda *_, edges=edges: edges})

    def _layouts(self, lengths: Lengths) -> None:
        operands, plain = self._example.operands, self._example.input.layouts
        for layout in self._contract.layouts[1:] if "contiguous" in self._contract.layouts else self._contract.layouts:
            able = [at for at, each in enumerate(operands) if each.example.ndim >= LEAST_RANKS[layout]]
            if layout == "expanded":  # its rows are one row in memory
                able = [at for at in able if at in self._numbers and at not in self._contract.writable]
                able = [at for at in able if not operands[at].domain.repair]
            alone = [[at] for at in able[:_MAX_VARIED_ALONE]] if len(able) > 1 else []
            for chosen in [able, *alone] if able else ():
                layouts = tuple(layout if at in chosen else each for at, each in enumerate(plain))
                for values in (self.everywhere(SIGNED), {}):
                    input = self.drawn(lengths, values).but(layouts=layouts, cotangent_layout="contiguous")
                    if layout == "expanded":
                        rows = (np.repeat(x[:1], len(x), 0) if at in chosen else x for at, x in enumerate(input.arrays))
                        input = input.but(arrays=tuple(rows))
                    if self._attempt(input) in ("right", "refused"):
                        break
            self._ordinary(lengths, cotangent_layout=layout)

    def _rung(self, base: Lengths, variable: _Variable, size: int) -> Lengths | None:
        """Return `base` with one variable at `size`, or None if that is too large even with the others short."""
        others = [each for each in self.variables if each is not variable]
        lengths = self.with_sizes(base, [(variable, size)])
        for short in (2, 1) if base == self._small(self.variables) else ():
            if self._elements(lengths) > _MANY_ELEMENTS:
                lengths = self.with_sizes(lengths, [(each, short) for each in others])
        return lengths if self._elements(lengths) <= _MAX_ELEMENTS else None

    def _climb(self, base: Lengths, variable: _Variable) -> Lengths:
        """Lengthen one variable step by step, and return the longest lengths that are worth another call."""
        half_is_promised = self._example.dtype in ("float16", "bfloat16")
        longest, costs = base, list[tuple[int, float]]()
        for size in _LADDER_IF_COMPILED if self._is_thrifty else _LADDER:
            expected = _expected_seconds(costs, size)
            if expected * max(1, len(self.variables) / 3) > (_PATIENCE if size <= 1025 else _PATIENCE_BEYOND):
                self.skipped[f"a length of {size:,} would take too long"] += 1
                continue
            # A kernel that refuses an odd length may take the powers of two beside it.
            for each in dict.fromkeys((size, *[size - 1, 2 * size - 2] * (size % 32 == 1 < size))):
                if (lengths := self._rung(base, variable, each)) is None:
                    self.skipped[f"a length of {each:,} would make too large a tensor"] += 1
                    break
                tried = self._shape(lengths, size == 1025 if self._is_thrifty else expected < _PATIENCE_BEYOND)
                if tried.result == "right":
                    costs.append((each, tried.seconds))
                    longest = lengths if tried.seconds < _PATIENCE_BEYOND or half_is_promised else longest
                    if each == size:
                        break
        return longest

    def run(self) -> None:
        example, contract = self._example, self._contract
        self.find_variables()
        base = self._base()
        # The example's shape has been compiled already.
        usual = example.lengths if self._is_thrifty and example.input.size <= _FEW_ELEMENTS else base
        self._attempt(self.drawn(usual).but(earlier=self.drawn(usual).arrays))
        for input in self._values(usual):
            self._attempt(input)
        self._layouts(base)
        for dtype in contract.dtypes[1:]:
            has_gradient = not self._is_thrifty and not dtypes.precision(dtype).is_half
            self._ordinary(base, dtype, cotangent_layout="contiguous" if has_gradient else "")
        if not self._is_thrifty:
            self._ordinary(example.lengths, cotangent_layout="contiguous")
            self._shape(self._small(self.variables, [1]))
        if self._elements(blocks := self._small(self.variables, _SEVERAL_BLOCKS)) < 4 * _MANY_ELEMENTS:
            self._shape(blocks, not self._is_thrifty)
        longest = [self._climb(base, each) for each in self.variables]
        # A long sum of positive numbers stalls if it is taken in half precision.
        # NumPy's own sums do that along most axes, so there it is held only against a kernel for half precision.
        summed = contract.promised if example.support.name == "numpy" else contract.dtypes
        half = next((each for each in summed if each in ("float16", "bfloat16")), "")
        last = [each for each in longest if example.shapes(each)[0][-1:] != example.shapes(base)[0][-1:]]
        for lengths in (last[:1] if self._is_thrifty else longest) if half else ():
            self._attempt(self.drawn(lengths, self.everywhere(STALLING), half))


def _expected_seconds(costs: Sequence[tuple[int, float]], size: int) -> float:
    """Extrapolate from the last two sizes and their costs, by a power from 1 to 3. What a short axis costs, or what
    does not grow, is overhead such as compiling."""
    if len(costs) < 2:
        return 0
    (before, earlier_cost), (last, cost) = costs[-2:]
    if last <= before or before < _SMALL[0] or cost < 1.3 * earlier_cost:
        return cost
    power = math.log(cost / earlier_cost) / math.log(last / before) if cost > _TELLING_SECONDS else 1
    return float(cost * (size / last) ** min(max(power, 1), 3))
