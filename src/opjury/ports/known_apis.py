"""What the catalog knows of one library's APIs, and so of a traced call: its operations and its settings."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from opjury.calls import Call, Ref
from opjury.catalog import select
from opjury.catalog.roles import ENCODINGS, role_of
from opjury.catalog.values import canonical_cases
from opjury.matching.apis import Api, Parameter, match_key, normalise
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.defaults import (
    ANOTHER_OPERATION,
    ONLY_DECLARED,
    THIS_OPERATION,
    Default,
    defaults_of,
    literal,
    meaning_of,
)
from opjury.matching.discovery import discover
from opjury.matching.parameters import inert_reason, optional_parameters
from opjury.ports.trace import CallTrace, TracedCall
from opjury.runtime.client import Worker
from opjury.worker.user_code.arguments import leaves, map_nested


class Setting(NamedTuple):
    """The value of a parameter in one call, as `Default` has it."""

    parameter: str
    text: str
    meaning: str


def _by_signature(signature: tuple[Parameter, ...], call: TracedCall) -> dict[str, Any] | None:
    """Name a call's arguments by one overload, or return None if they do not fit it."""
    named, args = {}, list(call.args)
    for each in (each for each in signature if each.kind != "keyword" and not each.setting):
        if args and each.kind == "variadic":
            named[each.name], args = (args[0] if len(args) == 1 else tuple(args)), []
        elif args:
            if (
                each.tensor is not None
                and each.tensor != isinstance(args[0], Ref)
                and len(named)
                and args[0] is not None
            ):
                return None
            named[each.name] = args.pop(0)
    names = {each.name for each in signature}
    if args and named and all(type(each) is int for each in args):  # as in `x.view(2, 3)`, where a list is declared
        last = list(named)[-1]
        named[last], args = (named[last], *args), []
    return None if args or call.kwargs.keys() - names else named | call.kwargs


def traced_arguments(api: Api, call: TracedCall) -> dict[str, Any]:
    """Name a call's arguments and a layer's settings. Of the overloads that fit, one that lacks nothing is taken."""
    fitting = [(each, found) for each in api.signatures if (found := _by_signature(each, call)) is not None]
    _, named = min(
        fitting,
        key=lambda each: sum(p.required and not p.setting and p.name not in each[1] for p in each[0]),
        default=((), call.kwargs),
    )
    return call.settings | named


class KnownApis:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._defaults: dict[Binding, list[Default]] = {}

    @cached_property
    def _bindings(self) -> dict[str, list[Binding]]:
        found = defaultdict(list)
        for operation, apis in candidates(self.by_name.values(), select([])).items():
            for api in dict.fromkeys(apis):
                with suppress(Unbindable):
                    binding = Binding(operation, api)
                    found[api.names[0]].append(binding)
        return found

    @cached_property
    def by_name(self) -> dict[str, Api]:
        return {name: api for api in discover(self.worker).apis for name in api.names}

    @property
    def in_catalog(self) -> list[str]:
        return [name for own in self._bindings.values() for name in own[0].api.names]

    def bindings(self, name: str) -> list[Binding]:
        """List the operations that an API may be. `gelu` has two formulas, and `max` two meanings."""
        return self._bindings.get(self.by_name[name].names[0], []) if name in self.by_name else []

    def implementing(self, operation: str) -> list[Binding]:
        return [each for own in self._bindings.values() for each in own if each.operation.name == operation]

    def kinds(self, name: str) -> set[str]:
        """Name what an API computes, in words that its counterparts in other libraries share."""
        return {each.operation.root for each in self.bindings(name)} | {match_key(normalise(name))}

    def defaults(self, binding: Binding) -> list[Default]:
        if binding not in self._defaults:
            case = next(filter(binding.accepts, canonical_cases(binding.operation)), None)
            self._defaults[binding] = defaults_of(binding, case, self.worker) if case else []
        return self._defaults[binding]

    def settings(self, call: TracedCall, binding: Binding | None, rank: int) -> dict[str, Setting]:
        """Give the call's parameters that hold no tensor, by their logical names or roles. `rank` is its operand's."""
        if (api := self.by_name.get(call.api)) is None:
            return {}
        logical = {each.name: name for name, each in reversed(binding.parameters.items())} if binding else {}
        optional, fixed = optional_parameters(api), binding.recipe.fixed if binding else {}
        defaults = [each for each in self.defaults(binding) if each.note != ONLY_DECLARED] if binding else []
        found = {each.key: Setting(each.parameter, each.text, each.meaning) for each in defaults}
        for name, value in traced_arguments(api, call).items():
            key = logical.get(name, role_of(name))
            is_plain = not any(isinstance(each, Ref | Call) for each in leaves(value))
            is_default = key in found and name in optional and literal(optional[name].default) == value
            if not is_plain or is_default or (name in optional and inert_reason(optional[name])):
                continue
            meaning = meaning_of(value)
            if name in fixed:
                meaning = THIS_OPERATION if value == fixed[name] else ANOTHER_OPERATION
            elif encoding := ENCODINGS.get(key, {}).get(name.lower()):
                meaning = next((meaning_of(each) for each in (0, 1) if encoding.encode(each) == value), meaning)
            elif binding and binding.converts(key):
                found.pop(key, None)
                continue
            found[key] = Setting(name, repr(value), meaning)
        if (axis := found.get("axis")) and rank and type(value := literal(axis.meaning)) in (int, tuple):
            found["axis"] = axis._replace(meaning=meaning_of(sorted(each % rank for each in leaves(value))))
        return found

    def likeliest(self, call: TracedCall) -> list[Binding]:
        """List the operations that a call may be, without those that one of its arguments rules out."""
        return [
            each
            for each in self.bindings(call.api)
            if ANOTHER_OPERATION not in (setting.meaning for setting in self.settings(call, each, 0).values())
        ]

    def has_effect(self, call: TracedCall, trace: CallTrace, own: Setting, other: Setting) -> bool:
        """Say whether a function's result changes with another value for one of its defaults. In doubt it does."""
        api, value = self.by_name[call.api], literal(other.meaning)
        is_default = own.parameter in optional_parameters(api) and own.parameter not in traced_arguments(api, call)
        given = call.args, call.kwargs
        is_replayable = api.form == "function" and not any(isinstance(each, Call) for each in leaves(given))
        if not (is_default and is_replayable and isinstance(value, int | float)):
            return True
        args, kwargs = map_nested(lambda x, _: trace.tensors[x.statement] if isinstance(x, Ref) else x, given)
        changed = {own.parameter: bool(value) if isinstance(literal(own.text), bool) else value}
        before, after = self.worker.run([Call(call.api, args, kwargs), Call(call.api, args, kwargs | changed)])
        return before.status != "ok" or before.values != after.values
