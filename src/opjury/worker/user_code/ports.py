"""The procedures that run one side of a port: a user's file that defines `function`.

Arguments travel as nested lists, tuples and dictionaries of `Tensor`s and literals. `load` must come first.
"""

from __future__ import annotations

import importlib.util
import os
import random
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.worker.library import Library
from opjury.worker.user_code.arguments import LITERALS, leaves, map_nested
from opjury.worker.user_code.own_files import is_own_file, printed_traceback
from opjury.worker.user_code.recording import Recorder, read_tensor
from opjury.worker.user_code.support import LIBRARIES, Support, support_for

_MODULE = "opjury_port"  # not the file's own name, which may be a library's
_recorders: list[Recorder] = []
_first_weights: dict[int, np.ndarray] = {}


def _supports() -> list[Support]:
    """List those of the libraries that are loaded, which for Keras include its backend."""
    return [support_for(name) for name in sorted(set(LIBRARIES.values())) if name in sys.modules]


def _procedure(function: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """Return `{"result": ...}`, or `{"error": ...}` with the lines of the traceback that are in the user's files."""

    @wraps(function)
    def run(*arguments: Any) -> dict[str, Any]:
        try:
            return {"result": function(*arguments)}
        except (Exception, SystemExit) as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if is_own_file(each.filename)]
            return {"error": printed_traceback(error, frames)}

    return run


@_procedure
def load(library: Library, path: str, folder: str) -> list[str]:
    """Import the file from the user's working directory, and list the names that it defines."""
    os.chdir(folder)
    sys.path.insert(0, str(Path(path).parent))
    random.seed(0)
    np.random.seed(0)
    for each in _supports():
        each.start_as_script()
    loader = importlib.machinery.SourceFileLoader(_MODULE, path)
    spec = importlib.util.spec_from_file_location(_MODULE, path, loader=loader)
    assert spec is not None
    sys.modules[_MODULE] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return [name for name, each in vars(module).items() if callable(each)]


@_procedure
def example(library: Library) -> Any:
    def encoded(value: Any, path: str) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) in LITERALS:
            return value
        if (tensor := read_tensor(library, value)) is None:
            raise TypeError(f"`example(){path}` is a {type(value).__name__}, which cannot go to another library")
        return tensor

    args = sys.modules[_MODULE].example()
    return map_nested(encoded, tuple(args) if isinstance(args, (list, tuple)) else (args,), keep_names=False)


@_procedure
def weights(library: Library) -> dict[str, Tensor]:
    """Read the original's weights: what its `weights()` returns, or else those of the model that `function` is."""
    module = sys.modules[_MODULE]
    model = getattr(module.function, "__self__", module.function)
    if callable(getattr(module, "weights", None)):
        named = module.weights()
    elif hasattr(model, "state_dict"):
        named = model.state_dict()
    else:
        named = {each.path: each for each in getattr(model, "weights", ())}
    tensors = {str(name): read_tensor(library, each) for name, each in named.items()}
    if others := [name for name, each in tensors.items() if each is None]:
        raise TypeError(f"the weight {others[0]!r} is no tensor")
    return {name: each for name, each in tensors.items() if each}


@_procedure
def change_weights(library: Library, factor: float, noise: float) -> bool:
    """Add noise to the weights that the original began with, and scale its biases and its first weight, such as an
    embedding. Return False if `function` is no torch module, or if `weights()` might not show the change."""
    module, rng = sys.modules[_MODULE], np.random.default_rng(0)
    model = getattr(module.function, "__self__", module.function)
    trained = [(support, *each) for support in _supports() for each in support.weights(model).items()]
    if callable(getattr(module, "weights", None)):
        return False
    for support, name, weight in trained:
        first = _first_weights.setdefault(id(weight), support.read(weight).array())
        size = np.sqrt(np.mean(np.square(first, dtype="float64"))) or 1
        is_scaled = weight is trained[0][2] or name.endswith("bias")  # any other would hide what comes before it
        changed = (factor if is_scaled else 1) * first + noise * size * rng.standard_normal(first.shape)
        support.assign(weight, Tensor.of(np.asarray(changed, first.dtype)))
    return bool(trained)


@_procedure
def load_weights(library: Library, named: dict[str, Tensor]) -> None:
    sys.modules[_MODULE].load({name: each.array().copy() for name, each in named.items()})


def _made(library: Library, args: Any) -> Any:
    return map_nested(lambda each, _: library.make(each) if isinstance(each, Tensor) else each, args)


def _outputs(library: Library, result: Any) -> list[Tensor]:
    found = [read_tensor(library, np.asarray(each) if np.isscalar(each) else each) for each in leaves(result)]
    if not found or None in found:
        raise TypeError(f"`function` must return tensors, or lists or dictionaries of them, and gave {result!r:.80}")
    return [each for each in found if each]


@_procedure
def call(library: Library, args: Any) -> list[Tensor]:
    return _outputs(library, sys.modules[_MODULE].function(*_made(library, args)))


@_procedure
def trace(library: Library, args: Any, namespaces: list[str], whole: list[str]) -> tuple[list[Any], list[Tensor]]:
    """Record the function's calls of the library. Those inside an API of `whole` are left out."""
    if not _recorders:
        _recorders.append(Recorder(library, namespaces, set(whole)))
    made = _made(library, args)
    with ExitStack() as stack:
        for each in _supports():
            stack.enter_context(each.without_compiling())
        return _recorders[0].record(lambda: sys.modules[_MODULE].function(*made))
