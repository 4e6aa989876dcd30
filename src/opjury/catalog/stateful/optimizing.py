"""What all optimizers' records share: their data, and what is done to a gradient before and after the update rule."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from opjury.catalog.stateful.steps import Feed, Named, OptionTable, Stateful, StatefulApi, require

# Gives a parameter's new value from its old one, its gradient, its state and the options. `s.t` counts from 1.
Update = Callable[[Any, Any, Named, Named], Any]

# Few, since JAX compiles for each. The longest reaches a kernel's vectorised loop and its tail.
_SHAPES = [(3,), (2, 3), (2, 35), (2, 35), (), (0,)]
# Epsilon is large in some cases, or it would not show where it is added.
_COMMON: OptionTable = {
    "lr learning_rate step_size": (0.25, 0.03),
    "wd weight_decay weight_decay_rate lamb_weight_decay": (0.25, 0.0),
    "eps epsilon": (0.125,),
    "maximize": (True,),
    "momentum mass": (0.75, 0.0),
    "nesterov use_nesterov": (True, False),
}


def eighths(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw numbers that every dtype holds exactly, and that read well in a script."""
    return np.asarray(rng.integers(-16, 17, shape) / 8)


def _gradient(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Draw a gradient, of which some rows are zero, as an embedding's are."""
    rows = rng.random(shape[:1] + (1,) * (len(shape) - 1)) > 0.2
    return np.asarray(eighths(rng, shape) * rows * scale + 0.0)


def gradients(rng: np.random.Generator, constants: Named) -> tuple[list[Any], list[Feed]]:
    """Draw two parameters, and their gradients for enough steps to reach RAdam's second phase."""
    choices = _SHAPES if not constants.refuses_scalars else _SHAPES[:4]
    shapes = [(2, 3)] * 2 if constants.matrices else [choices[rng.integers(4)], choices[rng.integers(len(choices))]]
    start = [eighths(rng, shapes[0]), eighths(rng, shapes[1]) * (rng.random() > 0.15) + 0.0]  # a bias starts at zero
    scale, has_gaps = rng.choice([1, 1, 1, 2**-10, 32]), constants.missing and rng.random() < 0.25
    feeds: list[Any] = [[_gradient(rng, shape, scale) for shape in shapes] for _ in range(7)]
    if rng.random() < 0.15:  # a whole gradient of zeros, before any state has built up
        feeds[0] = [0 * abs(each) for each in feeds[0]]
    for feed in feeds if has_gaps else ():
        feed[1] = feed[1] if rng.random() < 0.6 else None
    return start, feeds


def norm(*arrays: Any, order: float = 2) -> Any:
    if order == np.inf:
        return max(abs(each).max(initial=0) for each in arrays)
    return sum((abs(each) ** order).sum() for each in arrays) ** (1 / order)


def clipped(grads: Sequence[Any], o: Named) -> list[Any]:
    """Clip gradients by value, by the norm of each, or by the norm of all."""
    require(sum(name in o for name in ("clipvalue", "clipnorm", "global_clipnorm")) <= 1)
    present = [each for each in grads if each is not None]

    def clip(g: Any) -> Any:
        if "clipvalue" in o:
            return np.clip(g, o.get("lower", -o.clipvalue), o.clipvalue)
        if (limit := o.get("clipnorm", o.get("global_clipnorm"))) is None:
            return g
        length = norm(*([g] if "clipnorm" in o else present), order=o.norm_type or 2) + o.norm_eps
        return g * (limit / length) if length > limit else g

    return [None if each is None else clip(each) for each in grads]


def _stepped(update: Update, p: Any, g: Any, s: Named, o: Named) -> Any:
    """Update one parameter, with the kind of weight decay that the options name."""
    if np.iscomplexobj(p):  # as two real parameters
        pair = _stepped(update, p[..., None].view("float64"), (g + 0j)[..., None].view("float64"), s, o)
        return pair[..., 0] + 1j * pair[..., 1]
    g = -g if o.maximize else g
    if o.decay == "in the rule" or not (o.wd or o.l1_decay):
        return update(p, g, s, o)
    if o.decoupled:
        return update(p * (1 - o.wd * (o.get("eta", 1) if o.decay == "without the rate" else o.lr)), g, s, o)
    return update(p, g + o.wd * p + o.l1_decay * np.sign(p), s, o)


def _options_of(position: int, step: int, o: Named) -> Named:
    """Give the options that hold for one parameter in one step. A schedule counts those that only accumulate too."""
    own = Named(o | o.group) if o.group and position == 0 else Named(o)
    if o.group_scales_rate and position == 0 and "lr" in (o.group or {}):
        own.lr = o.lr * o.group["lr"]
    if o.halving:
        require(not o.group)
        own.lr = o.lr * 0.5 ** (step - 1)
    return own


def optimize(update: Update, start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    """Yield the parameters after each step."""
    has_gaps = any(each is None for each in chain(*feeds))
    require(sum(map(bool, (has_gaps, o.accumulate, o.use_ema))) <= 1)
    require(not (o.group and (o.global_clipnorm or o.l1_decay or len(start) < 2)))
    params, states, period = list(start), [Named() for _ in start], o.accumulate or 1
    for number, feed in enumerate(feeds, 1):
        step, is_waiting = divmod(number, period)
        if is_waiting:
            yield list(params)
            continue
        if o.accumulate:
            feed = [sum(each) / period for each in zip(*feeds[number - period : number], strict=True)]
        if o.missing == "zero":
            feed = [0 * p if g is None else g for p, g in zip(params, feed, strict=True)]
        grads = clipped([None if g is None else g / (o.loss_scale or 1) for g in feed], o)
        for position, (g, s) in enumerate(zip(grads, states, strict=True)):
            if g is not None:
                s.t = step if o.missing == "counted" else s.t + 1
                params[position] = _stepped(update, params[position], g, s, _options_of(position, number, o))
            if o.use_ema:
                kept = o.ema_momentum if step > 1 else 0
                s.average = kept * s.average + (1 - kept) * params[position]
                if o.overwrite and step % o.overwrite == 0:
                    params[position] = s.average
        yield list(params)


def optimizer(name: str, formula: str, update: Update, options: OptionTable, *members: list[StatefulApi]) -> Stateful:
    rule = partial(optimize, update)
    return Stateful(
        name, "optimizer", formula, rule, gradients, {**options, **_COMMON}, list(chain(*members)), ("a parameter",)
    )
