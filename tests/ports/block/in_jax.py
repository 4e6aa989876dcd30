"""A faithful port of `original.py`."""

import jax
import jax.numpy as jnp

HEADS = 4
weights = {}


def load(named):
    weights.update({name: jnp.asarray(each) for name, each in named.items()})


def linear(p, name, x):
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def norm(p, name, x):
    return jax.nn.standardize(x, axis=-1, epsilon=1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"]


@jax.jit
def block(p, x):
    batch, length, _ = x.shape
    parts = jnp.split(linear(p, "qkv", norm(p, "norm1", x)), 3, axis=-1)
    q, k, v = (each.reshape(batch, length, HEADS, -1).transpose(0, 2, 1, 3) for each in parts)
    attention = jax.nn.softmax(jnp.einsum("bhqd,bhkd->bhqk", q * q.shape[-1] ** -0.5, k), axis=-1)
    x = x + linear(p, "out", jnp.einsum("bhqk,bhkd->bqhd", attention, v).reshape(x.shape))
    x = x + linear(p, "down", jax.nn.gelu(linear(p, "up", norm(p, "norm2", x)), approximate=False))
    return jax.nn.leaky_relu(x) / (jnp.std(x, axis=-1, keepdims=True, ddof=1) + 1)


def function(x):
    return block(weights, x)
