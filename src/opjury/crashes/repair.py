"""Builds a seed from an operator's schema or a signature: guess the arguments, then follow the errors until it runs.

An error that has not been seen before means that a check was passed, so its call is varied further. The arguments
that the message names are varied most, with the numbers, dtypes and options that it mentions.
"""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call, DType, Outcome, Step, Tensor
from opjury.crashes.arguments import kind_of

_BATCH = 8
_MAX_ROUNDS = 40
_PATIENCE = 7  # rounds without a new error
_MAX_DEATHS = 2
_DTYPES = ("float32", "int64", "int32", "float64", "bool", "complex64", "uint8")
_DTYPE_WORDS = {"long": "int64", "int": "int32", "float": "float32", "double": "float64", "byte": "uint8"}
_DTYPE_WORDS |= {"char": "int8", "half": "float16", "complex": "complex64", "integer": "int64", "boolean": "bool"}
_DTYPE_WORDS |= {name: name for name in (*_DTYPES, "int8", "float16", "complex128")}
_RANK_WORDS = {"scalar": 0, "vector": 1, "matrix": 2, "matrices": 2}
_INDEX_NAME = re.compile(r"ind(ex|ices)|_ids?$|^ids?$|idx|label|target|pivot|length|offset|splits|shape|size|axis|perm")
_SCALAR_NAME = re.compile(
    r"^(axis|k|n|lr|l1|l2|rho|epsilon|momentum|depth|alpha|default_value)$|(^|_)(min|max|num|dim|beta\d?|rate|size)(_|$)"
    r"|threshold|power|decay"
)
_VECTOR_NAME = re.compile(r"shape|seed|sizes|splits|lengths|begin|end|strides|perm|values|bias|scale|mean|var")


class Operand(NamedTuple):
    """A parameter in a schema, as an adapter describes it."""

    name: str
    # tensor, int, float, bool, str or dtype, or one of these with an `s` for a list; shapes; handle; fixed, which has
    # only its options; or any, where no type is declared.
    kind: str
    keyword: bool = False
    options: Sequence[Any] = ()  # values that are known to be allowed, the default first
    dtypes: Sequence[str] = ()
    group: str = ""  # tensors that share a dtype; for a handle, what it must be a handle of
    length: int = 0  # of a list, if it is declared
    variable: Call | None = None  # the call that the tensor is to be wrapped in
    quantiser: str = ""  # the API that reads integers as a quantised dtype


class Schema(NamedTuple):
    """With `inputs`, the operands construct an object that is then called. `makes` is the handle that it returns."""

    operands: list[Operand]
    inputs: list[Operand] | None = None
    makes: str = ""

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Schema":
        inputs = [Operand(**each) for each in described["inputs"]] if "inputs" in described else None
        return cls([Operand(**each) for each in described["operands"]], inputs, described.get("makes", ""))

    @property
    def all(self) -> list[Operand]:
        return self.operands + (self.inputs or [])


class _Guess(NamedTuple):
    """A tensor, before it is made. Its values are `fill`, or distinct if that is None."""

    shape: tuple[int, ...]
    dtype: str
    fill: int | None = 0


class _Hints(NamedTuple):
    named: list[int]
    numbers: list[int]
    dtypes: list[str]
    options: list[str]


@dataclass
class _State:
    values: list[Any]
    hints: _Hints
    tries: int = 0


def _tensor(guess: _Guess, operand: Operand) -> Any:
    shape, dtype, fill = guess
    if dtype == "string":
        return np.full(shape, "1").tolist()
    if dtype.startswith("q"):
        return Call(operand.quantiser, (_tensor(guess._replace(dtype=dtype[1:]), operand), DType(dtype)), {})
    counting = np.arange(math.prod(shape)).reshape(shape)
    if dtype == "bfloat16" or ("int" in dtype and fill is not None):
        made = Tensor.filled(shape, fill or 0, dtype)
    else:  # between 0 and 1, which is in most domains, and no singular matrix
        made = Tensor.of(np.asarray(counting if "int" in dtype else (counting % 3 + 1) / 4).astype(dtype))
    return operand.variable._replace(args=(made,)) if operand.variable else made


def _made(value: Any, operand: Operand) -> Any:
    if isinstance(value, _Guess):
        return _tensor(value, operand)
    return [_made(item, operand) for item in value] if type(value) is list else value


