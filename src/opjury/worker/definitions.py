"""Reads a library's Python files as text, to tell which of its definitions differ from an earlier build's.

A build is known by a short digest of each definition. So a baseline tells what has changed, and holds no source.
"""

from __future__ import annotations

import base64
import hashlib
import heapq
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_DIGEST_BYTES = 4
# A definition starts at `def` or `class`, with its decorators, or at an assignment or a call that is not indented.
_START = re.compile(
    r"^(?:[ \t]*@.*\n)*([ \t]*)(?:async def|def|class) (\w+)|^([A-Za-z_][\w.]*[ \t]*[:=(].*)", re.MULTILINE
)
_WORD = re.compile(r"[A-Za-z_]\w+")
# A distance says how directly a change concerns a name: 0 for a changed definition, and more for each step through
# its users. A changed import or a deletion has no name, and may concern any definition in its file.
_FILE_NAME_DISTANCE, _SAME_FILE_DISTANCE, _FARTHEST = 2, 5, 7


class _Definition(NamedTuple):
    """`names` are those of the definition and of what encloses it, the outermost first."""

    file: str
    names: tuple[str, ...]
    text: str

    @property
    def digest(self) -> bytes:
        content = f"{self.file} {self.names} {self.text.strip()}".encode()
        return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()


def _definitions_in(file: str, source: str) -> Iterator[_Definition]:
    """Cut a file into definitions. Every run does this for all of a library, and a pattern is quicker than parsing."""
    enclosing: list[tuple[int, str]] = []  # each with its indentation
    names: tuple[str, ...] = ()
    start = 0
    for found in _START.finditer(source):
        yield _Definition(file, names, source[start : found.start()])
        start = found.start()
        if found[2]:
            enclosing = [*(each for each in enclosing if each[0] < len(found[1])), (len(found[1]), found[2])]
            names = tuple(name for _, name in enclosing)
        else:  # such as `defjvp(sin_p, ...)`, which concerns what its first line mentions
            names = tuple(_WORD.findall(found[3]))
    yield _Definition(file, names, source[start:])


def _definitions_of(module: str) -> Iterator[_Definition]:
    imported = sys.modules[module]
    folders = [Path(each) for each in getattr(imported, "__path__", ())]
    files = {str(path.relative_to(folder)): path for folder in folders for path in folder.rglob("*.py")}
    if not folders and str(imported.__file__).endswith(".py"):
        files = {f"{module}.py": Path(str(imported.__file__))}
    for name, path in sorted(files.items()):
        own = list(_definitions_in(name, path.read_text(encoding="utf-8", errors="replace")))
        # The list of a file's names stands for the file, so that a deleted definition is a change too.
        yield from [*own, _Definition(name, (), "_".join("_".join(each.names) for each in own))]


def digests_of(module: str) -> str:
    """Return the digests of an imported library's definitions, as one text."""
    return base64.b64encode(b"".join(sorted({each.digest for each in _definitions_of(module)}))).decode()


def _through_users(definitions: list[_Definition], start: Iterable[tuple[float, str]]) -> dict[str, float]:
    """Give each name its least distance. A step from a name to its users is longer the more users it has, since a
    helper of three functions says more about them than one of a hundred does. It is also longer if the name is defined
    in many places, as `forward` is, since most users then mean another."""
    users: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for each in definitions:
        for word in set(_WORD.findall(each.text)).difference(each.names):
            users[word].add(each.names)
    namesakes = Counter(each.names[-1] for each in definitions if each.names)
    distances: dict[str, float] = {}
    waiting = sorted(start)
    while waiting:
        distance, name = heapq.heappop(waiting)
        if name not in distances:
            distances[name] = distance
            further = distance + math.log2((1 + len(users[name])) * math.sqrt(namesakes[name] or 1))
            if further <= _FARTHEST:
                for user in {each for names in users[name] for each in names} - distances.keys():
                    heapq.heappush(waiting, (further, user))
    return distances


def changes_since(module: str, earlier: str) -> tuple[list[str], dict[str, float]]:
    """Compare a library with the `earlier` digests. Return the files that differ, and the distance of each name that
    a change may concern."""
    packed = base64.b64decode(earlier)
    known = {packed[at : at + _DIGEST_BYTES] for at in range(0, len(packed), _DIGEST_BYTES)}
    definitions = list(_definitions_of(module))
    changed = [each for each in definitions if each.digest not in known]
    files = {each.file for each in changed}
    if not changed:
        return [], {}
    distances = _through_users(definitions, ((0, name) for each in changed for name in each.names))
    unexplained = files - {each.file for each in changed if each.names}
    nearby = [(name, _SAME_FILE_DISTANCE) for each in definitions if each.file in unexplained for name in each.names]
    for name, distance in [*nearby, *((Path(file).stem, _FILE_NAME_DISTANCE) for file in files)]:
        distances[name] = min(distance, distances.get(name, distance))
    return sorted(files), distances
