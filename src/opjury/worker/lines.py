"""Counts the Python lines of a library that run. `coverage` is not in the libraries' environments."""

from __future__ import annotations

import dis
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

# A worker that has this variable traces the package that it names, from the start of its import.
VARIABLE = "OPJURY_TRACED_PACKAGE"
_LINE_BITS = 24  # a line's id has its number in these low bits, and a hash of its file's name above them
_started: list[LineTracer] = []  # this process's tracer, once there is one


def _lines_of(code: CodeType) -> set[int]:
    return {line for _, line in dis.findlinestarts(code) if line}


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


class LineTracer:
    """Records which lines of a package the main thread runs. A line's id is the same in every process."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._root = Path(os.devnull)  # a placeholder until the import starts, since an adapter may change the path
        self._seen: dict[str, set[int]] = {}
        self._followers: dict[str, Callable[..., Any] | None] = {}

    @classmethod
    def if_asked_for(cls) -> LineTracer | None:
        if VARIABLE not in os.environ:
            return None
        tracer = cls(os.environ[VARIABLE])
        _started.append(tracer)
        sys.settrace(tracer._enter)
        return tracer

    def _follower(self, file: str) -> Callable[..., Any] | None:
        """Make the trace function that records a file's lines, or return None for a file outside the package."""
        if not Path(file).is_relative_to(self._root):
            return None
        add = self._seen.setdefault(file, set()).add

        def follow(frame: FrameType, event: str, _: Any) -> Any:
            if event == "line":
                add(frame.f_lineno)
            return follow

        return follow

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in self._followers:
            if not self._seen and frame.f_globals.get("__name__") == self._package:
                self._root = Path(file).parent if "__path__" in frame.f_globals else Path(file)
            self._followers[file] = self._follower(file)
        return self._followers[file]

    def numbers(self) -> np.ndarray:
        """Return the id of every line that has run in this process, or in the server before the fork."""
        found = [np.zeros(0, "int64")]
        for file, lines in list(self._seen.items()):
            name = zlib.crc32(os.fsencode(file[len(str(self._root)) :]))
            found.append(np.fromiter(filter(None, lines), "int64") | name << _LINE_BITS)
        return np.concatenate(found)

    def count(self) -> dict[str, int]:
        """Count the package's lines of code, and those that have run, which in the server means at import."""
        total = 0
        sys.settrace(None)
        for path in self._root.rglob("*.py") if self._root.is_dir() else [self._root]:
            with suppress(SyntaxError, ValueError), warnings.catch_warnings():  # a template, or another Python's
                warnings.simplefilter("ignore")
                code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
                total += len(set().union(*map(_lines_of, _within(code))))
        sys.settrace(self._enter)
        return {"lines": total, "imported": len(self.numbers())}


def lines_run() -> np.ndarray:
    """Return the ids of the lines that have run. A job calls this like an API, so that it runs in the child."""
    return _started[0].numbers()
