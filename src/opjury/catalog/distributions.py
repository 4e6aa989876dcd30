"""What the records of probability distributions share: one description of a distribution gives all its recipes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from opjury.calls import Step
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Family, Operation, Recipe, arguments, attribute, step
from opjury.oracles.dtypes import WIDE_FLOATS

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

# Quantities have SciPy's names. These depend on the parameters alone, and the others on a point `x` too.
_STATISTICS = ("entropy", "mean", "variance", "stddev", "mode")
_MEMBERS = {"logpdf": "log_prob", "logpmf": "log_prob", "pdf": "prob", "pmf": "prob", "ppf": "icdf"}
_MEMBERS |= {"logcdf": "log_cdf", "sf": "survival_function", "logsf": "log_survival_function"}
_OWN_MEMBERS = {
    TENSORFLOW: {"ppf": "quantile"},
    MINDSPORE: {"logsf": "log_survival", "variance": "var", "stddev": "sd"},
}
_PROPERTIES = {TORCH: _STATISTICS[1:], PADDLE: _STATISTICS[1:], CHAINER: _STATISTICS}
# Libraries derive these from another quantity, so they share its defects.
_BASES = {"pdf": "logpdf", "pmf": "logpmf", "logcdf": "cdf", "sf": "cdf", "logsf": "cdf", "stddev": "variance"}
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


@dataclass(frozen=True)
class Distribution:
    """Calling it with a quantity and a reference gives the record `<name>_<quantity>`."""

    name: str
    parameters: Mapping[str, Domain]
    support: Domain
    """Of the point `x`. That of a quantile function is a probability."""
    forms: tuple[Form, ...]
    family: Family = DISTRIBUTION

    def _draw(self, has_point: bool, d: Draw) -> dict[str, Any]:
        """The parameters have one shape, which broadcasts to the point's: not every class broadcasts further."""
        shape = d.shape(1, 2)
        batch = d.broadcastable(shape) if has_point else shape
        return ({"x": d.tensor(shape)} if has_point else {}) | {name: d.tensor(batch) for name in self.parameters}

    def __call__(
        self, quantity: str, reference: Callable[..., Any], exact: Callable[..., Any] | None = None, **fields: Any
    ) -> Operation:
        """`fields` are those of an `Operation`. `domains` and `recipes` add to the distribution's; the rest replace."""
        recipes = tuple(form.recipe(quantity) for form in self.forms if quantity in form.offers.split())
        defaults = {
            "draw": partial(self._draw, quantity not in _STATISTICS),
            "domain": PROBABILITY if quantity == "ppf" else self.support,
            "kin": f"{self.name}_{_BASES[quantity]}" if quantity in _BASES else "",
        }
        added = {
            "domains": {**self.parameters, **fields.get("domains", {})},
            "recipes": (*recipes, *fields.get("recipes", ())),
        }
        return self.family(f"{self.name}_{quantity}", reference, exact, **(defaults | fields | added))
