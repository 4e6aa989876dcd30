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


def _signatures(library: Library, name: str, target: Any, method: bool) -> list[Signature]:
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
    for namespace in namespaces:
        owner = library.resolve(namespace)
        method = inspect.isclass(owner)
        for name in sorted(dir(owner)):
            target = None if name.startswith("_") else getattr(owner, name, None)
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
