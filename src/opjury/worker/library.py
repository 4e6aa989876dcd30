"""One library under test: makes its tensors, calls a name and reads the result."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from inspect import ismodule
from operator import attrgetter, getitem
from typing import Any

import numpy as np

from opjury.calls import Program, Ref, Snippet
from opjury.calls.functions import worker_source
from opjury.calls.model import Call, DType, Outcome, Tensor, map_leaves, refilled
from opjury.calls.printing import PLAIN_VALUE, printed_source
from opjury.worker.adapter import load_adapter
from opjury.worker.modes import ModeRunner

MAX_DETAIL_CHARACTERS = 400
MAX_OUTPUT_BYTES = 1 << 26
_MAX_PREPARED_BYTES = 1 << 17  # a call with a larger tensor is not prepared, and goes through `run`
# The error for a result that a CUDA run computed on the CPU. It says nothing of the GPU, so it counts as unsupported.
FELL_BACK = "RuntimeError: the result was computed on the CPU, not on CUDA"
# How the libraries' allocators word a failure.
_ALLOCATION_FAILURES = (
    "bad_alloc",
    "allocate memory",
    "Out of memory",
    "out of memory",
    "RESOURCE_EXHAUSTED",
    "OOM when",
    "Resource temporarily unavailable",  # a thread's stack
)


# A call's function, arguments and keywords, and a list of its tensors that are still to be made (unmade). Each of those
# is its position or keyword, the function that turns an array into the library's tensor (its maker), and the array.
Prepared = tuple[Any, list[Any], dict[str, Any], list[tuple[Any, Callable[[Any], Any], np.ndarray]]]


def is_allocation_failure(text: str) -> bool:
    return any(marker in text for marker in _ALLOCATION_FAILURES)


def _is_plain(result: Any) -> bool:
    """Say whether a result is a Python or NumPy value, and not the library's tensor."""
    return not hasattr(result, "dtype") or isinstance(result, (np.generic, np.ndarray))


def _is_literal(value: Any) -> bool:
    """Say whether a value is free of `Tensor`, `DType`, `Ref` and `Call`, which are all named tuples."""
    return all(map(_is_literal, value)) if type(value) in (list, tuple) else not isinstance(value, tuple)


@cache
def _method(api: str) -> Callable[..., Any]:
    name = api.rpartition(".")[2]
    return lambda tensor, /, *args, **kwargs: getattr(tensor, name)(*args, **kwargs)


