"""Operations whose results are positions or sizes."""

from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, small_shape
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Draw, indices
from opjury.catalog.families.indexing import draw_sparse
from opjury.catalog.operation import Recipe, arguments, different, step

_POSITIONS = INDEXING.but(dtypes=("int32", "int64"))
# These take no tensor, so one dtype gives all their cases.
_FROM_SIZES = INDEXING.but(dtypes=("int32",))


def _draw_shapes(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    thinned = tuple(1 if d.flag() else length for length in shape)
    other = tuple(1 if d.flag() else length for length in shape)[d.integer(0, len(shape) - 1) :]
    first, second = d.choice((thinned, other), (other, thinned))
    return {"first": first, "second": second}


def _draw_permutation(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 1)
    ranked = indices(shape[0], d.dtype, repair=lambda x: x.argsort(kind="stable").argsort())
    return {"x": d.tensor(shape, ranked)}


def _nonzero_static(x: np.ndarray, size: int, fill_value: int) -> np.ndarray:
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


OPERATIONS = [
    _FROM_SIZES(
        "indices",
        lambda shape, sparse: np.indices(shape, sparse=sparse),
        draw=lambda d: {"shape": small_shape(d), "sparse": d.flag()},
        spellings={"shape": "dimensions"},
        recipes=(
            different("*.Tensor.indices", "It reads a sparse tensor."),
            Recipe(
                "mindspore.numpy.indices",
                "Its example shows the dense grids as a list.",
                outputs="out if sparse else [np.stack(out)]",
            ),
        ),
    ),
    _FROM_SIZES("diag_indices", np.diag_indices, draw=lambda d: {"n": d.size(1, 9), "ndim": d.choice(2, 3, 1)}),
    _POSITIONS(
        "ix_",
        lambda xs: np.ix_(*(x.astype("int64") for x in xs)),
        draw=lambda d: {"xs": [d.tensor((length,)) for length in small_shape(d)]},
    ),
    _POSITIONS(
        "invert_permutation",
        np.argsort,
        draw=_draw_permutation,
        recipes=(
            Recipe(
                "mindspore.ops.InvertPermutation",
                "It takes and gives tuples.",
                call=lambda x: arguments(),
                then=lambda x: [step("", tuple(x.tolist()))],
                outputs="[np.hstack(out)]",
            ),
        ),
    ),
    INDEXING(
        "nonzero_static",
        _nonzero_static,
        draw=lambda d: draw_sparse(d) | {"size": d.choice(4, 20, 1, 0), "fill_value": d.choice(-1, 0, 7)},
        recipes=(Recipe("jax.numpy.argwhere", "With `size`, it pads or cuts its result."),),
    ),
    INDEXING(
        "numel nelement",
        np.size,
        options={"axis": lambda x, **_: (0, -1) if x.shape else ()},
        draw=draw_unary,
        recipes=(
            Recipe(
                "tensorflow.size tensorflow.experimental.numpy.size keras.ops.size jax.numpy.size "
                "mindspore.ops.size mindspore.numpy.size",
                "It has another name.",
            ),
            Recipe("tensorflow.*", "It declares an axis, but does not support one.", assume={"axis": None}),
            different("torch.Tensor.size", "It gives the shape."),
        ),
    ),
    _FROM_SIZES(
        "broadcast_shapes broadcast_shape broadcast_dynamic_shape",
        lambda first, second: np.array(np.broadcast_shapes(first, second)),
        draw=_draw_shapes,
        witness="[np.hstack(out)]",
        recipes=(Recipe("*", "It takes shapes by position.", call=lambda first, second: arguments(first, second)),),
    ),
]
