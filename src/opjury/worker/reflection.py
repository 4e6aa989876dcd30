"""Lists a library's public callables with their signatures."""

from __future__ import annotations

import inspect
import re
from typing import Any

from opjury.worker.library import Library

Signature = list[dict[str, Any]]
_KINDS = {
    inspect.Parameter.POSITIONAL_ONLY: "positional",
    inspect.Parameter.POSITIONAL_OR_KEYWORD: "either",
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_POSITIONAL: "variadic",
}
# What a layer computes is in one of these. `__call__` only wraps it.
_FORWARD_METHODS = ("forward", "construct", "call")
_UNARY_OPERATORS = "abs neg pos invert"
_BINARY_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift lt le gt ge eq ne"
_OPERANDS = {f"__{name}__": ["self"] for name in _UNARY_OPERATORS.split()}
_OPERANDS.update({f"__{name}__": ["self", "other"] for name in _BINARY_OPERATORS.split()})


def parameter(name: str, kind: str = "either", default: str | None = None, tensor: bool | None = None) -> dict:
    """`default` is source text, or None for a required parameter. `tensor` is None where no type is declared."""
    return {"name": name, "kind": kind, "default": default, "tensor": tensor}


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
    """Overloads written as `name(a, b=1) -> Tensor` on lines of their own."""
    pattern = rf"^\s*(?:\.\. function:: )?(?:\w+\.)*{re.escape(name)}\((.*?)\)\s*(?:->.*)?$"
    return [_parse_parameters(text) for text in re.findall(pattern, docstring, re.MULTILINE)]


def _layer_signatures(library: Library, layer: type) -> list[Signature]:
    """The inputs, then the constructor's parameters, which are marked as settings. Empty if it is no layer."""
    forward = next((getattr(layer, name) for name in _FORWARD_METHODS if hasattr(layer, name)), None)
    inputs, settings = _from_inspection(forward), _from_inspection(layer.__init__)  # type: ignore[misc]
    if not inputs or not settings:
        return []
    named = {each["name"]: each for each in [*library.adapter.get("LAYER_SETTINGS", []), *settings[0][1:]]}
    return [inputs[0][1:] + [{**each, "setting": True} for each in named.values() if each["kind"] != "variadic"]]


def _signatures(library: Library, name: str, target: Any, method: bool) -> list[Signature]:
    if inspect.isclass(target):
        return _layer_signatures(library, target)
    if name in _OPERANDS:
        return [[parameter(operand, "positional") for operand in _OPERANDS[name]]]
    inspected = _from_inspection(target)
    # `(*args, **kwargs)` is a wrapper's, and says next to nothing.
    if any(each["name"] not in ("args", "self") for signature in inspected for each in signature):
        return inspected
    receiver = [parameter("self", "positional")] if method else []
    documented = [receiver + signature for signature in from_docstring(name, inspect.getdoc(target) or "")]
    return library.adapter.get("schemas", lambda _: [])(target) or documented or inspected


def discover(library: Library, namespaces: list[str]) -> list[dict[str, Any]]:
    """One entry per distinct callable. Its names come in the order of the namespaces."""
    entries: dict[int, dict[str, Any]] = {}
    alive = []  # an id is unique only while its object lives
    for namespace in library.expand(namespaces):
        owner = library.resolve(namespace)
        method = inspect.isclass(owner)
        for name in sorted(dir(owner)):
            operator = method and name in _OPERANDS and getattr(owner, name) is not getattr(object, name, None)
            target = getattr(owner, name, None) if operator or not name.startswith("_") else None
            if not callable(target) or getattr(target, "__module__", None) == "typing":
                continue
            if id(target) not in entries:
                alive.append(target)
                is_class = inspect.isclass(target)
                entries[id(target)] = {
                    "names": [],
                    "form": "class" if is_class else "method" if method else "function",
                    "signatures": _signatures(library, name, target, method),
                }
            entries[id(target)]["names"].append(f"{namespace}.{name}")
    return list(entries.values())
