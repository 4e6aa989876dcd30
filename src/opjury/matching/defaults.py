"""Works out what an API does when a parameter is left out, so that a porter can be told where libraries differ.

A default that the signature gives as a number is taken as it stands. Any other, such as None, may mean anything. So the
API is called without that parameter, and the reference is asked which value gives the same answer.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call
from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.catalog.roles import role_of
from opjury.catalog.sampling import sampled_arguments, slots_among, with_arguments
from opjury.catalog.values import Randomness, make_case, ordinary_case
from opjury.matching.apis import Parameter
from opjury.matching.binding import Binding
from opjury.matching.discovery import library_of
from opjury.matching.parameters import inert_reason, optional_parameters, with_argument
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge
from opjury.runtime.client import Worker

# The meanings of a parameter that selects among operations, as GELU's `approximate` does.
THIS_OPERATION, ANOTHER_OPERATION = "this operation", "another operation"
BUILT_IN = ", with no parameter for it"
ONLY_DECLARED = ", by its signature alone"  # the record does not know it, so libraries may mean different things
_MAX_CANDIDATES, _MAX_DRAWS = 12, 20
# What a missing epsilon may stand for, and a scale of input on which each of those gives another result.
_EPSILONS, _SMALL_INPUT = (*(10.0**-power for power in range(1, 13)), 2.0**-23), 1e-6


class Default(NamedTuple):
    """`key` and `meaning` are comparable between APIs. `parameter` and `text` are in the API's own terms."""

    key: str
    parameter: str
    text: str
    meaning: str
    note: str = ""

    def __str__(self) -> str:
        return f"{self.parameter}={self.text}{self.note}"


def meaning_of(value: Any) -> str:
    """Spell a value so that equal ones are equal text: 1, 1.0 and (1, 1) are, and so are 0 and False."""
    if isinstance(value, list | tuple):
        items = list(map(meaning_of, value))
        return items[0] if len(set(items)) == 1 else f"({', '.join(items)})"
    return f"{value:.7g}" if isinstance(value, int | float) else repr(value)


def literal(text: str | None) -> Any:
    """Read a default's source text. Return the text itself if it is no literal."""
    try:
        return ast.literal_eval(text or "")
    except (ValueError, SyntaxError):
        return text


def _is_number(value: Any) -> bool:
    return (
        all(map(_is_number, value)) and bool(value) if type(value) in (list, tuple) else isinstance(value, int | float)
    )


def _without(call: Call, parameter: str) -> Call:
    return call._replace(kwargs={key: each for key, each in call.kwargs.items() if key != parameter})


def _answer_without(binding: Binding, case: Case, parameter: str, worker: Worker) -> Answer | None:
    (outcome,) = worker.run([_without(binding.call(case), parameter)])
    return binding.answer(outcome, case) if outcome.status == "ok" else None


def _epsilon(binding: Binding, case: Case, parameter: Parameter, worker: Worker) -> Default:
    """Find the epsilon that gives the same bits as none. The reference's tolerance could not tell them apart."""
    call = binding.call(make_case(case.structure, [each * _SMALL_INPUT for each in case.arrays]))
    stated = [with_argument(call, parameter, each) for each in _EPSILONS]
    omitted, *outcomes = worker.run([_without(call, parameter.name), *stated])
    fitting = [each for each, outcome in zip(_EPSILONS, outcomes, strict=True) if outcome == omitted]
    text = meaning_of(fitting[0]) if len(fitting) == 1 else str(parameter.default)
    return Default("eps", parameter.name, text, text)


def _is_answer_to(binding: Binding, case: Case, answer: Answer, **changed: Any) -> bool:
    try:
        expectation = Expectation(binding.operation, case.inputs._replace(args=case.args | changed))
        failures = judge(expectation, answer, binding.api.known_as)
    except NO_SUCH_INPUT:  # the other arguments do not go with that value
        return False
    return expectation.values is not None and all(each.verdict == "convention" for each in failures)


def _by_running(binding: Binding, case: Case, name: str, parameter: Parameter, worker: Worker) -> Default | None:
    """Find the logical value that an omitted parameter has. Return None if all values or none give its answer."""
    answer = _answer_without(binding, case, parameter.name, worker)
    value = case.args[name]
    values = {repr(each): each for each in sampled_arguments(binding.operation)[name][:_MAX_CANDIDATES]}
    # A default may be another argument, as a pooling's stride is its window.
    others = {key: each for key, each in case.structure.parameters.items() if type(each) is type(value) is tuple}
    candidates = {key: each for key, each in others.items() if key != name} | values
    fitting = [
        key for key, each in candidates.items() if answer and _is_answer_to(binding, case, answer, **{name: each})
    ]
    if not fitting or len(fitting) == len(candidates):
        return None
    key = fitting[0]
    text = str(parameter.default) if binding.converts(name) else key
    return Default(name, parameter.name, text, key if key in others else meaning_of(candidates[key]))


