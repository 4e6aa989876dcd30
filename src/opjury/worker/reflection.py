"""Lists a library's public callables with their signatures.

A layer is a class whose instances compute a function. Its constructor's parameters are called settings.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from opjury.worker.library import Library

Signature = list[dict[str, Any]]
_KINDS = {
    inspect.Parameter.POSITIONAL_ONLY: "positional",
    inspect.Parameter.POSITIONAL_OR_KEYWORD: "either",
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_POSITIONAL: "variadic",
}
# What a layer computes is in one of these. `__call__` only wraps it, as `forward` does where there is a `call`.
_FORWARD_METHODS = ("call", "forward", "construct")
_MAX_DOCUMENTATION = 500  # characters, of one parameter
_UNARY_OPERATORS = "abs neg pos invert"
_BINARY_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift lt le gt ge eq ne"
_OPERANDS = {f"__{name}__": ["self"] for name in _UNARY_OPERATORS.split()}
_OPERANDS.update({f"__{name}__": ["self", "other"] for name in _BINARY_OPERATORS.split()})


def parameter(name: str, kind: str = "either", default: str | None = None, tensor: bool | None = None) -> dict:
    """Describe a parameter of a signature. `default` is source text, or None if the parameter is required. `tensor`
    says whether it takes a tensor, and is None where no type is declared."""
    return {"name": name, "kind": kind, "default": default, "tensor": tensor}


def operand(name: str, kind: str, keyword: bool = False, **details: Any) -> dict[str, Any]:
    """Describe a parameter of an operator's schema. `Operand` in generate/crashes/schemas.py explains the fields."""
    return {"name": name, "kind": kind, "keyword": keyword, **details}


def _show_default(value: Any) -> str | None:
    if value is inspect.Parameter.empty:
        return None
    # An address would make every discovery differ from the last.
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))[:80]


def _from_inspection(target: Any) -> list[Signature]:
    try:
        declared = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[parameter(p.name, _KINDS[p.kind], _show_default(p.default)) for p in declared if p.kind in _KINDS]]


def _parse_parameters(text: str) -> Signature:
    signature: Signature = []
    kind = "either"
    # Split at the commas that are outside brackets.
    for part in map(str.strip, re.split(r",(?![^(\[]*[)\]])", text.replace("\\", ""))):
        match = re.fullmatch(r"(\*?)(\w+)\s*(?::[^=]*)?(?:=\s*(.*))?", part)
        if match:
            signature.append(parameter(match[2], "variadic" if match[1] else kind, match[3]))
        if part.startswith("*"):
            kind = "keyword"
    return signature


def from_docstring(name: str, docstring: str) -> list[Signature]:
    """Parse the overloads that a docstring writes as `name(a, b=1) -> Tensor` on lines of their own."""
    pattern = rf"^\s*(?:\.\. function:: )?(?:\w+\.)*{re.escape(name)}\((.*?)\)\s*(?:->.*)?$"
    return [_parse_parameters(text) for text in re.findall(pattern, docstring, re.MULTILINE)]


def constructor_signatures(kind: type) -> list[Signature]:
    """Return the signatures of a class that is no layer: any parameters of `__call__`, and then its settings."""
    uses = [each for owner in kind.__mro__ if "__call__" in vars(owner) for each in _from_inspection(owner.__call__)]
    return [
        [*(each for use in uses[:1] for each in use[1:]), *({**each, "setting": True} for each in signature[1:])]
        for signature in _from_inspection(kind.__init__)  # type: ignore[misc]
    ]


def _layer_signatures(library: Library, layer: type) -> list[Signature]:
    """Return a layer's signature: its inputs, and then its settings. The list is empty if the class is no layer."""
    forward = next((getattr(layer, name) for name in _FORWARD_METHODS if hasattr(layer, name)), None)
    inputs, settings = _from_inspection(forward), _from_inspection(layer.__init__)  # type: ignore[misc]
    if not inputs or not settings:
        return []
    named = {each["name"]: each for each in [*library.adapter.layer_settings, *settings[0][1:]]}
    return [inputs[0][1:] + [{**each, "setting": True} for each in named.values() if each["kind"] != "variadic"]]


def _signatures(library: Library, name: str, target: Any, method: bool) -> list[Signature]:
    if inspect.isclass(target):
        return _layer_signatures(library, target)
    if name in _OPERANDS:
        return [[parameter(each, "positional") for each in _OPERANDS[name]]]
    inspected = _from_inspection(target)
    # A signature of only `(*args, **kwargs)` belongs to a wrapper, so the other sources are tried first.
    if any(each["name"] not in ("args", "self") for signature in inspected for each in signature):
        return inspected
    receiver = [parameter("self", "positional")] if method else []
    documented = [receiver + signature for signature in from_docstring(name, inspect.getdoc(target) or "")]
    return library.adapter.schemas(target) or documented or inspected


class Member(NamedTuple):
    """One name of a callable."""

    name: str
    owner: Any
    target: Any

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_static(self) -> bool:
        """Say whether it is a static method or a class method."""
        return isinstance(inspect.getattr_static(self.owner, self.attribute, None), (staticmethod, classmethod))


def public_members(library: Library, namespaces: list[str]) -> Iterator[Member]:
    for namespace in library.expand(namespaces):
        owner = library.resolve(namespace)
        is_class = inspect.isclass(owner)
        for name in sorted(dir(owner)):
            operator = is_class and name in _OPERANDS and getattr(owner, name) is not getattr(object, name, None)
            target = getattr(owner, name, None) if operator or not name.startswith("_") else None
            if callable(target) and getattr(target, "__module__", None) != "typing":
                yield Member(f"{namespace}.{name}", owner, target)


def by_callable(members: Iterable[Member]) -> list[list[Member]]:
    """Group the names of each distinct callable, in their original order."""
    names: dict[int, list[Member]] = {}
    for member in members:
        names.setdefault(id(member.target), []).append(member)
    return list(names.values())


def documentation_of(name: str, docstring: str) -> str:
    """Return on one line what a docstring says of a parameter: its entry, with the lines indented under that."""
    entry = rf"^( *)(?::param |- )?\**{re.escape(name)}\** ?(?:\(.*\))? ?[:-].*(?:\n+\1 +.*)*"
    found = re.search(entry, docstring, re.MULTILINE)
    return " ".join(found[0].split())[:_MAX_DOCUMENTATION] if found else ""


def describe_callable(library: Library, members: list[Member]) -> dict[str, Any]:
    first = members[0]
    method = inspect.isclass(first.owner)
    docstring = inspect.getdoc(first.target) or ""
    signatures = [
        [{**each, "doc": documentation_of(each["name"], docstring)} for each in signature]
        for signature in _signatures(library, first.attribute, first.target, method)
    ]
    return {
        "names": list(dict.fromkeys(member.name for member in members)),
        "form": "class" if inspect.isclass(first.target) else "method" if method else "function",
        "signatures": signatures,
    }


def discover(library: Library, namespaces: list[str]) -> list[dict[str, Any]]:
    return [describe_callable(library, members) for members in by_callable(public_members(library, namespaces))]
