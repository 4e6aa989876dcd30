"""Prints a reference or a rule, on one input, as a few lines of NumPy with which a script works out its own answer.

The reference runs on arrays that record what is done with them. Its branches and helpers thereby vanish, and what is
left is the formula for these parameters. One that loops, writes or leaves NumPy cannot be printed.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import scipy.special

from opjury.calls.printing import print_array, print_literal
from opjury.oracles.accuracy import apply

_MAX_LINES = 6
_MAX_CHARACTERS = 400
_MAX_CONSTANT_ELEMENTS = 8
_MAX_STEPS = 200
_SPLIT_FROM = 70  # characters, from which a part of the formula gets a line of its own
_SHORT = 12  # characters, up to which a part is repeated and gets no name
_OPERATORS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.power: "**",
    np.matmul: "@",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
    np.not_equal: "!=",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
}
# For each operator, the right operand that changes nothing, and whether that holds on the left too.
_NEUTRAL = {"+": (0, True), "-": (0, False), "*": (1, True), "/": (1, False), "**": (1, False)}
_LGAMMA = "np.vectorize(math.lgamma)"
# A script has no SciPy, so these are spelt with NumPy and Python's `math`.
_SPELLINGS = {
    np.negative: "-{0}",
    np.invert: "~{0}",
    np.absolute: "np.abs({0})",
    scipy.special.erf: "np.vectorize(math.erf)({0})",
    scipy.special.erfc: "np.vectorize(math.erfc)({0})",
    scipy.special.gamma: "np.vectorize(math.gamma)({0})",
    scipy.special.gammaln: _LGAMMA + "({0})",
    scipy.special.betaln: f"{_LGAMMA}({{0}}) + {_LGAMMA}({{1}}) - {_LGAMMA}({{0}} + {{1}})",
    scipy.special.ndtr: "np.vectorize(math.erfc)(-{0} / math.sqrt(2)) / 2",
    scipy.special.log_ndtr: "np.log(np.vectorize(math.erfc)(-{0} / math.sqrt(2)) / 2)",
    scipy.special.expit: "1 / (1 + np.exp(-{0}))",
    scipy.special.log_expit: "-np.logaddexp(0, -{0})",
    scipy.special.logit: "np.log({0} / (1 - {0}))",
    scipy.special.xlogy: "np.where({0} == 0, 0, {0} * np.log({1}))",
    scipy.special.xlog1py: "np.where({0} == 0, 0, {0} * np.log1p({1}))",
    scipy.special.i0: "np.i0({0})",
}
_NAMESPACES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft, "scipy.special": scipy.special}


class Unprintable(Exception):
    """The reference does something that no short formula shows."""


def _public_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    return next((f"{prefix}.{name}" for prefix, at in _NAMESPACES.items() if getattr(at, name, None) is function), "")


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value.value if isinstance(value, _Recorded) else value


def _template(value: Any, parts: list["_Recorded"]) -> str:
    """Print an argument, with a field such as `{0}` for each recorded array, which is added to `parts`."""
    if isinstance(value, _Recorded):
        parts.append(value)
        return f"{{{len(parts) - 1}}}"
    if isinstance(value, list | tuple):
        items = "".join(f"{_template(each, parts)}, " for each in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, slice):
        bounds = ["" if each is None else _template(each, parts) for each in (value.start, value.stop, value.step)]
        return ":".join(bounds).removesuffix(":")
    if isinstance(value, np.dtype | type):
        return repr(np.dtype(value).name)
    if isinstance(value, np.ndarray) and value.size <= _MAX_CONSTANT_ELEMENTS:
        return print_array(value)
    if value is None or value is ... or isinstance(value, str | int | float | complex | np.number | np.bool_):
        return "..." if value is ... else "np.pi" if value == np.pi else f"({print_literal(value)})"
    raise Unprintable(type(value).__name__)


def _call(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], parts: list["_Recorded"]) -> str:
    if not name or name.startswith("."):
        raise Unprintable("it calls a function that has no public name")
    # These keywords have their defaults, which a reference passes on only because it has options.
    given = {
        key: each for key, each in kwargs.items() if (key, repr(each)) not in (("keepdims", "False"), ("where", "True"))
    }
    keywords = (f"{key}={_template(each, parts)}" for key, each in given.items())
    return f"{name}({', '.join([*(_template(each, parts) for each in args), *keywords])})"


def _recorded(value: Any, template: str, parts: list["_Recorded"]) -> Any:
    """Wrap a result. Anything but arrays, such as a shape, stays as it is."""
    if value is None:
        raise Unprintable("it writes to an array")
    if isinstance(value, list | tuple) and all(isinstance(each, np.ndarray | np.generic) for each in value):
        whole = _Recorded(value, template, parts)
        return [_Recorded(each, f"{{0}}[{at}]", [whole]) for at, each in enumerate(value)]
    return _Recorded(value, template, parts) if isinstance(value, np.ndarray | np.generic) else value


class _Recorded(np.lib.mixins.NDArrayOperatorsMixin):
    """An array, and the expression that gave it: a `template` whose fields stand for the `parts`."""

    __slots__ = ("parts", "steps", "template", "value")  # so that writing to a member, such as `imag`, fails

    def __init__(self, value: Any, template: str, parts: list["_Recorded"]) -> None:
        self.value, self.template, self.parts = value, template, parts
        self.steps: int = 1 + max((each.steps for each in parts), default=0)
        if self.steps > _MAX_STEPS:
            raise Unprintable("it loops")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("out", None)  # of `+=`, which then gives a new array
        value = getattr(ufunc, method)(*_plain(args), **{key: _plain(each) for key, each in kwargs.items()})
        parts: list[_Recorded] = []
        operator = _OPERATORS.get(ufunc)
        if method != "__call__" or kwargs or not (operator or ufunc in _SPELLINGS):
            name = _public_name(ufunc) + ("" if method == "__call__" else f".{method}")
            return _recorded(value, _call(name, args, kwargs, parts), parts)
        neutral, commutes = _NEUTRAL.get(operator or "", (None, False))
        for kept, other in (args, args[::-1])[: 1 + commutes] if neutral is not None else ():
            if isinstance(other, int | float) and other == neutral and np.result_type(kept.value) == value.dtype:
                return kept
        spelling = f"{{0}} {operator} {{1}}" if operator else _SPELLINGS[ufunc]
        return _recorded(value, spelling.format(*(_template(each, parts) for each in args)), parts)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = function(*_plain(args), **{key: _plain(each) for key, each in kwargs.items()})
        if function is np.where and len(args) == 3 and len(set(np.ravel(_plain(args[0])).tolist())) == 1:
            taken = args[1 if np.all(_plain(args[0])) else 2]  # a guard against other input
            if isinstance(taken, _Recorded) and np.shape(taken.value) == value.shape:
                return taken
        parts: list[_Recorded] = []
        return _recorded(value, _call(_public_name(function), args, kwargs, parts), parts)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(self.value, name)
        if not callable(member):
            return _recorded(member, f"{{0}}.{name}", [self])

        def method(*args: Any, **kwargs: Any) -> Any:
            if name in ("tolist", "item"):
                raise Unprintable("it leaves NumPy")
            parts, value = [self], member(*_plain(args), **{key: _plain(each) for key, each in kwargs.items()})
            return _recorded(value, _call(f"{{0}}.{name}", args, kwargs, parts), parts)

        return method

    def __getitem__(self, key: Any) -> Any:
        parts = [self]
        index = ", ".join(_template(each, parts) for each in (key if isinstance(key, tuple) else [key])) or "()"
        return _recorded(self.value[_plain(key)], f"{{0}}[{index}]", parts)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise Unprintable("it leaves NumPy")


def _uses(result: _Recorded) -> Counter[int]:
    """Count how often each array, by its id, stands in the formula's steps."""
    uses, waiting = Counter[int](), [result]
    while waiting:
        step = waiting.pop()
        for number, part in enumerate(step.parts):
            waiting += [] if uses[id(part)] else [part]
            uses[id(part)] += step.template.count(f"{{{number}}}")
    return uses


