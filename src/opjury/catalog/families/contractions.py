"""Products of tensors over any of their axes."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.families.products import PRODUCT, all_finite, lengths, pair
from opjury.catalog.matrices import batch
from opjury.catalog.operation import Recipe, arguments

_EQUATIONS = (
    "ij,jk->ik",
    "ij->ji",
    "i,i->",
    "ij->",
    "ij->j",
    "ii->",
    "ii->i",
    "ij,ij->i",
    "ij,kj",
    "ji",
    "i,j->ij",
    "bij,bjk->bik",
    "bij,bkj->kbi",
    "ijk,kj->i",
    "iij->ji",
    "iji,j->i",
    "ij,k->i",
    "ij,jk,kl->il",
    "bi,ijk,bk->bj",
    "...ij,...jk->...ik",
    "i...,i...->...",
    "...ii->...i",
    "i...j->j...i",
    "ii",
    "ij,ji->",
    ",ij->ji",
    "i,i,i->i",
    "ij, jk -> ki",
    "...i,i->...",
    "...ij,jk",
    "iii->i",
)


def _draw_tensordot(d: Draw) -> dict[str, Any]:
    count = d.choice(1, 2, 0)
    shared, left, right = lengths(d, count, 2), lengths(d, d.choice(1, 0, 2), 2), lengths(d, d.choice(1, 0, 2), 2)
    first, second = (*left, *shared) or (2,), (*shared, *right) or (2,)
    if not d.flag() or not count:
        return pair(d, first, second) | {"axes": count}
    moved, also_moved = d.permutation(len(first)), d.permutation(len(second))
    axes = [[moved.index(len(left) + i) for i in range(count)], [also_moved.index(i) for i in range(count)]]
    if d.choice(False, False, True):
        axes = [[axis - len(shape) for axis in each] for each, shape in zip(axes, (first, second), strict=True)]
    return pair(d, tuple(first[i] for i in moved), tuple(second[i] for i in also_moved)) | {"axes": axes}


def _draw_dot_general(d: Draw) -> dict[str, Any]:
    """Each operand has its batch axes, its contracted axes and its own, in any order."""
    stack, shared, *own = (lengths(d, d.choice(1, 2, 0), 2) for _ in range(4))
    shapes, contracted, stacked = [], [], []
    for free in own:
        ordered = (*stack, *shared, *free[:1])
        moved = d.permutation(len(ordered))
        shapes.append(tuple(ordered[i] for i in moved))
        stacked.append(tuple(moved.index(i) for i in range(len(stack))))
        contracted.append(tuple(moved.index(len(stack) + i) for i in range(len(shared))))
    return pair(d, *shapes) | {"dimension_numbers": (tuple(contracted), tuple(stacked))}


def _dot_general(x: np.ndarray, y: np.ndarray, dimension_numbers: Any) -> Any:
    (summed, also_summed), (stack, also_stack) = dimension_numbers
    partners = dict(zip((*also_summed, *also_stack), (*summed, *stack), strict=True))
    first, second = list(range(x.ndim)), [partners.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    free = [label for label in (*first, *second) if label not in partners.values()]
    return np.einsum(x, first, y, second, [*stack, *free])


def _draw_einsum(d: Draw) -> dict[str, Any]:
    equation = d.choice(*_EQUATIONS)
    sizes = {letter: (d.size(1, 5),) for letter in "ijklb"} | {".": batch(d)}
    terms = equation.replace(" ", "").replace("...", ".").partition("->")[0].split(",")
    return {"xs": [d.tensor([n for letter in term for n in sizes[letter]]) for term in terms], "equation": equation}


def _einsum(xs: list[np.ndarray], equation: str) -> Any:
    return np.einsum(equation, *xs)


def _sums_before_multiplying(xs: list[np.ndarray], equation: str) -> bool:
    """Whether an operand may be reduced alone first, which gives another mix of infinities and NaNs."""
    return len(xs) > 2 or equation in ("ij,k->i", "iji,j->i")


OPERATIONS = [
    PRODUCT(
        "tensordot",
        np.tensordot,
        np.tensordot,
        draw=_draw_tensordot,
        same_kernel_as="matmul",
        spellings={"axes": "dims"},
    ),
    PRODUCT(
        "dot_general",
        _dot_general,
        draw=_draw_dot_general,
        recipes=(Recipe("jax.lax.dot", "It takes dimension numbers too."),),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "einsum",
        _einsum,
        _einsum,
        draw=_draw_einsum,
        defined=lambda xs, equation: all_finite(xs) or not _sums_before_multiplying(xs, equation),
        recipes=(Recipe("*", "The equation comes first.", call=lambda xs, equation: arguments(equation, *xs)),),
        same_kernel_as="matmul",
    ),
]
