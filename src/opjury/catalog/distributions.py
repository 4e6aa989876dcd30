"""Builds the records of a probability distribution from one description. Each quantity, such as `pdf` or `mean`, is an
operation. A `Form` says how one library offers the distribution, and gives the recipe for calling it.

A record describes one operation, and a `Recipe` says how to call an API for it (both in `operation.py`). A convention
is a `Rule` (`oracles/rules.py`): on the output elements that it `covers`, the answers that it `allows` are right too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import mpmath as mp
import numpy as np

from opjury.calls import Call, Step, Tensor
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Family, Operation, Recipe, arguments, attribute, step
from opjury.catalog.pointwise import EXTREME_TERMS, for_floats
from opjury.oracles.accuracy import apply
from opjury.oracles.dtypes import WIDE_FLOATS, Precision
from opjury.oracles.rules import Evidence, Rule

DISTRIBUTION = Family("distribution", category="distribution", elementwise=True, dtypes=WIDE_FLOATS)

LOCATION = Domain(-2, 2, bounds=(-8, 8))
SCALE = Domain(0.5, 3, bounds=(0.125, 8))
CONCENTRATION = Domain(0.5, 5, bounds=(0.125, 20))
PROBABILITY = between(0, 1, edges=(0, 1))

JAX = "jax.scipy.stats"
TORCH = "torch.distributions"
PADDLE = "paddle.distribution"
TENSORFLOW = "tensorflow.compat.v1.distributions"
MINDSPORE = "mindspore.nn.probability.distribution"
CHAINER = "chainer.distributions"

DENSITY = "logpdf pdf"
TAILS = "cdf logcdf sf logsf"

# Quantities have SciPy's names. The point `x` of these is a probability.
_QUANTILES = ("ppf", "isf")
# These depend on the parameters alone, and the others on a point too.
_STATISTICS = ("entropy", "mean", "variance", "stddev", "mode")
# The method or property that gives a quantity: in most libraries, and in `_OWN_MEMBERS` for those that differ.
_MEMBERS = {"logpdf": "log_prob", "logpmf": "log_prob", "pdf": "prob", "pmf": "prob", "ppf": "icdf"}
_MEMBERS |= {"logcdf": "log_cdf", "sf": "survival_function", "logsf": "log_survival_function"}
_OWN_MEMBERS = {
    TENSORFLOW: {"ppf": "quantile"},
    MINDSPORE: {"logsf": "log_survival", "variance": "var", "stddev": "sd"},
}
# The quantities that are read as attributes, and not called. `[1:]` is all the statistics but entropy.
_PROPERTIES = {TORCH: _STATISTICS[1:], PADDLE: _STATISTICS[1:], CHAINER: _STATISTICS}
# Libraries derive these from another quantity, so they share its defects.
_BASES = {"pdf": "logpdf", "pmf": "logpmf", "logcdf": "cdf", "sf": "cdf", "logsf": "cdf", "stddev": "variance"}
_BASES |= {"isf": "ppf"}
# What a density is outside the support.
_OUTSIDE = {"logpdf": -np.inf, "pdf": 0}
# The prefix of the second distribution's parameters in a divergence.
_OTHER = "other_"
# MindSpore's classes convert float64 parameters to float32 on purpose (`set_param_type`).
_DTYPES = {MINDSPORE: ("float32",)}


@dataclass(frozen=True)
class Form:
    """One library's class for a distribution, or JAX's module of functions."""

    namespace: str
    name: str
    offers: str
    """The quantities that it implements, separated by spaces."""
    takes: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]] | None = None
    """From the logical parameters, by keyword, to `arguments(...)`. Without it they go in order."""
    members: Mapping[str, str] = field(default_factory=dict)
    """Quantity to member, where that is not the library's usual name for it."""
    when: Callable[..., Any] | None = None
    """As in a `Recipe`, so it gets `x` too."""
    dtypes: tuple[str, ...] | None = None

    def _construct(self, x: Any = None, **parameters: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.takes(**parameters) if self.takes else arguments(*parameters.values())

    def _call_function(self, x: Any = None, **parameters: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._construct(**parameters)
        return (args if x is None else (x, *args)), kwargs

    def _ask(self, quantity: str, /, x: Any = None, **_: Any) -> list[Step]:
        """Return the step that gets a quantity from the constructed distribution."""
        member = {**_MEMBERS, **_OWN_MEMBERS.get(self.namespace, {}), **self.members}.get(quantity, quantity)
        if quantity in _PROPERTIES.get(self.namespace, ()):
            return [attribute(member)]
        return [step(member) if x is None else step(member, x)]

    def recipe(self, quantity: str) -> Recipe:
        api, dtypes = f"{self.namespace}.{self.name}", self.dtypes or _DTYPES.get(self.namespace)
        if self.namespace == JAX:
            reason = "The module names the distribution, and the function takes its parameters after the point."
            return Recipe(f"{api}.{quantity}", reason, call=self._call_function, when=self.when, dtypes=dtypes)
        reason = "The constructor takes the parameters, and a member gives the quantity."
        then = partial(self._ask, quantity)
        return Recipe(api, reason, call=self._construct, then=then, when=self.when, dtypes=dtypes)

    def _instance(self, parameters: Mapping[str, Any]) -> Call:
        """Return the call that constructs the distribution, to be an argument of another call."""
        args, kwargs = self._construct(**parameters)
        keywords = {name: Tensor.of(each) for name, each in kwargs.items()}
        return Call(f"{self.namespace}.{self.name}", tuple(map(Tensor.of, args)), keywords)

    def divergence_recipe(self, split: Callable[..., tuple[dict[str, Any], dict[str, Any]]]) -> Recipe:
        """`split` takes the logical arguments by keyword, and gives the parameters of each distribution."""
        api, dtypes = f"{self.namespace}.{self.name}", self.dtypes or _DTYPES.get(self.namespace)
        if self.namespace == MINDSPORE:
            return Recipe(
                api,
                "A method takes the name and the parameters of the second distribution.",
                call=lambda **both: self._construct(**split(**both)[0]),
                then=lambda **both: [step("kl_loss", self.name, *split(**both)[1].values())],
                dtypes=dtypes,
            )
        return Recipe(
            f"{self.namespace}.kl_divergence",
            "One function takes any two distributions.",
            call=lambda **both: arguments(*map(self._instance, split(**both))),
            dtypes=dtypes,
        )


@dataclass(frozen=True)
class Distribution:
    """A distribution. Calling it with a quantity and a reference gives the record `<name>_<quantity>`."""

    name: str
    parameters: Mapping[str, Domain]
    support: Domain
    """Of the point `x`. That of a quantile function is a probability."""
    forms: tuple[Form, ...]
    family: Family = DISTRIBUTION
    placements: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Values for the options `loc` and `scale`, with which JAX moves and stretches a distribution that has no such
    parameters. They are powers of two, so that no rounding carries a point over an end of the support."""
    ends: tuple[float, float] = (0, np.inf)
    """Of the support, before it is moved."""

    def _placed(self, quantity: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Make a reference, in NumPy or in mpmath, take the options in `placements`."""

        def placed(x: Any, **given: Any) -> Any:
            options = {name: given.pop(name) for name in self.placements if name in given}
            if not options:
                return function(x, **given)
            loc, scale = options.get("loc", 0), options.get("scale", 1)
            if quantity in _QUANTILES:
                return loc + scale * function(x, **given)
            standard = (x - loc) / scale
            inside = np.clip(standard, *self.ends)
            value = function(inside, **given)
            if quantity not in _OUTSIDE:
                return value
            stretched = value / scale if quantity == "pdf" else value - np.log(x.dtype.type(scale))
            return np.where(inside == standard, stretched, _OUTSIDE[quantity])

        return placed

    def _draw(self, has_point: bool, d: Draw) -> dict[str, Any]:
        """Draw parameters of one shape, which broadcasts to the point's: not every class broadcasts further."""
        shape = d.shape(1, 2)
        batch = d.broadcastable(shape) if has_point else shape
        return ({"x": d.tensor(shape)} if has_point else {}) | {name: d.tensor(batch) for name in self.parameters}

    def __call__(
        self, quantity: str, reference: Callable[..., Any], exact: Callable[..., Any] | None = None, **fields: Any
    ) -> Operation:
        """Make a record. Of the `Operation`'s `fields`, `domains` and `recipes` add to the defaults; others replace."""
        recipes = tuple(form.recipe(quantity) for form in self.forms if quantity in form.offers.split())
        defaults = {
            "draw": partial(self._draw, quantity not in _STATISTICS),
            "domain": PROBABILITY if quantity in _QUANTILES else self.support,
            "same_kernel_as": f"{self.name}_{_BASES[quantity]}" if quantity in _BASES else "",
        }
        if self.placements and quantity not in _STATISTICS:
            defaults["options"] = self.placements
            reference, exact = self._placed(quantity, reference), exact and self._placed(quantity, exact)
        added = {
            "domains": {**self.parameters, **fields.get("domains", {})},
            "recipes": (*recipes, *fields.get("recipes", ())),
        }
        return self.family(f"{self.name}_{quantity}", reference, exact, **(defaults | fields | added))

    def divergence(self, formula: Callable[..., Any], floor: float = 1, **fields: Any) -> Operation:
        """Make the record of the Kullback-Leibler divergence, for the forms that offer `kl`. `formula` takes the
        parameters of the first distribution and then those of the second, by position."""
        domains = {**self.parameters, **{_OTHER + name: domain for name, domain in self.parameters.items()}}

        def draw(d: Draw) -> dict[str, Any]:
            shape = d.shape(1, 2)
            return {name: d.tensor(shape) for name in domains}

        def split(**both: Any) -> tuple[dict[str, Any], dict[str, Any]]:
            first, second = ({name: both[prefix + name] for name in self.parameters} for prefix in ("", _OTHER))
            return first, second

        return self.family(
            f"{self.name}_kl_divergence",
            lambda **both: formula(*(both[name] for name in domains)),
            recipes=tuple(form.divergence_recipe(split) for form in self.forms if "kl" in form.offers.split()),
            **dict[str, Any](draw=draw, domains=domains, floor=floor) | fields,
        )


def _same_probability(e: Evidence, precision: Precision) -> Any:
    """Find where two log-probabilities stand for the same probability, up to rounding errors of the size of 1's."""
    return np.abs(np.exp(e.actual) - np.exp(e.expected)) < 64 * precision.eps


def _is_log_of_a_float(e: Evidence, precision: Precision) -> Any:
    """Find where the answer is the logarithm of a float. None lies between zero and the smallest subnormal number,
    though a kernel may take half of that."""
    return (e.actual == -np.inf) | (e.actual > np.log(precision.tiny) + np.log(precision.eps) - 1)


LOG_OF_ROUNDED = Rule(
    "log-of-rounded-probability",
    "With no formula of its own, it is the logarithm of a probability that has cancelled or underflowed in the tail.",
    "the fallbacks in the base classes of SciPy's, TensorFlow's and MindSpore's distributions",
    for_floats(_same_probability),
    allows=for_floats(_is_log_of_a_float),
)


def _rounded_level(quantile: Callable[..., Any]) -> Rule:
    """Make the `Rule` that a quantile may be that of any level (the probability `x`) within 2 epsilons of the given
    one."""

    def covers(e: Evidence, precision: Precision) -> Any:
        args = {name: np.asarray(value, "float64") for name, value in e.args.items()}
        levels = [args["x"] + side * 2 * precision.eps for side in (-1, 1)]
        # The quantile of 0 or 1 may be infinite, and no level lies between those and the floats next to them.
        inner = (np.clip(level, precision.tiny, 1 - precision.eps / 2) for level in levels)
        low, high = np.sort([apply(quantile, args | {"x": level}) for level in inner], 0)  # `isf` descends
        ends = (apply(quantile, args | {"x": np.clip(level, 0, 1)}) for level in levels)
        # The answer lies between the two quantiles, or is within the tolerance of one of them or of an end.
        return reduce(np.logical_or, map(e.near, (low, high, *ends)), (low <= e.actual) & (e.actual <= high))

    return Rule(
        "rounded-level",
        "The usual formula adds the probability to 1/2 or to 1, so the answer is that for one a rounding error away.",
        "the textbook quantile functions, such as erfinv(2q - 1) and tan(pi (q - 1/2))",
        for_floats(covers),
    )


class Continuous(Distribution):
    """A univariate distribution with a density. Its methods give the records that share one formula."""

    def density(self, logpdf: Callable[..., Any], *, floor: float = 1, **fields: Any) -> list[Operation]:
        """Make `logpdf` and `pdf`. `floor` is the size below which errors count as absolute (`oracles/accuracy.py`).
        `pdf` has one too, since exp magnifies the rounding of a large logarithm."""
        fields["rules"] = (EXTREME_TERMS, *fields.get("rules", ()))
        fields["nonfinite"] = "unspecified"  # an infinity is in no support
        records = [self("logpdf", logpdf, floor=floor, **fields)]
        if self._is_offered("pdf"):
            records.append(self("pdf", lambda x, **given: np.exp(logpdf(x, **given)), floor=1e-4, **fields))
        return records

    def tail(
        self,
        quantity: str,
        reference: Callable[..., Any],
        exact: Callable[..., Any] | None = None,
        *,
        log: Callable[..., Any] | None = None,
        fallbacks: str = "*",
        **fields: Any,
    ) -> list[Operation]:
        """Make `cdf` or `sf`, and its logarithm. `fallbacks` are the APIs with no formula of their own for that."""
        records = [self(quantity, reference, exact, floor=1, **fields)]
        if self._is_offered(f"log{quantity}"):
            fields["rules"] = (replace(LOG_OF_ROUNDED, apis=fallbacks), EXTREME_TERMS, *fields.get("rules", ()))
            log = log or (lambda x, **given: np.log(reference(x, **given)))
            exact_log = exact and (lambda x, **given: mp.log(exact(x, **given)))
            records.append(self(f"log{quantity}", log, exact_log, floor=1, **fields))
        return records

    def quantile(self, function: Callable[..., Any], quantity: str = "ppf", **fields: Any) -> Operation:
        """Make `ppf`, or `isf`, which counts the probability from the upper end."""
        fields["rules"] = (_rounded_level(self._placed(quantity, function)), *fields.get("rules", ()))
        return self(quantity, function, floor=1, **fields)

    def _is_offered(self, quantity: str) -> bool:
        """Say whether one of the `forms` offers a quantity."""
        return any(quantity in form.offers.split() for form in self.forms)