class Repair:
    """`seen` has the values that traced calls gave to parameters of each name. `handles` are calls that make one."""

    def __init__(
        self, base: Call, schema: Schema, seen: Mapping[str, Sequence[Any]], handles: Mapping[str, Sequence[Call]]
    ) -> None:
        self._base, self._schema, self._seen, self._handles = base, schema, seen, handles
        self._rng = random.Random(base.api)
        self._operands = [self._typed(each) for each in schema.all]

    def _typed(self, operand: Operand) -> Operand:
        """An undeclared type is that which the name usually has."""
        if operand.kind != "any":
            return operand
        kinds = [kind_of(value) or "dtype" for value in self._seen.get(operand.name, ())]
        usual = max(kinds, key=kinds.count, default="tensor")
        return operand._replace(kind="ints" if usual == "list" else usual, group="any")

    def _call(self, values: Sequence[Any]) -> Call:
        def split(pairs: Sequence[tuple[Operand, Any]]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            keywords = {each.name: _made(value, each) for each, value in pairs if each.keyword}
            return tuple(_made(value, each) for each, value in pairs if not each.keyword), keywords

        pairs, count = list(zip(self._operands, values, strict=True)), len(self._schema.operands)
        args, kwargs = split(pairs[:count])
        then = () if self._schema.inputs is None else (Step("", *split(pairs[count:])),)
        return self._base._replace(args=args, kwargs=kwargs, then=then)

    def _first_guess(self, operand: Operand, rank: int, dtype: str, by_name: bool) -> Any:
        if operand.options and (operand.kind not in ("tensor", "ints") or operand.options[0] or not by_name):
            return operand.options[0]
        allowed, name = operand.dtypes or _DTYPES, operand.name.lower()
        indexes = _INDEX_NAME.search(name) and next((each for each in allowed if each in ("int32", "int64")), None)
        dtype = indexes or (dtype if dtype in allowed else allowed[0])
        if operand.kind in ("tensor", "tensors"):
            usual = 0 if _SCALAR_NAME.search(name) else 1 if _VECTOR_NAME.search(name) else rank
            guess = _Guess(
                (2,) * (usual if by_name else rank), dtype, 2 * bool(re.search("shape|size|num|depth", name))
            )
            return guess if operand.kind == "tensor" else [guess, guess]
        spatial = int(found[1]) if (found := re.search(r"([123])d", self._base.api.lower())) else max(rank, 1)
        number = 0 if re.search("dim|ax[ie]s|pad|offset", name) else 2 if re.search("size|shape", name) else 1
        firsts: dict[str, Any] = {"int": number, "ints": [number] * (operand.length or spatial), "float": 0.5}
        firsts |= {"floats": [0.5], "bool": False, "bools": [True] * (operand.length or 2), "strs": ["a"]}
        firsts |= {"dtype": DType(dtype), "dtypes": [DType(dtype)], "shapes": [[2] * rank]}
        return firsts[operand.kind] if operand.kind in firsts else self._varied(operand, None, _Hints([], [], [], []))

    def _number(self, hints: _Hints, usual: Sequence[int]) -> int:
        return self._rng.choice(hints.numbers if hints.numbers and self._rng.random() < 0.6 else usual)

    def _varied_tensor(self, operand: Operand, guess: _Guess, hints: _Hints) -> _Guess:
        rng, shape = self._rng, list(guess.shape)
        allowed = operand.dtypes or _DTYPES
        mentioned = [each for each in hints.dtypes if each != guess.dtype and each in (operand.dtypes or hints.dtypes)]
        move = rng.random()
        if move < (0.5 if mentioned else 0.08 * (len(allowed) > 1)):
            return guess._replace(dtype=rng.choice(mentioned or allowed))
        if "int" in guess.dtype and move > 0.75:
            return guess._replace(fill=rng.choice((0, 1, 1, 2, None)))
        if shape and rng.random() < 0.4:
            shape[rng.choice((0, -1, rng.randrange(len(shape))))] = self._number(hints, (1, 1, 2, 3, 4, 8)) or 1
            return guess._replace(shape=tuple(shape))
        return guess._replace(shape=(2,) * min(self._number(hints, (0, 0, 1, 1, 2, 3, 4)), 5))

    def _varied(self, operand: Operand, value: Any, hints: _Hints) -> Any:
        rng, kind = self._rng, operand.kind
        if kind == "handle":
            makers = self._handles.get(operand.group, ())
            return makers[min(int(rng.expovariate(0.7)), len(makers) - 1)] if makers else None
        if operand.options and (kind == "fixed" or rng.random() < 0.25):
            return rng.choice(operand.options)
        if operand.group == "any" and rng.random() < 0.3:
            kind = rng.choice(("tensor", "tensor", "tensors", "int", "ints", "float", "dtype"))
        seen = self._seen.get(operand.name, ())
        if (
            seen
            and not operand.dtypes
            and (kind == "str" or rng.random() < 0.15)
            and not (kind == "str" and hints.options)
        ):
            return rng.choice(seen)
        if kind in ("tensor", "tensors"):
            held = value[0] if type(value) is list and value else value
            guess = (
                held
                if isinstance(held, _Guess)
                else self._first_guess(operand._replace(kind="tensor", options=()), 1, "float32", True)
            )
            varied = self._varied_tensor(operand, guess, hints)
            return varied if kind == "tensor" else [varied] * self._number(hints, (1, 2, 2, 3))
        number, length = self._number(hints, (0, 1, 1, 2, 2, 3, 4, -1)), self._number(hints, (1, 2, 3, 4, 4, 5))
        if kind == "ints" and type(value) is list and value and type(value[0]) is int:
            number, length = rng.choice(((value[0], length), (number, len(value))))
        dtype = DType(rng.choice(operand.dtypes or _DTYPES))
        others: dict[str, Any] = {"int": number, "float": rng.choice((1.0, 0.5, 2.0, 0.0)), "bool": not value}
        others |= {"ints": rng.choice(([number] * length,) * 4 + (list(range(length)),)), "floats": [0.5] * length}
        others |= {"dtype": dtype, "dtypes": [dtype] * rng.choice((0, 1, 2)), "shapes": [[2] * length]}
        return (others | {"str": rng.choice(hints.options or ("", "a")), "strs": ["a"] * length}).get(kind, value)

    def _step(self, state: _State) -> list[Any]:
        rng, values, hints = self._rng, list(state.values), state.hints
        for _ in range(rng.choice((1, 1, 2))):
            position = rng.choice(hints.named if hints.named and rng.random() < 0.75 else range(len(values)))
            operand, old = self._operands[position], values[position]
            new = values[position] = self._varied(operand, old, hints)
            # What was alike mostly has to stay alike.
            together = rng.random() < 0.35
            for index, (other, value) in enumerate(zip(self._operands, state.values, strict=True)):
                if index == position:
                    continue
                if isinstance(old, _Guess) and isinstance(new, _Guess) and isinstance(value, _Guess):
                    same_dtype = operand.group == other.group not in ("", "any") or (together and not other.dtypes)
                    dtype = new.dtype if same_dtype and value.dtype == old.dtype else value.dtype
                    values[index] = value._replace(
                        dtype=dtype, shape=new.shape if together and value.shape == old.shape else value.shape
                    )
                elif together and other.kind == operand.kind == "ints" and type(value) is type(new) is list:
                    values[index] = (value * 8)[: len(new)]
        return values

    def _hints(self, message: str) -> _Hints:
        message = re.sub(r"\{\{.*?\}\}|\(at \S+\)|\[Op:.*|- C\+\+ Call Stack.*", "", message, flags=re.DOTALL)
        words = re.findall(r"[a-z_]\w*", message.lower())
        numbers = [int(text) for text in re.findall(r"(?<![\w.:])(\d{1,2})(?![\d.]\d|\d)", message) if int(text) <= 32]
        return _Hints(
            [position for position, each in enumerate(self._operands) if each.name.lower() in words],
            numbers + [_RANK_WORDS[word] for word in words if word in _RANK_WORDS] * 3,
            [_DTYPE_WORDS[word] for word in words if word in _DTYPE_WORDS],
            re.findall(r"(?<=['\"`])\w{2,20}(?=['\"`])|\b[A-Z_]{3,12}\b", message),
        )

    def run(self, attempt: Callable[[list[Call]], list[Outcome]]) -> Call | None:
        if not self._operands or any(each.kind == "fixed" and not each.options for each in self._operands):
            return None
        themes = [(rank, "float32", True) for rank in (2, 1, 4, 3, 5)] + [(2, "float32", False), (1, "float32", False)]
        proposals = [
            [self._first_guess(each, *theme) for each in self._operands] for theme in (*themes, (2, "int64", False))
        ]
        states: dict[str, _State] = {}
        stale = deaths = 0
        for _ in range(_MAX_ROUNDS):
            calls = list(map(self._call, proposals))
            stale += 1
            for values, call, outcome in zip(proposals, calls, attempt(calls), strict=True):
                if outcome.status == "ok":
                    return call
                deaths += outcome.status in ("crash", "hang")
                error = re.sub(
                    r"\[[^\]]*\]|\([^)]*\)|[-\d, ]+|(?i:float|u?int|complex|bool|double|long)", "", outcome.detail
                )
                if outcome.status == "error":
                    stale *= error in states
                    states[error] = _State(
                        values, self._hints(outcome.detail), states[error].tries if error in states else 0
                    )
            if not states or stale >= _PATIENCE or deaths >= _MAX_DEATHS:
                return None
            parents = self._rng.choices(
                list(states.values()), [(1 + each.tries) ** -1.5 for each in states.values()], k=_BATCH
            )
            for parent in parents:
                parent.tries += 1
            proposals = list(map(self._step, parents))
        return None
