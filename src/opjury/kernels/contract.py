"""The keywords of `opjury.check` that narrow its inputs to what a kernel says that it takes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from opjury.errors import OpjuryError, unknown
from opjury.kernels.example import KernelExample
from opjury.kernels.inputs import LEAST_RANKS
from opjury.oracles import dtypes as dtype_sets

MAX_LENGTH = 8193
Sizes = Collection[int] | Callable[[int], bool]
Selection = Collection[int | str]


def _listed(value: Any) -> list[Any]:
    """Take a lone name, number or dtype for a list of one."""
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]


def _dtype_name(dtype: Any) -> str:
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    return str(name).rpartition(".")[2]


def _allowed_lengths(sizes: Sizes | int) -> list[int]:
    if isinstance(sizes, tuple) and len(sizes) == 2:
        sizes = range(sizes[0], sizes[1] + 1)
    allows = sizes if callable(sizes) else (sizes if isinstance(sizes, Collection) else [sizes]).__contains__
    if not (found := list(filter(allows, range(1, MAX_LENGTH + 1)))):
        raise OpjuryError(f"`sizes` allows no length from 1 to {MAX_LENGTH}.")
    return found


def _positions(example: KernelExample, keyword: str, chosen: Any) -> list[int]:
    """Find the operands that some arguments hold. An argument is given by its position or its name."""
    found = []
    for key in _listed(chosen):
        own = [at for at, each in enumerate(example.operands) if key in (*each.argument, each.name)]
        if not own:
            names = ", ".join(f"`{each.name}`" for each in example.operands)
            raise OpjuryError(
                f"`{keyword}` names {key!r}, which is no argument with a tensor. The tensors are {names}."
            )
        found += own
    return found


def _bounds(value: Any) -> tuple[float, float]:
    if isinstance(value, tuple | list) and len(value) == 2:
        low, high = (-np.inf if value[0] is None else value[0]), (np.inf if value[1] is None else value[1])
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return float(low), float(high)
    raise OpjuryError(f"`values` takes ranges such as (0, 1) or (0, None), and got {value!r}.")


def _narrow_values(example: KernelExample, values: Any) -> None:
    numbers = [at for at, each in enumerate(example.operands) if each.role == "numbers"]
    ranges = dict.fromkeys(numbers or range(len(example.operands)), values)
    if isinstance(values, Mapping):
        ranges = {at: each for key, each in values.items() for at in _positions(example, "values", key)}
    for at, each in ranges.items():
        operand, (low, high) = example.operands[at], _bounds(each)
        if (operand.example.real < low).any() or (operand.example.real > high).any():
            raise OpjuryError(f"The example's `{operand.name}` lies outside the range {each!r} in `values`.")
        example.operands[at] = replace(operand, role="numbers", domain=replace(operand.domain, bounds=(low, high)))


@dataclass(frozen=True)
class Contract:
    """What is tried. Operands are given by their positions in the example's."""

    dtypes: tuple[str, ...]
    promised: tuple[str, ...]
    """The dtypes that get extreme values, and are held to their own precision."""
    lengths: dict[int, list[int]]
    """The lengths that may stand for one of the example's, where not all may."""
    layouts: tuple[str, ...]
    differentiated: tuple[int, ...]
    needs_gradient: tuple[int, ...]
    """The operands for which the user has asked for one."""
    is_gradient_demanded: bool
    """Whether it is a defect that the kernel cannot be differentiated at all."""
    writable: tuple[int, ...]

    @classmethod
    def of(
        cls,
        example: KernelExample,
        *,
        dtypes: Any,
        sizes: Any,
        values: Any,
        layouts: Any,
        gradients: Any,
        writes: Any,
        fixed: Any,
    ) -> "Contract":
        """Read the keywords. Those about values change the example's operands."""
        operands, support = example.operands, example.support
        if all(each.example.dtype.name not in dtype_sets.INEXACT for each in operands):
            operands[:] = [each.as_numbers() for each in operands]
        if values is not None:
            _narrow_values(example, values)
        for at in _positions(example, "fixed", fixed):
            operands[at] = replace(operands[at], role="fixed")

        tried = [example.dtype, *(support.float_dtypes() if example.dtype in dtype_sets.FLOATS else ())]
        promised = [example.dtype, *["float32"] * (example.dtype in ("float16", "bfloat16"))]
        if dtypes is not None:
            named = [_dtype_name(each) for each in _listed(dtypes)]
            if others := [each for each in named if each not in tried]:
                raise unknown("dtype for this example", others[0], set(tried))
            tried = promised = [example.dtype, *named]

        known = [
            "contiguous",
            *(["transposed", "strided", *support.dialect.views] if support.dialect.swap_axes else ()),
        ]
        chosen = known if layouts is None else _listed(layouts)
        if others := [each for each in chosen if each not in LEAST_RANKS]:
            raise unknown("layout", str(others[0]), LEAST_RANKS)

        by_length = (
            sizes if isinstance(sizes, Mapping) else {} if sizes is None else dict.fromkeys(example.lengths, sizes)
        )
        if others := [each for each in by_length if each not in example.lengths]:
            lengths = ", ".join(map(str, example.lengths))
            raise OpjuryError(f"`sizes` names {others[0]!r}, but the example's axes have the lengths {lengths}.")

        floats = [at for at, each in enumerate(operands) if each.example.dtype.name in dtype_sets.FLOATS]
        floats = [at for at in floats if operands[at].role != "mask"]
        needed = [at for at in floats if operands[at].asks_for_gradient]
        if gradients is not None:
            listed = floats * gradients if isinstance(gradients, bool) else _positions(example, "gradients", gradients)
            floats = needed = [at for at in listed if at in floats]
        return cls(
            tuple(dict.fromkeys(tried)),
            tuple(promised),
            {length: _allowed_lengths(each) for length, each in by_length.items()},
            tuple(each for each in known if each in chosen),
            tuple(floats),
            tuple(needed),
            gradients is not None,
            tuple(_positions(example, "writes", writes)),
        )
