"""Sorting, selection and searching. Where ties leave indices free, the values that they point at are judged."""

from typing import Any

import numpy as np

from opjury.catalog.axes import slices_without_nan, values_and_indexed
from opjury.catalog.copying import cut_or_padded, needs_an_axis, rarely
from opjury.catalog.defaults import draw_along_axis
from opjury.catalog.drawing import Domain, Draw, Slot, indices
from opjury.catalog.operation import Family, Recipe, arguments
from opjury.oracles.dtypes import BOOL, COMMON_INTEGERS, REAL
from opjury.oracles.rules import Evidence, Rule

# These name no NumPy function, which would put NaN last. The last pattern leaves out TensorFlow's NumPy namespace.
_UNLIKE_NUMPY = "torch.* paddle.* mindspore.ops.* mindspore.mint.* mindspore.Tensor.* mlx.* tensorflow.[as]*"


def _is_a_value_or_place(e: Evidence) -> Any:
    x = e.args["x"]
    return np.isnan(e.actual) | np.isin(e.actual, x) | np.isin(e.actual, np.arange(x.size))


def _slices_with(e: Evidence, found: np.ndarray) -> Any:
    return found.any(e.args["axis"], keepdims=e.args["axis"] is not None)


_NAN_ANYWHERE = Rule(
    "nan-has-no-place",
    "Its docs do not say where a NaN goes, so a slice that holds one may come in any order.",
    "the array API standard, on sorting functions",
    lambda e: _slices_with(e, np.isnan(e.args["x"])),
    _UNLIKE_NUMPY,
    allows=_is_a_value_or_place,
)
_NEGATIVE_NAN = Rule(
    "negative-nan-goes-first",
    "A NaN whose sign bit is set is documented to go to the front.",
    "docstrings of jax.numpy.partition and jax.numpy.argpartition",
    lambda e: _slices_with(e, np.isnan(e.args["x"]) & np.signbit(e.args["x"])),
    "jax.*",
    allows=_is_a_value_or_place,
)


def _draw_sort(d: Draw) -> dict[str, Any]:
    return draw_along_axis(d) | ({"axis": None} if rarely(d) else {})


SORTING = Family("sorting", dtypes=REAL, accuracy="exact", nonfinite="specified")
ALONG_AXIS = SORTING.but(draw=draw_along_axis, defined=slices_without_nan, neutral={"axis": -1})
_LISTED_DTYPES = Recipe(
    "mindspore.ops.* mindspore.Tensor.*",
    "The docstring of `sort` lists these dtypes.",
    dtypes=("float32", "float16", *COMMON_INTEGERS),
)
SORT = ALONG_AXIS.but(
    draw=_draw_sort,
    dtypes=(*REAL, *BOOL),
    defined=None,
    rules=(_NAN_ANYWHERE,),
    recipes=(_LISTED_DTYPES, needs_an_axis(f"{_UNLIKE_NUMPY} jax.lax.*")),
    params={"descending": (False, True)},
    neutral={"descending": False},
    same_kernel_as="sort",
)
PARTITION = ALONG_AXIS.but(defined=None, rules=(_NAN_ANYWHERE, _NEGATIVE_NAN), same_kernel_as="partition")
_ASCENDING = Domain(repair=np.sort)


def _sorted(x: np.ndarray, axis: int, descending: bool = False, **_: Any) -> np.ndarray:
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


def _stable_argsort(x: np.ndarray, axis: int | None, descending: bool) -> np.ndarray:
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaN gets the highest
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def _draw_k(d: Draw) -> dict[str, Any]:
    drawn = draw_along_axis(d)
    return drawn | {"k": d.size(1, drawn["x"].shape[drawn["axis"]])}


def _draw_kth(d: Draw) -> dict[str, Any]:
    drawn = _draw_k(d)
    if not drawn["k"]:
        raise ValueError("the first element is number 1")
    from_the_end = drawn["x"].shape[drawn["axis"]] if rarely(d) else 0
    return {"x": drawn["x"], "kth": drawn["k"] - 1 - from_the_end, "axis": drawn["axis"]}


def _top_k(x: np.ndarray, axis: int, k: int, largest: bool, sorted: bool) -> list[np.ndarray]:
    top = _sorted(x, axis, largest).take(np.arange(k), axis)
    return [top if sorted else np.sort(top, axis)] * 2


def _kthvalue(x: np.ndarray, axis: int, k: int, keepdims: bool) -> list[np.ndarray]:
    if not k:
        raise ValueError("the first element is number 1")
    return [np.sort(x, axis).take([k - 1] if keepdims else k - 1, axis)] * 2


def _parts_sorted(partitioned: str) -> str:
    """A witness: sorting each side of a partition sorts the whole."""
    parts = f"np.split({partitioned}, kth % x.shape[axis] + np.arange(2), axis)"
    return f"[np.concatenate([np.sort(part, axis) for part in {parts}], axis)]"