def _lines(result: _Recorded) -> list[str]:
    """Print a formula as assignments, the last of which is to `expected`."""
    uses, lines, printed = _uses(result), list[str](), dict[int, str]()
    names: Iterator[str] = (f"term{number}" for number in count(1))

    def expression(step: _Recorded) -> str:
        if id(step) not in printed:
            text = ast.unparse(ast.parse(step.template.format(*(f"({expression(each)})" for each in step.parts))))
            if step is not result and len(text) > (_SHORT if uses[id(step)] > 1 else _SPLIT_FROM):
                is_widening = len(step.parts) == 1 and not step.parts[0].parts and ".astype(" in step.template
                name = f"{step.parts[0].template}_wide" if is_widening else next(names)
                lines.append(f"{name} = {text}")
                text = name
            printed[id(step)] = text
        return printed[id(step)]

    last = f"expected = {expression(result)}"
    return [each.replace("'", '"') for each in (*lines, last)]


def _printed(compute: Callable[[], Any]) -> list[str]:
    """Return the lines of what a function computes on recorded arrays, or none if there are no few that show it."""
    try:
        result = compute()
        lines = _lines(result) if isinstance(result, _Recorded) else []
    except Exception:  # references were written for real arrays, and fail in any way on these
        return []
    return lines if len(lines) <= _MAX_LINES and sum(map(len, lines)) <= _MAX_CHARACTERS else []


