"""A faithful port of `original.py`."""

import keras
from keras import ops

WIDTH, HEADS = 32, 4
norm1 = keras.layers.LayerNormalization(epsilon=1e-5)
norm2 = keras.layers.LayerNormalization(epsilon=1e-5, name="second")
qkv, out = keras.layers.Dense(3 * WIDTH), keras.layers.Dense(WIDTH)
up, down = keras.layers.Dense(4 * WIDTH), keras.layers.Dense(WIDTH)


def load(weights):
    for name, layer in {"norm1": norm1, "norm2": norm2, "qkv": qkv, "out": out, "up": up, "down": down}.items():
        weight = weights[f"{name}.weight"]
        if not layer.built:
            layer.build((None, None, weight.shape[-1]))
        layer.set_weights([weight.T, weights[f"{name}.bias"]])


def function(x):
    batch, length, _ = x.shape
    parts = ops.split(qkv(norm1(x)), 3, axis=-1)
    q, k, v = (ops.swapaxes(ops.reshape(each, (batch, length, HEADS, -1)), 1, 2) for each in parts)
    attention = ops.softmax(ops.matmul(q, ops.swapaxes(k, -1, -2)) / (WIDTH // HEADS) ** 0.5, axis=-1)
    x = x + out(ops.reshape(ops.swapaxes(ops.matmul(attention, v), 1, 2), x.shape))
    x = x + down(ops.gelu(up(norm2(x)), approximate=False))
    spread = ops.std(x, axis=-1, keepdims=True) * (WIDTH / (WIDTH - 1)) ** 0.5
    return ops.leaky_relu(x, negative_slope=0.01) / (spread + 1)