def _draw_search(d: Draw) -> dict[str, Any]:
    sequence, values = d.shape(1, 1), d.shape(1, 1)
    sequence, values = d.choice(
        *[(sequence, values)] * 3, (sequence, (2, *values)), ((2, *sequence), (2, *values)), (sequence, ())
    )
    return {"x": d.tensor(sequence, _ASCENDING), "y": d.tensor(values)}


def _searchsorted(x: np.ndarray, y: np.ndarray, side: Any, **_: Any) -> Any:
    if x.ndim > 1:
        return np.stack([np.searchsorted(row, values, side) for row, values in zip(x, y, strict=True)])
    return np.searchsorted(x, y, side)


def _sorters(x: Slot, **_: Any) -> list[Slot]:
    ranked = indices(x.shape[-1], "int64", repair=lambda each: each.argsort(kind="stable").argsort())
    return [Slot(x.shape, ranked)]


def _shuffled(x: np.ndarray, sorter: np.ndarray | None = None, **_: Any) -> np.ndarray:
    """Return the sequence that `sorter` sorts into `x`."""
    return x if sorter is None else np.take_along_axis(x, sorter.argsort(), -1)


def _draw_bins(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 2)), "y": d.tensor((d.size(1, 5),), _ASCENDING)}


def _any_place(name: str, reason: str, source: str, covers: Any, apis: str, sequence: str) -> Rule:
    def is_a_place(e: Evidence) -> Any:
        return np.isin(e.actual, np.arange(e.args[sequence].shape[-1] + 1))

    return Rule(name, reason, source, covers, apis, allows=is_a_place)


def _nan_in_a_search(sequence: str, values: str) -> Rule:
    return _any_place(
        "nan-has-no-place",
        "Its docs do not say where a NaN belongs in an order.",
        "the array API standard, on searchsorted",
        lambda e: np.isnan(e.args[values]) | np.isnan(e.args[sequence]).any(),
        _UNLIKE_NUMPY,
        sequence,
    )


def _draw_isin(d: Draw) -> dict[str, Any]:
    first, second = d.shape(1, 1), d.shape(1, 1)
    first, second = d.choice(*[(first, second)] * 3, ((2, *first), (*second, 2)), ((), second), (first, ()))
    return {"x": d.tensor(first), "y": d.tensor(second)}


def _as_promised(x: np.ndarray, y: np.ndarray, assume_unique: bool = False, **_: Any) -> bool:
    return not assume_unique or all(np.unique(each.astype("float64")).size == each.size for each in (x, y))


def _draw_unique(d: Draw) -> dict[str, Any]:
    length = d.shape(1, 1)
    return {"x": d.tensor((2, *length) if rarely(d) else length)}


def _unique_counts(x: np.ndarray, size: int | None = None, fill_value: Any = None) -> list[np.ndarray]:
    values, counts = np.unique(x, return_counts=True)
    padding = values[0] if fill_value is None and size else fill_value
    return [cut_or_padded(values, size, padding), cut_or_padded(counts, size, 0)]


def _no_nan(x: np.ndarray, **_: Any) -> Any:
    """Libraries differ, on purpose, on whether NaNs are one value or many."""
    return not np.isnan(x).any()


UNIQUE = SORTING.but(
    draw=_draw_unique,
    recipes=(Recipe("tensorflow.*", "It takes a vector.", when=lambda x, **_: x.ndim == 1),),
    domain=Domain(-2, 2),
    defined=_no_nan,
    same_kernel_as="unique",
)
_SIZED = {"size": (2, 15), "fill_value": (7,)}
_SEARCH = SORTING.but(options={"out_int32": (True,), "method": ("sort", "compare_all", "scan_unrolled")})
_STABLE = {"stable": (True, False)}
_UNSORTED = "It does not promise to sort the values."


def _infinity_goes_last(sequence: str) -> Rule:
    return Rule(
        "infinity-goes-last",
        "With an infinity, the result is documented to be the length of the sequence.",
        "docstrings of paddle.searchsorted and paddle.bucketize",
        lambda e: e.touches(np.isinf),
        "paddle.*",
        allows=lambda e: e.actual == e.args[sequence].shape[-1],
    )


