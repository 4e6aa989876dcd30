"""Guesses values for an operator's parameters, in search of a call that runs. `repair.py` asks for a first guess, and
then for variations that an error message suggests. `schemas.py` defines `Operand` (a parameter), and its kinds."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call, DType, Tensor
from opjury.generate.arguments import kind_of
from opjury.generate.crashes.schemas import Operand

_DTYPES = ("float32", "int64", "int32", "float64", "bool", "complex64", "uint8")
_DTYPE_WORDS = {"long": "int64", "int": "int32", "float": "float32", "double": "float64", "byte": "uint8"}
_DTYPE_WORDS |= {"char": "int8", "half": "float16", "complex": "complex64", "integer": "int64", "boolean": "bool"}
_DTYPE_WORDS |= {name: name for name in (*_DTYPES, "int8", "float16", "complex128")}
_KIND_WORDS = {"tuple": "ints", "list": "ints", "string": "str"}
_KIND_WORDS |= {kind: kind for kind in ("tensor", "int", "float", "str", "bool")}
_RANK_WORDS = {"scalar": 0, "vector": 1, "matrix": 2, "matrices": 2}
# Names of parameters whose tensors usually hold integers, are scalars, or are vectors.
_INDEX_NAME = re.compile(r"ind(ex|ices)|_ids?$|^ids?$|idx|label|target|pivot|length|offset|splits|shape|size|axis|perm")
_SCALAR_NAME = re.compile(
    r"^(axis|index|k|n|lr|l1|l2|rho|epsilon|momentum|depth|alpha|default_value)$|(^|_)(min|max|num|dim|beta\d?|rate|size)(_|$)"
    r"|threshold|power|decay"
)
_VECTOR_NAME = re.compile(r"shape|seed|sizes|splits|lengths|begin|end|strides|perm|values|bias|scale|mean|var")
_NOISE = re.compile(r"\{\{.*?\}\}|\(at \S+\)|\[Op:.*|- C\+\+ Call Stack.*", re.DOTALL)  # source locations, op details
_MAX_RANK, _MAX_LENGTH, _MAX_ELEMENTS = 5, 32, 1024


class Guess(NamedTuple):
    """A tensor, before it is made. Integers are `fill`, or count up if that is None. A `fill` of 1 adds 1 to floats."""

    shape: tuple[int, ...]
    dtype: str
    fill: int | None = 0


class Hints(NamedTuple):
    """What an error message mentions. `numbers` are lengths or ranks, and `options` are quoted or upper-case words."""

    words: Sequence[str] = ()
    numbers: Sequence[int] = ()
    shapes: Sequence[tuple[int, ...]] = ()
    dtypes: Sequence[str] = ()
    options: Sequence[str] = ()

    @classmethod
    def of(cls, message: str) -> "Hints":
        message = _NOISE.sub("", message)
        words = re.findall(r"[a-z_]\w*", message.lower())
        listed = re.findall(r"[\[(](\d[\d, ]*)[\])]", message)
        shapes = [tuple(map(int, re.findall(r"\d+", text))) for text in listed]
        # Numbers of one or two digits, unless they are part of a shape, a name, a decimal or a `file:line`.
        numbers = map(int, re.findall(r"(?<![\w.:])\d{1,2}(?!\.?\d)", re.sub(r"\[[\d, ]*\]", "", message)))
        return cls(
            words,
            [each for each in numbers if each <= _MAX_LENGTH] + [_RANK_WORDS[w] for w in words if w in _RANK_WORDS] * 3,
            [shape for shape in shapes if 0 < math.prod(shape) <= _MAX_ELEMENTS],
            [_DTYPE_WORDS[word] for word in words if word in _DTYPE_WORDS],
            re.findall(r"(?<=['\"`])\w{2,20}(?=['\"`])|\b[A-Z_]{3,12}\b", message),
        )


def _tensor(guess: Guess, operand: Operand) -> Any:
    shape, dtype, fill = guess
    if dtype == "string":
        return np.full(shape, "1").tolist()
    if dtype.startswith("q"):  # quantised, such as qint8
        return Call(operand.quantiser, (_tensor(guess._replace(dtype=dtype[1:]), operand), DType(dtype)), {})
    counting = np.arange(math.prod(shape)).reshape(shape)
    if dtype == "bfloat16" or ("int" in dtype and fill is not None):
        tensor = Tensor.filled(shape, fill or 0, dtype)
    else:  # floats cycle through 1/4, 1/2 and 3/4, which suit most domains and avoid a constant, singular matrix
        tensor = Tensor.of(
            np.asarray(counting if "int" in dtype else (counting % 3 + 1) / 4 + (fill == 1)).astype(dtype)
        )
    return operand.variable._replace(args=(tensor,)) if operand.variable else tensor


def made(value: Any, operand: Operand) -> Any:
    """Turn each `Guess` in a value into a tensor."""
    if isinstance(value, Guess):
        return _tensor(value, operand)
    return [made(item, operand) for item in value] if type(value) is list else value


def _first_tensor(operand: Operand, rank: int, dtype: str, by_name: bool) -> Guess:
    allowed, name = operand.dtypes or _DTYPES, operand.name.lower()
    index_dtype = _INDEX_NAME.search(name) and next((each for each in allowed if each in ("int32", "int64")), None)
    usual_rank = 0 if _SCALAR_NAME.search(name) else 1 if _VECTOR_NAME.search(name) else rank
    fill = 2 if re.search("shape|size|num|depth", name) else 1 if re.search("stride|rate|dilation|max", name) else 0
    return Guess(
        (2,) * (usual_rank if by_name else rank), index_dtype or (dtype if dtype in allowed else allowed[0]), fill
    )


class Guesser:
    """Guesses one API's arguments. `seen` has other calls' values by parameter, and `handles` calls that make one."""

    def __init__(self, api: str, seen: Mapping[str, Sequence[Any]], handles: Mapping[str, Sequence[Call]]) -> None:
        self.rng = random.Random(api)
        self._seen, self._handles = seen, handles
        self._spatial_rank = int(found[1]) if (found := re.search(r"([123])d", api.lower())) else 0

    def typed(self, operand: Operand) -> Operand:
        """Give an operand with no declared type the type that its name usually has, and the group "any" as a mark."""
        if operand.kind != "any":
            return operand
        seen = self._seen.get(operand.name, ())
        kinds = ["fixed" if isinstance(value, Call) else kind_of(value) or "dtype" for value in seen]
        usual = max(kinds, key=kinds.count, default="tensor")
        objects = [value for value in seen if isinstance(value, Call)] if usual == "fixed" else ()
        return operand._replace(kind="ints" if usual == "list" else usual, group="any", options=objects)

    def first(self, operand: Operand, rank: int, dtype: str, by_name: bool) -> Any:
        """Make a first guess. With `by_name`, a name may overrule `rank`, and optional tensors and lists are given."""
        if operand.options and (operand.kind not in ("tensor", "ints") or operand.options[0] or not by_name):
            return operand.options[0]
        tensor, name = _first_tensor(operand, rank, dtype, by_name), operand.name.lower()
        number = 0 if re.search("dim|ax[ie]s|pad|offset", name) else 2 if re.search("(?<!k)size|shape", name) else 1
        length = operand.length or (rank if rank > 3 else self._spatial_rank or max(rank, 1))
        firsts: dict[str, Any] = {
            "tensor": tensor,
            "tensors": [tensor, tensor],
            "int": number,
            "ints": [number] * length,
        }
        firsts |= {"float": 0.5, "floats": [1.0] * length, "bool": False, "bools": [True] * (operand.length or 2)}
        firsts |= {"strs": ["a"], "dtype": DType(tensor.dtype), "dtypes": [DType(tensor.dtype)], "shapes": [[2] * rank]}
        return firsts[operand.kind] if operand.kind in firsts else self.varied(operand, None, Hints())

    def _number(self, hints: Hints, usual: Sequence[int]) -> int:
        return self.rng.choice(hints.numbers if hints.numbers and self.rng.random() < 0.6 else usual)

    def _varied_tensor(self, operand: Operand, guess: Guess, hints: Hints) -> Guess:
        rng, shape = self.rng, list(guess.shape)
        allowed = operand.dtypes or _DTYPES
        mentioned = [each for each in hints.dtypes if each != guess.dtype and each in (operand.dtypes or hints.dtypes)]
        if rng.random() < (0.5 if mentioned else 0.08 if len(allowed) > 1 else 0):
            return guess._replace(dtype=rng.choice(mentioned or allowed))
        if rng.random() < (0.25 if "int" in guess.dtype else 0.04):
            return guess._replace(fill=rng.choice((0, 1, 1, 2, None)))
        if (others := [each for each in hints.shapes if each != guess.shape]) and rng.random() < 0.5:
            return guess._replace(shape=rng.choice(others))
        if shape and rng.random() < 0.35:
            shape[rng.choice((0, -1, rng.randrange(len(shape))))] = self._number(hints, (1, 1, 2, 3, 4, 8)) or 1
            return guess._replace(shape=tuple(shape)) if math.prod(shape) <= _MAX_ELEMENTS else guess
        return guess._replace(shape=(2,) * min(self._number(hints, (0, 0, 1, 1, 2, 3, 4)), _MAX_RANK))

    def _varied_literal(self, operand: Operand, kind: str, value: Any, hints: Hints) -> Any:
        rng = self.rng
        number, length = self._number(hints, (0, 1, 1, 2, 2, 3, 4, -1)), self._number(hints, (1, 2, 3, 4, 4, 5))
        if kind == "ints" and type(value) is list and value and type(value[0]) is int:
            number, length = rng.choice(((value[0], length), (number, len(value))))
        dtype = DType(rng.choice(operand.dtypes or _DTYPES))
        others: dict[str, Any] = {"int": number, "float": rng.choice((1.0, 0.5, 2.0, 0.0)), "bool": not value}
        others |= {"ints": rng.choice(([number] * length,) * 4 + (list(range(length)),)), "floats": [1.0] * length}
        others |= {"dtype": dtype, "dtypes": [dtype] * rng.choice((0, 1, 2)), "shapes": [[2] * length]}
        others |= {"str": rng.choice(hints.options or ("", "a")), "strs": ["a"] * length}
        return others.get(kind, value)

    def varied(self, operand: Operand, value: Any, hints: Hints) -> Any:
        """Return a random variation of an operand's value, which prefers what the error message hints at."""
        rng, kind = self.rng, operand.kind
        if kind in ("handle", "handles"):
            makers = self._handles.get(operand.group, ())
            maker = makers[min(int(rng.expovariate(0.7)), len(makers) - 1)] if makers else None
            return maker if kind == "handle" else [maker, maker]
        if operand.options and rng.random() < (0.25 if kind != "fixed" else 0.5 if operand.group == "any" else 1):
            return rng.choice(operand.options)
        mentioned = [_KIND_WORDS[word] for word in hints.words if word in _KIND_WORDS]
        if operand.group == "any" and mentioned and rng.random() < 0.5:
            kind = rng.choice(mentioned)
        elif operand.group == "any" and rng.random() < 0.25:
            kind = rng.choice(("tensor", "tensor", "tensors", "int", "ints", "float", "dtype"))
        wanted = "list" if kind.endswith("s") else kind
        seen = [each for each in self._seen.get(operand.name, ()) if operand.group == "any" or kind_of(each) == wanted]
        if seen and not operand.dtypes and rng.random() < (0.8 if kind == "str" and not hints.options else 0.15):
            return rng.choice(seen)
        if kind not in ("tensor", "tensors"):
            return self._varied_literal(operand, kind, value, hints)
        held = value[0] if type(value) is list and value else value
        tensor = self._varied_tensor(
            operand, held if isinstance(held, Guess) else _first_tensor(operand, 1, "float32", True), hints
        )
        return tensor if kind == "tensor" else [tensor] * self._number(hints, (1, 2, 2, 3))
