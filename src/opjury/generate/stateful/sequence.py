"""The input of the state check: a construction, and a short sequence of steps. It prints itself as Python, and works
out from its record's rule what each step should give."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from string import Template
from textwrap import indent
from typing import Any, Self

import numpy as np

from opjury.calls import Tensor
from opjury.calls.printing import Dialect, print_literal, print_tensor
from opjury.catalog.stateful.steps import ALIKE, MISSING, RESET, Named, Spelt, Stateful, StatefulApi, Usage
from opjury.oracles import dtypes

# Turns a float or an array into what a rule is to compute with.
Lift = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Constructor:
    """An API, with the parameters that it has in the library under test. `defaults` is as a worker reads it."""

    record: Stateful
    member: StatefulApi
    defaults: Mapping[str, tuple[Any, ...]]

    @cached_property
    def options(self) -> dict[str, tuple[str, Any]]:
        """Map each parameter that the record knows to the rule's name for it, and to the values to try."""
        found: dict[str, tuple[str, Any]] = {}
        for table in (ALIKE, self.record.options, self.member.usage.shared, self.member.options):
            for names, values in table.items():
                meaning, *others = names.split()
                for name in {meaning, *others} & self.defaults.keys():
                    is_override = table is self.member.options and not others and name in found
                    found[name] = (found[name][0] if is_override else meaning, values)
        return {name: found[name] for name in self.defaults if name in found and found[name][1]}

    def is_switch(self, name: str, value: Any) -> bool:
        """Tell whether an option's value turns something on or off, and does not merely set its size."""
        if isinstance(value, list) and 0 in value:  # a boundary before the first step
            return True
        if not isinstance(value, int | float | tuple | list) or isinstance(value, bool):
            return bool(self.defaults[name]) or (isinstance(value, Spelt) and len(self.options[name][1]) > 1)
        return bool(self.defaults[name]) and bool(self.defaults[name][0]) != bool(value)


@dataclass(frozen=True)
class Construction:
    """A call of a constructor. An option's value is a literal, a `Spelt`, another construction or a list of those."""

    constructor: Constructor
    options: Mapping[str, Any]

    @property
    def api(self) -> str:
        return self.constructor.member.api

    @property
    def nested(self) -> list["Construction"]:
        values = chain(*(each if isinstance(each, list) else [each] for each in self.options.values()))
        return [each for each in values if isinstance(each, Construction)]

    def printed(self, template: str = "") -> str:
        """Fill in `$api` and `$options`, by default in the usage's own call."""
        text = Template(template or self.constructor.member.usage.construct)
        return text.safe_substitute(api=self.api, options=keywords(self.options)).replace(", )", ")")

    def meaning(self, lift: Lift) -> Named:
        """Give the options as the rule names them. One that is not given has the library's default."""
        known, member = self.constructor, self.constructor.member
        defaults = {name: known.defaults[name][0] for name in known.options if known.defaults[name]}
        return Named(member.constants | _meaning(known, defaults | dict(self.options), lift))

    def rate(self, lift: Lift, step: int) -> Any:
        """Give a schedule's rate in one step."""
        return list(self.constructor.record.rule([], [()] * (step + 1), self.meaning(lift)))[-1][0]


def _printed_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_printed_value, value))}]"
    if isinstance(value, Construction):
        return value.printed()
    return value.source if isinstance(value, Spelt) else print_literal(value).replace("'", '"')


def keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_printed_value(value)}" for name, value in options.items())


def _meaning(constructor: Constructor, options: Mapping[str, Any], lift: Lift) -> dict[str, Any]:
    def lifted(value: Any) -> Any:
        if isinstance(value, Construction):
            return partial(value.rate, lift)
        if isinstance(value, list) and any(isinstance(each, Construction) for each in value):
            return list(map(lifted, value))
        return lift(value) if isinstance(value, float) else value

    found: dict[str, Any] = {}
    for name, value in options.items():
        meaning = constructor.options[name][0]
        if isinstance(value, Spelt):
            found |= value.meaning
        elif value is not None:
            found |= dict(zip(meaning.split(","), value, strict=False)) if "," in meaning else {meaning: value}
    return {name: lifted(value) for name, value in found.items()}


def _lifted_data(value: Any, lift: Lift) -> Any:
    if not isinstance(value, Tensor):
        return value
    array = value.array()
    return lift(array.astype(np.result_type(array, "float64"))) if value.dtype in dtypes.INEXACT else array


