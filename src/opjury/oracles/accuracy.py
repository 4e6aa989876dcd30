"""How accurate an operation must be (`AccuracySpec`), one input to it (`Inputs`) and one API's result (`Answer`)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Any, Literal, NamedTuple

import numpy as np

from opjury.calls.model import Tensor, dtype_name
from opjury.oracles.conventions import GENERAL
from opjury.oracles.rules import Rule, matches

# These logical arguments are given to references by position, and are bound to APIs by position.
DATA_OPERANDS = ("x", "y", "z", "xs")


@dataclass(frozen=True, kw_only=True, eq=False)
class AccuracySpec:
    name: str
    reference: Callable[..., Any] | None
    """NumPy or SciPy on widened inputs. Returns an array, or a list of them."""
    exact: Callable[..., Any] | None = None
    """The formula in mpmath, to confirm a finding: on scalars if `elementwise`, else on arrays of its numbers."""
    is_own_reference: bool = False
    """The reference is the API itself, in float64 if it has that (`generate/own_reference.py`)."""
    elementwise: bool = False
    accuracy: Literal["exact", "componentwise", "normwise"] = "componentwise"
    """`exact` for what only copies, compares or counts. `normwise` where errors scale with the largest element."""
    floor: float = 0
    """The size of the documented formula's terms, where they may cancel. Rounding error is taken relative to
    max(|reference|, floor), so a result near zero is not held to its own last digits."""
    terms: Callable[..., Any] | None = None
    """Gives the size of those terms, where it follows from the input and is not the largest operand or a product of
    two. It is called like the reference, and the largest finite value counts."""
    nonfinite: Literal["specified", "propagates", "unspecified"] = "propagates"
    """`specified`: a standard, or mere copying, settles every NaN and infinity. `propagates`: a NaN in must give
    a NaN out, but where the reference makes a NaN of its own it decides nothing. `unspecified`: nothing is
    decided on non-finite input."""
    defined: Callable[..., Any] | None = None
    """Where the reference decides, as a mask or a bool. It is called like the reference."""
    robust: bool = False
    """The operation exists to be numerically stable, or has no intermediate values. Neither overflow nor cancellation
    in an intermediate value then excuses an error."""
    widen: bool = True
    """False gives the reference integers and bools as they are, for bitwise operations and the like."""
    witness: str = ""
    """For outputs that are not unique: an expression in `np`, the list `out` and the arguments, giving the list
    of arrays that must equal the reference. Scripts print it."""
    keeps_precision: bool = True
    """A floating result must be at least as wide as its input."""
    special_values: Mapping[tuple[float, ...], float] = field(default_factory=dict)
    """Results that a cited standard fixes. They overrule the reference."""
    rules: tuple[Rule, ...] = ()

    def rules_for(self, names: tuple[str, ...], dtype: str) -> tuple[Rule, ...]:
        return _rules_for(self.rules, names, dtype)


def no_hidden_terms(*_: Any, **__: Any) -> int:
    """Return 0: the `terms` of an operation in which nothing cancels but what its conditioning shows."""
    return 0


@cache
def _rules_for(own: tuple[Rule, ...], names: tuple[str, ...], dtype: str) -> tuple[Rule, ...]:
    return tuple(rule for rule in (*own, *GENERAL) if dtype in rule.dtypes and matches(rule.apis, names))


class Inputs(NamedTuple):
    """One input's arguments by name. `operands` names those that hold numbers, not indices, masks or parameters."""

    args: Mapping[str, Any]
    dtype: str
    operands: tuple[str, ...]

    def arrays(self, args: Mapping[str, Any] | None = None) -> Iterator[np.ndarray]:
        for name in self.operands:
            value = (args or self.args)[name]
            yield from value if isinstance(value, list | tuple) else (value,)

    def mapped(self, function: Callable[[np.ndarray], Any], args: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the arguments, or `args` if given, with `function` applied to each operand's array."""
        changed = dict(args or self.args)
        for name in self.operands:
            value = changed[name]
            changed[name] = [function(item) for item in value] if isinstance(value, list | tuple) else function(value)
        return changed


class Answer(NamedTuple):
    """An API's outputs in the operation's own order and layout. bfloat16 is held as float32, hence `dtypes`."""

    arrays: tuple[np.ndarray, ...]
    dtypes: tuple[str, ...]

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> "Answer":
        return cls(tuple(each.array() for each in tensors), tuple(each.dtype for each in tensors))

    def rewritten(self, expression: str, args: Mapping[str, Any]) -> "Answer":
        """Apply a catalog expression. If any output was bfloat16, its float32 results are labelled bfloat16."""
        scope = {**{name: _readable(value) for name, value in args.items()}, "np": np, "out": list(self.arrays)}
        arrays = tuple(np.asarray(array) for array in eval(compiled(expression), scope))
        names = [dtype_name(array.dtype) for array in arrays]
        float32 = "bfloat16" if "bfloat16" in self.dtypes else "float32"
        return Answer(arrays, tuple(float32 if name == "float32" else name for name in names))


def _readable(value: Any) -> Any:
    """Convert bfloat16 to float32, as a finding's script holds it: NumPy alone has no bfloat16."""
    return value.astype("float32") if isinstance(value, np.ndarray) and value.dtype == "bfloat16" else value


@cache
def compiled(expression: str) -> CodeType:
    return compile(expression, "<catalog>", "eval")


def apply(function: Callable[..., Any], args: Mapping[str, Any]) -> Any:
    """Call a reference, or a function like it, with the data operands by position and the rest by keyword."""
    return function(
        *[value for name, value in args.items() if name in DATA_OPERANDS],
        **{name: value for name, value in args.items() if name not in DATA_OPERANDS},
    )
