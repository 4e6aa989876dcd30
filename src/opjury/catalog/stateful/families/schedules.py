"""Learning-rate schedules. A rule gives the rate in step `t`, which counts from 0, or NaN once the schedule is over."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from opjury.catalog.stateful import schedule_usages as use
from opjury.catalog.stateful.steps import Feed, Named, Nested, OptionTable, Stateful, StatefulApi, require, spelt, trait

Rate = Callable[[int, Named], Any]
_STEPS = 16
_TORCH, _PADDLE = "torch.optim.lr_scheduler", "paddle.optimizer.lr"
_EXPERIMENTAL, _JAX = "mindspore.experimental.optim.lr_scheduler", "jax.example_libraries.optimizers"
_KERAS, _V1, _CHAINER = "keras.optimizers.schedules", "tensorflow.compat.v1.train", "chainer.training.extensions"
_RATE = {"lr learning_rate initial_learning_rate init_value init": (0.5, 2.0)}
_LENGTH = (4, 1, 7)
_DECAY = {
    "gamma decay_rate rate": (0.5, 0.9, 1.0),
    "steps decay_steps transition_steps decay_epoch step_size step": _LENGTH,
    "staircase is_stair": (True,),
}
_BY_EPOCH = {"total_step": (_STEPS,), "step_per_epoch": (1, 3)}
_STAIRS = trait(staircase=True)
_INCLUSIVE = trait("A boundary's own step still has the earlier rate.", inclusive=True)
_GOES_ON = trait("After its last step the cosine goes on, and the rate rises again.", goes_on=True)
_JAX_RATE = {"lr step_size": (0.5, 2.0)}


def _rates(rate: Rate, start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    return ([rate(t // (o.step_per_epoch or 1), o)] for t in range(len(feeds)))


def _no_data(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    return [], [()] * _STEPS


def _schedule(name: str, formula: str, rate: Rate, options: OptionTable, *members: list[StatefulApi]) -> Stateful:
    table = {**options, **_RATE, **_BY_EPOCH}
    rule, listed = partial(_rates, rate), list(chain(*members))
    return Stateful(f"{name}_schedule", "schedule", formula, rule, _no_data, table, listed, ("the rate",))


def _like_torch(name: str, *traits: Any, **options: Any) -> list[StatefulApi]:
    return use.TORCH(f"{_TORCH}.{name}", *traits, **options) + use.MINDSPORE(
        f"{_EXPERIMENTAL}.{name}", *traits, **options
    )


def _between(first: Any, last: Any, share: Any, shape: str = "linear") -> Any:
    return first + (last - first) * (share if shape == "linear" else (1 - np.cos(np.pi * share)) / 2)


def _through(t: int, points: Sequence[tuple[Any, Any]], shape: str) -> Any:
    """Interpolate between points, each a step and a rate."""
    require(all(before < after for (before, _), (after, _) in pairwise(points)))
    for (begin, first), (end, last) in pairwise(points):
        if t <= end:
            return _between(first, last, (t - begin) / (end - begin), shape)
    return points[-1][1]


def _periods(t: int, o: Named) -> Any:
    periods = max(t - o.begin, 0) / (o.steps or 1)
    return math.floor(periods) if o.staircase else periods


def _warming(rate: Rate) -> Rate:
    """Put a linear rise from `lr` to `peak` before a schedule, if it has one."""

    def warmed(t: int, o: Named) -> Any:
        require("peak" in o or not o.warmup)
        if t < o.warmup:
            return _between(o.lr, o.peak, t / o.warmup)
        return rate(t - o.warmup, Named(o, lr=o.get("peak", o.lr)))

    return warmed


def _exponential(t: int, o: Named) -> Any:
    require(o.gamma < 1 or not o.end)
    return np.maximum(o.lr * o.gamma ** _periods(t, o), o.end)


def _polynomial(t: int, o: Named) -> Any:
    t = max(t - o.begin, 0)
    length = o.steps * max(math.ceil(t / o.steps), 1) if o.cycle else o.steps
    return (o.lr - o.end) * (1 - min(t, length) / length) ** o.get("power", 1) + o.end


def _cosine(t: int, o: Named) -> Any:
    length = o.steps - o.warmup if o.counts_warmup else o.steps
    require(length > 0)
    end, angle = o.end + o.alpha * o.lr, np.pi * (t if o.goes_on else min(t, length)) / length
    return end + (o.lr - end) * ((1 + np.cos(angle)) / 2) ** o.get("exponent", 1)


def _linear_cosine(t: int, o: Named) -> Any:
    share = min(t, o.steps) / o.steps
    return o.lr * ((o.alpha + 1 - share) * (1 + np.cos(2 * np.pi * o.num_periods * share)) / 2 + o.beta)


def _restarts(t: int, o: Named) -> Any:
    length, height = o.steps, 1
    while t >= length:
        t, length, height = t - length, length * o.longer, height * o.get("m_mul", 1)
    end = o.end + o.alpha * o.lr
    return end + (o.lr - end) * height * (1 + np.cos(np.pi * t / length)) / 2


def _piecewise(t: int, o: Named) -> Any:
    passed = sum(t > each if o.inclusive else t >= each for each in o.boundaries)
    return o.rates[passed] if passed < len(o.rates) else np.nan


def _milestones(t: int, o: Named) -> Any:
    return o.lr * math.prod(factor for at, factor in (o.scales or [(at, o.gamma) for at in o.milestones]) if t >= at)


def _cyclic(t: int, o: Named) -> Any:
    down = o.down or o.up
    cycle, at = divmod(t, o.up + down)
    height = {"triangular": 1, "triangular2": 0.5**cycle, "exp_range": o.gamma**t}[o.mode]
    return o.base + (o.peak - o.base) * height * (at / o.up if at <= o.up else 1 - (at - o.up) / down)


def _one_cycle(t: int, o: Named) -> Any:
    """Its points are at whole steps, counted from 0, so that the last step has the final rate."""
    require(o.total)
    first, top = o.peak / o.div, o.share * o.total - o.early
    last = o.get("end") or (o.peak if o.final_of_peak else first) / o.final_div
    back = [(2 * top, first)] if o.three_phase else [(o.pct_final * o.total, first)] if o.pct_final else []
    require(top >= 1 and (not o.whole_steps or all(at % 1 == 0 for at, _ in [(top, 0), *back])))
    rate = _through(t, [(0, first), (top, o.peak), *back, (o.total - o.early, last)], o.shape)
    return rate if t < o.total or not o.early else np.nan


def _joined(t: int, o: Named) -> Any:
    passed = [each for each in o.boundaries if t >= each]
    return o.schedules[len(passed)](t - max(passed, default=0))


def _paddle_warmup(t: int, o: Named) -> Any:
    if t < o.warmup:
        return _between(o.start_lr, o.end_lr, t / o.warmup)
    return o.lr(t - o.warmup) if callable(o.lr) else o.lr


def _plateau(start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    rate, best, bad, resting, sign = o.lr, None, 0, 0, 1 if o.mode == "min" else -1
    for (value,) in feeds:
        if resting and o.rests_blindly:
            resting -= 1
        elif best is None or sign * (best - value) > o.threshold * (best if o.threshold_mode == "rel" else 1):
            best, bad, resting = value, 0, max(resting - 1, 0)
        else:
            bad, resting = 0 if resting else bad + 1, max(resting - 1, 0)
        if bad > o.patience:
            rate, bad, resting = np.maximum(rate * o.factor, o.min_lr), 0, o.cooldown
        yield [rate]


def _losses(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    return [], [[float(each)] for each in 4 + np.cumsum(rng.integers(-1, 2, _STEPS)) / 4]


# These multiply the rate by a factor, and so are promised to compound.
_CHAINABLE = "exponential_schedule milestone_schedule linear_schedule constant_schedule polynomial_schedule"
_ENDLESS = f"{_CHAINABLE} cosine_schedule restart_schedule lambda_schedule"
_NESTING = f"{_CHAINABLE} chained_schedule sequential_schedule"
_COSINE = {
    "steps T_max decay_steps decay_epoch": _LENGTH,
    "lr max_lr": (0.5, 2.0),
    "end eta_min min_lr end_value": (0.125, 0.0),
    "alpha": (0.25,),
    "exponent": (2.0,),
}
_WARMUP = {"warmup warmup_steps warmup_epoch warmup_iter": (3, 1), "peak peak_value warmup_target": (4.0,)}
_EARLY = trait("Its phases end one step early, so that step total - 1 has the final rate.", early=1)

RECORDS = [
    _schedule(
        "exponential",
        "The rate is lr * gamma ** (t / steps), with the exponent rounded down if it falls in stairs.",
        _warming(_exponential),
        _DECAY | _WARMUP | {"begin transition_begin": (2,), "end end_value target": (0.125,)},
        _like_torch("ExponentialLR"),
        _like_torch("StepLR", _STAIRS),
        use.TENSORFLOW(f"{_V1}.exponential_decay"),
        use.KERAS(f"{_KERAS}.ExponentialDecay"),
        use.OPTAX("optax.schedules.exponential_decay warmup_exponential_decay_schedule"),
        use.JAX(f"{_JAX}.exponential_decay", **_JAX_RATE),
        use.PADDLE(f"{_PADDLE}.ExponentialDecay"),
        use.PADDLE(f"{_PADDLE}.StepDecay", _STAIRS),
        use.MINDSPORE_CELL("mindspore.nn.ExponentialDecayLR"),
        use.MINDSPORE_LIST("mindspore.nn.exponential_decay_lr"),
        use.CHAINER(f"{_CHAINER}.ExponentialShift"),
        use.CHAINER(f"{_CHAINER}.StepShift", _STAIRS),
        use.MLX("mlx.optimizers.exponential_decay"),
        use.MLX("mlx.optimizers.step_decay", _STAIRS),
    ),
    _schedule(
        "natural_exponential",
        "The rate is lr * exp(-gamma * t / steps), with t / steps rounded down if it falls in stairs.",
        lambda t, o: o.lr * np.exp(-o.gamma * _periods(t, o) * (o.steps if o.by_epoch else 1)),
        _DECAY,
        use.TENSORFLOW(f"{_V1}.natural_exp_decay"),
        use.PADDLE(f"{_PADDLE}.NaturalExpDecay"),
        use.MINDSPORE_CELL("mindspore.nn.NaturalExpDecayLR"),
        use.MINDSPORE_LIST(
            "mindspore.nn.natural_exp_decay_lr", trait("Its gamma is for one epoch, not for `steps`.", by_epoch=True)
        ),
    ),
    _schedule(
        "inverse_time",
        "The rate is lr / (1 + gamma * t / steps), with t / steps rounded down if it falls in stairs.",
        lambda t, o: o.lr / (1 + o.gamma * _periods(t, o)) ** o.get("power", 1),
        _DECAY | {"power": (2.0, 0.5)},
        use.TENSORFLOW(f"{_V1}.inverse_time_decay"),
        use.KERAS(f"{_KERAS}.InverseTimeDecay"),
        use.JAX(f"{_JAX}.inverse_time_decay", **_JAX_RATE),
        use.PADDLE(f"{_PADDLE}.InverseTimeDecay"),
        use.MINDSPORE_CELL("mindspore.nn.InverseDecayLR"),
        use.MINDSPORE_LIST("mindspore.nn.inverse_decay_lr"),
        use.CHAINER(f"{_CHAINER}.InverseShift"),
    ),
    _schedule(
        "polynomial",
        "The rate is (lr - end) * (1 - t / steps) ** power + end. It then stays at the end, unless it cycles.",
        _polynomial,
        {"steps total_iters decay_steps transition_steps decay_epoch max_count": _LENGTH, "power rate": (2.0, 0.5, 1.0)}
        | {"end end_learning_rate end_value end_lr final_step_size": (0.125, 0.0), "begin transition_begin": (2,)}
        | {"cycle update_decay_steps update_decay_epoch": (True,)},
        _like_torch("PolynomialLR"),
        use.TENSORFLOW(f"{_V1}.polynomial_decay"),
        use.KERAS(f"{_KERAS}.PolynomialDecay"),
        use.OPTAX("optax.schedules.polynomial_schedule linear_schedule"),
        use.JAX(f"{_JAX}.polynomial_decay", **_JAX_RATE),
        use.PADDLE(f"{_PADDLE}.PolynomialDecay"),
        use.MINDSPORE_CELL("mindspore.nn.PolynomialDecayLR"),
        use.MINDSPORE_LIST("mindspore.nn.polynomial_decay_lr"),
        use.CHAINER(f"{_CHAINER}.PolynomialShift"),
        use.MLX("mlx.optimizers.linear_schedule"),
    ),
    _schedule(
        "linear",
        "The rate's factor goes in a straight line from the first to the last, and then stays.",
        lambda t, o: o.lr * _between(o.start_factor, o.end_factor, min(t / o.steps, 1)),
        {"steps total_iters total_steps": _LENGTH, "start_factor": (0.25, 1.0), "end_factor": (0.5, 0.0)},
        _like_torch("LinearLR"),
        use.PADDLE(f"{_PADDLE}.LinearLR"),
    ),
    _schedule(
        "constant",
        "The rate is lr * factor for the first steps, and then lr.",
        lambda t, o: o.lr * (o.factor if t < o.steps else 1),
        {"steps total_iters": _LENGTH, "factor": (0.25, 1.0), "lr value": (0.5,)},
        _like_torch("ConstantLR"),
        use.OPTAX("optax.schedules.constant_schedule"),
    ),
    _schedule(
        "warmup",
        "The rate rises in a straight line for the warm-up's steps, and then stays.",
        _warming(lambda t, o: o.lr),
        _WARMUP | {"lr warmup_start": (0.5, 0.0)},
        use.OPTAX("optax.schedules.warmup_constant_schedule"),
        use.MINDSPORE_CELL("mindspore.nn.WarmUpLR", **{"peak learning_rate": (0.5,)}),
        use.MINDSPORE_LIST("mindspore.nn.warmup_lr", **{"peak learning_rate": (0.5,)}),
        use.CHAINER(f"{_CHAINER}.WarmupShift", **{"peak init": (4.0,)}),
    ),
    _schedule(
        "cosine",
        "The rate is end + (lr - end) * (1 + cos(pi * t / steps)) / 2, after any linear warm-up.",
        _warming(_cosine),
        _COSINE | _WARMUP,
        _like_torch("CosineAnnealingLR", _GOES_ON),
        use.TENSORFLOW(f"{_V1}.cosine_decay"),
        use.KERAS(f"{_KERAS}.CosineDecay"),
        use.OPTAX("optax.schedules.cosine_decay_schedule"),
        use.OPTAX(
            "optax.schedules.warmup_cosine_decay_schedule", trait("Its steps include the warm-up.", counts_warmup=True)
        ),
        use.PADDLE(f"{_PADDLE}.CosineAnnealingDecay", _GOES_ON),
        use.MINDSPORE_CELL("mindspore.nn.CosineDecayLR"),
        use.MINDSPORE_LIST("mindspore.nn.cosine_decay_lr"),
        use.MLX("mlx.optimizers.cosine_decay"),
    ),
    _schedule(
        "linear_cosine",
        "The rate is lr * ((alpha + 1 - t / steps) * (1 + cos(2 * pi * num_periods * t / steps)) / 2 + beta).",
        _linear_cosine,
        _COSINE | {"num_periods": (1.5,), "beta": (0.125,)},
        use.TENSORFLOW(f"{_V1}.linear_cosine_decay"),
    ),
    _schedule(
        "restart",
        "The rate falls along half a cosine, and restarts at the top with a period that is longer by the multiplier.",
        _restarts,
        _COSINE | {"steps T_0 first_decay_steps": _LENGTH, "longer T_mult t_mul": (2, 1, 3), "m_mul": (0.5,)},
        use.TORCH_BY_EPOCH(f"{_TORCH}.CosineAnnealingWarmRestarts"),
        use.MINDSPORE(f"{_EXPERIMENTAL}.CosineAnnealingWarmRestarts"),
        use.TENSORFLOW(f"{_V1}.cosine_decay_restarts"),
        use.KERAS(f"{_KERAS}.CosineDecayRestarts"),
        use.PADDLE(f"{_PADDLE}.CosineAnnealingWarmRestarts"),
    ),
    _schedule(
        "piecewise",
        "Each stretch between two boundaries has its own rate.",
        _piecewise,
        {"boundaries": ([2, 5], [1, 2], [0, 3]), "rates values": ([0.5, 0.25, 2.0],)},
        use.TENSORFLOW.but(construct="$api(step, $options)")(f"{_V1}.piecewise_constant", _INCLUSIVE),
        use.KERAS(f"{_KERAS}.PiecewiseConstantDecay", _INCLUSIVE),
        use.JAX(f"{_JAX}.piecewise_constant", _INCLUSIVE),
        use.PADDLE(f"{_PADDLE}.PiecewiseDecay"),
        use.MINDSPORE_LIST(
            "mindspore.nn.piecewise_constant_lr",
            **{"boundaries milestone": ([2, 5, 9], [1, 2, 3]), "rates learning_rates": ([0.5, 0.25, 2.0],)},
        ),
    ),
    _schedule(
        "milestone",
        "From each milestone on, the rate is multiplied by gamma.",
        _milestones,
        _DECAY
        | {"milestones step_value": ([2, 5], [1, 2], [0, 3], [2, 2])}
        | {"scales boundaries_and_scales": (spelt("{2: 0.5, 5: 3.0}", scales=[(2, 0.5), (5, 3.0)]),)},
        _like_torch("MultiStepLR"),
        use.OPTAX("optax.schedules.piecewise_constant_schedule", trait(milestones=())),
        use.PADDLE(f"{_PADDLE}.MultiStepDecay"),
        use.CHAINER(f"{_CHAINER}.MultistepShift", step_value=([2, 5], [1, 2]), gamma=(0.5, 0.9)),
    ),
    _schedule(
        "interpolated",
        "The rate is interpolated between given points, and stays after the last.",
        lambda t, o: _through(t, [(0, o.lr), *((at, o.lr * factor) for at, factor in o.points)], o.shape),
        {"shape interpolate_type": ("linear", "cosine")}
        | {"points boundaries_and_scales": (spelt("{2: 0.5, 5: 3.0}", points=[(2, 0.5), (5, 1.5)]),)},
        use.OPTAX("optax.schedules.piecewise_interpolate_schedule", trait(points=())),
    ),
    _schedule(
        "shift",
        "The rate goes in a straight line between two values, from one step to another.",
        lambda t, o: _between(o.first, o.last, min(max(t - o.begin, 0) / (o.end - o.begin), 1)),
        {"first,last value_range": ((0.5, 2.0), (0.5, 0.0)), "begin,end time_range": ((2, 6), (0, 1))},
        use.CHAINER(f"{_CHAINER}.LinearShift"),
    ),
    _schedule(
        "lambda",
        "The rate is lr times the function's value for the step.",
        lambda t, o: o.lr / (t + 2),
        {"lr_lambda": (spelt("lambda t: 1 / (t + 2)"),)},
        _like_torch("LambdaLR"),
        use.PADDLE(f"{_PADDLE}.LambdaDecay"),
    ),
    _schedule(
        "multiplicative",
        "Each step after the first multiplies the rate by the function's value for that step.",
        lambda t, o: o.lr / (t + 1),
        {"lr_lambda": (spelt("lambda t: t / (t + 1)"),)},
        _like_torch("MultiplicativeLR"),
        use.PADDLE(f"{_PADDLE}.MultiplicativeDecay"),
    ),
    _schedule(
        "noam",
        "The rate is lr / sqrt(d_model) * min(t ** -0.5, t * warmup ** -1.5).",
        lambda t, o: o.lr * o.d_model**-0.5 * min(max(t, 1) ** -0.5, t * o.warmup**-1.5),
        _WARMUP | {"d_model": (4, 10)},
        use.PADDLE(f"{_PADDLE}.NoamDecay"),
    ),
    _schedule(
        "cyclic",
        "The rate rises from the base to the peak and falls back, in straight lines. The mode scales each cycle.",
        _cyclic,
        {"base base_lr base_learning_rate": (0.25,), "peak max_lr max_learning_rate": (2.0,)}
        | {"up step_size_up": (2, 1, 3), "down step_size_down": (1, 4), "mode": ("triangular2", "exp_range")}
        | {"gamma exp_gamma": (0.75,), "cycle_momentum": (False,)},
        _like_torch("CyclicLR"),
        use.PADDLE(f"{_PADDLE}.CyclicLR"),
    ),
    _schedule(
        "one_cycle",
        "The rate rises from peak / div_factor to the peak, and then falls to its final value.",
        _one_cycle,
        {"peak max_lr max_learning_rate peak_value": (2.0,), "total total_steps transition_steps": (10, 8, 13)}
        | {"share pct_start phase_pct": (0.25, 0.5), "shape anneal_strategy": ("linear",), "three_phase": (True,)}
        | {"div div_factor divide_factor": (4.0,), "final_div final_div_factor": (8.0,), "pct_final": (0.75,)}
        | {"end end_learning_rate": (0.125,)},
        use.TORCH(f"{_TORCH}.OneCycleLR", _EARLY),
        use.PADDLE(f"{_PADDLE}.OneCycleLR", _EARLY),
        use.OPTAX("optax.schedules.cosine_onecycle_schedule", trait(shape="cosine", whole_steps=True)),
        use.OPTAX(
            "optax.schedules.linear_onecycle_schedule",
            trait("Its final rate is a share of the peak.", shape="linear", whole_steps=True, final_of_peak=True),
            transition_steps=(20, 8),
        ),
    ),
    _schedule(
        "annealing",
        "The rate goes from the optimizer's to the target, and then stays.",
        lambda t, o: _between(o.lr, o.swa_lr, min(t / o.steps, 1), o.shape),
        {"swa_lr": (0.125, 2.0), "steps anneal_epochs": _LENGTH, "shape anneal_strategy": ("linear",)},
        use.TORCH("torch.optim.swa_utils.SWALR"),
    ),
    _schedule(
        "chained",
        "Chained schedules compound: each multiplies the rate as it would alone.",
        lambda t, o: o.lr * math.prod(each(t) / o.lr for each in o.schedules),
        {"schedules schedulers": (Nested(_CHAINABLE, 2), Nested(_CHAINABLE, 3))},
        use.TORCH_NESTING.but(construct="$api($options)")(f"{_TORCH}.ChainedScheduler"),
    ),
    _schedule(
        "sequential",
        "At each boundary the next schedule takes over, from its own first step.",
        _joined,
        {
            "schedules schedulers": (
                Nested(_ENDLESS, 3),
                Nested(_NESTING, 3),
            ),
            "boundaries milestones": ([3, 7], [1, 2], [5, 6], [0, 3]),
        },
        use.TORCH_NESTING(f"{_TORCH}.SequentialLR"),
        use.MINDSPORE(f"{_EXPERIMENTAL}.SequentialLR"),
        use.OPTAX("optax.schedules.join_schedules"),
        use.MLX("mlx.optimizers.join_schedules"),
    ),
    _schedule(
        "warmup_then",
        "The rate rises in a straight line for the warm-up's steps, and then follows the given rate or schedule.",
        _paddle_warmup,
        _WARMUP | {"start_lr": (0.125, 0.0), "end_lr": (1.0,)},
        use.PADDLE(f"{_PADDLE}.LinearWarmup", learning_rate=(0.5, Nested(_ENDLESS))),
    ),
    Stateful(
        "plateau_schedule",
        "schedule",
        "The rate is multiplied by the factor once the metric has not improved for more than `patience` steps.",
        _plateau,
        _losses,
        _RATE
        | {"mode": ("max",), "factor": (0.5,), "patience": (1, 0, 2), "threshold": (0.125, 0.25)}
        | {"threshold_mode": ("abs",), "cooldown": (2,), "min_lr": (0.125,)},
        [
            *use.TORCH_PLATEAU(f"{_TORCH}.ReduceLROnPlateau"),
            *use.MINDSPORE_PLATEAU(f"{_EXPERIMENTAL}.ReduceLROnPlateau"),
            *use.PADDLE_PLATEAU(
                f"{_PADDLE}.ReduceOnPlateau", trait("It ignores the metric during a cooldown.", rests_blindly=True)
            ),
        ],
        ("the rate",),
    ),
]
