"""Gradient descent, with momentum or with a rate for each element. `optimizing.py` explains `p, g, s, o`."""

from typing import Any

import numpy as np

from opjury.catalog.stateful import optimizer_usages as use
from opjury.catalog.stateful.optimizer_usages import COUPLED
from opjury.catalog.stateful.optimizing import norm, optimizer
from opjury.catalog.stateful.steps import Named, require, spelt, trait

_V1, _EXPERIMENTAL = "tensorflow.compat.v1.train", "mindspore.experimental.optim"
_JAX = "jax.example_libraries.optimizers"
_RATE_INSIDE = trait("The rate multiplies the gradient before it joins the momentum.", rate_inside=True)
_RATE_OUTSIDE = trait("The rate multiplies the momentum.")
_EPS_INSIDE = trait("Epsilon is added under the root.", eps_inside=True, about="eps")
_EPS_OUTSIDE = trait("Epsilon is added to the root.", about="eps")
_FROM_ONE = trait("The mean square starts at 1.", initial=1.0)
_NESTEROV = trait(nesterov=True)
_PENALTIES = {"l1 l1_regularization_strength": (0.25,), "l2 l2_regularization_strength": (0.5,)}
_ACCUMULATOR = {"initial initial_accumulator_value initial_accum accum": (0.5,)}


def _root(square: Any, o: Named) -> Any:
    return np.sqrt(square + o.eps) if o.eps_inside else np.sqrt(square) + o.eps


def _sgd(p: Any, g: Any, s: Named, o: Named) -> Any:
    require(not o.nesterov or (o.momentum and not o.dampening))
    require(o.momentum or not o.dampening)
    g = g * o.lr if o.rate_inside else g
    s.velocity = o.momentum * s.velocity + (1 - o.dampening if "velocity" in s or o.damps_first else 1) * g
    return p - (1 if o.rate_inside else o.lr) * (g + o.momentum * s.velocity if o.nesterov else s.velocity)


def _nesterov_ahead(p: Any, g: Any, s: Named, o: Named) -> Any:
    ahead = o.momentum**2 * s.velocity + (1 + o.momentum) * o.lr * g
    s.velocity = o.momentum * s.velocity + o.lr * g
    return p - ahead