def formula(
    reference: Callable[..., Any], args: Mapping[str, Any], widened: Mapping[str, str], output: int
) -> tuple[dict[str, np.ndarray], list[str]] | None:
    """Return the arrays that the formula for one output needs, by name, and its lines, which set `expected`. Return
    None if it cannot be printed. `widened` has the dtype to compute in, for the arguments that need another."""
    arrays: dict[str, np.ndarray] = {}

    def leaf(name: str, value: Any, dtype: str | None) -> Any:
        if type(value) in (list, tuple) and any(isinstance(each, np.ndarray) for each in value):
            return [leaf(f"{name}{at}", each, dtype) for at, each in enumerate(value)]
        if not isinstance(value, np.ndarray):
            return value
        arrays[name] = value.astype("float32") if value.dtype == "bfloat16" else value
        given = _Recorded(arrays[name], name, [])
        return given.astype(dtype) if dtype and dtype != value.dtype else given

    def call_by_name(*positional: Any, **keywords: Any) -> Any:
        parts: list[_Recorded] = []
        value = reference(*_plain(positional), **{key: _plain(each) for key, each in keywords.items()})
        return _recorded(value, _call(_public_name(reference), positional, keywords, parts), parts)

    # Not all of NumPy's functions let an array take part, and some have no array among their arguments.
    is_named = _public_name(reference) and not isinstance(reference, np.ufunc)

    def result() -> Any:
        given = {name: leaf(name, value, widened.get(name)) for name, value in args.items()}
        outputs = apply(call_by_name if is_named else reference, given)
        return (outputs if isinstance(outputs, list | tuple) else [outputs])[output]

    if not (lines := _printed(result)):
        return None
    used = {node.id for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.Name)}
    return {name: array for name, array in arrays.items() if name in used}, lines


def formula_of_rule(rule: Callable[[Callable[[Any], Any]], Any]) -> list[str]:
    """Return lines that set `expected`, with the numbers written into them, or none. `rule` is given a function through
    which it must pass each number and array that it starts from."""

    def literal(value: Any) -> Any:
        array = np.asarray(value)
        if not array.ndim and value in (0, 1):  # a plain number vanishes where it changes nothing
            return value
        return _Recorded(array, print_array(array) if array.ndim else print_literal(value), [])

    return _printed(lambda: rule(literal))
