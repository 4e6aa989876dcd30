"""Generates the samplings of one API, and proposes simpler ones."""

import ast
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np
from more_itertools import roundrobin

from opjury.catalog.stateful.laws import UNREPEATABLE, Sampler, SamplerCall
from opjury.generate.stateful.sampling import COLUMNS, ROWS, TENSOR_MAKERS, Sampling, evaluated
from opjury.oracles import dtypes
from opjury.oracles.frequencies import is_discrete

_CALLS = 2
# The ordinary parameters get this many times the draws, 600,000 in all, which shows a bias of 2%.
_DEEPER = 20
# Kernels take another path for a few elements.
_FEW_ROWS = 2
_SLOW_CALLS = 150  # where a call gives only a few draws


def _tensor_arguments(member: SamplerCall, makers: tuple[str, ...]) -> list[ast.expr]:
    calls = (each for each in ast.walk(ast.parse(member.expression)) if isinstance(each, ast.Call))
    return [each.args[0] for each in calls if isinstance(each.func, ast.Name) and each.func.id in makers]


def _batchable(member: SamplerCall) -> set[str]:
    """Name the parameters that a line passes only in tensors that may be batches."""

    def uses(*nodes: ast.AST) -> list[str]:
        return [each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)]

    inside, anywhere = uses(*_tensor_arguments(member, ("tensor", "full", "rows"))), uses(ast.parse(member.expression))
    return {name for name in inside if inside.count(name) == anywhere.count(name)}


@np.errstate(all="ignore")
def _holds(dtype: str, value: Any) -> bool:
    """Tell whether a dtype holds a value exactly, and without a subnormal, so that its law is that of the value."""
    array = np.asarray(value)
    if array.dtype.kind not in "if":
        return True
    if dtype not in dtypes.FLOATS:
        low, high = dtypes.integer_range(dtype)
        return bool(low <= array.min() and array.max() <= high)
    is_normal = (array == 0) | (abs(array) >= dtypes.precision(dtype).tiny)
    return bool((is_normal & (array.astype("float64").astype(dtype).astype("float64") == array)).all())


def is_valid(sampling: Sampling) -> bool:
    for parameters in (sampling.parameters, {**sampling.parameters, **sampling.third}):
        if not all(_holds(sampling.dtype, each) for each in parameters.values()):
            return False
        # What is worked out from them may be inexact, as a logarithm is, which is too far off in half precision.
        derived = (evaluated(each, parameters) for each in _tensor_arguments(sampling.member, TENSOR_MAKERS[:-1]))
        if sampling.dtype in ("float16", "bfloat16") and not all(_holds(sampling.dtype, each) for each in derived):
            return False
    laws = [each for law in (sampling.law, sampling.third_law) for each in law.margins.values()]
    is_defined = (
        sampling.law.margins and sampling.third_law.margins and not any(np.isnan(each.support()).any() for each in laws)
    )
    return bool(is_defined) and sampling.law.event == sampling.third_law.event


def _sized(sampling: Sampling) -> Sampling:
    """Give a line that draws once a call enough calls. An initialiser's one draw is many numbers."""
    if not sampling.member.is_one_a_call or not sampling.law.margins:
        return sampling
    numbers = math.prod(sampling.law.event) if "x.ravel()" in sampling.law.margins else 1
    return replace(sampling, calls=max(_CALLS, min(ROWS * _CALLS * COLUMNS // numbers, _SLOW_CALLS)))


def _varied(plain: Sampling, values: Mapping[str, Any], rng: random.Random) -> Iterator[Sampling]:
    """Yield the samplings with other parameters and dtypes: those that differ in one thing, and then all the others."""
    has_dtype = not plain.member.names.isdisjoint({"dtype", *TENSOR_MAKERS})
    axes = [plain.record.dtypes if has_dtype else [plain.dtype], *values.values()]
    points = list(product(*(range(len(each)) for each in axes)))[1:]
    rng.shuffle(points)
    # Float64 is the least likely to go wrong, so it is tried with another parameter last.
    for point in sorted(
        points, key=lambda each: (count := sum(map(bool, each))) + (count > 1 and axes[0][each[0]] == "float64")
    ):
        dtype, *chosen = (axis[at] for axis, at in zip(axes, point, strict=True))
        yield _sized(replace(plain, dtype=dtype, parameters=dict(zip(values, chosen, strict=True))))


def _other_forms(plain: Sampling, values: Mapping[str, Any], has_strides: bool, compiles: bool) -> Iterator[Sampling]:
    member = plain.member
    if member.library not in UNREPEATABLE:
        yield replace(plain, question=Sampling.REPEATS)
    if ".sample(" in member.expression and "x" in plain.law.margins and is_discrete(plain.law.margins["x"]):
        yield replace(plain, question=Sampling.OWN_PROBABILITY, calls=1)
    if member.is_one_a_call:
        return
    batchable = sorted(_batchable(member) & values.keys())
    yield from (replace(plain, third={name: values[name][1]}) for name in batchable[: 1 if compiles else None])
    if len(batchable) > 1 and not compiles:  # for a library that does not broadcast them
        yield replace(plain, third={name: values[name][name == batchable[0]] for name in batchable})
    if has_strides and "full" in member.names:
        yield replace(plain, layout="transposed")
        yield replace(plain, layout="strided")
    if not compiles:
        yield replace(plain, rows=_FEW_ROWS, calls=_SLOW_CALLS)


def samplings(
    record: Sampler, member: SamplerCall, seed: int, count: int, has_strides: bool, compiles: bool
) -> Iterator[Sampling]:
    """Yield at most `count` valid samplings, the plainest first. With `compiles`, each shape and dtype is costly, so
    there are fewer of both."""
    rng = random.Random(f"{seed}/{member.line}")
    values = {name: each for name, each in record.parameters.items() if name in member.names}
    ordinary = {name: each[0] for name, each in values.items()}
    plain = _sized(Sampling(record, member, ordinary, record.dtypes[0], 0, ROWS, _CALLS))
    others = roundrobin(_varied(plain, values, rng), _other_forms(plain, values, has_strides, compiles))
    others = (each for each in others if not compiles or each.dtype not in ("float64", "float16"))
    for each in (replace(plain, calls=plain.calls * _DEEPER), *islice(filter(is_valid, others), count - 1)):
        yield replace(each, seed=rng.randrange(1, 10**5))


def simpler(sampling: Sampling) -> Iterator[Sampling]:
    record, parameters = sampling.record, sampling.parameters
    yield replace(sampling, third={}, parameters={**parameters, **sampling.third})
    yield replace(sampling, third={})
    yield replace(sampling, layout="contiguous")
    if sampling.rows < ROWS:
        yield replace(sampling, rows=ROWS, calls=_CALLS)
    yield replace(sampling, dtype=record.dtypes[0])
    yield from (replace(sampling, parameters={**parameters, name: record.parameters[name][0]}) for name in parameters)
