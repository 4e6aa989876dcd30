"""Normalisation layers that keep running statistics. A step is a batch, in training or in evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opjury.catalog.stateful.optimizer_usages import CHAINER, CHAINER_RESUME, RESUMED
from opjury.catalog.stateful.optimizing import eighths
from opjury.catalog.stateful.steps import RESET, Feed, Named, Stateful, StatefulApi, Trait, Usage, require, spelt, trait
from opjury.oracles.dtypes import FLOATS

_CHANNELS = 2


def _batches(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    rank = rng.choice(constants.ranks)
    shapes = [(int(rng.integers(2, 5)), _CHANNELS, *(3, 1, 2)[: rank - 2]) for _ in range(4)]
    return [], [[eighths(rng, shape) + rng.integers(3), bool(rng.random() < 0.7)] for shape in shapes]


def _normalise(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    mean, variance, batches = np.zeros(_CHANNELS), np.ones(_CHANNELS), 0
    for x, is_training in feeds:
        axes = tuple(range(2, x.ndim)) if o.each_instance else (0, *range(2, x.ndim))
        count = np.prod([x.shape[axis] for axis in axes])
        require(count > 1)
        centre, spread = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in (mean, variance))
        if is_training and not o.use_global_stats:
            centre, batches = x.mean(axes, keepdims=True), batches + 1
            spread = ((x - centre) ** 2).mean(axes, keepdims=True)
            share = 1 / batches if o.cumulative else o.momentum if o.weighs_new else 1 - o.momentum
            unbiased = spread * (count / (count - 1) if o.unbiased else 1)
            mean = (1 - share) * mean + share * centre.reshape(-1, _CHANNELS).mean(0)
            variance = (1 - share) * variance + share * unbiased.reshape(-1, _CHANNELS).mean(0)
        yield [mean, variance, (x - centre) / np.sqrt(spread + o.eps)]


def _layer(call: str, mean: str, variance: str, **fields: Any) -> Usage:
    step = f"x, is_training = feed\n{call}\nresult.append([array(layer.{mean}), array(layer.{variance}), array(y)])"
    return Usage("layer = $built", step, cost=3, **fields)


def _by_rank(usage: Usage, names: str, *traits: Trait, **options: Sequence[Any]) -> list[StatefulApi]:
    """List the layers for one, two and three spatial axes. `names` has `{}` in place of that number."""
    return [usage(names.format(axes), trait(ranks=[axes + 2]), *traits, **options)[0] for axes in (1, 2, 3)]


_NEW = trait("The momentum is the weight of the new batch.", weighs_new=True)
_OLD = trait("The momentum is the weight of the old value.")
_UNBIASED = trait("The running variance is unbiased.", unbiased=True)
_BIASED = trait("The running variance is biased.")
_ANY_RANK = trait(ranks=[2, 3, 4])
_TORCH = _layer(
    "y = layer.train(is_training)(x)",
    "running_mean",
    "running_var",
    construct="$api($options).to(torch.$dtype)",
    dtypes=FLOATS,
    traits=(_NEW, _UNBIASED),
    interruptions={
        RESUMED: "saved = layer.state_dict()\n$make\nlayer.load_state_dict(saved)",
        RESET: "layer.reset_running_stats()",
    },
)
_KERAS = _layer(
    "y = layer(x, training=is_training)",
    "moving_mean",
    "moving_variance",
    construct='$api(axis=1, dtype="$dtype", $options)',
    dtypes=FLOATS,
    interruptions={
        RESUMED: "saved, layer = layer.get_weights(), type(layer).from_config(layer.get_config())\n"
        "layer.build(feed[0].shape)\nlayer.set_weights(saved)"
    },
)
_PADDLE = _layer(
    "layer.train() if is_training else layer.eval()\ny = layer(x)",
    "_mean",
    "_variance",
    interruptions={RESUMED: "saved = layer.state_dict()\n$make\nlayer.set_state_dict(saved)"},
)
_MINDSPORE = _layer("y = layer.set_train(is_training)(x)", "moving_mean", "moving_variance")
_CHAINER = _layer(
    'with chainer.using_config("train", is_training):\n    y = layer(x)',
    "avg_mean",
    "avg_var",
    construct='$api(2, dtype="$dtype", $options)',
    dtypes=CHAINER.dtypes,
    interruptions={RESUMED: CHAINER_RESUME.format("layer")},
)
_MLX = _layer(
    "y = layer.train(is_training)(x.moveaxis(1, -1)).moveaxis(-1, 1)",
    "running_mean",
    "running_var",
    imports="import mlx.nn",
)
_TRACKING = _TORCH.but(construct="$api(track_running_stats=True, $options).to(torch.$dtype)")
_CUMULATIVE = (0.25, 1.0, 0.0, spelt("None", cumulative=True))

RECORDS = [
    Stateful(
        "running_statistics",
        "normalisation",
        "Training normalises with the batch's statistics, and moves the running ones towards them by the momentum. "
        "Evaluation uses the running ones, and leaves them as they are.",
        _normalise,
        _batches,
        {
            "channels num_features num_channels": (_CHANNELS,),
            "momentum decay": (0.25, 1.0, 0.0),
            "eps epsilon": (0.125,),
            "affine center scale use_gamma use_beta": (False,),
            "use_global_stats": (True,),
        },
        [
            *_by_rank(_TORCH, "torch.nn.BatchNorm{}d", momentum=_CUMULATIVE),
            *_by_rank(_TRACKING, "torch.nn.InstanceNorm{}d", trait(each_instance=True)),
            *_KERAS("keras.layers.BatchNormalization", _ANY_RANK, _OLD, _BIASED),
            *_by_rank(_PADDLE, "paddle.nn.BatchNorm{}D", _OLD, _BIASED),
            *_PADDLE("paddle.nn.BatchNorm", _ANY_RANK, _OLD, _BIASED),
            *_by_rank(_MINDSPORE, "mindspore.nn.BatchNorm{}d", _OLD, _UNBIASED)[:2],
            *_CHAINER("chainer.links.BatchNormalization", _ANY_RANK, _OLD, _UNBIASED),
            *_MLX("mlx.nn.BatchNorm", _ANY_RANK, _NEW, _UNBIASED),
        ],
        ("the running mean", "the running variance", "the output"),
    )
]
