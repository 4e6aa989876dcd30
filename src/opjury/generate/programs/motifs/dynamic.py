"""What a compiler learns only when the program runs: Python numbers, sizes, aliasing between inputs, and branches."""

import re
from functools import cache
from typing import Any

from opjury.calls import Ref
from opjury.catalog.cases import Structure
from opjury.catalog.drawing import between
from opjury.catalog.operation import Operation
from opjury.generate.programs.draft import ANY, INDEX, MASK, Draft
from opjury.generate.programs.graph import Alias, TensorOperand
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.motifs.arithmetic import binary, chain, reduction
from opjury.generate.programs.motifs.writes import write
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.syntax import COND, LOOP, SCALAR

_ON_FLOATS = ("{x} + 0.25", "{x} * 2", "{x} / 2", "1 + {x}")
_ON_INTEGERS = (
    "{x} + 1",
    "{x} - 1",
    "{x} * 2",
    "{x} // 2",
    "{x} % 3",
    "({x} + 1) // 2",
    "-{x} // 2",
    "{x} / 2",
    "{x} ** 2",
)
_BODIES = ("{x} + {y}", "{x} * 2", "{x} - {y}", "{x} * {y}", "{y} - 1", "-{x}")


@cache
def _parameter_types(operation: Operation) -> set[type]:
    return {type(each) for each in Structure.drawn(operation, operation.dtypes[0], plain=2).parameters.values()}


def _computed(d: Draft, number: Ref) -> Ref:
    forms = _ON_FLOATS if d.kind(number) == "real" else _ON_INTEGERS
    return d.syntax(SCALAR, d.choice(*forms), "", x=TensorOperand(number, ANY))


def _use(d: Draft, x: Ref, number: Ref) -> Ref:
    """Use a number, or one that is computed from it: in arithmetic, as an operation's parameter, or in an index."""
    number, way = _computed(d, number) if d.chance(0.5) else number, d.rng.random()
    if way < 0.45:
        return binary(d, d.choice("multiply", "multiply", "add", "divide", "subtract", "greater"), x, number)
    if d.kind(number) == "real":
        fitting = [each for each in d.vocabulary.operations if float in _parameter_types(each)]
        common = [each for each in fitting if each.family in ("activation", "loss", "elementwise", "normalisation")]
        if not fitting:
            raise Rejected("no API takes it")
        return apply(d, d.rng.choice(common if common and d.chance(0.7) else fitting), x, number=number)[0]
    if way < 0.85:
        return d.indexed(x, d.choice(":{at}", "{at}:", "..., :{at}", "::{at}", "-{at}:"), at=number)
    return d.call("roll", x=x, shift=number, axis=d.axis(x))


def scalars(d: Draft) -> None:
    """Use a Python number several times. It differs in each call."""
    values: list[Any] = d.choice([0.5, 1.5, 2.5, 3.0], [0.5, 1.5, 2.5, 3.0], [0.25, 0.75, 1.0, 2.0], [1, 2, 3, 4])
    number, x = d.input(d.rng.sample(values, len(d.builder.memories))), d.pick(is_float=True)
    for _ in range(d.rng.randint(2, 4)):
        x = d.attempt(_use, x, number) or x


def sizes(d: Draft) -> None:
    """Compute with a tensor's size, which differs in each call."""
    x = d.pick()
    axis = d.axis(x)
    template = d.dialect.syntax.get("length", "").format(x="{x}", axis=axis)
    size = d.syntax(SCALAR, f"{{x}}.shape[{axis}]", "", template, x=TensorOperand(x, ANY))
    for _ in range(d.rng.randint(1, 2)):
        x = d.attempt(_use, x, size) or x


def aliased_inputs(d: Draft) -> None:
    """Add two inputs that are one tensor, or overlap, in some calls. Write to one, and read both."""
    first, key = d.tensor(), d.choice("", "", "1:", ":-1", "...")
    arrays = d.arrays(eval(f"x[{key or '...'}]", {"x": d.builder.read(first)}).shape, d.dtype)
    if not arrays[0].size:
        raise Rejected("the result is empty or too large")
    shared = d.rng.sample(range(len(arrays)), d.rng.randint(1, len(arrays) - 1))
    pair = [first, d.input([Alias(first, key) if call in shared else each for call, each in enumerate(arrays)])]
    for _ in range(d.rng.randint(1, 2)):
        d.rng.shuffle(pair)
        if d.dialect.storage:
            d.attempt(write, pair[0])
        d.kept.append(d.attempt(binary, d.choice("add", "subtract", "multiply"), *pair) or chain(d, pair[1], 1))


def control_flow(d: Draft) -> None:
    """Add a branch on a value of the program, or a loop whose count is an input."""
    kinds = [each for each in ("cond", "loop") if each in d.dialect.syntax]
    if not kinds:
        return
    x, kind = d.pick(), d.rng.choice(kinds)
    y = d.choice(x, d.tensor(d.shape(x), d.builder.dtype(x)))
    operands, source = {"x": TensorOperand(x, ANY), "y": TensorOperand(y, ANY)}, d.dialect.syntax[kind]
    api = found[0] if (found := re.match(r"[\w.]+(?=\()", source)) else ""
    if kind == "cond":
        then, otherwise = d.rng.sample(_BODIES, 2)
        condition = TensorOperand(binary(d, "greater", d.call("sum", x=x, axis=None), 0), MASK)
        template = source.format(condition="{condition}", then=then, otherwise=otherwise)
        result = d.syntax(
            COND, f"{then} if {{condition}} else {otherwise}", api, template, **operands, condition=condition
        )
    else:
        body = d.choice(*_BODIES).replace("{x}", "carry")
        count = TensorOperand(d.tensor((), "int32", between(0, 3, dtype="int32")), INDEX)
        template = source.format(count="{count}", body=body, start="{x}")
        result = d.syntax(
            LOOP, f"reduce(lambda carry, _: {body}, range({{count}}), {{x}})", api, template, **operands, count=count
        )
    (chain if d.chance(0.5) else reduction)(d, result)
