"""The fourteen mutation rules of the Orion paper's Table 2. Each takes a site (one argument of a call, with its path)
and all the call's sites, and yields its changes, the likeliest to crash first. A corner is an extreme value."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from opjury.calls import Tensor
from opjury.calls.model import map_leaves
from opjury.generate.arguments import Path, Site


class Mutation(NamedTuple):
    """New values by path. `trigger` is their class: large, negative, zero, nan, none, empty, text, mismatch, etc."""

    trigger: str
    values: dict[Path, Any]


Mutations = Iterator[Mutation]
Corners = Sequence[tuple[str, Any]]

NON_ASCII = "é€中"
_NOT_A_NUMBER: Corners = (("nan", math.nan), ("none", None), ("empty", []), ("text", NON_ASCII))
# Pairs of trigger and value. Sizes are held in 32 or 64 bits, signed or not, and are multiplied by each other and by an
# element's width. The order of these tables matters: `list_corners` takes only the first few of each.
INTEGERS: Corners = (
    *(("negative", -1), ("zero", 0), ("large", 2**31 - 1), ("large", 2**63 - 1), ("large", -(2**40))),
    *(("large", 2**40), ("large", -(2**63)), ("negative", -100), ("large", -(2**31)), ("large", 2**62)),
    *(("large", 2**32), ("large", 2**20 + 1), *_NOT_A_NUMBER),
    *(("large", 2**31), ("large", 2**30), ("large", 2**64), ("large", -(2**20)), ("negative", -3), ("large", math.inf)),
)
FLOATS: Corners = (
    *(("zero", 0.0), ("negative", -1.0), ("nan", math.nan), ("large", 1e38), ("large", math.inf), ("large", -1e38)),
    *(("large", 1e10), ("zero", 5e-324), ("large", -math.inf), ("large", 1e308), ("large", 2**63 - 1)),
    *(*_NOT_A_NUMBER[1:], ("large", -1e10), ("zero", 1e-38), ("large", -1e308), ("large", -(2**63))),
    *(("negative", -0.5), ("large", 2.0**31), ("zero", 0)),
)
STRINGS: Corners = (("empty", ""), ("text", NON_ASCII), ("text", NON_ASCII * 100), ("text", "\0"), ("text", b"\xff"))
_LONG_AXIS = 2**16 + 1
_MAX_ELEMENTS = 1 << 20
_PARTNERS = 3  # how many neighbouring arguments one is made to mismatch


def _each(site: Site, corners: Corners) -> Mutations:
    return (Mutation(trigger, {site.path: value}) for trigger, value in corners)


def _partners(site: Site, sites: Sequence[Site], kind: str) -> list[Site]:
    """List the nearest other arguments of a kind."""
    position = [each.path for each in sites].index(site.path)
    others = [(abs(index - position), index) for index, each in enumerate(sites) if each.kind == kind]
    return [sites[index] for distance, index in sorted(others) if distance][:_PARTNERS]


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Give a tensor another shape, with as many of its values as fit, repeated if they are too few."""
    values, size = tensor.array(), math.prod(shape)
    if size == 0 or values.size == 0 or size > 2 * values.size + 16:
        return Tensor.filled(tuple(shape), values.flat[0] if values.size else 1, tensor.dtype)
    return _of(np.resize(values, shape), tensor.dtype)


def _of(values: np.ndarray, dtype: str) -> Tensor:
    if dtype == "bfloat16":
        return Tensor.of_bfloat16(np.ascontiguousarray(values).reshape(values.shape))
    return Tensor.of(values)


def _shapes(site: Site, trigger: str, *shapes: Sequence[int]) -> Mutations:
    return _each(site, [(trigger, reshaped(site.value, shape)) for shape in shapes])


def _resized(items: Any, length: int) -> Any:
    return type(items)((list(items) or [1])[position % max(len(items), 1)] for position in range(length))