def _of_higher_rank(binding: Binding, case: Case) -> Case | None:
    """Draw a case with one more axis and no short one, on which an axis's default may prove to be another."""
    operation, rank = binding.operation, len(case.structure.shapes[0])
    randomness = Randomness(0, operation, "defaults")
    for _ in range(_MAX_DRAWS):
        structure = Structure.drawn(operation, case.structure.dtype, rng=randomness.scalars)
        is_higher = len(shape := structure.shapes[0]) == rank + 1 and min(shape) > 1
        if is_higher and binding.accepts(other := ordinary_case(structure, randomness.arrays)):
            return other
    return None


def _of_argument(binding: Binding, case: Case, name: str, parameter: Parameter, worker: Worker) -> Default | None:
    value = literal(parameter.default)
    declared = Default(name, parameter.name, str(parameter.default), meaning_of(value))
    samples = sampled_arguments(binding.operation)[name]
    if _is_number(value) and not binding.converts(name):  # unless it is the code of a word, such as "mean"
        return None if all(type(each) is str for each in samples) else declared
    if binding.recipe.call or not binding.operation.reference:  # the call cannot be made without the parameter
        return None
    if not binding.converts(name) and declared.meaning in map(meaning_of, samples):
        return declared
    if name == "eps":
        return _epsilon(binding, case, parameter, worker)
    found = _by_running(binding, case, name, parameter, worker)
    if found and name == "axis" and (other := _of_higher_rank(binding, case)):
        answer = _answer_without(binding, other, parameter.name, worker)
        if not (answer and _is_answer_to(binding, other, answer, axis=literal(found.meaning))):
            return declared._replace(note=", which depends on the rank")
    return found


def _of_arguments(binding: Binding, case: Case, worker: Worker) -> Iterator[Default]:
    samples = sampled_arguments(binding.operation)
    # A tensor that is left out, such as a bias, is simply absent.
    settings = {name: each for name, each in case.structure.parameters.items() if not slots_among(samples[name])}
    for name, parameter in binding.parameters.items():
        is_optional = parameter.default is not None and name in settings and parameter.role != "dtype"
        if is_optional and (found := _of_argument(binding, case, name, parameter, worker)):
            yield found
    for name in settings.keys() - binding.parameters.keys():
        # A recipe's own call may add an axis, which changes what a number means to the API, but not a flag.
        if type(value := settings[name]) is bool:
            is_built_in = not binding.accepts(with_arguments(case, **{name: not value}))
        else:
            is_built_in = name in binding.assumed and not binding.recipe.call
        if is_built_in:
            yield Default(name, name, repr(value), meaning_of(value), BUILT_IN)


def _of_selectors(binding: Binding, case: Case, worker: Worker) -> Iterator[Default]:
    """Say of each parameter that a recipe fixes whether the API is still this operation without it."""
    optional = optional_parameters(binding.api)
    for name in binding.recipe.fixed.keys() & optional.keys() if binding.operation.reference else ():
        default = str(optional[name].default)
        is_same = literal(default) == binding.recipe.fixed[name]
        answer = None if is_same else _answer_without(binding, case, name, worker)
        if is_same or (answer and _is_answer_to(binding, case, answer)):
            yield Default(role_of(name), name, default, THIS_OPERATION)
        else:
            yield Default(role_of(name), name, default, ANOTHER_OPERATION, ", which computes something else")


def _of_others(binding: Binding) -> Iterator[Default]:
    """List the numbers that the record knows nothing of, such as a momentum, which one call cannot show."""
    known = {each.name for name, each in binding.parameters.items() if name not in binding.operation.options}
    for name, parameter in optional_parameters(binding.api).items():
        value = literal(parameter.default)
        if (
            type(value) is float
            and name not in (*known, *binding.recipe.fixed)
            and "steers" not in inert_reason(parameter)
        ):
            yield Default(role_of(name), name, str(parameter.default), meaning_of(value), ONLY_DECLARED)


@np.errstate(all="ignore")
def defaults_of(binding: Binding, case: Case, worker: Worker) -> list[Default]:
    """List an API's defaults. `case` is an ordinary one that the binding accepts."""
    return sorted([*_of_arguments(binding, case, worker), *_of_selectors(binding, case, worker), *_of_others(binding)])


def differing(defaults: Mapping[str, Sequence[Default]]) -> dict[str, list[Default]]:
    """Keep the defaults that an API of another library has otherwise, and those that change the operation."""
    meanings: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for api, own in defaults.items():
        for each in own:
            meanings[each.key].add((library_of(api), each.meaning))

    def kept(api: str, own: Iterable[Default]) -> list[Default]:
        return [
            each
            for each in own
            if each.meaning == ANOTHER_OPERATION
            or any(library != library_of(api) and meaning != each.meaning for library, meaning in meanings[each.key])
        ]

    return {api: found for api, own in defaults.items() if (found := kept(api, own))}
