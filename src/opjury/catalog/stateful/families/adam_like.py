"""Optimizers that keep moving averages of the gradient and of its size. `optimizing.py` explains `p, g, s, o`."""

import math
from typing import Any

import numpy as np

from opjury.catalog.stateful import optimizer_usages as use
from opjury.catalog.stateful.optimizer_usages import COUPLED, DECOUPLED
from opjury.catalog.stateful.optimizing import norm, optimizer
from opjury.catalog.stateful.steps import Named, require, trait

_BETAS = {
    "b1,b2 betas": ((0.5, 0.75), (0.0, 0.9)),
    "b1 beta1 beta_1": (0.5, 0.0),
    "b2 beta2 beta_2": (0.75, 0.9),
    "eps_root": (0.125,),
    "decoupled decoupled_weight_decay": (True,),
}
_EPS_AFTER = trait("Epsilon is added to the root after the bias correction.", about="eps")
_EPS_BEFORE = trait("Epsilon is added to the root before the bias correction.", eps_before=True, about="eps")
_EPS_AFTER_UNLIKE_DOCS = trait(_EPS_AFTER.sentence + " The formula in its docs adds it before.", about="eps")
_EPS_BEFORE_UNLIKE_DOCS = trait(
    _EPS_BEFORE.sentence + " The formula in its docs adds it after.", eps_before=True, about="eps"
)
_MAX_CORRECTED = trait("AMSGrad takes the maximum after the bias correction.", max_corrected=True)
_UNCORRECTED = trait("It has no bias correction.", corrects=False)
_CHAINER_DECAY = trait("Weight decay shrinks the parameter, times `eta`.", decoupled=True, decay="without the rate")
_OWN_DECAY = trait("Weight decay is added to the step before the trust ratio.", decay="in the rule")


def _moments(g: Any, s: Named, o: Named) -> tuple[Any, Any]:
    """Update both moments, and return their bias corrections."""
    s.m = o.b1 * s.m + (1 - o.b1) * g
    s.v = o.b2 * s.v + (1 - o.b2) * g * g
    return (1 - o.b1**s.t, 1 - o.b2**s.t) if o.get("corrects", True) else (1, 1)


def _first_moment(g: Any, s: Named, o: Named) -> Any:
    """Return the corrected first moment, which Nesterov's form takes one step ahead."""
    if o.nesterov:
        return o.b1 * s.m / (1 - o.b1 ** (s.t + (not o.corrects_alike))) + (1 - o.b1) * g / (1 - o.b1**s.t)
    return s.m / (1 - o.b1**s.t) if o.get("corrects", True) else s.m


def _adam(p: Any, g: Any, s: Named, o: Named) -> Any:
    require(not (o.amsgrad and o.nesterov))
    first, second = _moments(g, s, o)
    v = s.v / second
    if o.amsgrad:
        s.largest = np.maximum(s.largest, v if o.max_corrected else s.v)
        v = s.largest if o.max_corrected else s.largest / second
    rate = o.lr / (np.sqrt(v + o.eps_root) + (o.eps / np.sqrt(second) if o.eps_before else o.eps))
    if o.adabound:
        bounds = o.final_lr * (1 - 1 / (o.gamma * s.t + 1)), o.final_lr * (1 + 1 / (o.gamma * s.t))
        rate = np.clip(rate / first, *bounds) * first
    return p - o.get("eta", 1) * rate * _first_moment(g, s, o)


def _adamax(p: Any, g: Any, s: Named, o: Named) -> Any:
    _moments(g, s, o)
    eps = Named({o.eps_with or "divisor": o.eps})
    s.u = np.maximum(o.b2 * s.u + eps.old, abs(g) + eps.gradient)
    return p - o.lr * _first_moment(g, s, o) / (s.u + eps.divisor)


def _nadam(p: Any, g: Any, s: Named, o: Named) -> Any:
    _, second = _moments(g, s, o)
    *mu, ahead = (o.b1 * (1 - 0.5 * 0.96 ** (t * o.momentum_decay)) for t in range(1, s.t + 2))
    m = ahead * s.m / (1 - math.prod(mu) * ahead) + (1 - mu[-1]) * g / (1 - math.prod(mu))
    return p - o.lr * m / (np.sqrt(s.v / second) + o.eps)


def _radam(p: Any, g: Any, s: Named, o: Named) -> Any:
    _, second = _moments(g, s, o)
    limit = 2 / (1 - o.b2) - 1
    rho = limit - 2 * s.t * o.b2**s.t / second
    if rho <= 5:
        return p - o.lr * _first_moment(g, s, o)
    rectifier = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    divisor = np.sqrt(s.v / second + o.eps_root) + (o.eps / np.sqrt(second) if o.eps_before else o.eps)
    return p - o.lr * rectifier * _first_moment(g, s, o) / divisor


