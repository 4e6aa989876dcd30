"""The record of an operation, the recipes for its unusual APIs, and families of defaults for records. Logical arguments
are the operation's own, such as `x` and `axis`, whatever a library calls them.

A record is an `Operation`, and a case is one input to it (`cases.py`). Binding (`matching/binding.py`) maps a case's
arguments to an API's parameters by name, or by role, which is what a parameter means (`roles.py`). The canonical inputs
are the few plain cases that an API must get right to count as the operation (`values.py`).
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opjury.calls import Step
from opjury.catalog.drawing import Domain, Draw
from opjury.oracles import dtypes as dtype_sets
from opjury.oracles.accuracy import AccuracySpec
from opjury.oracles.rules import matches
from opjury.oracles.special_values import TABLE


@dataclass(frozen=True)
class Recipe:
    """How to call the APIs that binding by role gets wrong. Functions here take the logical arguments by keyword,
    but an option (`Operation.options`) only if they name it."""

    apis: str
    """Qualified names or shell-style patterns, separated by spaces. A full name also makes that API a candidate."""
    reason: str
    rename: Mapping[str, str] = field(default_factory=dict)
    """Logical argument to parameter."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that always get these values."""
    assume: Mapping[str, Any] = field(default_factory=dict)
    """Logical arguments that are not passed. The API runs only the cases in which they have these values, and
    none in which an option of that name is set."""
    convert: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Logical argument to a function that gives the value to pass for it."""
    call: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]] | None = None
    """Replaces binding altogether. Returns `arguments(...)`."""
    then: Callable[..., Sequence[Step]] | None = None
    """With it, `call` gives a constructor's arguments, and this what is done with the object: a list of `step`s."""
    when: Callable[..., Any] | None = None
    """The cases that the API shares with the operation."""
    dtypes: tuple[str, ...] | None = None
    """The dtypes that the API shares with the operation."""
    outputs: str = ""
    """An expression in `np`, the list `out` and the logical arguments: the outputs as the reference has them."""
    different: bool = False
    """The API shares only a name with the operation."""
    slow: bool = False
    """Every call takes tens of milliseconds or more. The API gets only the minimum of cases, and no search."""


def arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Pack a call's positional and keyword arguments, as a recipe's `call` must return them."""
    return args, kwargs


def step(member: str, /, *args: Any, **kwargs: Any) -> Step:
    """Call a method of the object, such as `weight.set_value`, or the object itself if `member` is empty."""
    return Step(member, args, kwargs)


def attribute(member: str) -> Step:
    """Read an attribute of the object, without calling it."""
    return Step(member, None, {})


def different(apis: str, reason: str) -> Recipe:
    return Recipe(apis, reason, different=True)


def slow(apis: str, reason: str) -> Recipe:
    return Recipe(apis, reason, slow=True)


@dataclass(frozen=True)
class Caveat:
    """Inputs on which some APIs' derivatives are rightly not those of the reference, so that they are not judged."""

    apis: str
    reason: str
    source: str
    covers: Callable[..., Any] = lambda **_: True
    """It takes the logical arguments by keyword, and gives a bool or a mask."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation(AccuracySpec):
    """One operation's names and valid inputs. Its reference and accuracy are the fields of `AccuracySpec`."""

    family: str
    draw: Callable[[Draw], dict[str, Any]]
    """The logical arguments: `x`, `y`, `z` or the list `xs` first, and the others named after their roles."""
    aliases: tuple[str, ...] = ()
    category: str = "general"
    """Such as `nn` or `linalg`. An API is matched by name only if its own category is compatible with this."""
    dtypes: tuple[str, ...] = dtype_sets.FLOATS
    """The first is that of the canonical inputs. The common integers bring the other widths with them."""
    domain: Domain = field(default_factory=Domain)
    domains: Mapping[str, Domain] = field(default_factory=dict)
    """For the arguments whose domain is not `domain`."""
    params: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """Further arguments that do not depend on shapes, each with its options, the simplest first."""
    options: Mapping[str, Sequence[Any] | Callable[..., Sequence[Any]]] = field(default_factory=dict)
    """Parameters that only some APIs have, each with its values other than the default. A function gives them from the
    other arguments, in which tensors are `Slot`s. An option is absent from a case's arguments unless it is set."""
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """What an API that lacks one of these parameters does. It runs only the cases with that value."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Logical argument to further parameter names that mean it here, separated by spaces."""
    recipes: tuple[Recipe, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    differentiated: Callable[..., Any] | None = None
    """Where an option changes the gradient on purpose: a function like the reference, whose derivative is that."""
    same_kernel_as: str = ""
    """An operation that libraries implement with the same kernel. A defect in both is one finding."""

    def __post_init__(self) -> None:
        if set(dtype_sets.COMMON_INTEGERS) <= set(self.dtypes):
            object.__setattr__(self, "dtypes", tuple(dict.fromkeys(self.dtypes + dtype_sets.RARE)))

    @property
    def root(self) -> str:
        """Return the name shared by operations with one kernel, such as the 1-d, 2-d and 3-d forms of one."""
        return re.sub(r"_?[123]d(?=_|$)", "", self.same_kernel_as or self.name)

    @property
    def claims(self) -> list[str]:
        """List the APIs that a recipe names as implementations of the operation."""
        return [name for recipe in self.recipes if not recipe.different for name in recipe.apis.split()]

    def recipes_for(self, names: tuple[str, ...]) -> list[Recipe]:
        return [recipe for recipe in self.recipes if matches(recipe.apis, names)]


class Family:
    """Defaults for records. `options`, `neutral`, `spellings`, `recipes`, `rules` and `caveats` add to them."""

    def __init__(self, family: str, **defaults: Any) -> None:
        self._defaults = {"family": family, **defaults}

    def _with(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        merged = {**self._defaults, **fields}
        for key in fields.keys() & self._defaults.keys():
            if key in ("options", "neutral", "spellings"):
                merged[key] = {**self._defaults[key], **fields[key]}
            elif key in ("recipes", "rules", "caveats"):
                merged[key] = (*self._defaults[key], *fields[key])
        return merged

    def but(self, **fields: Any) -> "Family":
        return Family(**self._with(fields))

    def __call__(
        self, names: str, reference: Callable[..., Any] | None, exact: Callable[..., Any] | None = None, **fields: Any
    ) -> Operation:
        """Make a record. `names` is the operation's name and then its aliases, separated by spaces."""
        name, *aliases = names.split()
        if name in TABLE:
            fields = {"special_values": TABLE[name], "nonfinite": "specified", **fields}
        return Operation(name=name, aliases=tuple(aliases), reference=reference, exact=exact, **self._with(fields))