def _numeric(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biufc":
        raise TypeError(f"the result is not numeric: {array.dtype}")
    if array.nbytes > MAX_OUTPUT_BYTES:
        raise MemoryError(f"the result is over the limit of {MAX_OUTPUT_BYTES} bytes")
    return array


def _prepared_like(model: Prepared, contents: Sequence[bytes]) -> Prepared | None:
    """Copy a prepared call, with `contents` as its tensors' bytes. Return None if a size differs, as for bfloat16."""
    target, args, kwargs, unmade = model
    arrays = []
    for (key, make, like), data in zip(unmade, contents):
        if len(data) != like.nbytes:
            return None
        arrays.append((key, make, np.ndarray(like.shape, like.dtype, data)))
    return target, args.copy(), kwargs.copy(), arrays


class Library:
    """Runs calls on one library. Its adapter is the file in `adapters/` that holds what is particular to it, above all
    its dialect: the source templates for making and reading tensors."""

    def __init__(self, adapter: str, device: str = "cpu") -> None:
        self.device = device
        self.adapter, self.misspelt_names = load_adapter(adapter)
        self.dialect = self.adapter.dialect
        self._scope: dict[str, Any] = {"np": np}
        exec("\n".join(self.dialect.prelude), self._scope)
        self._modes = ModeRunner(self._scope)
        self.imported: list[str] = []  # the names that `resolve` had to import
        self._results: list[Any] = []  # of the statements of the program that is running
        self._targets: dict[str, Any] = {}
        self._tensor_types: set[type] = set()  # the types of results that have been one tensor on the CPU
        self._dtypes: dict[str, Any] = {}
        self._makers: dict[tuple[str, str, bool], Callable[[Any], Any]] = {}  # by dtype, layout and emptiness
        self._read = self._compile(self.dialect.array_template("float32"))
        self._wait = self._compile(self.dialect.wait)
        self._read_bfloat16 = self._compile(self.dialect.array_template("bfloat16"))

    def _compile(self, template: str) -> Callable[[Any], Any]:
        return eval("lambda operand: " + template.format("operand"), self._scope)

    def wake(self) -> None:
        """Set the library up after a fork, and run its slow first operation outside any time limit."""
        self.adapter.after_fork()
        if self.device == "cuda":
            self._start_cuda()
        self.is_sound()

    def _start_cuda(self) -> None:
        """Switch the library to the GPU, or raise. It must follow the fork, which CUDA does not survive."""
        try:
            exec("\n".join(self.dialect.cuda), self._scope)
            one = self._make(Tensor.of(np.ones(1, "float32")))
            where = self.adapter.device_of(one + one)
        except Exception as error:
            raise RuntimeError(f"`device=cuda` found no usable GPU: {error!r}") from None
        if where != "cuda":
            raise RuntimeError(f"`device=cuda` found no usable GPU: the library computes on {where}")

    def _synchronise(self) -> None:
        """Wait for the GPU, so that a kernel's error is not blamed on a later call."""
        if self.device == "cuda":
            self.adapter.synchronise()

    def _devices(self, result: Any) -> set[str]:
        if isinstance(result, (list, tuple)):
            return set().union(*map(self._devices, result))
        return set() if _is_plain(result) else {self.adapter.device_of(result)}

    def is_sound(self) -> bool:
        """Say whether the library still computes 1 + 1 eagerly. A traced program may have changed its mode."""
        try:
            one = self._make(Tensor.of(np.ones(1, "float32")))
            return bool(self._read(one + one)[0] == 2)
        except Exception:
            return False

    def resolve(self, name: str) -> Any:
        """Look a dotted name up by attribute, as a script would. A submodule is imported only if that fails."""
        if name not in self._targets:
            parent, _, last = name.rpartition(".")
            found = getattr(self.resolve(parent), last, None) if parent else None
            if found is None:
                found = pkgutil.resolve_name(name)
                self.imported.append(name)
            self._targets[name] = found
        return self._targets[name]

    def expand(self, namespaces: list[str]) -> list[str]:
        """Import and list the namespaces. A name that ends in `.*` is replaced by its public submodules."""
        expanded = []
        for namespace in namespaces:
            parent = namespace.removesuffix(".*")
            members = sorted(vars(self.resolve(parent)).items()) if parent != namespace else None
            modules = [f"{parent}.{name}" for name, each in members or () if name[0] != "_" and ismodule(each)]
            expanded += [namespace] if members is None else modules
        for namespace in expanded:
            self.resolve(namespace)
        return expanded

    def _maker(self, tensor: Tensor) -> Callable[[Any], Any]:
        key = (tensor.dtype, tensor.layout, 0 in tensor.shape)
        if key not in self._makers:
            if tensor.dtype in self.adapter.misread_dtypes:
                raise TypeError(f"the library has no {tensor.dtype}")
            self._makers[key] = self._compile(self.dialect.tensor_template(*key))
        return self._makers[key]

    def _make(self, leaf: Any) -> Any:
        """Turn an argument's description into the library's own value. A `Ref` is an earlier statement's result."""
        if type(leaf) is Tensor:
            return self.make(leaf)
        if type(leaf) is DType:
            return self.dtype(leaf.name)
        if type(leaf) is Ref:
            return reduce(getitem, leaf.path, self._results[leaf.statement])
        return self._call(leaf) if type(leaf) is Call else leaf

    def make(self, tensor: Tensor) -> Any:
        return self._maker(tensor)(tensor.array().copy())

    def dtype(self, name: str) -> Any:
        if name not in self._dtypes:
            self._dtypes[name] = eval(self.dialect.dtype.format(name), self._scope)
        return self._dtypes[name]

    def _flatten(self, result: Any, path: str = "") -> Iterator[tuple[Tensor, str]]:
        """Yield each tensor in a result, with its path of indices, such as `[0][1]`. A lone tensor's path is empty."""
        if isinstance(result, (list, tuple)):
            for position, item in enumerate(result):
                yield from self._flatten(item, f"{path}[{position}]")
        elif result is not None:
            plain = _is_plain(result)
            yield self.to_tensor(result, plain), (path + PLAIN_VALUE) if plain else path

    def read(self, tensor: Any) -> np.ndarray:
        return np.asarray(self._read(tensor))

    def to_tensor(self, result: Any, plain: bool) -> Tensor:
        if not plain and _is_bfloat16(result.dtype):
            return Tensor.of_bfloat16(np.asarray(self._read_bfloat16(result)))
        return Tensor.of(_numeric(np.asarray(result) if plain else self.read(result)))

    def _apply(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        made = {name: map_leaves(self._make, value) for name, value in kwargs.items()}
        return target(*map_leaves(self._make, args), **made)

    def _evaluate(self, program: Program | Call) -> Any:
        if isinstance(program, Call):
            return self._call(program)
        if isinstance(program.body[0], Snippet):
            return self._modes.run_module(program.body[0].source, {})
        if program.has_arguments:
            if program.mode and program.mode.backend:
                self.adapter.forget_graphs()
            text, tensors = worker_source(program, self.dialect)
            return self._modes.run_module(text, {name: self._make(tensor) for name, tensor in tensors.items()})
        if program.mode:
            source = printed_source(program, self.dialect)
            return self._modes.run(source, {name: self._make(tensor) for name, tensor in source.tensors.items()})
        try:
            for statement in program.body:
                self._results.append(self._make(statement))
            return tuple(map(self._make, program.outputs)) if program.outputs else self._results[-1]
        finally:
            self._results.clear()

    def _call(self, call: Call) -> Any:
        target = _method(call.api) if call.method else self.resolve(call.api)
        result = made = self._apply(target, call.args, call.kwargs)
        for step in call.then:
            result = attrgetter(step.member)(made) if step.member else made
            if step.args is not None:
                result = self._apply(result, step.args, step.kwargs)
        return result

    def _outcome(self, result: Any) -> Outcome:
        self._synchronise()
        if self.device == "cuda" and self._devices(result) == {"cpu"}:
            return Outcome("error", (), FELL_BACK, device="cpu")
        leaves = list(self._flatten(result))
        paths = " ".join(path for _, path in leaves)
        if leaves and not paths and self.device == "cpu":
            self._tensor_types.add(type(result))
        return Outcome("ok", tuple(tensor for tensor, _ in leaves), paths, device=self.device)

    def run(self, program: Program | Call) -> Outcome:
        """Run a program and read its result. An exception becomes an outcome too."""
        try:
            return self._outcome(self._evaluate(program))
        except Exception as error:
            return describe_exception(error)

    def _prepare(self, call: Call) -> Prepared | None:
        target = _method(call.api) if call.method else self._targets.get(call.api)
        if call.then or target is None:
            return None
        unmade = []
        for key, value in (*enumerate(call.args), *call.kwargs.items()):
            if type(value) is Tensor:
                make, array = self._makers.get((value.dtype, value.layout, 0 in value.shape)), value.array()
                if make is None or array.nbytes > _MAX_PREPARED_BYTES:
                    return None
                unmade.append((key, make, array))
            elif isinstance(value, (list, tuple)) and not _is_literal(value):
                return None
        return target, list(call.args), dict(call.kwargs), unmade

    def prepare(self, tasks: Sequence[Any]) -> list[Prepared | None]:
        """Prepare each task that is a plain call on small tensors and literals. Any other gets None, and needs `run`.

        `prepare`, `load`, `perform` and `fetch` are `run` in steps. Taking many calls through each step in turn keeps
        the library's code in the processor's caches, which makes a small call up to twice as quick.
        """
        prepared: list[Prepared | None] = []
        models: dict[int, Prepared | None] = {}  # by the id of the call that several `Refill`s share
        for task in tasks:
            if type(task) is not tuple:  # a plain tuple is a `Refill`: a call, and new bytes for its tensors
                prepared.append(self._prepare(task) if type(task) is Call else None)
                continue
            call, contents = task
            model = models.get(id(call))
            ready = model and _prepared_like(model, contents)
            if ready is None:
                ready = models[id(call)] = self._prepare(refilled(call, contents))
            prepared.append(ready)
        return prepared

    def load(self, prepared: Prepared) -> Outcome | None:
        """Make the call's tensors, unless that is done. Return None on success, and else the error's outcome."""
        _, args, kwargs, unmade = prepared
        try:
            for key, make, array in unmade:
                (args if type(key) is int else kwargs)[key] = make(array.copy())
        except Exception as error:
            return describe_exception(error)
        unmade.clear()
        return None

    def perform(self, prepared: Prepared) -> Any:
        """Make the call. Return its result for `fetch` to read if that is one tensor, and otherwise its `Outcome`."""
        target, args, kwargs, unmade = prepared
        if unmade and (refusal := self.load(prepared)):
            return refusal
        try:
            result = target(*args, **kwargs)
            return result if type(result) in self._tensor_types else self._outcome(result)
        except Exception as error:
            return describe_exception(error)

    def fetch(self, result: Any) -> np.ndarray | Outcome:
        """Read what `perform` returned into an array. An error, or a bfloat16 result, gives an `Outcome` instead."""
        if type(result) is Outcome:
            return result
        try:
            return self._outcome(result) if _is_bfloat16(result.dtype) else _numeric(np.asarray(self._read(result)))
        except Exception as error:
            return describe_exception(error)

    def attempt(self, program: Program | Call) -> Outcome:
        """Run a program to its end without reading its result, to see whether the process survives."""
        try:
            self._wait(self._evaluate(program))
            self._synchronise()
        except (Exception, SystemExit) as error:
            return describe_exception(error)
        return Outcome("ok")


_bfloat16_by_dtype: dict[Any, bool] = {}


def _is_bfloat16(dtype: Any) -> bool:
    known = _bfloat16_by_dtype.get(dtype)
    return _bfloat16_by_dtype.setdefault(dtype, "bfloat16" in str(dtype).lower()) if known is None else known


def describe_exception(error: BaseException) -> Outcome:
    detail = f"{type(error).__name__}: {error}"
    exhausted = isinstance(error, MemoryError) or is_allocation_failure(detail)
    return Outcome("out_of_memory" if exhausted else "error", (), detail[:MAX_DETAIL_CHARACTERS])
