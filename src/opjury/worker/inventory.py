"""Lists what crash fuzzing can call: public callables, and developer ones found in the library's own source."""

from __future__ import annotations

import ast
import enum
import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from opjury.worker.library import Library
from opjury.worker.reflection import Member, by_callable, constructor_signatures, describe_callable, public_members

_NOT_FOR_USE = re.compile(r"(^|[._])(tests?|testing|benchmarks?|examples|main)([._]|$)")


def defined_names(source: bytes) -> list[str]:
    """List the top-level functions and classes in a module's source, except those with a leading underscore."""
    definitions = (node for node in ast.parse(source).body if isinstance(node, (ast.FunctionDef, ast.ClassDef)))
    return list(dict.fromkeys(node.name for node in definitions if not node.name.startswith("_")))


def _source_files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of a module, or of each module of a package, without importing submodules."""
    module = importlib.import_module(name)
    if not hasattr(module, "__path__"):
        yield name, Path(inspect.getfile(module))
    for folder in map(Path, getattr(module, "__path__", ())):
        for path in sorted(folder.rglob("*.py")):
            parts = [part for part in path.relative_to(folder).with_suffix("").parts if part != "__init__"]
            if not _NOT_FOR_USE.search(".".join(parts)):
                yield ".".join([name, *parts]), path


def _developer_members(library: Library, package: str) -> Iterator[Member]:
    for module_name, path in _source_files(package):
        # An internal module may need what is not installed, or be hidden by a function of its name.
        with suppress(Exception):
            names = defined_names(path.read_bytes())
            module = importlib.import_module(module_name) if names else None
            if names and library.resolve(module_name) is module:
                yield from (Member(f"{module_name}.{name}", module, getattr(module, name)) for name in names)


def _hidden_members(library: Library) -> Iterator[Member]:
    for name in library.adapter.hidden_names():
        with suppress(Exception):
            yield Member(name, library.resolve(name.rpartition(".")[0]), library.resolve(name))


def _is_worth_calling(target: Any) -> bool:
    return callable(target) and not (inspect.isclass(target) and issubclass(target, (BaseException, enum.Enum)))


def all_callables(
    library: Library, namespaces: list[str], developer_modules: list[str]
) -> list[tuple[bool, list[Member]]]:
    """List, for each callable, whether it is public, and its names.

    A namespace that this release lacks is skipped, so that one config serves many releases.
    """
    public: list[Member] = []
    internal = list(_hidden_members(library))
    for namespace in namespaces:
        with suppress(ImportError, AttributeError):
            public += public_members(library, [namespace])
    for package in developer_modules:
        with suppress(ImportError):
            internal += _developer_members(library, package)
    known = {id(member.target) for member in public}
    callables = by_callable(member for member in (*public, *internal) if _is_worth_calling(member.target))
    return [(id(members[0].target) in known, members) for members in callables]


def _schemas(library: Library, name: str, target: Any) -> list[dict[str, Any]]:
    """Return an operator's schemas, or one that holds the error if they cannot be read.

    They come from a library's internals, which any release may change. Its other seeds are still worth having.
    """
    try:
        return library.adapter.operator_schemas(name, target)
    except Exception as error:
        return [{"operands": [], "error": repr(error)}]


def describe_inventory(library: Library, callables: list[tuple[bool, list[Member]]]) -> dict[str, Any]:
    entries = []
    for public, members in callables:
        target = members[0].target
        text = getattr(target, "__doc__", None)
        entry = describe_callable(library, members)
        if inspect.isclass(target) and not entry["signatures"]:
            entry["signatures"] = constructor_signatures(target)
        if members[0].is_static:
            entry["form"] = "function"
        entry["scope"] = "public" if public else "developer"
        entry["docstring"] = text if isinstance(text, str) and (">>>" in text or "```" in text) else ""
        entry["makes_callable"] = inspect.isclass(target) and any("__call__" in vars(each) for each in target.__mro__)
        entry["schemas"] = _schemas(library, entry["names"][0], target)
        entries.append(entry)
    return {
        "entries": entries,
        "models": list(library.adapter.models),
        "ships_tests": "shipped_tests" in library.adapter.defined,
        "avoided": library.adapter.avoided,
        "unchecked": library.adapter.unchecked,
    }
