"""Decides whether an API promises a result for a plain call that raised.

A case is valid for its operation, but an API may rightly take less. So there must be a neighbour on which the API
returns, which differs in one respect, and something must allow that difference: the NumPy or SciPy function that it
follows, or its own documentation. A clear refusal by the API itself is never a defect.
"""

import pkgutil
import re
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from opjury.calls import Call, DType, Outcome, Program, Tensor
from opjury.calls.model import map_leaves
from opjury.calls.printing import print_literal
from opjury.catalog.cases import Case
from opjury.catalog.drawing import HIGH_RANK
from opjury.checks.cases.neighbours import neighbours
from opjury.checks.cases.observation import Promise, known_expectation
from opjury.matching.apis import Parameter, followed_function
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.matching.parameters import arguments_by_name, documented_strings, parameters_of
from opjury.oracles import exceptions

_MAX_TRIED = 8  # neighbours that are run
_SEVERAL = re.compile("list|tuple|sequence|iterable", re.IGNORECASE)
_SHAPES = {"empty": "no empty axis", "0-d": "an axis", "rank": "fewer axes", "shape": "another shape"}


def _returns_in_numpy(function: str, call: Call, case: Case) -> bool:
    """Tell whether that function takes the very same arguments, and gives a result of the reference's shape."""

    def plain(leaf: Any) -> Any:
        return leaf.array().copy() if isinstance(leaf, Tensor) else leaf.name if isinstance(leaf, DType) else leaf

    keywords = {name: map_leaves(plain, value) for name, value in call.kwargs.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", DeprecationWarning)
            result = pkgutil.resolve_name(function)(*map_leaves(plain, call.args), **keywords)
    except Exception:  # whatever it raises, it has not allowed the input
        return False
    first = result[0] if isinstance(result, list | tuple) and result else result
    return any(np.shape(first) == each.shape for each in known_expectation(case, False).values or ())


def _is_documented(parameter: Parameter, given: dict[str, Any], beside: Any) -> bool:
    """Tell whether the documentation allows a parameter's value. `beside` is its value in a call that returns."""
    if parameter.name not in given:
        return True  # it has its default
    value = given[parameter.name]
    if isinstance(value, str):
        return value in documented_strings(parameter)
    if value is None:
        return parameter.default == "None" or "None" in parameter.doc
    if type(value) in (list, tuple) and type(beside) not in (list, tuple):
        return bool(_SEVERAL.search(parameter.doc))
    if type(value) is int and value < 0:
        return bool(re.search(r"negative|[\[(] ?-", parameter.doc)) and "non-negative" not in parameter.doc
    return isinstance(value, bool) or bool(parameter.doc)


def _has_too_many_axes(parameter: Parameter | None, value: Any) -> bool:
    """Tell whether a tensor has more axes than a shape such as `(N, N)` in its documentation, which has no batch."""
    shape = parameter and re.search(r"shape `*\(((?:[A-Z],? ?)+)\)", parameter.doc)
    return bool(shape and isinstance(value, Tensor) and len(value.shape) > len(re.findall("[A-Z]", shape[1])))


def _shape_cause(case: Case, neighbour: Case) -> str:
    own, other = case.structure.shapes, neighbour.structure.shapes
    tests: dict[str, Callable[[tuple[int, ...]], bool]] = {
        "empty": lambda shape: 0 in shape,
        "0-d": lambda shape: not shape,
        "rank": lambda shape: len(shape) >= HIGH_RANK,
    }
    return next((name for name, holds in tests.items() if sum(map(holds, own)) > sum(map(holds, other))), "shape")


class _Inquiry:
    """Looks for a promise that an API has broken by raising on a case."""

    def __init__(self, binding: Binding, library: Discovery, case: Case, raised: Outcome) -> None:
        self._binding, self._case, self._raised = binding, case, raised
        api, self._call = binding.api, binding.call(case)
        # A method's documentation only points to its function's.
        mirror = next((each for each in library.apis if api.mirrors and each.names == api.mirrors), api)
        self._parameters = parameters_of(api) | {n: p for n, p in parameters_of(mirror).items() if p.doc}
        names = [
            *api.normalised,
            *(name for name, each in self._parameters.items() if each.role not in ("data", "control")),
        ]
        is_internal = exceptions.is_internal(raised, library.internal_errors)
        self.is_refusal = not is_internal and (
            exceptions.says_unsupported(raised) or exceptions.speaks_of(raised, names)
        )
        given = arguments_by_name(api, self._call)
        self.is_refusal |= any(_has_too_many_axes(self._parameters.get(name), given[name]) for name in given)
        self._may_be_a_check = not is_internal and exceptions.states_a_demand(raised)
        followed = "" if self.is_refusal else followed_function(api)
        self._followed = followed if followed and _returns_in_numpy(followed, self._call, case) else ""

    def _difference(self, neighbour: Case) -> tuple[str, str] | None:
        """Return what the neighbour has instead, and why the case is allowed if its docs say that."""
        case, api = self._case, self._binding.api
        given, beside = (arguments_by_name(api, each) for each in (self._call, self._binding.call(neighbour)))
        if neighbour.structure is case.structure:
            return "other indices", "All of its indices are in range."
        own, other = case.structure.template, neighbour.structure.template
        shared = [name for name in case.structure.tensor_names if name in neighbour.structure.tensor_names]
        if any(
            repr(map_leaves(lambda slot: slot.shape, own[n])) != repr(map_leaves(lambda slot: slot.shape, other[n]))
            for n in shared
        ):
            cause = _shape_cause(case, neighbour)
            # No documentation allows each length by name, so here only an exception that no check raised counts.
            is_allowed = cause in ("empty", "shape") and exceptions.is_accident(self._raised)
            return _SHAPES[
                cause
            ], "Nothing rules this shape out, and the exception is an accident on the way." if is_allowed else ""
        changed = [name for name in {**given, **beside} if given.get(name, ...) != beside.get(name, ...)]
        if len(changed) != 1 or (parameter := self._parameters.get(changed[0])) is None:
            return None
        name, value = parameter.name, beside.get(parameter.name)
        if isinstance(given.get(name), DType):
            return None  # a missing dtype is no defect
        instead = (
            f"`{name}={print_literal(value, lambda _: 'a tensor')}`" if name in beside else f"the default `{name}`"
        )
        return (
            instead,
            f"Its documentation allows this `{name}`." if _is_documented(parameter, given, value) else "",
        )

    def promises(self) -> Iterator[tuple[Case, Promise]]:
        """Yield each neighbour with the promise that there is if the API returns on it."""
        for neighbour in filter(self._binding.accepts, neighbours(self._case)):
            if difference := self._difference(neighbour):
                instead, allowed = difference
                if self._followed:
                    allowed = f"It follows {self._followed}, which returns a result for the same arguments."
                elif self._may_be_a_check:
                    return
                if allowed:
                    working = Program.of(self._binding.call(neighbour))
                    yield (
                        neighbour,
                        Promise(
                            working,
                            self._raised.detail.partition(":")[0],
                            f"{allowed} With {instead}, the same call returns.",
                        ),
                    )


def plain_promise(
    binding: Binding, library: Discovery, case: Case, raised: Outcome, run: Callable[[Case], Outcome]
) -> Promise | None:
    """Say why the plain call of an API must not raise this on a case, or return None if it may."""
    inquiry = _Inquiry(binding, library, case, raised)
    if inquiry.is_refusal or known_expectation(case, False).values is None:
        return None
    return next((promise for near, promise in islice(inquiry.promises(), _MAX_TRIED) if run(near).status == "ok"), None)
