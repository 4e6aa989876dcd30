"""The patterns of neural networks that compilers match and fuse, each now and then with one detail off."""

import math
from typing import Any

from opjury.calls import Ref
from opjury.catalog import named
from opjury.catalog.drawing import between
from opjury.generate.programs.draft import Draft
from opjury.generate.programs.graph import Statement
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.motifs.arithmetic import activation, binary, cast, chain

_POSITIVE = between(0.5, 4)


def _shared(d: Draft, x: Ref) -> Ref:
    """Now and then give an intermediate value a second user, which a fusion must not lose."""
    d.kept += [x] * d.chance(0.1)
    return x


def _weight(d: Draft, shape: tuple[int, ...], dtype: str) -> Any:
    """Add an input, or make a constant, which a compiler may fold."""
    return d.array(shape, dtype) if d.chance(0.25) and d.variation != "shapes" else d.tensor(shape, dtype)


def _biased(d: Draft, x: Ref, axis: int) -> Ref:
    shape, dtype = d.shape(x), d.builder.dtype(x)
    if d.chance(0.5) and d.vocabulary.bindings(named("bias_add")):
        return d.call("bias_add", x=x, y=_weight(d, (shape[axis],), dtype), axis=axis % len(shape))
    channels = (shape[axis], *[1] * (len(shape) - 1 - axis % len(shape)))
    bias = _weight(d, d.usually(channels, shape, (), (*shape[:-1], 1), (1,)), d.usually(dtype, dtype, d.any_dtype()))
    return binary(d, d.usually("add", "subtract", "multiply"), *((bias, x) if d.chance(0.2) else (x, bias)))


def _normalised(d: Draft, x: Ref, axis: int) -> Ref:
    shape, dtype, way = d.shape(x), d.builder.dtype(x), d.rng.random()
    if way < 0.35:
        given = {name: _weight(d, (shape[axis],), dtype) for name in ("mean", "weight", "bias")}
        return d.call("batch_norm", x=x, variance=d.tensor((shape[axis],), dtype, _POSITIVE), **given)
    if way < 0.6:
        weight, bias = (_weight(d, shape[-1:], dtype) for _ in range(2))
        return d.call("layer_norm", x=x, normalized_shape=shape[-1:], weight=weight, bias=bias)
    centred = x if way < 0.75 else d.operator("subtract", x, d.call("mean", x=x, axis=-1, keepdims=True))
    variance = d.call("mean", x=d.call("square", x=centred), axis=d.usually(-1, 0), keepdims=True)
    return d.operator("multiply", centred, d.call("rsqrt", x=d.operator("add", variance, d.choice(0.25, 1e-3))))


def _epilogue(d: Draft, x: Ref, axis: int) -> Ref:
    """Add what follows a product or a convolution: bias, normalisation, a residual and an activation."""
    if len(d.shape(x)) < 2:
        return chain(d, x, 1)
    x = _shared(d, x)
    x = _shared(d, d.attempt(_biased, x, axis) or x) if d.chance(0.75) else x
    x = _shared(d, d.attempt(_normalised, x, axis) or x) if d.chance(0.3) else x
    if d.chance(0.25):
        x = binary(
            d,
            "add",
            x,
            d.existing(lambda each: each != x and d.shape(each) == d.shape(x))
            or d.tensor(d.shape(x), d.builder.dtype(x)),
        )
    return activation(d, x) if d.chance(0.7) else chain(d, x, 1)


def dense(d: Draft) -> None:
    x = d.pick(2, is_float=d.chance(0.85))
    dtype, shape = d.builder.dtype(x), (d.shape(x)[-1], d.length())
    if d.chance(0.2):
        product = apply(d, named(d.choice("linear", "addmm", "bmm", "baddbmm", "einsum", "tensordot")), x)[0]
    elif d.chance(0.3):
        product = d.call("matmul", x=x, y=d.call("transpose", x=d.tensor(shape[::-1], dtype), axes=(1, 0)))
    else:
        product = d.call("matmul", x=x, y=_weight(d, shape, dtype))
    if d.chance(0.2):  # two products of one operand may become one
        product = binary(d, d.usually("add", "multiply"), product, d.call("matmul", x=x, y=_weight(d, shape, dtype)))
    _epilogue(d, product, -1)


def convolution(d: Draft) -> None:
    name = d.choice("conv2d", "conv2d", "conv2d", "conv1d", "depthwise_conv2d", "conv_transpose2d")
    x = apply(d, named(name), d.tensor(d.any_shape(), d.float_dtype))[0]
    made = d.builder.nodes[x.statement]
    x = _epilogue(d, x, -1 if isinstance(made, Statement) and made.is_channels_last else 1)
    if d.chance(0.25):
        d.call(d.choice("max_pool2d", "avg_pool2d"), x=x, kernel_size=(2, 2))


def _softmax(d: Draft, x: Ref, axis: int) -> Ref:
    if d.chance(0.8):
        return d.call("softmax", x=x, axis=axis)
    powers = d.call("exp", x=d.operator("subtract", x, d.call("max", x=x, axis=d.usually(axis, 0), keepdims=True)))
    return d.operator("divide", powers, d.call("sum", x=powers, axis=axis, keepdims=True))


def attention(d: Draft) -> None:
    """Write attention out, as models do. Its operands come with the heads before the positions or after them."""
    heads, length = d.choice(2, 3, 4), d.choice(2, 3, 4)
    batch, length, width = d.choice(1, 2), d.choice(heads, length), d.choice(4, 8, length)
    is_by_position = d.chance(0.6)
    shape = (batch, length, heads, width) if is_by_position else (batch, heads, length, width)
    query, key, value = (d.tensor(shape, d.float_dtype, between(-2, 2)) for _ in range(3))
    order = (0, 2, 1, 3) if is_by_position else (0, 1, 2, 3)

    def by_head(x: Ref) -> Ref:
        return d.call("transpose", x=x, axes=order) if is_by_position else x

    query, value = by_head(query), by_head(value)
    if d.chance(0.5):
        key = d.call("swapaxes", x=by_head(key), axis1=-2, axis2=-1)
    else:
        key = d.call("transpose", x=key, axes=(*order[:2], order[3], order[2]))
    scores, scale = d.call("matmul", x=query, y=key), d.usually(math.sqrt(width), 1.0, 4.0, -2.0)
    scores = d.operator("divide", scores, scale) if d.chance(0.5) else d.operator("multiply", scores, 1 / scale)
    if d.chance(0.3):
        mask = d.tensor(d.choice((length, length), (batch, 1, 1, length), (length, 1)), d.float_dtype)
        scores = d.operator("add", scores, mask)
    weights = _shared(d, _softmax(d, _shared(d, scores), d.usually(-1, -2, 1)))
    if d.chance(0.1):
        weights = cast(d, cast(d, weights, "float64"), d.float_dtype)
    d.call("matmul", x=weights, y=value)