def _rmsprop(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.square = o.rho * s.get("square", o.initial) + (1 - o.rho) * g * g
    s.mean = o.rho * s.mean + (1 - o.rho) * g
    correction = 1 - o.rho**s.t if o.bias_correction else 1
    variance = s.square / correction - ((s.mean / correction) ** 2 if o.centered else 0)
    return _sgd(p, g / _root(variance, o), s, o)


def _adagrad(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.total = s.get("total", o.initial) + g * g
    return p - o.lr / (1 + (s.t - 1) * o.lr_decay) * g / _root(s.total, o)


def _adadelta(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.square = o.rho * s.square + (1 - o.rho) * g * g
    step = g * np.sqrt(s.steps + o.eps) / np.sqrt(s.square + o.eps)
    s.steps = o.rho * s.steps + (1 - o.rho) * step * step
    return p - o.get("lr", 1) * step


def _rprop(p: Any, g: Any, s: Named, o: Named) -> Any:
    require(not o.halving)  # the rate is only the first step's size
    turn, size = g * s.last, s.get("size", o.lr)
    s.size = np.clip(size * np.where(turn > 0, o.up, np.where(turn < 0, o.down, 1)), o.smallest, o.largest)
    s.last = g * (turn >= 0)
    return p - s.size * np.sign(s.last)


def _ftrl(p: Any, g: Any, s: Named, o: Named) -> Any:
    before = s.get("total", o.initial)
    s.total = before + g * g
    s.z = s.z + g + 2 * o.shrinkage * p - (s.total**-o.power - before**-o.power) / o.lr * p
    return (np.clip(s.z, -o.l1, o.l1) - s.z) / ((o.beta + s.total**-o.power) / o.lr + 2 * o.l2)


def _proximal(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.total = s.get("total", o.initial) + g * g
    rate = o.lr / np.sqrt(s.total) if o.initial else o.lr
    moved = p - rate * g
    return np.sign(moved) * np.maximum(abs(moved) - rate * o.l1, 0) / (1 + rate * o.l2)


def _asgd(p: Any, g: Any, s: Named, o: Named) -> Any:
    require(not o.halving)
    rate = o.lr / (1 + o.lambd * o.lr * (s.t - 1)) ** o.alpha
    return p * (1 - o.lambd * rate) - rate * g


def _average_gradient(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.recent = [*(s.recent or ()), g][-o.batch_num :]
    return p - o.lr * sum(s.recent) / len(s.recent)


def _signum(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.mean = o.beta * s.mean + (1 - o.beta) * g
    return p - o.lr * np.sign(s.mean)


def _lars(p: Any, g: Any, s: Named, o: Named) -> Any:
    return _sgd(p, g * (o.trust * norm(p) / (norm(g) + o.eps) if norm(p) and norm(g) else 1), s, o)


def _smorms3(p: Any, g: Any, s: Named, o: Named) -> Any:
    memory = s.get("memory", 1)
    s.mean, s.square = (s.mean * memory + g) / (memory + 1), (s.square * memory + g * g) / (memory + 1)
    ratio = s.mean**2 / (s.square + o.eps)
    s.memory = 1 + memory * (1 - ratio)
    return p - g * np.minimum(ratio, o.lr) / _root(s.square, o)


RECORDS = [
    optimizer(
        "sgd",
        "The velocity is momentum * velocity + g, and the step is lr times that, or times g + momentum * velocity in "
        "Nesterov's form.",
        _sgd,
        {"dampening": (0.25,), "scale rescale_grad": (spelt("0.5", loss_scale=2.0),)},
        use.TORCH_DENSE_OR_SPARSE("torch.optim.SGD", _RATE_OUTSIDE, COUPLED),
        use.TENSORFLOW_DENSE_OR_SPARSE(f"{_V1}.GradientDescentOptimizer"),
        use.TENSORFLOW(f"{_V1}.MomentumOptimizer", _RATE_OUTSIDE),
        use.KERAS("keras.optimizers.SGD", _RATE_INSIDE),
        use.OPTAX("optax.sgd", _RATE_OUTSIDE),
        use.JAX(f"{_JAX}.sgd momentum", _RATE_OUTSIDE),
        use.JAX(f"{_JAX}.nesterov", _RATE_OUTSIDE, _NESTEROV),
        use.PADDLE(
            "paddle.optimizer.SGD Momentum",
            _RATE_OUTSIDE,
            COUPLED,
            weight_decay=(0.25, spelt("paddle.regularizer.L1Decay(0.25)", l1_decay=0.25)),
        ),
        use.MINDSPORE("mindspore.nn.SGD Momentum", _RATE_OUTSIDE, COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.SGD", _RATE_OUTSIDE, COUPLED),
        use.CHAINER("chainer.optimizers.SGD MomentumSGD", _RATE_INSIDE),
        use.CHAINER("chainer.optimizers.CorrectedMomentumSGD", _RATE_OUTSIDE),
        use.MLX("mlx.optimizers.SGD", _RATE_OUTSIDE, COUPLED, trait("It damps the first step too.", damps_first=True)),
    ),
    optimizer(
        "nesterov",
        "In the form of Bengio et al. (arXiv 1212.0901), the step is momentum ** 2 times the previous velocity, plus "
        "(1 + momentum) * lr * g.",
        _nesterov_ahead,
        {},
        use.CHAINER("chainer.optimizers.NesterovAG"),
    ),
    optimizer(
        "rmsprop",
        "RMSprop divides the gradient by the root of its moving mean square, less its squared mean if it is centered.",
        _rmsprop,
        {"rho alpha decay gamma": (0.75,), "centered": (True,), "bias_correction": (True,)}
        | {"initial initial_scale": (0.5,), "eps_inside eps_in_sqrt eps_inside_sqrt": (True, False)},
        use.TORCH("torch.optim.RMSprop", _EPS_OUTSIDE, _RATE_OUTSIDE, COUPLED),
        use.TENSORFLOW(f"{_V1}.RMSPropOptimizer", _EPS_INSIDE, _RATE_INSIDE, _FROM_ONE),
        use.KERAS("keras.optimizers.RMSprop", _EPS_INSIDE, _RATE_INSIDE),
        use.OPTAX("optax.rmsprop", _RATE_INSIDE),
        use.JAX(f"{_JAX}.rmsprop rmsprop_momentum", _EPS_INSIDE, _RATE_INSIDE),
        use.PADDLE("paddle.optimizer.RMSProp", _EPS_INSIDE, _RATE_INSIDE, COUPLED),
        use.MINDSPORE("mindspore.nn.RMSProp", _EPS_INSIDE, _RATE_INSIDE, _FROM_ONE, COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.RMSprop", _EPS_OUTSIDE, _RATE_OUTSIDE, COUPLED),
        use.CHAINER("chainer.optimizers.RMSprop"),
        use.CHAINER("chainer.optimizers.RMSpropGraves", _EPS_INSIDE, _RATE_INSIDE, trait(centered=True)),
        use.MLX("mlx.optimizers.RMSprop", _EPS_OUTSIDE),
    ),
    optimizer(
        "adagrad",
        "Adagrad divides the gradient by the root of the sum of its squares so far.",
        _adagrad,
        _ACCUMULATOR | {"lr_decay": (0.5,)},
        use.TORCH_DENSE_OR_SPARSE("torch.optim.Adagrad", _EPS_OUTSIDE, COUPLED),
        use.TENSORFLOW_DENSE_OR_SPARSE(f"{_V1}.AdagradOptimizer"),
        use.KERAS("keras.optimizers.Adagrad", _EPS_INSIDE),
        use.OPTAX("optax.adagrad", _EPS_INSIDE),
        use.PADDLE("paddle.optimizer.Adagrad", _EPS_OUTSIDE, COUPLED),
        use.MINDSPORE("mindspore.nn.Adagrad", COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.Adagrad", _EPS_OUTSIDE, COUPLED),
        use.CHAINER("chainer.optimizers.AdaGrad", _EPS_OUTSIDE),
        use.MLX("mlx.optimizers.Adagrad", _EPS_OUTSIDE),
    ),
    optimizer(
        "adadelta",
        "Adadelta scales the gradient by the root mean square of earlier steps over that of the gradients.",
        _adadelta,
        {"rho": (0.75,)},
        use.TORCH("torch.optim.Adadelta", COUPLED),
        use.TENSORFLOW(f"{_V1}.AdadeltaOptimizer"),
        use.KERAS("keras.optimizers.Adadelta"),
        use.OPTAX("optax.adadelta", COUPLED),
        use.PADDLE("paddle.optimizer.Adadelta", COUPLED),
        use.MINDSPORE("mindspore.nn.Adadelta", COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.Adadelta", COUPLED),
        use.CHAINER("chainer.optimizers.AdaDelta"),
        use.MLX("mlx.optimizers.AdaDelta"),
    ),
    optimizer(
        "rprop",
        "Rprop steps against the gradient's sign. The size grows while that sign stays, and shrinks when it turns, "
        "which also skips the step.",
        _rprop,
        {"down,up etas": ((0.25, 1.5),), "smallest,largest step_sizes learning_rate_range": ((0.0005, 0.3),)}
        | {"down eta_minus": (0.25,), "up eta_plus": (1.5,)}
        | {"smallest min_step_size": (0.0005,), "largest max_step_size": (0.3,)},
        use.TORCH("torch.optim.Rprop"),
        use.OPTAX("optax.rprop"),
        use.PADDLE.but(grouped="")("paddle.optimizer.Rprop"),  # its docs offer no groups
        use.MINDSPORE("mindspore.nn.Rprop", COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.Rprop"),
    ),
    optimizer(
        "ftrl",
        "FTRL sums g - sigma * p in z, and sets the parameter to "
        "(clip(z, -l1, l1) - z) / ((beta + sqrt(n)) / lr + 2 l2).",
        _ftrl,
        _ACCUMULATOR
        | _PENALTIES
        | {"power learning_rate_power lr_power": (-0.25,), "beta": (0.5,)}
        | {"shrinkage l2_shrinkage_regularization_strength": (0.25,)},
        use.TENSORFLOW(f"{_V1}.FtrlOptimizer"),
        use.KERAS("keras.optimizers.Ftrl"),
        use.MINDSPORE("mindspore.nn.FTRL", COUPLED),
    ),
    optimizer(
        "proximal_descent",
        "After the step, the parameter is moved towards zero by rate * l1, and divided by 1 + rate * l2.",
        _proximal,
        _ACCUMULATOR | _PENALTIES,
        use.TENSORFLOW(f"{_V1}.ProximalGradientDescentOptimizer ProximalAdagradOptimizer"),
        use.MINDSPORE("mindspore.nn.ProximalAdagrad", COUPLED),
    ),
    optimizer(
        "asgd",
        "After t steps the rate is lr / (1 + lambd * lr * t) ** alpha, and the parameter shrinks by lambd times that.",
        _asgd,
        {"lambd": (0.5,), "alpha": (0.5,), "t0": (2.0,)},
        use.TORCH("torch.optim.ASGD", COUPLED),
        use.MINDSPORE("mindspore.nn.ASGD", COUPLED),
        use.MINDSPORE_LIKE_TORCH(f"{_EXPERIMENTAL}.ASGD", COUPLED),
    ),
    optimizer(
        "average_gradient",
        "The step is lr times the mean of the last batch_num gradients.",
        _average_gradient,
        {"batch_num": (3,)},
        use.PADDLE("paddle.optimizer.ASGD", trait(f"{COUPLED.sentence} The formula in its docs adds it to the mean.")),
    ),
    optimizer(
        "sign_descent",
        "The step is lr times the sign of the gradient's moving average.",
        _signum,
        {"beta": (0.5,)},
        use.OPTAX("optax.sign_sgd signum"),
    ),
    optimizer(
        "lars",
        "LARS scales the gradient by the trust coefficient, times the parameter's norm over the gradient's.",
        _lars,
        {"trust trust_coefficient": (0.5,)},
        use.OPTAX("optax.lars", _RATE_INSIDE, COUPLED),
    ),
    optimizer(
        "smorms3",
        "SMORMS3 is RMSprop whose memory and rate follow the squared mean of the gradient over its mean square.",
        _smorms3,
        {},
        use.CHAINER("chainer.optimizers.SMORMS3"),
    ),
]