def tensor_shape_mismatch(site: Site, sites: Sequence[Site]) -> Mutations:
    """Make shapes unequal: one tensor loses an axis as another gains one, or this one changes an axis or a length."""
    partners, shape = _partners(site, sites, "tensor"), site.value.shape
    if partners and shape:
        yield from _shapes(site, "mismatch", shape[:-1], (max(shape[0] - 1, 0), *shape[1:]))
        for other in partners:
            grown = reshaped(other.value, (*other.value.shape, 2))
            yield Mutation("mismatch", {site.path: reshaped(site.value, shape[1:]), other.path: grown})
        yield from _shapes(site, "mismatch", (*shape[:-1], max(shape[-1] - 1, 0)), (*shape[:-1], 8 * shape[-1] + 1))
    if partners:
        yield from _shapes(site, "mismatch", (*shape, 2), (1, *shape), shape[1:])


def tensor_dimension_mismatch(site: Site, sites: Sequence[Site]) -> Mutations:
    """Put an integer just past a tensor's axes, or its lengths."""
    for other in _partners(site, sites, "tensor")[:2]:
        rank, longest = len(other.value.shape), max(other.value.shape, default=1)
        yield from _each(site, [("mismatch", value) for value in (rank, -rank - 1, longest + 1, 16 * longest + 9)])


def tensor_list_mismatch(site: Site, sites: Sequence[Site]) -> Mutations:
    """Give a list a length that does not fit a tensor's rank."""
    for other in _partners(site, sites, "tensor")[:1]:
        rank = len(other.value.shape)
        lengths = [length for length in (rank + 1, rank - 1, 2 * rank + 2, 70) if length > 0]
        yield from _each(site, [("mismatch", _resized(site.value, length)) for length in lengths])


def _with_items(items: Any, value: Any) -> Iterator[Any]:
    """Yield the list with `value` for its last item, for all, then for the first. Nested lists keep their nesting."""
    yield type(items)([*items[:-1], map_leaves(lambda _: value, items[-1]) if items else value])
    if len(items) > 1:
        yield map_leaves(lambda _: value, items)
        yield type(items)([map_leaves(lambda _: value, items[0]), *items[1:]])


def _lists(site: Site, corners: Corners) -> Mutations:
    variants = [[(trigger, each) for each in _with_items(site.value, value)] for trigger, value in corners]
    return _each(site, [each[position] for position in range(3) for each in variants if position < len(each)])


def list_element_mismatch(site: Site, sites: Sequence[Site]) -> Mutations:
    """Put a list's element just past a tensor's axes, or its lengths."""
    if all(type(item) in (int, list, tuple) for item in site.value):
        for other in _partners(site, sites, "tensor")[:1]:
            rank, longest = len(other.value.shape), max(other.value.shape, default=1)
            yield from _lists(site, [("mismatch", value) for value in (rank, 16 * longest + 9, -rank - 1)])


def list_length_mismatch(site: Site, sites: Sequence[Site]) -> Mutations:
    """Make a list shorter or longer than another."""
    for other in _partners(site, sites, "list"):
        lengths = [length for length in (len(other.value) - 1, len(other.value) + 1, 0) if length >= 0]
        yield from _each(site, [("mismatch", _resized(site.value, n)) for n in lengths if n != len(other.value)])


