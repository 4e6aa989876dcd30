"""Tests a library's adapter in a worker, on calls whose answers are known."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from opjury.calls import Call, Mode, Outcome, Program, Tensor
from opjury.calls.printing import Dialect, print_tensor
from opjury.matching.discovery import description_of
from opjury.oracles import dtypes
from opjury.runtime.client import COMPILE_SECONDS, Worker

# What is lost without an optional template, mode or name. Those that only some libraries need are not listed.
_LOST_WITHOUT = {
    "swap_axes": "strided tensors",
    "reverse": "gradients",
    "forward": "forward mode",
    "second": "second derivatives",
    "compiled": "compiled calls",
    "vmap": "calls under vmap",
    "cuda": "the GPU",
    "MODELS": "seeds from models",
    "shipped_tests": "seeds from its tests",
    "operator_schemas": "seeds from schemas",
}


class Remark(NamedTuple):
    """A `problem` would stop a campaign or falsify its findings. A `note` says what goes untested."""

    state: Literal["problem", "note"]
    text: str


def _product(x: np.ndarray, y: np.ndarray, mode: Mode | None = None) -> Program:
    """Build `x * y`, plain or in a mode. It is a method because a mode's source imports only the library."""
    return Program((Call("tensor.__mul__", (Tensor.of(x), Tensor.of(y)), {}, method=True),), mode=mode)


def _round_trip(worker: Worker, tensor: Tensor) -> Outcome:
    return worker.run([Call("operator.getitem", ([tensor], 0), {})])[0]


def _sample(dtype: str) -> Tensor:
    """Make a matrix that is not square, with a value that needs every bit of the dtype."""
    values = np.arange(6).reshape(2, 3)
    if dtype == "bfloat16":
        return Tensor.of_bfloat16((values * 2.0**100).astype("float32"))
    if dtype in dtypes.INTEGERS:
        return Tensor.of(np.iinfo(dtype).max - values.astype(dtype))
    return Tensor.of((values / (3 + 1j if dtype in dtypes.COMPLEX else 3)).astype(dtype))


def _problem(what: str, outcome: Outcome, *expected: Tensor) -> Iterator[Remark]:
    """Yield a problem unless the outcome is exactly the expected tensors."""
    got, wanted = ([(each.dtype, each.array().tolist()) for each in side] for side in (outcome.values, expected))
    if outcome.status != "ok":
        yield Remark("problem", f"{what} ends as {outcome.status}: {outcome.gist}")
    elif got != wanted or [each.shape for each in outcome.values] != [each.shape for each in expected]:
        yield Remark("problem", f"{what} gives {got}, not {wanted}.")


def _script(worker: Worker, dialect: Dialect, *lines: str) -> Outcome:
    return worker.run(["\n".join(["import numpy as np", *dialect.prelude, *lines])], seconds=COMPILE_SECONDS)[0]


def _test_tensors(worker: Worker, dialect: Dialect, narrowed: Collection[str]) -> Iterator[Remark]:
    refused = []
    for dtype in dtypes.ALL:
        tensor = _sample(dtype)
        outcome = _round_trip(worker, tensor)
        if outcome.status == "error" and dtype != "float32":
            refused.append(dtype)
        elif outcome.status == "ok" and (others := {each.dtype for each in outcome.values} - {dtype}):
            remedy = "Mend the dialect's templates, or list it in `MISREAD_DTYPES`."
            yield Remark("problem", f"A {dtype} tensor comes back as {', '.join(others)}. {remedy}")
        elif problems := list(_problem(f"The round trip of {dtype}", outcome, tensor)):
            yield from problems
        else:
            made, named = print_tensor(tensor, dialect), dialect.dtype.format(dtype)
            check = f"assert {dtype!r} in str(dtype).lower() or dtype == {made}.dtype, dtype"
            yield from _problem(f"The dtype `{named}`", _script(worker, dialect, f"dtype = {named}", check))
    if refused or narrowed:
        yield Remark("note", f"Dtypes that go untested: {', '.join([*refused, *narrowed])}.")
    tensors = {"An empty tensor": Tensor.of(np.ones((0, 3), "float32"))}
    for layout in ("strided", "transposed") if dialect.swap_axes else ():
        tensors[f"A {layout} tensor"] = _sample("float32")._replace(layout=layout)
    for layout in dialect.views:
        tensors[f"A tensor that is {layout}"] = Tensor.of(np.stack([_sample("float32").array()] * 2), layout)
    for what, tensor in tensors.items():
        outcome = _round_trip(worker, tensor)
        if outcome.status == "error" and 0 in tensor.shape:
            yield Remark("note", f"Empty tensors go untested: {outcome.gist}")
        else:
            yield from _problem(what, outcome, tensor)


