"""Prints where a library's files are, without importing it."""

from __future__ import annotations

import importlib.util
import json
import os
import runpy
import sys
from contextlib import suppress
from typing import Any


class _Reached(BaseException):
    """The adapter is about to import the library. No `except Exception` of its own may catch this."""


class _Stopper:
    def __init__(self, module: str) -> None:
        self._module = module

    def find_spec(self, name: str, *_: Any) -> None:
        if name == self._module:
            raise _Reached


def main() -> None:
    """Print the folders of the module $MODULE, and the search path, as JSON.

    A user's adapter ($ADAPTER, or empty) may put the library on the path, so it is first run up to that import.
    """
    module, adapter = os.environ["MODULE"], os.environ["ADAPTER"]
    if adapter:
        stopper = _Stopper(module)
        sys.meta_path.insert(0, stopper)
        with suppress(_Reached, Exception):  # discovery reports a broken adapter, and with more detail
            exec("\n".join(runpy.run_path(adapter)["DIALECT"].prelude), {})
        sys.meta_path.remove(stopper)
    spec = importlib.util.find_spec(module)
    places = (spec.submodule_search_locations or [str(spec.origin)]) if spec else []
    print(json.dumps([list(places), sys.path]))
