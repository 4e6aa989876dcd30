"""Turns a case, which is one input to a catalog operation, into a call of one API. Its logical arguments go to the
API's parameters by name or role, such as `axis` for `dim`. A recipe in the operation's record overrides that."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import repeat
from typing import Any

import numpy as np

from opjury.calls import Call, DType, Outcome, Step, Task, Tensor
from opjury.calls.model import map_leaves, refilled
from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.catalog.operation import Operation, Recipe
from opjury.catalog.roles import ENCODINGS, Encoding, is_recognised
from opjury.matching.apis import Api, Parameter, match_key, normalise
from opjury.matching.parameters import optional_parameters, with_argument
from opjury.oracles.accuracy import DATA_OPERANDS, Answer


class Unbindable(Exception):
    """No call of the API can be built for the operation. The text says why."""


class DifferentOperation(Unbindable):
    """The catalog says that the API shares only a name with the operation."""


@dataclass
class _ArgumentMap:
    """Where each logical argument goes in one signature. `assumed` have no parameter, and `guessed` go by position."""

    signature: Sequence[Parameter]
    targets: dict[str, Parameter] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)

    def free(self, fixed: Mapping[str, Any]) -> list[Parameter]:
        """List the parameters that have no argument yet, except those that only steer the execution."""
        taken = [parameter for parameter in self.targets.values() if parameter.kind != "variadic"]
        return [p for p in self.signature if p not in taken and p.name not in fixed and p.role != "control"]


@cache
def _parameters_of(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def _applied(function: Callable[..., Any], case: Case) -> Any:
    """Call one of a recipe's functions on a case's arguments. It gets only the options that it names."""
    if not (options := case.structure.options):
        return function(**case.args)
    unknown = dict(options).keys() - _parameters_of(function)
    return function(**{name: value for name, value in case.args.items() if name not in unknown})


def _merged(recipes: Sequence[Recipe]) -> Recipe:
    """Merge recipes into one, but for their `when`. Later ones win where they set the same thing."""

    def last(name: str) -> Any:
        return next((getattr(recipe, name) for recipe in reversed(recipes) if getattr(recipe, name)), None)

    def united(name: str) -> dict[str, Any]:
        return {key: value for recipe in recipes for key, value in getattr(recipe, name).items()}

    return Recipe(
        "",
        " ".join(recipe.reason for recipe in recipes),
        united("rename"),
        united("fixed"),
        united("assume"),
        united("convert"),
        last("call"),
        last("then"),
        None,
        last("dtypes"),
        last("outputs") or "",
    )


def _recipes_for(operation: Operation, api: Api) -> list[Recipe]:
    """List the API's recipes. A method or a layer inherits its function's, unless one names it in full."""
    recipes = operation.recipes_for(api.known_as)
    if api.mirrors and any(set(recipe.apis.split()) & set(api.names) for recipe in recipes):
        recipes = operation.recipes_for(api.names)
    constructing = [recipe for recipe in operation.recipes_for(api.names) if recipe.then]
    recipes = constructing if api.form == "class" and constructing else [each for each in recipes if not each.then]
    for recipe in recipes:
        if recipe.different:
            raise DifferentOperation(recipe.reason)
    merged = _merged(recipes)
    if api.form == "class" and merged.call and not merged.then:
        raise Unbindable("its function is called by a recipe, which says nothing of the class")
    return recipes


def _by_meaning(name: str, free: Sequence[Parameter], operation: Operation, recipe: Recipe) -> Parameter | None:
    """Find an argument's parameter: by the recipe, then by the same name, the record's spellings, and the role."""
    if name in recipe.rename:
        named = Parameter(name=recipe.rename[name], kind="keyword", default=None, tensor=None, role=name)
        return next((p for p in free if p.name == named.name), named)
    spellings = operation.spellings.get(name, "").split()
    if name not in DATA_OPERANDS:
        spellings.insert(0, name)
    spelt = (p for spelling in spellings for p in free if p.name.lower() == spelling.lower())
    return next(spelt, None) or next((p for p in free if p.role == name and name not in DATA_OPERANDS), None)


def _assumed(operation: Operation, recipe: Recipe) -> dict[str, Any]:
    return {name: value for name, value in recipe.assume.items() if name not in operation.options}


def _plan(signature: Sequence[Parameter], example: Structure, recipe: Recipe) -> _ArgumentMap:
    """Map the example's arguments to one signature, or raise `Unbindable`."""
    operation = example.operation
    plan = _ArgumentMap(signature, assumed=_assumed(operation, recipe))
    names = [name for name in example.template if name not in recipe.assume]
    for name in names:
        if parameter := _by_meaning(name, plan.free(recipe.fixed), operation, recipe):
            plan.targets[name] = parameter
    for name in [name for name in names if name not in plan.targets]:
        if name in operation.neutral:
            plan.assumed[name] = operation.neutral[name]
            continue
        # What is left goes by position, to a parameter that has no other known meaning.
        unclaimed = [p for p in plan.free(recipe.fixed) if p.role == "data" or not is_recognised(p.name)]
        suitable = (p for p in unclaimed if p.default is None or (p.role == "data" and name in DATA_OPERANDS))
        if (parameter := next(suitable, None)) is None:
            raise Unbindable(f"it has no parameter for `{name}`")
        plan.targets[name] = parameter
        if name not in DATA_OPERANDS:
            plan.guessed.append(name)
    if missing := [p.name for p in plan.free(recipe.fixed) if p.required]:
        raise Unbindable(f"it requires `{missing[0]}`, which the operation does not have")
    if any(plan.targets[name].tensor is False for name in example.tensor_names if name in plan.targets):
        raise Unbindable("it takes a scalar where the operation has a tensor")
    return plan