OPERATIONS = [
    SORT("sort", lambda x, **order: [_sorted(x, **order)] * 2, witness=values_and_indexed(), options=_STABLE),
    SORT("argsort", _sorted, options=_STABLE, witness="[np.take_along_axis(x, out[0], axis)]"),
    SORT(
        "stable_argsort",
        _stable_argsort,
        recipes=(
            Recipe(
                "torch.argsort tensorflow.argsort jax.numpy.argsort paddle.argsort mindspore.mint.argsort",
                "`stable` keeps equal elements in their order.",
                fixed={"stable": True},
            ),
            Recipe(
                "torch.sort",
                "It gives the indices after the values, and `stable` keeps equal elements in their order.",
                call=lambda x, axis, descending: arguments(x, dim=axis, descending=descending, stable=True),
                outputs="[out[1]]",
            ),
            Recipe(
                "tensorflow.experimental.numpy.argsort",
                "This `kind` keeps equal elements in their order.",
                fixed={"kind": "stable"},
            ),
        ),
    ),
    SORTING(
        "msort",
        lambda x: np.sort(x, 0),
        draw=lambda d: {"x": d.tensor(d.shape())},
        defined=lambda x: slices_without_nan(x, 0),
        recipes=(_LISTED_DTYPES,),
        same_kernel_as="sort",
    ),
    ALONG_AXIS(
        "top_k",
        _top_k,
        draw=_draw_k,
        params={"largest": (True, False, True), "sorted": (True, True, False)},
        neutral={"largest": True, "sorted": True},
        witness=f"[each if sorted else np.sort(each, axis) for each in {values_and_indexed()}]",
        recipes=(Recipe("mlx.*", "Its results come in any order.", outputs="[np.flip(np.sort(out[0], axis), axis)]"),),
    ),
    ALONG_AXIS(
        "kthvalue",
        _kthvalue,
        draw=_draw_k,
        params={"keepdims": (False, False, True)},
        neutral={"keepdims": False},
        defined=lambda x, axis, k, keepdims: slices_without_nan(x, axis, keepdims),
        witness="[out[0], np.take_along_axis(x, out[1] if keepdims else np.expand_dims(out[1], axis), axis)"
        ".reshape(out[1].shape)]",
    ),
    PARTITION("partition", _sorted, draw=_draw_kth, witness=_parts_sorted("out[0]")),
    PARTITION("argpartition", _sorted, draw=_draw_kth, witness=_parts_sorted("np.take_along_axis(x, out[0], axis)")),
    _SEARCH(
        "searchsorted",
        _searchsorted,
        draw=_draw_search,
        params={"side": ("left", "right")},
        options={"sorter": _sorters},
        rules=(_infinity_goes_last("x"), _nan_in_a_search("x", "y")),
        recipes=(
            Recipe(
                "torch.* jax.* paddle.* mindspore.*",
                "With a `sorter`, it takes the sequence unsorted.",
                convert={"x": _shuffled},
            ),
            Recipe("mindspore.ops.* mindspore.mint.*", "It takes no `sorter` on a CPU.", assume={"sorter": None}),
            Recipe("jax.* keras.* mindspore.numpy.*", "It searches one sequence.", when=lambda x, **_: x.ndim == 1),
            Recipe(
                "tensorflow.searchsorted mindspore.ops.*",
                "It takes one row of values for each sequence.",
                when=lambda x, y, **_: x.ndim == y.ndim,
            ),
        ),
    ),
    _SEARCH(
        "digitize bucketize",
        lambda x, y, right, **_: np.searchsorted(y, x, "left" if right else "right"),
        draw=_draw_bins,
        params={"right": (False, True)},
        neutral={"right": False},
        defined=lambda x, y, **_: not np.isnan(y).any(),
        same_kernel_as="searchsorted",
        rules=(
            _infinity_goes_last("y"),
            _nan_in_a_search("y", "x"),
            _any_place(
                "strictly-increasing",
                "The result is documented to be undefined unless the boundaries increase strictly.",
                "docstring of torch.bucketize",
                lambda e: (e.args["y"][1:] <= e.args["y"][:-1]).any(),
                "torch.*",
                "y",
            ),
        ),
        recipes=(
            Recipe(
                "*.bucketize",
                "Its `right` names the side to search from, not the closed end of a bin.",
                convert={"right": lambda right, **_: not right},
            ),
            Recipe(
                "mindspore.ops.bucketize",
                "It takes the boundaries as a list.",
                convert={"y": lambda y, **_: y.astype("float64").tolist()},
            ),
        ),
    ),
    SORTING(
        "isin in1d",
        lambda x, y, invert, **_: np.isin(x, y, invert=invert),
        draw=_draw_isin,
        options={"assume_unique": (True,), "method": ("compare_all", "binary_search", "sort")},
        recipes=(
            Recipe("*", "`assume_unique` is a promise that no value repeats.", when=_as_promised),
            Recipe("*.in1d", "It flattens its result.", outputs="[out[0].reshape(x.shape)]"),
        ),
        params={"invert": (False, True)},
    ),
    UNIQUE(
        "unique unique_values",
        lambda x, **sized: _unique_counts(x, **sized)[0],
        options=_SIZED,
        recipes=(
            Recipe(
                "tensorflow.unique mindspore.ops.unique mindspore.numpy.unique jax.numpy.unique_values",
                _UNSORTED,
                outputs="[np.sort(out[0])]",
                assume={"size": None},
            ),
        ),
    ),
    UNIQUE(
        "unique_counts unique_with_counts",
        _unique_counts,
        options=_SIZED,
        recipes=(
            Recipe(
                "torch.unique paddle.unique mindspore.mint.unique",
                "It counts on request.",
                fixed={"return_counts": True},
            ),
            Recipe(
                "tensorflow.unique_with_counts",
                _UNSORTED,
                outputs="[np.sort(out[0]), out[2][np.argsort(out[0])]]",
            ),
        ),
    ),
    UNIQUE("unique_consecutive", lambda x: x.ravel()[np.append(True, x.ravel()[1:] != x.ravel()[:-1])[: x.size]]),
]
