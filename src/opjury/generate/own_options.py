"""Finds values for the parameters of a tested API that no record varies, from their defaults and documentation."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from opjury.calls import Call, Outcome, Tensor
from opjury.catalog.values import canonical_cases, ordinary_case
from opjury.generate.arguments import tensors_of, with_value
from opjury.generate.combinations import option_structures, random_structures
from opjury.matching.apis import Parameter
from opjury.matching.binding import Binding
from opjury.matching.parameters import (
    documented_strings,
    inert_reason,
    non_default,
    optional_parameters,
)
from opjury.runtime.client import Worker

_STRUCTURES = 16  # random ones, on which it is seen what a record varies
_MAX_STRINGS = 3
_SECONDS = 1
_LEFT_TO_FORMS = ("dtype", "data_format")


def unvaried(bindings: Sequence[Binding]) -> list[Parameter]:
    """List the parameters of one API that may change its result, and that none of its records varies."""
    api = bindings[0].api
    left = {name: each for name, each in optional_parameters(api).items() if not inert_reason(each)}
    for binding in bindings:
        structures = (
            [*option_structures(binding.operation, 0), *random_structures(binding.operation, 0, _STRUCTURES)]
            if left
            else []
        )
        for case in (ordinary_case(each, np.random.default_rng(0)) for each in structures if left):
            for name in non_default(api, binding.call(case)) if binding.accepts(case) else ():
                left.pop(name, None)
    return [each for each in left.values() if each.role not in _LEFT_TO_FORMS]


def _tensors_beside(x: Tensor) -> list[Tensor]:
    """Guess tensors that go with `x`: masks and weights of its shape, of its leading axes, or along one axis."""
    shapes = dict.fromkeys([x.shape, x.shape[:-1], *((length,) for length in x.shape)])
    values = [np.resize([0.5, 1.5, 0.75], shape).astype("float32") for shape in shapes]
    return [Tensor.of(each) for each in (*values, *(np.asarray(each < 1) for each in values))]


def _guesses(parameter: Parameter, x: Tensor | None) -> list[Any]:
    """List values to try for a parameter. Without a default to go by, the types that its documentation names lead."""
    default: Any = None
    with suppress(ValueError, SyntaxError):
        default = ast.literal_eval(parameter.default or "")
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, float):
        return [default / 2 if 0.01 < abs(default) < 1e6 else 0.25]
    if isinstance(default, int):
        return [0.25 if "float" in parameter.doc.lower() else default + 1, default + 1, default - 1, 2]
    if isinstance(default, tuple | list) and default and all(isinstance(each, int | float) for each in default):
        return [type(default)(each + 1 for each in default)]
    words = [
        each for each in documented_strings(parameter) if each not in (default, parameter.name, "None", "True", "False")
    ]
    by_type: dict[str, list[Any]] = {
        "bool|true|false": [True, False],
        "float|scalar|number": [0.5],
        r"\bint": [2, 1, 0],
        "tuple|list|sequence": [(2,), (2, 2), (2, 2, 2), (0,)],
        "tensor|array": _tensors_beside(x) if x else [],
    }
    named = [values for word, values in by_type.items() if re.search(word, parameter.doc, re.IGNORECASE)]
    return (
        words
        if isinstance(default, str)
        else [*words, *(each for values in named or by_type.values() for each in values)]
    )


class OptionFinder:
    """Tries values on the canonical calls of one API. `refusals` says, by parameter, why none was found."""

    def __init__(self, binding: Binding, worker: Worker) -> None:
        self._api, self._worker = binding.api, worker
        self._calls = [binding.call(case) for case in canonical_cases(binding.operation)[::4] if binding.accepts(case)]
        self.refusals: dict[str, str] = {}

    def _run(self, call: Call) -> Outcome:
        return self._worker.run([call], seconds=_SECONDS)[0]

    def _accepted(self, call: Call, parameter: Parameter) -> Iterator[Any]:
        """Yield the words that the API takes for a parameter, and the first other value."""
        self.refusals[parameter.name] = "its documentation names no other value"
        for value in _guesses(parameter, next(iter(tensors_of(call)), None)):
            if (outcome := self._run(with_value(self._api, call, parameter, value))).status != "ok":
                self.refusals[parameter.name] = f"no value that was tried works: {outcome.gist or outcome.status}"
                if outcome.status != "error":
                    return
                continue
            yield value
            if not isinstance(value, str):
                return

    def calls(self, parameters: Sequence[Parameter]) -> Iterator[tuple[tuple[str, ...], Call]]:
        """Yield calls that return, with the names of what they set: each value alone, and then as many together as
        the API takes, which covers their pairs."""
        for call in self._calls:
            found = {each: list(islice(self._accepted(call, each), _MAX_STRINGS)) for each in parameters}
            together, names = call, list[str]()
            for parameter, values in found.items():
                yield from (((parameter.name,), with_value(self._api, call, parameter, value)) for value in values)
                if values and self._run(wider := with_value(self._api, together, parameter, values[0])).status == "ok":
                    together = wider
                    names.append(parameter.name)
            if len(names) > 1:
                yield tuple(names), together
            parameters = [each for each in parameters if not found[each]]
