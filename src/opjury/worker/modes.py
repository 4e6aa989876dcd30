"""Runs a program that is differentiated or compiled, from the same source that its script would hold."""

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
    """MindSpore and Paddle compile a function from its text, which `inspect` finds in this cache."""
    name = f"/opjury/program_{next(_numbers)}.py"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec")


def new_module(code: CodeType, scope: dict[str, Any]) -> dict[str, Any]:
    """The variables of a module for `code` to run in. Compilers look a function's module up by its name."""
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
        """Each signature gets a function of its own, as in a script. torch would generalise over the shapes."""
        code = load_source(source)
        variables = new_module(code, self._scope)
        exec(code, variables)
        return variables

    def run(self, printed: Source, tensors: dict[str, Any]) -> Any:
        source = "\n".join([*printed.definition, ""])
        if printed.expression != "result":
            signature = tuple((each.dtype, each.shape, each.layout) for each in printed.tensors.values())
            return eval(printed.expression, self._compiled(source, signature), tensors)
        variables = self._scope | tensors | {"__name__": "__main__"}
        exec(self._code(source), variables)
        return variables["result"]
