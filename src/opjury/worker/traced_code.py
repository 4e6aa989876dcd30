"""Runs the programs whose library calls are traced. A failing test or action does not stop the rest, which may still
make good calls."""

from __future__ import annotations

import inspect
import os
import random
import runpy
import sys
import types
import unittest
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from opjury.worker.library import Library


def run_each(actions: Iterable[Callable[[], Any]]) -> None:
    """Run every action, even after a failure; only a KeyboardInterrupt stops them. At the end, raise the first failure
    for the log, if it is an `Exception`. If it is not, as with a SystemExit, nothing is raised."""
    first: BaseException | None = None
    for action in actions:
        try:
            action()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            first = first or error
    if isinstance(first, Exception):
        raise first


def prepare(library: Library) -> dict[str, Any]:
    """Seed the random generators, so that tracing repeats, and return the names that examples take for granted."""
    random.seed(0)
    np.random.seed(0)
    scope = {"__name__": "__main__", "np": np}
    exec("\n".join([*library.dialect.prelude, *library.adapter.example_prelude]), scope)
    return scope


def _tests_of(module: types.ModuleType) -> list[Callable[[], Any]]:
    """List a module's tests, to be called without a runner: its `test*` functions, and unittest's cases. A function
    that needs fixtures is listed too, and just fails when it is called without them."""
    functions = [each for name, each in vars(module).items() if name.startswith("test") and inspect.isfunction(each)]
    suites = unittest.defaultTestLoader.loadTestsFromModule(module)
    return [*functions, *(partial(suite.run, unittest.TestResult()) for suite in suites)]


def run_file(path: str, as_tests: bool) -> None:
    sys.argv = [path]
    sys.path.insert(0, os.path.dirname(path))
    if not as_tests:
        with suppress(SystemExit):
            runpy.run_path(path, run_name="__main__")
        return
    module = sys.modules["traced_tests"] = types.ModuleType("traced_tests")
    module.__file__ = path
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    run_each(_tests_of(module))