def _test_modes(worker: Worker, dialect: Dialect) -> Iterator[Remark]:
    x, y, w, u, v = np.array([[2, 3], [5, 7], [11, 13], [17, 19], [23, 29]], "float32")
    weights, tangents = (Tensor.of(w),), (Tensor.of(u), Tensor.of(v))
    answers = {
        Mode("reverse", (0, 1), weights=weights): [w * y, w * x],
        Mode("forward", (0, 1), tangents=tangents): [u * y + x * v],
        Mode("second", (0, 1), weights=weights, tangents=tangents): [w * v, w * u],
        Mode("vmap", (0, 1)): [x * y],
        Mode("vmap_last", (0, 1)): [x * y],
        Mode("sparse", (0,)): [x * y],  # TensorFlow multiplies a sparse tensor only by a dense one
        Mode("threads", (0, 1)): [x * y],
        Mode("traced", (0, 1)): [x * y],
        Mode("compiled", (0, 1)): [x * y],
    }
    known = [*(mode.name for mode in answers), "stage", "csr"]
    for name in sorted(dialect.modes.keys() - set(known)):
        yield Remark("problem", f"`{name}` is no mode. The modes are {', '.join(known)}.")
    if dialect.modes and (plain := worker.run([_product(x, y)])[0]).status != "ok":
        yield Remark("note", f"Its modes were not tried, since `x * y` ends as {plain.status}: {plain.gist}")
        return
    for mode, answer in answers.items():
        what = f"The mode `{mode.name}` of `x * y`"
        if mode.name == "compiled" and {"traced", "compiled"} <= dialect.modes.keys():
            # Such a compiler takes ten seconds or more at its first call, so the function is only handed to it.
            lines = "def f(x, y): return x * y", dialect.modes["compiled"], "assert callable(compiled)"
            yield from _problem(what, _script(worker, dialect, *lines))
        elif mode.name in dialect.modes:
            (outcome,) = worker.run([_product(x, y, mode)], seconds=COMPILE_SECONDS)
            yield from _problem(what, outcome, *map(Tensor.of, answer))


def check_adapter(worker: Worker) -> Iterator[Remark]:
    """Say what is broken in the adapter of a worker's library, and what goes untested for what it lacks."""
    description = description_of(worker)
    dialect = Dialect(*description["dialect"])
    defined, misspelt = worker.ask("describe_adapter")
    for name, meant in misspelt.items():
        yield Remark("problem", f"The adapter's `{name}` is never used. Did you mean `{meant}`?")
    if dialect.cuda and "device_of" not in defined:
        yield Remark("problem", "The dialect has `cuda` statements, so the adapter needs `device_of`.")
    yield from _test_tensors(worker, dialect, description["narrowed_dtypes"])
    yield from _test_modes(worker, dialect)
    present = {*defined, *dialect.modes, *(field for field in dialect._fields if getattr(dialect, field))}
    if lost := [f"{what} (`{name}`)" for name, what in _LOST_WITHOUT.items() if name.lower() not in present]:
        yield Remark("note", f"The adapter has nothing for {', '.join(lost)}.")