@dataclass(frozen=True)
class StepSequence:
    """`group` has options for the first starting tensor alone. `manner` and `interruption` are keys in the usage, and
    the latter comes before the step `at`."""

    construction: Construction
    dtype: str
    start: tuple[Tensor, ...]
    feeds: tuple[tuple[Any, ...], ...]
    group: Mapping[str, Any] = field(default_factory=dict)
    manner: str = ""
    interruption: str = ""
    at: int = 0

    @property
    def record(self) -> Stateful:
        return self.construction.constructor.record

    @property
    def member(self) -> StatefulApi:
        return self.construction.constructor.member

    @property
    def apis(self) -> list[str]:
        spelt = (each.source for each in self.construction.options.values() if isinstance(each, Spelt))
        used = (name for source in spelt for name in re.findall(r"^([\w.]+)\(", source))
        return list(dict.fromkeys([self.member.api, *(each.api for each in self.construction.nested), *used]))

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in chain(self.start, *self.feeds) if isinstance(each, Tensor)]

    @property
    def switches(self) -> list[str]:
        is_switch = self.construction.constructor.is_switch
        return [name for name, value in self.construction.options.items() if is_switch(name, value)]

    @property
    def features(self) -> frozenset[str]:
        """Name what is special about it. Once it is shrunk, these are what its defect needs."""
        special = {
            "half precision": dtypes.precision(self.dtype).is_half,
            self.dtype: self.dtype in ("float64", "complex64"),
            "groups": self.group,
            "nested twice": any(each.nested for each in self.construction.nested),
            "weights": self.record.family == "metric" and len(self.feeds[0]) > 2,
            MISSING: any(each is None for each in chain(*self.feeds)),
            "an empty tensor": any(0 in each.shape for each in self.tensors),
        }
        found = [*self.switches, self.manner, self.interruption, *(name for name in special if special[name])]
        return frozenset(filter(None, found))

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return replace(self, construction=replace(self.construction, options=options))

    def after(self, count: int) -> Self:
        """Leave out the first steps."""
        at = max(self.at - count, 0)
        return replace(self, feeds=self.feeds[count:], at=at, interruption=self.interruption if at else "")

    def plain(self) -> Self:
        """Return the simplest sequence whose last step must give the same: uninterrupted, in the plain manner and, for
        a metric, in one batch."""
        plain = self.after(self.at) if self.interruption == RESET else self
        if self.record.family == "metric" and plain == self and not self.manner:
            joined = (np.concatenate([each.array() for each in column]) for column in zip(*self.feeds, strict=True))
            return replace(self, feeds=(tuple(map(Tensor.of, joined)),))
        options = {name: value for name, value in self.construction.options.items() if name not in ALIKE}
        return replace(plain.with_options(options), manner="", interruption="", at=0)

    def by_rule(self, lift: Lift) -> Iterator[list[Any]]:
        """Yield what the record's rule gives in each step. It raises `Undefined` for an invalid sequence."""
        options = self.construction.meaning(lift)
        options.group = _meaning(self.construction.constructor, self.group, lift)
        start, *feeds = ([_lifted_data(each, lift) for each in values] for values in (self.start, *self.feeds))
        runs = (feeds[: self.at], feeds[self.at :]) if self.interruption == RESET else (feeds,)
        return (list(step) for run in runs for step in self.record.rule(start, run, options))

    @np.errstate(all="ignore")
    def expected(self, lift: Lift = np.asarray) -> list[list[np.ndarray]] | None:
        """Give what each step should, or None without a formula."""
        steps = [[np.array(each) for each in step] for step in self.by_rule(lift)]
        return steps if self.record.formula else None

    def _usage(self) -> Usage:
        usage = self.member.usage
        return usage.but(**{key: each for key, each in usage.manners.get(self.manner, {}).items() if key != "only"})

    def _loop(self, dialect: Dialect) -> Iterator[str]:
        if not any(self.feeds):
            yield f"for step in range({len(self.feeds)}):"
            return
        yield "feeds = ["
        yield from (f"    {print_literal(list(feed), partial(print_tensor, dialect=dialect))}," for feed in self.feeds)
        yield from ("]", "for step, feed in enumerate(feeds):")

    def source(self, dialect: Dialect) -> str:
        usage = self._usage()
        pause = (
            f"if step == {self.at}:\n{indent(usage.interruptions[self.interruption], '    ')}"
            if self.interruption
            else ""
        )
        body = "\n".join(filter(None, [pause.replace("$make", usage.make.replace("\n", "\n    ")), usage.step]))
        parts = [usage.start, usage.make, "result = []", *self._loop(dialect), indent(body, "    ")]
        text = "\n".join(filter(None, parts)).replace("$built", usage.grouped if self.group else usage.construct)
        text = Template(self.construction.printed(text)).substitute(
            tensors=print_literal(list(self.start), partial(print_tensor, dialect=dialect)),
            group=keywords({(usage.group_keys or {}).get(name, name): value for name, value in self.group.items()}),
            dtype=self.dtype,
        )
        top = ["import copy" if "copy.deep" in text else "", usage.imports]
        if re.search(r"(?<![\w.])array\b", text):
            top.append(f"def array(tensor): return np.array({dialect.array_template(self.dtype).format('tensor')})")
        return "\n".join(filter(None, [*top, text]))
