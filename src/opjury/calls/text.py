"""Keeps what a library wrote from steering a terminal, or from reordering the text around it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

_UNUSUAL = re.compile(r"[^\n -~]")


def _spelt_out(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable():
        return character
    is_space = character == "\t" or unicodedata.category(character) == "Zs"
    return " " if is_space else character.encode("unicode_escape").decode()


def printable(text: str) -> str:
    """Spell out each control character but the newline as Python does. The result is allowed in XML too."""
    return _UNUSUAL.sub(_spelt_out, text)


def map_text(function: Callable[[str], str], value: Any) -> Any:
    """Apply `function` to every string in lists, tuples and the values of dictionaries."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {key: map_text(function, each) for key, each in value.items()}
    if isinstance(value, list):
        return [map_text(function, each) for each in value]
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [map_text(function, each) for each in value])
    return value