def _corner_elements(dtype: str) -> Corners:
    if dtype == "bool":
        return (("zero", False), ("large", True))
    if "int" in dtype:
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        wanted = [("large", min(2**40, high // 2 + 1)), ("negative", -1), ("zero", 0), ("large", high), ("large", low)]
        return [
            (trigger, value) for trigger, value in (*wanted, ("large", -(2**30)), ("negative", -100)) if value >= low
        ]
    largest = float(ml_dtypes.finfo(dtype).max)
    extremes = (("large", largest), ("large", -math.inf), ("large", math.inf), ("large", -largest))
    return (("nan", math.nan), ("zero", 0), ("negative", -1), *extremes, ("large", min(1e10, largest / 2)))


def tensor_values(site: Site, _: Sequence[Site]) -> Mutations:
    """Make a tensor's elements large, zero, negative or NaN: all of them, and then only the last."""
    tensor = site.value
    corners, size = _corner_elements(tensor.dtype), math.prod(tensor.shape)
    for trigger, value in corners if size else ():
        yield Mutation(trigger, {site.path: Tensor.filled(tensor.shape, value, tensor.dtype)})
    for trigger, value in corners if 1 < size <= 64 else ():
        values = tensor.array().copy()
        values.flat[-1] = value
        yield Mutation(trigger, {site.path: _of(values, tensor.dtype)})


def _corner_lengths(site: Site, order: int) -> Mutations:
    """Make the first axis, or with `order` -1 the last, empty or long. No tensor can have a negative length, so rule 14
    gives those to the APIs that take shapes."""
    shape = site.value.shape[::order]
    rest = shape[1:]
    if shape:
        yield from _shapes(site, "empty", (0, *rest)[::order])
        longest = min(_LONG_AXIS, _MAX_ELEMENTS // max(math.prod(rest), 1))
        yield from _shapes(site, "large", (longest, *rest)[::order])
    yield from _shapes(site, "empty", (0, *shape)[::order])
    if shape:  # an empty tensor can have lengths that no memory would hold
        yield from _shapes(site, "large", *((length, *rest[:-1], 0)[::order] for length in (2**40, 2**31)))


def first_length(site: Site, _: Sequence[Site]) -> Mutations:
    return _corner_lengths(site, 1)


def last_length(site: Site, _: Sequence[Site]) -> Mutations:
    return _corner_lengths(site, -1)


def to_scalar(site: Site, _: Sequence[Site]) -> Mutations:
    if site.value.shape:
        yield from _shapes(site, "scalar", (), (1,) * len(site.value.shape), (1,), (1, 1))


def from_scalar(site: Site, _: Sequence[Site]) -> Mutations:
    if math.prod(site.value.shape) == 1:
        yield from _shapes(site, "non-scalar", (2,), (2, 3), (2, 1, 3), (2,) * 9)


def number_corners(site: Site, _: Sequence[Site]) -> Mutations:
    return _each(site, INTEGERS if site.kind == "int" else FLOATS)


def boolean_corners(site: Site, _: Sequence[Site]) -> Mutations:
    return _each(site, (("negative", -1), ("large", 2**63 - 1), ("large", -(2**40))))


def string_corners(site: Site, _: Sequence[Site]) -> Mutations:
    return _each(site, STRINGS)


def list_corners(site: Site, _: Sequence[Site]) -> Mutations:
    yield Mutation("empty", {site.path: site.value[:0]})
    kinds = {type(item) for item in site.value}
    corners = STRINGS[:2] if kinds & {str, bytes} else FLOATS[:6] if float in kinds else INTEGERS[:9]
    if kinds <= {int, float, bool, str, bytes, list, tuple}:
        yield from _lists(site, corners)
    yield from _each(site, [(trigger, next(_with_items(site.value, value))) for trigger, value in _NOT_A_NUMBER])


class MutationRule(NamedTuple):
    number: int
    name: str
    kinds: tuple[str, ...]  # of the argument that it changes
    changes: Callable[[Site, Sequence[Site]], Mutations]


RULES = (
    MutationRule(1, "tensor shape mismatch", ("tensor",), tensor_shape_mismatch),
    MutationRule(2, "tensor dimension mismatch", ("int",), tensor_dimension_mismatch),
    MutationRule(3, "tensor and list mismatch", ("list",), tensor_list_mismatch),
    MutationRule(4, "list element mismatch", ("list",), list_element_mismatch),
    MutationRule(5, "list length mismatch", ("list",), list_length_mismatch),
    MutationRule(6, "corner values in a tensor", ("tensor",), tensor_values),
    MutationRule(7, "corner length of the first axis", ("tensor",), first_length),
    MutationRule(8, "corner length of the last axis", ("tensor",), last_length),
    MutationRule(9, "scalar for a tensor", ("tensor",), to_scalar),
    MutationRule(10, "tensor for a scalar", ("tensor",), from_scalar),
    MutationRule(11, "corner number", ("int", "float"), number_corners),
    MutationRule(12, "number for a boolean", ("bool",), boolean_corners),
    MutationRule(13, "corner string", ("str",), string_corners),
    MutationRule(14, "corner elements in a list", ("list",), list_corners),
)
# A call that died while a seed was sought, before any rule was applied.
NO_RULE = 0
VALUES_RULE = 6  # it changes the values in a tensor, and leaves its shape
RULE_NAMES = {rule.number: rule.name for rule in RULES} | {NO_RULE: "none: it died while a seed was sought"}
