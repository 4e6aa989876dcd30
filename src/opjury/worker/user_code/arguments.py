"""The arguments of a user's function, with placeholders for what varies from call to call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opjury.calls import Call, Ref, Tensor

LITERALS = (type(None), bool, int, float, complex, str)  # the types that go to another process as they are
_WHOLE = (Call, Ref, Tensor)  # named tuples that are single values


@dataclass(frozen=True)
class TensorAt:
    """Stands for one of the call's tensors."""

    position: int


@dataclass(frozen=True)
class LengthLike:
    """Stands for a whole number that is the length of an axis, and so changes with it."""

    example: int


def map_nested(function: Callable[[Any, str], Any], value: Any, path: str = "", keep_names: bool = True) -> Any:
    """Apply `function` to what lists, tuples and dictionaries hold, and to its path, such as `[0]['bias']`. Without
    `keep_names`, a named tuple becomes a plain one."""
    if isinstance(value, dict):
        return {key: map_nested(function, each, f"{path}[{key!r}]", keep_names) for key, each in value.items()}
    if not isinstance(value, (list, tuple)) or isinstance(value, _WHOLE):
        return function(value, path)
    items = [map_nested(function, each, f"{path}[{at}]", keep_names) for at, each in enumerate(value)]
    if keep_names and hasattr(value, "_fields"):
        return type(value)(*items)
    return items if isinstance(value, list) else tuple(items)


def filled(template: Any, tensors: Sequence[Any], lengths: Mapping[int, int]) -> Any:
    """Replace the placeholders. `lengths` maps those of the example to the present ones."""

    def fill(value: Any, _: str) -> Any:
        if isinstance(value, LengthLike):
            return lengths.get(value.example, value.example)
        return tensors[value.position] if isinstance(value, TensorAt) else value

    return map_nested(fill, template)


def located(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield what lists, tuples and dictionaries hold, but for None, with its path. Keys go in their sorted order."""
    if isinstance(value, (Mapping, list, tuple)) and not isinstance(value, _WHOLE):
        for key in sorted(value, key=str) if isinstance(value, Mapping) else range(len(value)):
            yield from located(value[key], f"{path}[{key!r}]")
    elif value is not None:
        yield path, value


def leaves(value: Any) -> list[Any]:
    return [each for _, each in located(value)]


# What `uneven` does, in a script for torch.
UNEVEN = "weight += (torch.arange(weight.numel()).reshape(weight.shape) % 3 + 1) / 4"


def uneven(weight: Tensor) -> Tensor:
    """Vary a weight whose elements are all equal. A fresh layer's ones and zeros would hide that they are misused."""
    values = weight.array()
    if values.size < 2 or (values != values.flat[0]).any():
        return weight
    changed = (values + (np.arange(values.size).reshape(values.shape) % 3 + 1) / 4).astype(values.dtype)
    return Tensor.of_bfloat16(changed) if weight.dtype == "bfloat16" else Tensor.of(changed)


class Verbatim(str):
    """Text that stands in a printed container as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def call_text(function: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return f"{function}({', '.join([*map(repr, args), *(f'{key}={each!r}' for key, each in kwargs.items())])})"
