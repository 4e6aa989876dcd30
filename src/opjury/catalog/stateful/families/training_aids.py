"""What surrounds an optimizer's step: gradient clipping, loss scaling and moving averages of weights."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opjury.catalog.stateful import optimizer_usages as use
from opjury.catalog.stateful.optimizer_usages import PARAMETERS, RESUMED, set_gradients
from opjury.catalog.stateful.optimizing import clipped, gradients
from opjury.catalog.stateful.steps import Feed, Named, Stateful, Usage, require, spelt, trait
from opjury.oracles.dtypes import FLOATS

# Clipping


def _clip(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    return (clipped(feed, o) for feed in feeds)


def _few_gradients(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    start, feeds = gradients(rng, constants)
    return start, feeds[:3]


_GRADIENTS = "result.append([array(p.grad) for p in params])"
_IN_PLACE = Usage(
    "", f"{set_gradients()}$built\n{_GRADIENTS}", construct="$api(params, $options)", dtypes=FLOATS, cost=3
)
_TORCH, _PADDLE = _IN_PLACE.but(start=use.TORCH_START), _IN_PLACE.but(start=use.PADDLE_START)
_FUNCTION = Usage(
    "", "result.append([array(g) for g in $built])", construct="$api(feed, $options)", dtypes=FLOATS, cost=3
)
_WITH_NORM = _FUNCTION.but(construct="$api(feed, $options)[0]")
_EACH = _FUNCTION.but(construct="[$api(g, $options) for g in feed]")
_TRANSFORM = _FUNCTION.but(imports="import optax", construct="$api($options).update(feed, optax.EmptyState())[0]")
_PAIRS = _FUNCTION.but(start=use.PADDLE_START, construct="[g for _, g in $api($options)(list(zip(params, feed)))]")
_HOOK = Usage(
    start=use.CHAINER_START,
    make="optimizer = chainer.optimizers.SGD().setup(link)\noptimizer.add_hook($built)",
    step=f"{set_gradients()}optimizer.update()\n{_GRADIENTS}",
    dtypes=use.CHAINER.dtypes,
    cost=3,
)
_PLUS_MILLIONTH = trait("It adds 1e-6 to the norm.", norm_eps=1e-6)
_LIMITS = (1.5, 0.125, 100.0)  # not 0 or infinity, which no library promises to take

# Loss scaling


def _scale(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    """Take steps of plain descent at the rate 1/4. A feed has the gradients of the loss before it is scaled."""
    params, scale, good, bad = list(start), o.scale, 0, 0
    for feed in feeds:
        is_finite = all(np.isfinite(each).all() for each in feed)
        good, bad = (good + 1, 0) if is_finite else (0, bad + 1)
        if is_finite:
            params = [p - g / 4 for p, g in zip(params, feed, strict=True)]
        if good == o.interval:
            scale, good = scale * o.get("growth", 2), 0
        if bad == o.get("patience", 1):
            scale, bad = scale * o.get("backoff", 1 / o.get("growth", 2)), 0
        require(scale >= 1)  # some stop there, and others go on
        yield [scale] if o.scale_alone else [scale, *params]


def _overflowing(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    start, feeds = gradients(rng, constants)
    for feed in feeds:
        if rng.random() < 0.3:
            feed[0].flat[-1] = rng.choice([np.inf, -np.inf, np.nan])
    return start, feeds


_BACKWARD = "scaler.scale(sum((p * g).sum() for p, g in zip(params, feed))).backward()\n"
_BACKWARD += "scaler.step(optimizer)\nscaler.update()\n"
_SCALE_AND_PARAMETERS = "result.append([float({}), *map(array, params)])"
_TORCH_SCALER = Usage(
    start=f"{use.TORCH_START}\noptimizer = torch.optim.SGD(params, lr=0.25)",
    construct="$api(params[0].device.type, $options)",
    make="scaler = $built",
    step=f"optimizer.zero_grad()\n{_BACKWARD}{_SCALE_AND_PARAMETERS.format('scaler.get_scale()')}",
    interruptions={RESUMED: "saved = scaler.state_dict()\n$make\nscaler.load_state_dict(saved)"},
    manners={
        "with a fused step": {"start": f"{use.TORCH_START}\noptimizer = torch.optim.SGD(params, 0.25, fused=True)"}
    },
    cost=2,
)
_KERAS_SCALER = Usage(
    start=use.KERAS_START,
    construct="$api(keras.optimizers.SGD(0.25), $options)",
    make="optimizer = $built\noptimizer.build(params)",
    step="optimizer.apply([optimizer.scale_loss(g) for g in feed], params)\n"
    + _SCALE_AND_PARAMETERS.format("optimizer.scale_loss(1.0)"),
    interruptions={RESUMED: use.KERAS_RESUME},
    cost=3,
)
_SCALE_ALONE = Usage("scaler = $built", "", traits=(trait(scale_alone=True),), cost=4)
_IS_FINITE = "all(np.isfinite(array(g)).all() for g in feed)"

# Averages


def _average(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    """A feed has the weights as they now are."""
    require(not (o.one_by_one and o.all_at_once))
    averages = [0 * each for each in start] if o.from_zero else list(start)
    for count, feed in enumerate(feeds, 1):
        kept = o.get("decay", 1 - o.share if "share" in o else 1 - 1 / count)
        kept = np.minimum(kept, (1 + o.num_updates) / (10 + o.num_updates)) if o.num_updates else kept
        kept = 0 if o.from_first and count == 1 else kept
        averages = [kept * old + (1 - kept) * new for old, new in zip(averages, feed, strict=True)]
        yield [each / (1 - kept**count) for each in averages] if o.debias else averages


_TORCH_AVERAGE = Usage(
    start=f"{use.TORCH_START}\nmodel = torch.nn.ParameterList(params)",
    construct="$api(model, $options)",
    make="average = $built",
    step="for p, new in zip(params, feed):\n    p.data.copy_(new)\naverage.update_parameters(model)\n"
    "result.append([array(p) for p in average.parameters()])",
    dtypes=use.TORCH.dtypes,
    traits=(trait("It starts at the first update.", from_first=True),),
    interruptions={RESUMED: "saved = copy.deepcopy(average.state_dict())\n$make\naverage.load_state_dict(saved)"},
    cost=2,
)
_TENSORFLOW_AVERAGE = Usage(
    start=use.TENSORFLOW_START,
    make="average = $built\naverage.apply(params)",
    step="for p, new in zip(params, feed):\n    p.assign(new)\naverage.apply(params)\n"
    "result.append([array(average.average(p)) for p in params])",
    dtypes=FLOATS,
    cost=3,
)
_SWA = "torch.optim.swa_utils"


def _look_ahead(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    slow, fast = list(start), list(start)
    for count, feed in enumerate(feeds, 1):
        fast = [p - g / 4 for p, g in zip(fast, feed, strict=True)]
        slow = fast if o.starts_late and count == 1 else slow
        if count % o.period == 0:
            slow = fast = [old + o.share * (new - old) for old, new in zip(slow, fast, strict=True)]
        yield fast


def _accumulate(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    for count in range(1, len(feeds) + 1):
        applied, divisor = feeds[: count - count % o.period], 4 * (o.period if o.use_grad_mean else 1)
        yield [p - sum(feed[at] for feed in applied) / divisor for at, p in enumerate(start)]


_AROUND_OPTAX = use.OPTAX.but(construct="$api(optax.sgd(0.25), $options)", shared={}, manners={}, cost=6)
RECORDS = [
    Stateful(
        "clip_global_norm",
        "clipping",
        "All gradients are scaled by one factor, so that their joint norm is at most the limit.",
        _clip,
        _few_gradients,
        {"global_clipnorm max_norm clip_norm threshold": _LIMITS, "norm_type": (1.0, 3.0, np.inf)},
        [
            *_TORCH("torch.nn.utils.clip_grad_norm_", _PLUS_MILLIONTH),
            *_WITH_NORM("tensorflow.clip_by_global_norm"),
            *_TRANSFORM("optax.clip_by_global_norm"),
            *_FUNCTION.but(imports=use.JAX.imports)("jax.example_libraries.optimizers.clip_grads"),
            *_PADDLE("paddle.nn.utils.clip_grad_norm_", _PLUS_MILLIONTH),
            *_PAIRS("paddle.nn.ClipGradByGlobalNorm"),
            *_FUNCTION("mindspore.ops.clip_by_global_norm"),
            *_FUNCTION("mindspore.ops.clip_by_norm", _PLUS_MILLIONTH),
            *_HOOK("chainer.optimizer_hooks.GradientClipping"),
            *_WITH_NORM.but(imports=use.MLX.imports)("mlx.optimizers.clip_grad_norm", _PLUS_MILLIONTH),
        ],
        ("a gradient",),
    ),
    Stateful(
        "clip_norm",
        "clipping",
        "Each gradient is scaled so that its norm is at most the limit.",
        _clip,
        _few_gradients,
        {"clipnorm clip_norm": _LIMITS},
        [*_EACH("tensorflow.clip_by_norm"), *_PAIRS("paddle.nn.ClipGradByNorm")],
        ("a gradient",),
    ),
    Stateful(
        "clip_gradient_value",
        "clipping",
        "Each element of a gradient is moved to the nearest value within the limits.",
        _clip,
        _few_gradients,
        {"clipvalue clip_value max_delta max upper_bound": _LIMITS, "lower min lower_bound": (-0.25, 0.0)},
        [
            *_TORCH("torch.nn.utils.clip_grad_value_"),
            *_TRANSFORM("optax.clip"),
            *_PADDLE("paddle.nn.utils.clip_grad_value_"),
            *_PAIRS("paddle.nn.ClipGradByValue"),
            *_HOOK("chainer.optimizer_hooks.GradientHardClipping"),
        ],
        ("a gradient",),
    ),
    Stateful(
        "loss_scaling",
        "loss_scaling",
        "A step with a gradient that is not finite is skipped, and lowers the scale. A run of good steps raises it.",
        _scale,
        _overflowing,
        {
            "scale init_scale initial_scale init_loss_scaling initial_loss_scale scale_value init_loss_scale": (256.0,),
            "interval growth_interval dynamic_growth_steps incr_every_n_steps increment_period scale_window": (2, 1, 3),
            "growth growth_factor incr_ratio multiplier scale_factor": (4,),
            "backoff backoff_factor decr_ratio": (0.25,),
            "patience decr_every_n_nan_or_inf": (2,),
        },
        [
            *_TORCH_SCALER("torch.amp.GradScaler", growth_factor=(4.0,)),
            *_KERAS_SCALER("keras.optimizers.LossScaleOptimizer"),
            *_SCALE_ALONE.but(step="scaler.update(feed)\nresult.append([float(scaler())])")(
                "tensorflow.compat.v1.mixed_precision.DynamicLossScale"
            ),
            *_SCALE_ALONE.but(
                step=f"scaler.adjust(mindspore.Tensor({_IS_FINITE}))\nresult.append([array(scaler.scale_value)])"
            )("mindspore.amp.DynamicLossScaler"),
            *_SCALE_ALONE.but(
                step=f"scaler.update_loss_scale(not {_IS_FINITE})\nresult.append([scaler.get_loss_scale()])"
            )("mindspore.train.DynamicLossScaleManager"),
        ],
        ("the scale", "a parameter"),
    ),
    Stateful(
        "weight_average",
        "average",
        "The average is decay * average + (1 - decay) * weights, or without a decay the mean of all weights so far.",
        _average,
        gradients,
        {
            "decay": (0.75, 0.0),
            "share step_size": (0.25,),
            "debias": (False,),
            "num_updates": (2,),
            "use_buffers": (True,),
            "avg_fn": (
                spelt(f"{_SWA}.get_ema_avg_fn(0.75)", one_by_one=True, decay=0.75),
                spelt(f"{_SWA}.get_swa_avg_fn()", one_by_one=True),
            ),
            "multi_avg_fn": (
                spelt(f"{_SWA}.get_ema_multi_avg_fn(0.75)", all_at_once=True, decay=0.75),
                spelt(f"{_SWA}.get_swa_multi_avg_fn()", all_at_once=True),
            ),
        },
        [
            *_TORCH_AVERAGE(f"{_SWA}.AveragedModel"),
            *_TENSORFLOW_AVERAGE("tensorflow.train.ExponentialMovingAverage", trait("It starts at the first weights.")),
            *use.OPTAX.but(step=f"params, state = update(feed, state)\n{PARAMETERS}", cost=4)(
                "optax.ema", trait("It starts at zero, and corrects for that.", from_zero=True)
            ),
            *use.OPTAX.but(
                make="",
                construct="$api(feed, params, $options)",
                step=f"params = $built\n{PARAMETERS}",
                manners={},
                cost=8,
            )("optax.incremental_update"),
        ],
        ("an average",),
    ),
    Stateful(
        "lookahead",
        "average",
        "Every few steps, the slow weights move a share of the way to the fast ones, which restart from there.",
        _look_ahead,
        gradients,
        {"period k sync_period": (2, 3), "share alpha slow_step_size": (0.25,)},
        [
            *use.PADDLE.but(
                construct="$api(paddle.optimizer.SGD(0.25, params), $options)",
                grouped="",
                traits=(trait("Its slow weights start as the parameters after the first step.", starts_late=True),),
                interruptions={},
                dtypes=("float32",),
                cost=6,
            )("paddle.incubate.optimizer.LookAhead"),
            *_AROUND_OPTAX.but(
                start="params = optax.LookaheadParams.init_synced($tensors)",
                step=use.OPTAX_STEP.replace("in params]", "in params.fast]"),
            )("optax.lookahead"),
        ],
        ("a parameter",),
    ),
    Stateful(
        "gradient_accumulation",
        "average",
        "Every few steps, the optimizer steps with the mean or the sum of the gradients since its last step.",
        _accumulate,
        gradients,
        {"period every_k_schedule": (2, 3, 1), "use_grad_mean": (False,)},
        _AROUND_OPTAX("optax.MultiSteps"),
        ("a parameter",),
    ),
]
