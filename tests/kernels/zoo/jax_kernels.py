import jax
import jax.numpy as jnp
import numpy as np
from cases import right, wrong
from jax.experimental import pallas as pl


def rand(*shapes):
    return lambda: tuple(jnp.asarray(np.random.default_rng(0).random(each, "float32")) for each in shapes)


def logsumexp(x, axis):
    top = jax.lax.stop_gradient(x.max(axis, keepdims=True))
    return jnp.log(jnp.exp(x - top).sum(axis)) + top.squeeze(axis)


def logsumexp_from_zero(x, axis):
    top = jax.lax.stop_gradient(x.max(axis, keepdims=True, initial=0))
    return jnp.log(jnp.exp(x - top).sum(axis)) + top.squeeze(axis)


right(logsumexp, lambda: (*rand((4, 32))(), -1), like="logsumexp")
wrong(logsumexp_from_zero, lambda: (*rand((4, 32))(), -1), like="logsumexp")


def leaky_relu(slope_below):
    @jax.custom_vjp
    def function(x):
        return jnp.where(x > 0, x, 0.1 * x)

    function.defvjp(lambda x: (function(x), x), lambda x, grad: (jnp.where(x > 0, grad, slope_below * grad),))
    return function


right(leaky_relu(0.1), rand(64), "leaky_relu", reference=lambda x: jax.nn.leaky_relu(x, 0.1))
wrong(leaky_relu(0.0), rand(64), "leaky_relu_without_slope", reference=lambda x: jax.nn.leaky_relu(x, 0.1))


def add_kernel(x_ref, y_ref, out_ref):
    out_ref[...] = x_ref[...] + y_ref[...]


def pallas_add(blocks):
    def launch(x, y):
        spec, shape = pl.BlockSpec((128,), lambda i: (i,)), jax.ShapeDtypeStruct(x.shape, x.dtype)
        grid = (blocks(len(x), 128),)
        return pl.pallas_call(add_kernel, shape, grid=grid, in_specs=[spec] * 2, out_specs=spec, interpret=True)(x, y)

    return launch


right(pallas_add(pl.cdiv), rand(256, 256), "pallas_add", like="add")
wrong(pallas_add(lambda n, block: max(n // block, 1)), rand(256, 256), "pallas_add_without_tail", like="add")


@jax.jit
def gelu(x):
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


right(gelu, rand((4, 32)), like="gelu")
wrong(lambda x: jnp.log(1 + x), rand(64), "log_of_one_plus", reference=jnp.log1p)
right(lambda x: x - x.mean(0), rand((8, 5)), "centre", reference=lambda x: x - jnp.average(x, 0))
wrong(lambda x: (x * x).mean(-1) - x.mean(-1) ** 2, rand((4, 32)), "one_pass_variance", like="var")