def _best_plan(api: Api, example: Structure, recipe: Recipe) -> _ArgumentMap:
    plans, refusals = [], []
    for signature in api.signatures:
        try:
            plans.append(_plan(signature, example, recipe))
        except Unbindable as refusal:
            refusals.append(refusal)
    if not plans:
        raise refusals[0] if refusals else Unbindable("neither reflection, schemas nor its docstring give a signature")

    def misfit(plan: _ArgumentMap) -> tuple[int, int, int]:
        scalars_as_tensors = sum(bool(p.tensor) for name, p in plan.targets.items() if name in example.parameters)
        return len(plan.assumed), len(plan.guessed), scalars_as_tensors

    return min(plans, key=misfit)


def _to_wire(value: Any, case: Case) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return case.on_wire(leaf)
        return leaf.item() if isinstance(leaf, np.generic) else leaf

    return map_leaves(convert, value)


def _keywords_to_wire(keywords: Mapping[str, Any], case: Case) -> dict[str, Any]:
    return {name: _to_wire(value, case) for name, value in keywords.items()}


class Binding:
    """One API as an implementation of one operation."""

    def __init__(self, operation: Operation, api: Api) -> None:
        self.operation, self.api, self._first_expression = operation, api, ""
        recipes = _recipes_for(operation, api)
        self.recipe, self._conditions = _merged(recipes), [recipe.when for recipe in recipes if recipe.when]
        # Of several names for one callable, use the one that users know this operation by.
        self.name = next((n for n in api.names if match_key(normalise(n)) == match_key(operation.name)), api.names[0])
        self._example = example = Structure.drawn(operation, operation.dtypes[0], plain=0)
        self._plan = (
            _ArgumentMap((), assumed=_assumed(operation, self.recipe))
            if self.recipe.call
            else _best_plan(api, example, self.recipe)
        )
        self._encodings: dict[str, Encoding] = {
            name: ENCODINGS[name][parameter.name.lower()]
            for name, parameter in self._plan.targets.items()
            if parameter.name.lower() in ENCODINGS.get(name, ()) and name not in self.recipe.convert
        }
        self._positional = self._leading_names()
        self._keywords = [(n, p) for n, p in self._plan.targets.items() if n not in self._positional]

    def _leading_names(self) -> list[str]:
        """List the arguments that go by position, as people write them: operands and required ones, up to a gap."""
        leading: list[str] = []
        for parameter in self._plan.signature:
            names = [name for name, target in self._plan.targets.items() if target is parameter]
            by_keyword = parameter.kind == "either" and not parameter.required and parameter.role != "data"
            if not names or parameter.kind == "keyword" or parameter.setting or by_keyword:
                break
            leading += names
        return leading

    @cached_property
    def options(self) -> dict[str, Parameter | None]:
        """Map each option that the API has to its parameter, or to None if the recipe's own functions pass it."""
        recipe, plan, found = self.recipe, self._plan, dict[str, Parameter | None]()
        declared = plan.signature or [parameter for signature in self.api.signatures for parameter in signature]
        free = [p for p in declared if p not in plan.targets.values() and p.name not in recipe.fixed]
        for name in self.operation.options.keys() - recipe.assume.keys():
            if any(name in _parameters_of(each) for each in (recipe.call, recipe.then) if each):
                found[name] = None
            elif parameter := _by_meaning(name, free, self.operation, recipe):
                found[name] = parameter
        return found

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Map the logical arguments, options included, to their parameters. Where a recipe makes the call, those are
        the parameters that have their names or roles."""
        optional = optional_parameters(self.api)  # a recipe may name a parameter of another overload
        found = {
            name: each if each in self._plan.signature else optional.get(each.name, each)
            for name, each in self._plan.targets.items()
        }
        declared = [parameter for signature in self.api.signatures for parameter in signature]
        for name in self._example.parameters.keys() - self._plan.assumed.keys() if self.recipe.call else ():
            if parameter := _by_meaning(name, declared, self.operation, self.recipe):
                found[name] = parameter
        return found | {name: each for name, each in self.options.items() if each}

    def converts(self, name: str) -> bool:
        """Say whether the API takes a logical argument in another form than the record has it."""
        return name in self.recipe.convert or name in self._encodings

    @property
    def is_complete(self) -> bool:
        """Say whether nothing was guessed, and the API has no setting that the operation does not set."""
        return not self._plan.guessed and not self._plan.free(self.recipe.fixed)

    @property
    def is_plain(self) -> bool:
        """Say whether every argument goes to a parameter whose name has that argument's role."""
        targets = self._plan.targets.items()
        return all(p.role == ("data" if name in DATA_OPERANDS else name) for name, p in targets)

    @property
    def is_slow(self) -> bool:
        return any(recipe.slow for recipe in self.operation.recipes_for(self.api.known_as))

    @property
    def assumed(self) -> set[str]:
        """Return the logical parameters that the API does not have."""
        return set(self._plan.assumed)

    @property
    def mapping(self) -> dict[str, str]:
        """Describe where each logical argument goes, or its one value. Those of a recipe's own `call` are missing."""
        passed = {n: f"{p.name} (converted)" if self.converts(n) else p.name for n, p in self._plan.targets.items()}
        return passed | {name: f"always {value!r}" for name, value in self._plan.assumed.items()}

    def accepts(self, case: Case) -> bool:
        recipe, args = self.recipe, case.args
        dtype = case.structure.dtype
        if dtype in self.api.narrowed_dtypes or (recipe.dtypes and dtype not in recipe.dtypes):
            return False
        if case.structure.layout == "expanded" and self.api.is_in_place:  # it would write to one place many times
            return False
        if any(name not in self.options for name, _ in case.structure.options):
            return False
        for name, value in self._plan.assumed.items():
            if args[name] is not value and (name in case.structure.tensor_names or args[name] != value):
                return False
        if self._encodings and not all(encoding.accepts(args[name]) for name, encoding in self._encodings.items()):
            return False
        return self._accepts_edge(case) if case.structure.is_edge else self._meets_conditions(case)

    def _meets_conditions(self, case: Case) -> bool:
        return all(_applied(condition, case) for condition in self._conditions)

    def _accepts_edge(self, case: Case) -> bool:
        """Tell whether the recipes have a call for an edge, which they were not written for."""
        try:
            return self._meets_conditions(case) and bool(self.call(case))
        except NO_SUCH_INPUT:
            return False

    def call(self, case: Case) -> Call:
        """Build the API's call for a case that the binding `accepts`."""
        call = self._call_without_options(case)
        for name, _ in case.structure.options:
            if name in case.args and (parameter := self.options[name]):
                convert = self.recipe.convert.get(name)
                value = _to_wire(_applied(convert, case), case) if convert else case.wire_args[name]
                call = with_argument(call, parameter, value)
        return call

    def _call_without_options(self, case: Case) -> Call:
        recipe, method = self.recipe, self.api.form == "method"
        if recipe.call:
            positional, keywords = _applied(recipe.call, case)
            steps = tuple(
                Step(member, _to_wire(args, case), _keywords_to_wire(kwargs, case))
                for member, args, kwargs in (_applied(recipe.then, case) if recipe.then else ())
            )
            return Call(self.name, _to_wire(positional, case), _keywords_to_wire(keywords, case), method, steps)
        values = case.wire_args
        if recipe.convert or self._encodings:
            converted = {name: each for name, each in recipe.convert.items() if name in values}
            values = values | {name: _to_wire(_applied(each, case), case) for name, each in converted.items()}
            values |= {name: encoding.encode(values[name]) for name, encoding in self._encodings.items()}
        args: list[Any] = []
        for name in self._positional:
            if type(values[name]) in (list, tuple) and self._plan.targets[name].kind == "variadic":
                args += values[name]
            else:
                args.append(values[name])
        kwargs = {p.name: values[name] for name, p in self._keywords if not _is_default(values[name], p)}
        kwargs |= recipe.fixed
        if self.api.form != "class":
            return Call(self.name, tuple(args), kwargs, method)
        inputs = {p.name: kwargs.pop(p.name) for p in self._plan.signature if not p.setting and p.name in kwargs}
        if any(p.name == "dtype" and p.setting for p in self._plan.signature):
            kwargs.setdefault("dtype", DType(case.structure.dtype))
        return Call(self.name, (), kwargs, then=(Step("", tuple(args), inputs),))

    def _blank(self, case: Case) -> Call | None:
        """Return the call without its tensors' bytes, for all cases that differ from this one only in values. Return
        None if other values would change more than the bytes, or the call has its tensors in another order."""
        if self.recipe.call or self.recipe.convert or self.api.form == "class":
            return None
        call = self.call(case)
        given = [id(each) for each in (*call.args, *call.kwargs.values()) if type(each) is Tensor]
        return refilled(call, repeat(b"")) if given == list(map(id, case.tensors)) else None

    def tasks(self, cases: Iterable[Case]) -> list[Task]:
        """Return the cases' calls, in the form that is quickest to send to a worker."""
        tasks: list[Task] = []
        blanks: dict[Structure, Call | None] = {}
        for case in cases:
            if case.structure not in blanks:
                blanks[case.structure] = self._blank(case)
            blank = blanks[case.structure]
            tasks.append((blank, case.contents) if blank else self.call(case))
        return tasks

    def label(self, case: Case) -> str:
        """Return the API's name, followed for a class by the member that gives the result."""
        return ".".join(filter(None, [self.name, *(step.member for step in self.call(case).then[-1:])]))

    def rewriting(self, expression: str) -> "Binding":
        """Return a binding that first applies `expression` to the outputs, to undo what a calling form does to them."""
        rewritten = copy(self)
        rewritten._first_expression = expression
        return rewritten

    @property
    def expressions(self) -> list[str]:
        """List the catalog's expressions that turn the API's outputs into those that the reference gives."""
        return list(filter(None, (self._first_expression, self.recipe.outputs, self.operation.witness)))

    def answer(self, outcome: Outcome, case: Case) -> Answer:
        answer = Answer.of(outcome.values)
        try:
            for expression in self.expressions:
                answer = answer.rewritten(expression, case.args)
        except (IndexError, ValueError, TypeError):
            return Answer((), ())  # the outputs do not even have the right number or shapes
        return answer


def _is_default(value: Any, parameter: Parameter) -> bool:
    """Say whether a value can be left out. Only None and False can be: docstrings are unreliable on other defaults."""
    return (value is None or value is False) and parameter.default == repr(value)


def without_mirrors(group: Sequence[Binding]) -> list[Binding]:
    """Leave out each method, layer or in-place form that runs the kernels of a function in the same group."""
    names = {name for each in group for name in each.api.names}
    return [each for each in group if names.isdisjoint(each.api.mirrors)]
