"""Finds defects in deep-learning libraries. Workers import this file, so it imports nothing until it is called."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # type checkers know the name, and take it for true
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping, Sequence
    from os import PathLike
    from typing import Any

    from opjury.kernels.contract import Selection, Sizes
    from opjury.kernels.summary import CheckSummary
    from opjury.store.tables import Tables


def load(folder: "str | PathLike[str]" = "results") -> "Tables":
    """Read a results folder into pandas DataFrames. Raise an `OpjuryError` if it has no results, or damaged ones."""
    from opjury.store.tables import Tables

    return Tables(folder)


def check(
    function: "Callable[..., Any]",
    args: "Sequence[Any]",
    *,
    like: "str | None" = None,
    reference: "Callable[..., Any] | None" = None,
    kwargs: "Mapping[str, Any] | None" = None,
    parameters: "Mapping[str, Any] | None" = None,
    dtypes: "Collection[Any] | None" = None,
    sizes: "Sizes | Mapping[int, Sizes] | None" = None,
    values: "tuple[float | None, float | None] | Mapping[int | str, Any] | None" = None,
    layouts: "Collection[str] | None" = None,
    gradients: "bool | Selection | None" = None,
    writes: "Selection" = (),
    fixed: "Selection" = (),
    seed: int = 0,
    seconds: float = 20,
) -> "CheckSummary":
    """Test `function(*args, **kwargs)` on other values, shapes, dtypes and strides than the example's.

    Raise an `AssertionError` on a defect, or if too little could be tested. Else print and return what was tested.
    An argument is named below by its position or by its name.

    Args:
        like: The operation of the catalog that the function computes, such as "softmax".
        reference: In place of `like`, a function with the same arguments. It is run in float64.
        parameters: For `like`, the values that the function has built in, such as `{"eps": 1e-6}`.
        dtypes: The only dtypes to try. Each gets extreme values, as the example's does.
        sizes: The lengths that axes may have: a range `(low, high)`, a list or a predicate. A dictionary has one of
            these for each length in the example that it names.
        values: The range `(low, high)` of the values, or a dictionary with one for each argument that it names.
        layouts: The only layouts to try, such as `["contiguous"]`.
        gradients: True or False, or the arguments that have one. By default they are judged if they exist.
        writes: The arguments that the function is meant to write to.
        fixed: The arguments that keep the example's values and shape.
        seed: All inputs derive from it.
        seconds: The CPU time after which one call counts as a hang.
    """
    __tracebackhide__ = True  # pytest then shows the test's own line
    import os
    import sys

    from opjury.kernels.checking import check_kernel
    from opjury.kernels.summary import CheckSummary
    from opjury.kernels.workers import IN_WORKER

    if IN_WORKER in os.environ:
        return CheckSummary()
    narrowing = {"dtypes": dtypes, "sizes": sizes, "values": values, "layouts": layouts, "gradients": gradients}
    narrowing |= {"writes": writes, "fixed": fixed}
    result = check_kernel(
        function, args, kwargs or {}, like, reference, parameters or {}, narrowing, seed, seconds, sys._getframe(1)
    )
    if isinstance(result, str):
        raise AssertionError(result)
    print(result)
    return result
