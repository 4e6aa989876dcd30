"""The input of the sampler check: one line of a record, with its parameters, a dtype, a seed and a number of draws."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from opjury.calls.printing import Dialect, print_literal
from opjury.catalog.stateful.laws import HELPERS, SEEDING, Law, Sampler, SamplerCall
from opjury.oracles import dtypes

ROWS, COLUMNS = 5000, 3  # one size for most calls, since JAX compiles for each
TENSOR_MAKERS = ("tensor", "single", "full", "rows", "zeros")
_MAX_CALLS = 10_000  # a call's seed is the sampling's, plus its number


@lru_cache(maxsize=256)
def _law(record: Sampler, parameters: tuple[tuple[str, Any], ...]) -> Law:
    with np.errstate(all="ignore"):
        return record.law(**dict(parameters))


def evaluated(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """Work out a part of a record's line."""
    return eval(ast.unparse(node), {"np": np, **HELPERS, **values})


def _brief(value: Any) -> str:
    """Print a parameter's value. A long one that repeats a number is a product."""
    if isinstance(value, tuple | list) and len(value) > 8 and len(set(value)) == 1:
        return f"[{print_literal(value[0])}] * {len(value)}"
    return print_literal(value)


def _expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


class _Summary(ast.NodeTransformer):
    """Puts values in place of the parts of a line that are made of their names alone."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("tensor", "single", "full", "rows"):
            has_parameters = any(getattr(each, "id", "") in self._values for each in ast.walk(node))
            return self.visit(node.args[0]) if has_parameters else _expression("x")
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        is_known = names - HELPERS.keys() and names <= {*self._values, *HELPERS}
        if is_known and isinstance(node, ast.expr) and not isinstance(node, ast.Starred):
            return _expression(_brief(evaluated(node, self._values)))
        return self.generic_visit(node)


class _Printer(_Summary):
    """Also fills in a sampling's tensors, shapes and seeds, which gives Python that runs."""

    def __init__(self, sampling: "Sampling", dialect: Dialect) -> None:
        self._sampling, self._dialect = sampling, dialect
        shape = (sampling.rows, COLUMNS)
        super().__init__({**sampling.parameters, "n": sampling.rows, "shape": shape})
        self._values["size"] = shape[:1] if sampling.third else shape
        first = sampling.seed * _MAX_CALLS
        self._sources = {"key": f"jax.random.key({first} + call)", "seed": f"[{sampling.seed}, call]"}
        self._sources["dtype"] = dialect.dtype.format(sampling.dtype)

    def _tensor(self, maker: str, argument: ast.expr) -> str:
        sampling, value = self._sampling, evaluated(argument, self._values)
        shape = np.shape(value)
        if any(isinstance(each, ast.Name) and each.id in sampling.third for each in ast.walk(argument)):
            value = [value, value, evaluated(argument, {**self._values, **sampling.third})]
        literal = _brief(np.asarray(value).tolist())
        stored = "float32" if sampling.dtype == "bfloat16" else sampling.dtype
        repeats = {"full": self._values["shape"], "rows": (COLUMNS,)}.get(maker)
        array = f"np.full({(*repeats, *shape)}, {literal}" if repeats else f"np.array({literal}"
        array = f"np.zeros({value}" if maker == "zeros" else array
        layout = sampling.layout if maker == "full" else "contiguous"
        return self._dialect.tensor_template(sampling.dtype, layout).format(f"{array}, {stored!r})")

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in TENSOR_MAKERS:
            return _expression(self._tensor(node.func.id, node.args[0]))
        if isinstance(node, ast.Name) and node.id in self._sources:
            return _expression(self._sources[node.id])
        return super().visit(node)


@dataclass(frozen=True)
class Sampling:
    """Each of `calls` draws `rows` rows of three columns, or else once. With `third`, the parameters are a batch whose
    last column has those other values. `question` is empty, or one of the two constants below."""

    record: Sampler
    member: SamplerCall
    parameters: Mapping[str, Any]
    dtype: str
    seed: int
    rows: int
    calls: int
    third: Mapping[str, Any] = field(default_factory=dict)
    layout: str = "contiguous"
    question: str = ""

    REPEATS = "the same seed twice"
    OWN_PROBABILITY = "its own log_prob"

    @property
    def apis(self) -> list[str]:
        return [self.member.api]

    @property
    def arrangement(self) -> str:
        """The expression that puts the axes of the stacked results `x` in order."""
        return self.member.arrangement or self.record.arrangement

    @cached_property
    def law(self) -> Law:
        return _law(self.record, tuple(self.parameters.items()))

    @cached_property
    def third_law(self) -> Law:
        return _law(self.record, tuple({**self.parameters, **self.third}.items()))

    def _extreme(self, name: str) -> str:
        value, ordinary = self.parameters[name], self.record.parameters[name][0]
        if value == ordinary:
            return ""
        return f"{'small' if abs(value) < abs(ordinary) else 'large'} {name}" if np.isreal(value) is True else name

    @property
    def features(self) -> frozenset[str]:
        """Name what is special about it. Once it is shrunk, these are what its defect needs."""
        is_half = self.dtype in dtypes.FLOATS and dtypes.precision(self.dtype).is_half
        special = {
            "half precision" if is_half else self.dtype: self.dtype != self.record.dtypes[0],
            "a batch of parameters": self.third,
            "a few elements": self.rows < ROWS,
            f"a {self.layout} tensor": self.layout != "contiguous",
        }
        return frozenset(
            filter(None, [*map(self._extreme, self.parameters), *(each for each in special if special[each])])
        )

    def summary(self) -> str:
        """Print the API's own call for a title, with plain values in place of tensors."""
        name, line = self.member.api.rpartition(".")[2], _expression(self.member.expression)
        calls = (each for each in ast.walk(line) if isinstance(each, ast.Call))
        call = next(each for each in calls if isinstance(each.func, ast.Attribute) and each.func.attr == name)
        call.func = _expression(self.member.api)
        return ast.unparse(_Summary(self.parameters).visit(call))

    def call(self, dialect: Dialect) -> str:
        return ast.unparse(_Printer(self, dialect).visit(_expression(self.member.expression)))

    def source(self, dialect: Dialect) -> str:
        seeding, generator = SEEDING[self.member.library]
        call, imports = self.call(dialect), ["import mlx.nn"] if "mlx.nn" in self.member.line else []
        imports += ["import mindspore.nn.probability.distribution"] if ".probability." in self.member.line else []
        start = [seeding.format(self.seed)] if seeding else []
        start += [f"generator = {generator.format(self.seed)}"] if "generator" in self.member.names else []
        if self.question == self.OWN_PROBABILITY:
            made, _, size = call.rpartition(".sample")
            asking = f"result = [draws := distribution.sample{size}, distribution.log_prob(draws[:, 0])]"
            return "\n".join([*imports, *start, f"distribution = {made}", asking])
        drawing = f"[{call} for call in range({self.calls})]"
        again = [*start, f"result += {drawing}"] if self.question == self.REPEATS else []
        return "\n".join([*imports, *start, f"result = {drawing}", *again])
