"""Reads the documentation of the APIs that a finding is about."""

from __future__ import annotations

import inspect
import re
from contextlib import suppress
from typing import Any

from opjury.worker.library import Library

# A docstring that is shorter than this, and names another API, leaves the rest to that one.
_STUB_CHARACTERS = 400
_POINTER = re.compile(r"(?i)(?:refer to|see|alias (?:for|of)|version of)\s+:(?:func|meth|class):`~?([\w.]+)")
_MAX_POINTERS = 2


def _own(library: Library, name: str) -> str:
    with suppress(ImportError, AttributeError, ValueError):  # a program's operator has a name that no release need have
        return inspect.getdoc(library.resolve(name)) or ""
    return ""


def read(library: Library, name: str) -> dict[str, Any]:
    """Give the fields of `Documentation` in checks/documentation.py."""
    source, text = name, _own(library, name)
    is_internal = library.adapter.is_internal(name, text)
    for _ in range(_MAX_POINTERS):
        pointer = _POINTER.search(text) if len(text) < _STUB_CHARACTERS else None
        if pointer and not library.adapter.platforms(text):
            # A relative name is in the same namespace, or in the same class.
            names = [pointer[1], *(f"{name.rsplit('.', depth)[0]}.{pointer[1]}" for depth in (1, 2))]
            found = ((each, _own(library, each)) for each in names if each.partition(".")[0] == name.partition(".")[0])
            source, text = next((each for each in found if each[1]), (source, text))
    return {"api": source, "text": text, "platforms": list(library.adapter.platforms(text)), "is_internal": is_internal}
