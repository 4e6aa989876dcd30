"""Reads a user's YAML file, with limits on its size and depth, and errors that quote none of its values."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from opjury.errors import OpjuryError

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 32
_MAX_DIGITS = 100
# A message may quote a value, an alias or a tag, and any of them may be a password.
_QUOTED_VALUE = re.compile(r" with value .*|(?<=alias) .*|(?<=the tag) .*|(?<=tag handle) .*", re.DOTALL)


class _Unreasonable(Exception):
    """The document parses, but is too large or has a key that is no scalar. The message says which."""


def _measure(node: Node, depth: int, known: dict[tuple[int, int], int]) -> int:
    """Estimate a node's length in characters, with its aliases expanded. `known` caches it by node and depth."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value)
    if depth > MAX_DEPTH:  # through aliases, which the parser does not count
        raise RecursionError
    if (id(node), depth) not in known:
        children = node.value
        if isinstance(node, MappingNode):
            if not all(isinstance(key, ScalarNode) for key, _ in node.value):
                raise _Unreasonable("it has a list or a mapping as a key")
            children = [each for pair in node.value for each in pair]
        known[id(node), depth] = 1 + sum(_measure(child, depth + 1, known) for child in children)
    return known[id(node), depth]


class _AsTyped(SafeConstructor):
    """Builds a document in which only plain integers become numbers. Floats and dates stay text, as does anything else
    that would lose digits: the version 2.10, or an id such as 012345678901."""

    def construct_document(self, node: Any) -> Any:
        if _measure(node, 0, {}) > MAX_FILE_BYTES:
            raise _Unreasonable(f"with its aliases spelt out, it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return super().construct_document(node)

    def whole(self, node: Any) -> int | str:
        text: str = self.construct_scalar(node)
        return int(text) if len(text) <= _MAX_DIGITS and re.fullmatch(r"0|-?[1-9][0-9]*", text) else text


_AsTyped.add_constructor("tag:yaml.org,2002:int", _AsTyped.whole)
for _kind in ("float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.construct_scalar)


def _fault(error: Exception) -> str:
    """Say what is wrong and where. The line itself is not shown, since it may hold a password."""
    if isinstance(error, RecursionError | MaxDepthExceededError):
        return f"it is nested more than {MAX_DEPTH} deep, or holds itself"
    if isinstance(error, MarkedYAMLError):
        what = ", ".join(_QUOTED_VALUE.sub("", part) for part in (error.context, error.problem) if part)
        mark = error.problem_mark or error.context_mark
        return f"{what} (line {mark.line + 1}, column {mark.column + 1})" if mark else what
    if isinstance(error, YAMLError | _Unreasonable):
        return str(error).partition("\n")[0]
    return "it has a value that does not fit its tag, or a directive or an escape that is out of range"


def parse(content: bytes | str, source: object) -> Any:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor, reader.max_depth = _AsTyped, MAX_DEPTH
    try:
        return reader.load(content)
    except Exception as error:  # the parser lets through whatever a conversion raises
        raise OpjuryError(f"{source} is not valid YAML: {_fault(error)}.") from None


def read_keys(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise OpjuryError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OpjuryError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    content = parse(path.read_bytes(), path) or {}
    if not isinstance(content, dict):
        raise OpjuryError(f"{path} must hold keys and values.")
    return content
