"""Elementwise chains, casts and reductions, and the algebra that invites a compiler to rewrite them."""

from typing import Any

from opjury.calls import DType, Ref
from opjury.catalog import named
from opjury.generate.programs.draft import Draft
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.syntax import BINARY_OPERATORS

ACTIVATIONS = ("relu", "relu", "relu6", "sigmoid", "tanh", "gelu", "silu", "leaky_relu", "elu", "hard_tanh")
# By the kind of dtype. The commonest in real programs are listed twice.
_UNARY = {
    "real": (
        *ACTIVATIONS,
        *[
            "abs",
            "negative",
            "square",
            "exp",
            "log",
            "sqrt",
            "rsqrt",
            "floor",
            "ceil",
            "rint",
            "sign",
            "clip",
            "reciprocal",
            "sin",
        ],
    ),
    "integer": ("abs", "abs", "negative", "square", "sign", "invert", "relu"),
    "bool": ("logical_not",),
}
_ARITHMETIC = ("add", "add", "subtract", "multiply", "multiply", "maximum", "minimum")
_BINARY = {
    "real": (*_ARITHMETIC, "divide", "divide", "power", "remainder", "floor_divide"),
    "integer": (*_ARITHMETIC, *["multiply", "floor_divide", "remainder", "bitwise_and", "bitwise_xor", "right_shift"]),
    "bool": ("logical_and", "logical_or", "bitwise_xor", "add", "multiply"),
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_REDUCTIONS = [
    "sum",
    "sum",
    "mean",
    "max",
    "min",
    "argmax",
    "argmin",
    "prod",
    "var",
    "logsumexp",
    "any",
    "cumsum",
    "softmax",
    "log_softmax",
]
_CASTS = ("float32", "float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "uint8", "bool")
_INVERSES = (
    ("negative", "negative"),
    ("exp", "log"),
    ("square", "sqrt"),
    ("reciprocal", "reciprocal"),
    ("expm1", "log1p"),
    ("sigmoid", "logit"),
    ("sinh", "arcsinh"),
    ("invert", "invert"),
    ("logical_not", "logical_not"),
)
_OPPOSITES = (("add", "subtract"), ("multiply", "divide"), ("multiply", "floor_divide"), ("bitwise_xor", "bitwise_xor"))
# Operations with the constant that makes each trivial.
_TRIVIAL = (
    *(("add", 0), ("subtract", 0), ("multiply", 1), ("multiply", 1), ("divide", 1), ("multiply", 0), ("multiply", -1)),
    *(("floor_divide", 1), ("remainder", 1), ("power", 0), ("power", 1), ("power", 2), ("maximum", 0)),
)


def _kind(d: Draft, x: Ref) -> str:
    if d.kind(x) not in _UNARY:
        raise Rejected("it is complex")
    return d.kind(x)


def scalar(d: Draft, x: Ref) -> int | float:
    whole = d.choice(1, 2, 2, 3, -1, -2, 0, 4)
    return d.choice(0.5, 0.25, 1.5, -0.5, float(whole)) if d.chance(0.6 if d.kind(x) == "real" else 0.1) else whole


def partner(d: Draft, x: Ref) -> Any:
    """Choose a second operand: `x` itself, a Python number, another value, a constant, or a new input."""
    shape, dtype, way = d.shape(x), d.builder.dtype(x), d.rng.random()
    if way < 0.2:
        return x
    if way < 0.45:
        return scalar(d, x)
    if way < 0.7 and (other := d.existing(lambda each: each != x and d.shape(each) in (shape, shape[1:]))):
        return other
    shape = d.choice(shape, shape, shape[-1:], (*shape[:-1], 1) if shape else (), ())
    if way > 0.93 and d.variation != "shapes":
        return d.array(shape, dtype)
    return d.tensor(shape, d.any_dtype() if d.chance(0.15) else dtype)


def binary(d: Draft, name: str, x: Any, y: Any) -> Ref:
    """Add an operation of two operands, mostly as an operator."""
    if name in BINARY_OPERATORS and d.chance(0.7):
        return d.operator(name, x, y)
    return d.call(name, x=x, y=y)


def cast(d: Draft, x: Ref, dtype: str = "") -> Ref:
    target = dtype or (d.any_dtype() if d.variation == "backward" else d.choice(*_CASTS))
    return d.call("cast", x=x, dtype=DType(target))


def elementwise(d: Draft, x: Ref) -> Ref:
    kind, way = _kind(d, x), d.rng.random()
    if way < 0.42:
        return d.call(d.choice(*_UNARY[kind]), x=x)
    if way < 0.85:
        y = partner(d, x)
        return binary(d, d.choice(*_BINARY[kind]), *((y, x) if d.chance(0.2) else (x, y)))
    if way < 0.92:
        return cast(d, x)
    mask = binary(d, d.choice(*_COMPARISONS), x, partner(d, x))
    return d.call("where", x=x, y=partner(d, x), condition=mask) if d.chance(0.6) else mask


def chain(d: Draft, x: Ref | None = None, most: int = 4) -> Ref:
    """Add a few elementwise statements."""
    x = x or d.pick()
    for _ in range(d.rng.randint(1, most)):
        x = d.attempt(elementwise, x) or d.attempt(elementwise, x) or x
    return x


def reduction(d: Draft, x: Ref, name: str = "") -> Ref:
    name = name or d.choice(*_REDUCTIONS)
    if name in ("cumsum", "softmax", "log_softmax"):
        return d.call(name, x=x, axis=d.axis(x))
    axis = None if d.chance(0.25) and not name.startswith("arg") else d.axis(x)
    return d.call(name, x=x, axis=axis, keepdims=d.chance(0.25))


def reduced_chain(d: Draft) -> None:
    """Reduce an elementwise chain. Sometimes a second reduction shares it, or the result is combined with it."""
    x = chain(d, most=2) if d.chance(0.6) else d.pick()
    if d.chance(0.6):  # a compiler may move a monotonic function past the reduction
        x = d.call(d.choice(*_UNARY[_kind(d, x)]), x=x)
    reduced = reduction(d, x)
    if d.chance(0.25):
        reduction(d, x)
    elif d.chance(0.3):
        binary(d, d.choice("subtract", "multiply", "divide", "equal"), x, reduced)


def _constant(d: Draft, x: Ref, value: int) -> Any:
    way = d.rng.random()
    if way < 0.45:
        return float(value) if d.kind(x) == "real" and d.chance(0.5) else value
    if value in (0, 1) and way < 0.85:
        return d.call("ones_like" if value else "zeros_like", x=x)
    return d.call("full_like", x=x, fill_value=value)


def trivial(d: Draft) -> None:
    """Add an operation with a constant that invites rewriting. Its result is often returned."""
    x, (name, value) = d.pick(), d.choice(*_TRIVIAL)
    y = _constant(d, x, value)
    result = binary(d, name, *((y, x) if d.chance(0.2) else (x, y)))
    d.kept += [result] * d.chance(0.6)


def undone(d: Draft) -> None:
    """Add an operation and its inverse."""
    x, way = d.pick(), d.rng.random()
    if way < 0.35:
        first, second = d.rng.sample(d.choice(*_INVERSES), 2)
        d.call(second, x=d.call(first, x=x))
    elif way < 0.65:
        (first, second), y = d.rng.sample(d.choice(*_OPPOSITES), 2), partner(d, x)
        binary(d, second, binary(d, first, x, y), y)
    else:
        there = cast(d, x)
        cast(d, chain(d, there, 1) if d.chance(0.4) else there, d.builder.dtype(x))


def algebra(d: Draft) -> None:
    """Add a form that a compiler may simplify: a sign that it can infer, a common factor, or constants to fold."""
    # Most such rules hold for real numbers, and fail where integers wrap.
    is_narrow = d.variation != "backward" and d.chance(0.4)
    x, way = d.tensor(None, d.choice("int8", "int8", "int32", "uint8")) if is_narrow else d.pick(), d.rng.randrange(4)
    ring = ("add", "subtract", "multiply", "divide" if d.kind(x) == "real" else "floor_divide", "maximum", "minimum")
    if way == 0:
        signed = binary(d, "multiply", x, x) if d.chance(0.5) else d.call(d.choice("abs", "square", "relu", "exp"), x=x)
        if d.chance(0.6):
            d.call(d.choice("abs", "abs", "sign", "relu", "sqrt", "negative"), x=signed)
        else:
            binary(d, d.choice(*_COMPARISONS, "maximum", "floor_divide", "remainder"), signed, d.choice(0, 0, 2, 4))
    elif way == 1:
        inner = d.choice(*ring)
        binary(d, d.choice(*ring), binary(d, inner, x, partner(d, x)), binary(d, inner, x, partner(d, x)))
    elif way == 2:
        first = binary(d, d.choice(*ring, "remainder", "power"), x, scalar(d, x))
        binary(d, d.choice(*ring, "remainder", "power", *_COMPARISONS), first, scalar(d, x))
    else:
        name = d.choice(*_UNARY[_kind(d, x)])
        one, other = d.call(name, x=x), d.call(name, x=d.choice(x, d.tensor(d.shape(x), d.builder.dtype(x))))
        if d.chance(0.6):
            binary(d, d.choice(*ring, *_COMPARISONS), one, other)


def activation(d: Draft, x: Ref) -> Ref:
    return apply(d, named(d.choice(*ACTIVATIONS)), x)[0]
