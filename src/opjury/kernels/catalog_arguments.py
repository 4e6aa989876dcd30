"""Gives a record of the catalog the arguments of a user's kernel: by name, and else by position."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.operation import Operation
from opjury.catalog.roles import ENCODINGS, role_of
from opjury.catalog.sampling import sampled_arguments, slots_among
from opjury.errors import OpjuryError, unknown
from opjury.kernels.example import KernelExample
from opjury.kernels.introspection import constants_of
from opjury.kernels.references import in_double
from opjury.oracles import dtypes
from opjury.oracles.accuracy import DATA_OPERANDS
from opjury.worker.user_code.arguments import LengthLike, TensorAt, leaves, uneven

_TUNING = re.compile(r"block|tile|chunk|warp|stage|split|interpret|^n(_|um|$)|^b[a-z]$", re.IGNORECASE)
# Values that people build in. The catalog's own are exact in binary, and so are not these.
_USUAL = {
    "eps": (1e-5, 1e-6, 1e-12, 1e-8, 1e-3, 1e-7, 1e-4, 1e-9, 1e-10, 1e-11, 2.0**-23),
    "negative_slope": (0.01, 0.2, 0.1, 0.3, 0.02, 0.05),
    "ddof": (0, 1),
    "ignore_index": (-100,),
    "reduction": ("mean", "none", "sum"),
}
_LARGEST_EPSILON = 0.1
_ALONG_EACH_AXIS = ("kernel_size", "stride", "padding", "dilation")
# A kernel may have these at another value than the record's neutral one.
_BUILT_IN = ("axis", "keepdims", "ddof", "ord", "p", "alpha", "beta", "reduction", "dilation")


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, kind) or (type(value) in (list, tuple) and any(isinstance(each, kind) for each in value))


def _kind(value: Any) -> type:
    value = value.example if isinstance(value, LengthLike) else value
    return tuple if isinstance(value, list) else type(value)


class KernelBinding:
    """`bound` has the values of the record's arguments, with placeholders as the example has them. `weights` names
    those of a module that are among them."""

    def __init__(self, operation: Operation, example: KernelExample, function: Any, stated: Mapping[str, Any]) -> None:
        self.operation, self.example, self.samples = operation, example, sampled_arguments(operation)
        self._known = [*self.samples, *operation.options]
        stated = {name if name in self._known else role_of(name): value for name, value in stated.items()}
        if others := [name for name in stated if name not in self._known]:
            raise unknown(f"parameter of {operation.name}", others[0], self._known)
        self.bound, self._constants = dict(stated), constants_of(function)
        given = dict(zip(example.names, example.args, strict=True)) | example.kwargs
        left = {name: value for name, value in given.items() if not self._by_name(name, value)}
        for name, value in left.items():
            self._by_position(name, value)
        for name, each in example.parameters.items():
            if name not in given and each.default is not inspect.Parameter.empty and each.default is not None:
                self._by_name(name, each.default)
        own = {} if inspect.isroutine(function) else getattr(function, "__dict__", {})
        for name, value in own.items():  # a module's settings
            if type(value) in (int, float, tuple):
                self._by_name(name, value)
        weights = {name: example.support.read(each) for name, each in example.support.weights(function).items()}
        self.weights = [name for name, each in weights.items() if self._by_name(name, in_double(uneven(each).array()))]
        for name in self.samples.keys() - self.bound.keys():
            if self._takes_tensor(name) and None not in self.samples[name] and name not in operation.neutral:
                raise OpjuryError(f"{self.usage} The arguments have nothing for `{name}`.")

    @property
    def usage(self) -> str:
        return f"The catalog's {self.operation.name} takes {', '.join(f'`{name}`' for name in self.samples)}."

    def _takes_tensor(self, name: str) -> bool:
        return bool(slots_among(self.samples.get(name, ())))

    def _suits(self, name: str, value: Any) -> bool:
        """Say whether a value is of the kind that one of the record's arguments takes."""
        if not _holds(value, TensorAt):
            is_no_axis = name == "axis" and type(value) is int and value >= self.example.operands[0].example.ndim
            kinds = {int if kind is tuple and type(value) is int else kind for kind in map(_kind, self.samples[name])}
            return not self._takes_tensor(name) and not is_no_axis and _kind(value) in kinds
        if not (slots := slots_among(self.samples[name])) or not (domain := slots[0].domain):
            return False
        own = dtypes.kind(self.example.operands[leaves(value)[0].position].example.dtype.name)
        return own == dtypes.kind(domain.dtype if domain.dtype in dtypes.ALL else self.example.dtype)

    def _by_name(self, name: str, value: Any) -> bool:
        spelt = {each.lower(): key for key, words in self.operation.spellings.items() for each in words.split()}
        names = (name, spelt.get(name.lower()), role_of(name))
        key = next((each for each in names if each in self._known and each not in DATA_OPERANDS), None)
        is_tensor = _holds(value, TensorAt) or isinstance(value, np.ndarray)
        if key is None or (is_tensor and key in self.samples and not self._takes_tensor(key)):
            return False
        if encoding := ENCODINGS.get(key, {}).get(name.lower()):
            value = next((each for each in self.samples[key] if encoding.encode(each) == value), value)
        if value is not None or key in self.samples:
            self.bound.setdefault(key, value)
        return True

    def _by_position(self, name: str, value: Any) -> None:
        free = [key for key in self.samples if key not in self.bound]
        tensors = [key for key in free if self._takes_tensor(key)]
        suited = [key for key in free if self._suits(key, value)]
        if isinstance(value, TensorAt) and "xs" in self.samples:
            self.bound["xs"] = [*self.bound.get("xs", ()), value]
        elif _holds(value, TensorAt):
            if not tensors:
                raise OpjuryError(f"{self.usage} None of these is left for the tensor `{name}`.")
            self.bound[(suited or tensors)[0]] = value
        elif isinstance(value, int | float) and tensors and tensors[0] in DATA_OPERANDS:
            self.bound[tensors[0]] = np.asarray(float(value))
        elif suited and value is not None and not _TUNING.search(name):
            self.bound[suited[0]] = value

    def choices(self, name: str, keeps_shape: bool) -> list[Any]:
        """List the values that a kernel may have built in, the likeliest first."""
        shape, neutral = self.example.operands[0].example.shape, self.operation.neutral
        # A number that stands in the kernel's own code may be the parameter.
        is_real = any(type(each) is float for each in self.samples[name])
        written = [sign * each for each in self._constants for sign in (1, -1)] if is_real else []
        if self._takes_tensor(name) or (name in neutral and name not in _BUILT_IN):
            return [neutral.get(name), *written]
        if name == "normalized_shape":
            return [tuple(map(LengthLike, shape[start:])) for start in reversed(range(len(shape)))]
        if name == "axis":  # without another shape to show it, a kernel along another axis is taken to be wrong
            return [-1] if keeps_shape else [-1, *[None] * (None in self.samples[name]), *range(len(shape) - 1)]
        plainest = self.samples[name][0]
        is_count = type(plainest) is int or (type(plainest) is tuple and name in _ALONG_EACH_AXIS)
        counts = [each for each in range(4) if is_count and (each or name in ("padding", "decimals"))]
        written = [each for each in written if 0 < each < _LARGEST_EPSILON] if name == "eps" else written
        usual = _USUAL.get(name, [*([neutral[name]] if name in neutral else []), *counts, *self.samples[name]])
        return list(unique_everseen([*usual, *written], key=repr))
