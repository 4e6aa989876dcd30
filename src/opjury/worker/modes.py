"""Runs a program that has a mode, from the same source that its script would hold."""

from __future__ import annotations

import linecache
import sys
from functools import lru_cache
from itertools import count
from types import CodeType, ModuleType
from typing import Any

from opjury.calls.printing import Source

_numbers = count()


def load_source(source: str) -> CodeType:
    """Compile source, and put its text where `inspect` finds it, since MindSpore and Paddle compile from the text."""
    name = f"/opjury/program_{next(_numbers)}.py"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec")


def new_module(code: CodeType, scope: dict[str, Any]) -> dict[str, Any]:
    """Register a module for `code`, and return its variables. Compilers look a function's module up by name."""
    name = code.co_filename.rpartition("/")[2].removesuffix(".py")
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(scope, __file__=code.co_filename)
    return vars(module)


class ModeRunner:
    def __init__(self, scope: dict[str, Any]) -> None:
        self._scope = scope
        self._code = lru_cache(maxsize=64)(load_source)
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def _compile(self, source: str, signature: tuple[Any, ...]) -> dict[str, Any]:
        """Run a compiled function's definition, and return its module's variables.

        `signature` is only a cache key. Each gets its own function, as in a script, or torch would generalise shapes.
        """
        code = load_source(source)
        variables = new_module(code, self._scope)
        exec(code, variables)
        return variables

    def run(self, printed: Source, tensors: dict[str, Any]) -> Any:
        variables = self._scope | tensors | {"__name__": "__main__"}
        if printed.compiling:  # later programs can reuse the compiled function
            signature = tuple((each.dtype, each.shape, each.layout) for each in printed.tensors.values())
            variables["compiled"] = self._compiled("\n".join([*printed.compiling, ""]), signature)["compiled"]
        if printed.definition:
            exec(self._code("\n".join([*printed.definition, ""])), variables)
        return eval(printed.expression, variables)

    def run_module(self, source: str, tensors: dict[str, Any]) -> Any:
        """Run source as a module that has these tensors, and return its variable `result`."""
        code = load_source(source)
        variables = new_module(code, self._scope | tensors)
        try:
            exec(code, variables)
            return variables["result"]
        finally:
            del sys.modules[variables["__name__"]], linecache.cache[code.co_filename]