def _lamb(p: Any, g: Any, s: Named, o: Named) -> Any:
    first, second = _moments(g, s, o)
    step = s.m / first / (np.sqrt(s.v / second + o.eps_root) + o.eps) + (0 if o.decoupled else o.wd * p)
    adapts = norm(p) and norm(step) and (o.wd or o.get("always_adapt", True))
    return p - o.lr * (norm(p) / norm(step) if adapts else 1) * step


def _adabelief(p: Any, g: Any, s: Named, o: Named) -> Any:
    _, second = _moments(g, s, o)
    s.spread = o.b2 * s.spread + (1 - o.b2) * (g - s.m) ** 2 + o.eps_root
    return p - o.lr * _first_moment(g, s, o) / (np.sqrt(s.spread / second) + o.eps)


def _yogi(p: Any, g: Any, s: Named, o: Named) -> Any:
    s.m = o.b1 * s.get("m", o.initial) + (1 - o.b1) * g
    s.v = s.get("v", o.initial) - (1 - o.b2) * np.sign(s.get("v", o.initial) - g * g) * g * g
    return p - o.lr * _first_moment(g, s, o) / (np.sqrt(s.v / (1 - o.b2**s.t)) + o.eps)


def _lion(p: Any, g: Any, s: Named, o: Named) -> Any:
    direction = np.sign(o.b1 * s.m + (1 - o.b1) * g)
    s.m = o.b2 * s.m + (1 - o.b2) * g
    return p - o.lr * direction


