"""The record of something that is built with options and then takes steps, and of how each library's API is used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from opjury.oracles.dtypes import FLOATS

Feed = Sequence[Any]  # what one step is given: arrays, Python values and None


class Undefined(Exception):
    """A rule raises this for options or data that are invalid, or whose meaning the libraries' docs leave open."""


def require(condition: object) -> None:
    if not condition:
        raise Undefined


class Named(dict[str, Any]):
    """Options or state, as attributes. One that was never set is 0, which turns an option off."""

    def __getattr__(self, name: str) -> Any:
        return self.get(name, 0)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


@dataclass(frozen=True)
class Spelt:
    """An option's value that is no literal. `source` makes it, and `meaning` has the rule's options that it sets."""

    source: str
    meaning: Mapping[str, Any]


def spelt(source: str, **meaning: Any) -> Spelt:
    return Spelt(source, meaning)


@dataclass(frozen=True)
class Nested:
    """Stands for a list of `count` other schedules of the same library, or for one alone if `count` is None."""

    records: str
    count: int | None = None


class Trait(NamedTuple):
    """One way in which an API differs on purpose: a sentence for the porting guide, and options for the rule.
    The option `base` names the API whose code it shares, so that a defect of both is one finding. With the option
    `about`, a finding quotes the sentence only if its sequence has that option or feature."""

    sentence: str
    options: Mapping[str, Any]


def trait(sentence: str = "", **options: Any) -> Trait:
    return Trait(sentence, options)


# By a rule's name for an option, followed by the libraries' other names for it: the values to try, the plainest first.
# A name such as `b1,b2` takes a pair apart.
OptionTable = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Usage:
    """The source templates that use one library's APIs of one family. A script runs `start` and `make`, and then `step`
    in a loop, which has the step's number in `step` and its data in `feed`, and appends a list to `result`.

    `$built` is the call `construct`, in which `$api` gets its `$options`. `$tensors` lists the starting tensors, and
    `$group` has the options of the first of them. The function `array` copies a tensor into NumPy.
    """

    make: str
    step: str
    start: str = ""
    construct: str = "$api($options)"
    imports: str = ""
    dtypes: tuple[str, ...] = ("float32",)
    traits: tuple[Trait, ...] = ()
    shared: OptionTable = field(default_factory=dict)
    """Options that a base class implements for all its APIs. A defect of one of those is one finding."""
    interruptions: Mapping[str, str] = field(default_factory=dict)
    """Statements that must change nothing when they run between two steps, by their description. `$make` builds the
    object anew. The one named by `RESET` must make it as new instead."""
    manners: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Other ways to the same result, by their description: each replaces some of the templates. With the key `only`, it
    is for the config's entry of that name."""
    grouped: str = ""
    """In place of `construct`, where the first tensor has options of its own."""
    group_keys: Mapping[str, str] | None = None
    """The options that a group may have, each with its key there. None means all, under their own names."""
    cost: int = 1
    """Its APIs get this many times fewer sequences, since each is slow."""
    compiled_one_in: int = 12
    """How seldom the manner `COMPILED` is used."""

    def but(self, **fields: Any) -> Self:
        return replace(self, **fields)

    def __call__(self, names: str, *traits: Trait, **options: Sequence[Any]) -> list["StatefulApi"]:
        """List APIs that are used so. In `names`, each after the first is in its namespace. `options` replace the
        record's values for the parameters of those names, and an empty one is left at its default."""
        first, *others = names.split()
        apis = [first, *(f"{first.rpartition('.')[0]}.{each}" for each in others)]
        return [StatefulApi(api, self, (*self.traits, *traits), options) for api in apis]


RESET, MISSING = "after a reset", "a missing gradient"
COMPILED, SPARSE = "compiled", "with sparse gradients"  # manners that the generator must know


@dataclass(frozen=True, eq=False)
class StatefulApi:
    """One library's API for a record."""

    api: str
    usage: Usage
    traits: tuple[Trait, ...]
    options: OptionTable

    @property
    def library(self) -> str:
        """Name the module that it is tested with. Optax is installed beside JAX."""
        return self.api.partition(".")[0].replace("optax", "jax")

    @property
    def constants(self) -> Named:
        return Named({name: value for each in self.traits for name, value in each.options.items()})


# Gives what is observed after each step, from the starting arrays, the feeds and the options. NaN accepts any answer.
StepRule = Callable[[Sequence[Any], Sequence[Feed], Named], Iterable[Sequence[Any]]]
# Draws the starting arrays and the feeds, given a member's constants.
StepData = Callable[[np.random.Generator, Named], tuple[list[Any], list[Feed]]]
# The parameters that choose an implementation, and so must not change the result.
ALIKE: OptionTable = dict.fromkeys(("foreach", "fused", "use_multi_tensor", "lazy_mode", "multi_precision"), (True,))
HALF_AND_COMPLEX = (*FLOATS, "complex64")


@dataclass(frozen=True, eq=False)
class Stateful:
    """`formula` is a sentence that says what is right. Without one, an API is only held to itself, and the rule only
    says what is valid. `observed` names what the rule yields; the last name serves for any further values."""

    name: str
    family: str
    formula: str
    rule: StepRule
    data: StepData
    options: OptionTable
    members: Sequence[StatefulApi]
    observed: tuple[str, ...]
