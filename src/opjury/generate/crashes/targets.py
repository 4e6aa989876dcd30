"""Chooses the callables of a library that crash fuzzing tests, and reads their signatures and schemas."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from opjury.calls import Call
from opjury.catalog import select
from opjury.catalog.roles import role_of
from opjury.config import Crashes
from opjury.generate.crashes.safety import reason_to_avoid
from opjury.generate.crashes.schemas import Operand, Schema
from opjury.generate.crashes.seeds import Target, kernel_of
from opjury.oracles.rules import matches

Parameters = list[dict[str, Any]]


def _positional(parameters: Parameters) -> tuple[str, ...]:
    return tuple(each["name"] for each in parameters if each["kind"] in ("positional", "either"))


def _with_defaults(parameters: Parameters, given: int, keywords: dict[str, Any]) -> dict[str, Any]:
    defaults = {}
    for each in parameters[given:]:
        if each["kind"] in ("either", "keyword") and each["default"] and role_of(each["name"]) != "control":
            with suppress(ValueError, SyntaxError):
                value = ast.literal_eval(each["default"])
                if type(value) in (bool, int, float, str, list, tuple):
                    defaults[each["name"]] = value
    return keywords | {name: value for name, value in defaults.items() if name not in keywords}


@dataclass
class Callee:
    """A callable as a worker's inventory describes it. Its `target` is the part that later stages get."""

    entry: dict[str, Any]

    def __post_init__(self) -> None:
        self.is_class = self.entry["form"] == "class"
        self.schemas = [Schema.of(each) for each in self.entry["schemas"]]
        # For each overload, its own parameters, and for a class those that the constructed object is called with.
        self._overloads: list[tuple[Parameters, Parameters]] = [
            ([p for p in signature if p.get("setting")], [p for p in signature if not p.get("setting")])
            if self.is_class
            else (signature, [])
            for signature in self.entry["signatures"]
        ]
        parameters, inputs = (tuple(map(_positional, self._overloads[0]))) if self._overloads else ((), ())
        for schema in self.schemas[:1]:
            parameters = parameters or tuple(each.name for each in schema.operands)
            inputs = inputs or tuple(each.name for each in schema.inputs or ())
        is_method = self.entry["form"] == "method"
        declared = [each for signature in self.entry["signatures"] for each in signature]
        optional = tuple(dict.fromkeys(each["name"] for each in declared if each["default"] is not None))
        self.target = Target(tuple(self.entry["names"]), self.entry["scope"], is_method, parameters, inputs, optional)
        self.parameter_names = [each["name"] for each in declared]
        self.parameter_names += [each.name for schema in self.schemas for each in schema.all]

    def is_used_by(self, call: Call) -> bool:
        """Say whether a call tests this callable. Merely constructing an object that can be called does not."""
        counted = all(len(call.args) == len(each.operands) for each in self.schemas if each.exact)
        return counted and bool(call.then or not self.entry["makes_callable"])

    def completed(self, call: Call) -> Call:
        """Return the call with its defaults spelt out, so that mutation reaches those parameters."""
        fitting = [(own, use) for own, use in self._overloads if set(call.kwargs) <= {p["name"] for p in own}]
        for parameters, inputs in [(own, use) for own, use in fitting if len(own) >= len(call.args)][:1]:
            call = call._replace(kwargs=_with_defaults(parameters, len(call.args), call.kwargs))
            if call.then and call.then[-1].member == "" and (last := call.then[-1]).args is not None:
                step = last._replace(kwargs=_with_defaults(inputs, len(last.args), last.kwargs))
                call = call._replace(then=(*call.then[:-1], step))
        return call

    def schemas_from_signatures(self) -> list[Schema]:
        """Make untyped schemas of the required parameters, unless the callable needs the library's own context."""
        if "ctx" in self.target.parameters:
            return []

        def operands(parameters: Parameters) -> list[Operand]:
            required = [each for each in parameters if each["default"] is None and each["name"] != "args"]
            return [
                Operand(each["name"], "tensor" if each["tensor"] else "any", each["kind"] == "keyword")
                for each in required
            ]

        return [
            Schema(operands(own), operands(use) if self.entry["makes_callable"] else None)
            for own, use in self._overloads[:2]
        ]


class Selection(NamedTuple):
    """The callables to fuzz. `avoided` says why one of them is not called, and `makers` may be nested as arguments."""

    chosen: list[Callee]
    avoided: dict[str, str]
    makers: set[str]  # the names of all the safe, public callables
    unchecked: str  # a regex for the constructors that are documented to trust their arguments


def choose(inventory: dict[str, Any], settings: Crashes, only_operations: Sequence[str]) -> Selection:
    """Select the callables that the settings ask for from a library's inventory (`worker/inventory.py`)."""
    operations = select(only_operations) if only_operations else []
    kernels = {kernel_of(name) for operation in operations for name in (operation.name, *operation.aliases)}
    selection = Selection([], {}, set(), inventory["unchecked"])
    for callee in map(Callee, inventory["entries"]):
        names = callee.target.names
        own = (why for pattern, why in inventory["avoided"].items() if re.search(pattern, " ".join(names)))
        reason = next(own, "") or reason_to_avoid(names, callee.parameter_names)
        if not reason and callee.target.scope == "public":
            selection.makers.update(names)
        if selection.unchecked and re.search(selection.unchecked, " ".join(names)):
            reason = "it is documented to trust its caller"
        named = not kernels or kernels.intersection(map(kernel_of, names))
        if named and (not settings.apis or matches(" ".join(settings.apis), names)):
            selection.chosen.append(callee)
            if reason:
                selection.avoided[names[0]] = reason
    return selection