_TO_GRADIENT = trait("Epsilon is added to |g|.", eps_with="gradient")
_TO_DIVISOR = trait("Epsilon is added to the divisor.")
_AMSGRAD, _BOUND = trait(amsgrad=True), trait(adabound=True)
RECORDS = [
    optimizer(
        "adam",
        "Adam's step is lr * m / (sqrt(v) + eps), with bias-corrected moving averages of the gradient and its square.",
        _adam,
        _BETAS
        | {"lr alpha": (0.25,), "amsgrad use_amsgrad": (True,), "corrects bias_correction": (True,), "eta": (0.5,)}
        | {"adabound": (True,), "final_lr": (0.25,), "gamma": (0.5,)},
        use.TORCH("torch.optim.Adam", _EPS_AFTER, COUPLED),
        use.TORCH_ON_INDUCTOR("torch.optim.AdamW", _EPS_AFTER, DECOUPLED, trait(base="torch.optim.Adam")),
        use.TORCH_SPARSE("torch.optim.SparseAdam", _EPS_BEFORE),
        use.TENSORFLOW_DENSE_OR_SPARSE("tensorflow.compat.v1.train.AdamOptimizer", _EPS_BEFORE),
        use.KERAS("keras.optimizers.Adam AdamW", _EPS_BEFORE),
        use.OPTAX("optax.adam nadam", _EPS_AFTER),
        use.OPTAX("optax.adamw nadamw", _EPS_AFTER, DECOUPLED),
        use.OPTAX("optax.amsgrad", _EPS_AFTER, _AMSGRAD, _MAX_CORRECTED),
        use.JAX("jax.example_libraries.optimizers.adam", _EPS_AFTER),
        use.PADDLE("paddle.optimizer.Adam", _EPS_AFTER_UNLIKE_DOCS, COUPLED),
        use.PADDLE("paddle.optimizer.AdamW", _EPS_AFTER_UNLIKE_DOCS, DECOUPLED),
        use.MINDSPORE("mindspore.nn.Adam", _EPS_BEFORE, COUPLED, trait(corrects_alike=True)),
        use.MINDSPORE("mindspore.nn.AdamWeightDecay", _UNCORRECTED, DECOUPLED),
        use.MINDSPORE_LIKE_TORCH("mindspore.experimental.optim.Adam", _EPS_BEFORE_UNLIKE_DOCS, COUPLED),
        use.MINDSPORE_LIKE_TORCH("mindspore.experimental.optim.AdamW", _EPS_AFTER, DECOUPLED),
        use.CHAINER("chainer.optimizers.Adam AdamW", _EPS_BEFORE, _CHAINER_DECAY),
        use.CHAINER("chainer.optimizers.AMSGrad", _EPS_BEFORE, _AMSGRAD),
        use.CHAINER("chainer.optimizers.AdaBound", _EPS_BEFORE, _BOUND),
        use.CHAINER("chainer.optimizers.AMSBound", _EPS_BEFORE, _AMSGRAD, _BOUND),
        use.MLX("mlx.optimizers.Adam AdamW", _EPS_AFTER, DECOUPLED),
    ),
    optimizer(
        "adamax",
        "Adamax divides the corrected first moment by u = max(b2 * u, |g|).",
        _adamax,
        _BETAS,
        use.TORCH("torch.optim.Adamax", _TO_GRADIENT, COUPLED),
        use.KERAS("keras.optimizers.Adamax", _TO_DIVISOR),
        use.OPTAX("optax.adamax", _TO_GRADIENT),
        use.OPTAX("optax.adamaxw", _TO_GRADIENT, DECOUPLED),
        use.JAX("jax.example_libraries.optimizers.adamax", _TO_DIVISOR),
        use.PADDLE("paddle.optimizer.Adamax", trait("Epsilon is added to b2 * u.", eps_with="old"), COUPLED),
        use.MINDSPORE("mindspore.nn.AdaMax", _TO_DIVISOR, COUPLED),
        use.MINDSPORE_LIKE_TORCH("mindspore.experimental.optim.Adamax", _TO_GRADIENT, COUPLED),
        use.MLX("mlx.optimizers.Adamax", _TO_DIVISOR, _UNCORRECTED),
    ),
    optimizer(
        "nadam",
        "NAdam is Adam with Nesterov's momentum, which in step t is b1 * (1 - 0.96 ** (t * momentum_decay) / 2).",
        _nadam,
        _BETAS | {"momentum_decay": (0.5,)},
        use.TORCH("torch.optim.NAdam", COUPLED),
        use.KERAS("keras.optimizers.Nadam", trait("Its momentum decay is 1, and not 0.004.", momentum_decay=1)),
        use.PADDLE("paddle.optimizer.NAdam", COUPLED),
        use.MINDSPORE_LIKE_TORCH("mindspore.experimental.optim.NAdam", COUPLED),
    ),
    optimizer(
        "radam",
        "RAdam takes plain momentum steps until rho exceeds 5, and then Adam's step times the rectifier.",
        _radam,
        _BETAS,
        use.TORCH("torch.optim.RAdam", _EPS_BEFORE, COUPLED),
        use.OPTAX("optax.radam", _EPS_AFTER),
        use.PADDLE("paddle.optimizer.RAdam", _EPS_BEFORE, COUPLED),
        use.MINDSPORE_LIKE_TORCH("mindspore.experimental.optim.RAdam", _EPS_BEFORE, COUPLED),
    ),
    optimizer(
        "lamb",
        "LAMB scales Adam's step by the parameter's norm over the step's, or by 1 if either is zero.",
        _lamb,
        _BETAS | {"always_adapt": (True,)},
        use.KERAS("keras.optimizers.Lamb"),
        use.OPTAX("optax.lamb", _OWN_DECAY),
        use.PADDLE("paddle.optimizer.Lamb", _OWN_DECAY),
        use.MINDSPORE("mindspore.nn.Lamb", _OWN_DECAY),
    ),
    optimizer(
        "adabelief",
        "AdaBelief is Adam with the moving average of (g - m) ** 2 + eps_root as its second moment.",
        _adabelief,
        _BETAS,
        use.OPTAX("optax.adabelief"),
    ),
    optimizer(
        "yogi",
        "Yogi is Adam with v -= (1 - b2) * sign(v - g * g) * g * g.",
        _yogi,
        _BETAS,
        use.OPTAX("optax.yogi", trait("Both moments start at 1e-6.", initial=1e-6)),
    ),
    optimizer(
        "lion",
        "Lion steps by lr * sign(b1 * m + (1 - b1) * g), and then averages g into m with b2.",
        _lion,
        _BETAS | {"b1 beta1 beta_1": (0.5,)},
        use.KERAS("keras.optimizers.Lion"),
        use.OPTAX("optax.lion", DECOUPLED),
        use.MLX("mlx.optimizers.Lion", DECOUPLED),
    ),
    optimizer(
        "other_optimizers",
        "",
        lambda p, g, s, o: p,
        _BETAS,
        use.TORCH("torch.optim.Adafactor", eps=()),
        # It works in bfloat16, whose roundings a compiler may leave out.
        use.TORCH.but(manners={})("torch.optim.Muon", trait(matrices=True)),
        use.KERAS("keras.optimizers.Adafactor Muon ScheduleFreeAdamW", trait(matrices=True)),
        use.OPTAX("optax.adafactor adan fromage novograd optimistic_adam_v2 sm3", trait(matrices=True)),
        use.CHAINER("chainer.optimizers.MSVAG"),
        use.MLX("mlx.optimizers.Adafactor Muon", trait(matrices=True), eps=()),
    ),
]
