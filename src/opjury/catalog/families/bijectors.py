"""Changes of variable for distributions. A `log_det` is the logarithm of the Jacobian's determinant."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.distributions import DISTRIBUTION, PADDLE, TORCH
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.families.distributions_multivariate import SIMPLEX, draw_vectors
from opjury.catalog.operation import Recipe, arguments, step
from opjury.oracles.rules import Rule

_MINDSPORE = "mindspore.nn.probability.bijector"


def _member(api: str, member: str, **more: Any) -> Recipe:
    return Recipe(
        api,
        "The constructor takes the parameters, and a member takes the point.",
        call=lambda x, **parameters: arguments(*parameters.values()),
        then=lambda x, **_: [step(member, x)],
        **more,
    )


def _log_det(name: str, forward: Callable[..., Any]) -> tuple[Recipe, Recipe]:
    def with_image(x: np.ndarray, **parameters: Any) -> Any:
        return [step("log_abs_det_jacobian", x, np.asarray(forward(x.astype("longdouble"), **parameters), x.dtype))]

    return (
        _member(f"{PADDLE}.{name}", "forward_log_det_jacobian"),
        Recipe(
            f"{TORCH}.{name}",
            "It takes the point and its image.",
            call=lambda x, **parameters: arguments(*parameters.values()),
            then=with_image,
        ),
    )


def draw_points(parameters: tuple[str, ...], d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 2)
    batch = d.broadcastable(shape)
    return {"x": d.tensor(shape)} | {name: d.tensor(batch) for name in parameters}


def _log_slope(x: np.ndarray) -> Any:
    """Of the sigmoid."""
    return -np.logaddexp(0, x) - np.logaddexp(0, -x)


def _pieces_after(x: np.ndarray) -> Any:
    """The logarithm of how many pieces follow each break. The offset makes zeros give equal pieces."""
    return np.log(np.arange(x.shape[-1], 0, -1, dtype=x.dtype))


def _log_rests(x: np.ndarray) -> Any:
    """What is left of the stick after each break."""
    return -np.logaddexp(0, x - _pieces_after(x)).cumsum(-1)


def stick_breaking(x: np.ndarray) -> Any:
    rests = _log_rests(x)
    return np.exp(np.concatenate([rests + x - _pieces_after(x), rests[..., -1:]], -1))


def stick_breaking_inverse(x: np.ndarray) -> Any:
    head = x[..., :-1]
    return np.log(head / (1 - head.cumsum(-1))) + _pieces_after(head)


def stick_breaking_log_det(x: np.ndarray) -> Any:
    return _log_slope(x - _pieces_after(x)).sum(-1) + _log_rests(x)[..., :-1].sum(-1)


def _linear_tail(start: float, source: str, apis: str = "*") -> Rule:
    return Rule(
        "linear-softplus",
        "Past a threshold, softplus is taken to be the identity, which drops a term too small for float32.",
        source,
        lambda e: (np.abs(e.args["x"]) >= start) & (np.abs(e.actual - e.expected) < 1e-6),
        apis,
    )


_THRESHOLD = "the `threshold` parameter of softplus in PyTorch and in Paddle"
_POINTWISE = DISTRIBUTION.but(draw=partial(draw_points, ()), domain=Domain(bounds=(-1e4, 1e4)), floor=1)
_STICKS = _POINTWISE.but(draw=partial(draw_vectors, ("x",)), elementwise=False, domain=Domain(-2, 2, bounds=(-4, 4)))

OPERATIONS = [
    _POINTWISE(
        "sigmoid_log_det",
        _log_slope,
        recipes=_log_det("SigmoidTransform", lambda x: 1 / (1 + np.exp(-x))),
        rules=(_linear_tail(20, _THRESHOLD),),
    ),
    _POINTWISE(
        "tanh_log_det",
        lambda x: _log_slope(2 * x) + np.log(x.dtype.type(4)),
        recipes=_log_det("TanhTransform", np.tanh),
        rules=(_linear_tail(10, _THRESHOLD),),
    ),
    _POINTWISE(
        "power_log_det",
        lambda x, power: np.log(np.abs(power)) + (power - 1) * np.log(x),
        draw=partial(draw_points, ("power",)),
        domain=Domain(0.25, 4, bounds=(0.01, 100)),
        domains={"power": Domain(-3, 3, edges=(1, 2), bounds=(-8, 8), repair=lambda p: np.where(abs(p) < 0.01, 1, p))},
        recipes=_log_det("PowerTransform", lambda x, power: x**power),
    ),
    _POINTWISE(
        "softplus_inverse",
        lambda x: x + np.log(-np.expm1(-x)),
        domain=Domain(0.1, 8, bounds=(1e-30, 1e30)),
        recipes=(_member(f"{TORCH}.SoftplusTransform", "inv"), _member(f"{_MINDSPORE}.Softplus", "inverse")),
        rules=(_linear_tail(14, "the source of MindSpore's Softplus bijector", "mindspore.*"),),
        same_kernel_as="expm1",
    ),
    _STICKS(
        "stick_breaking",
        stick_breaking,
        recipes=(
            _member(f"{TORCH}.StickBreakingTransform", ""),
            _member(f"{PADDLE}.StickBreakingTransform", "forward"),
        ),
    ),
    _STICKS(
        "stick_breaking_inverse",
        stick_breaking_inverse,
        domain=SIMPLEX,
        same_kernel_as="stick_breaking",
        recipes=(
            _member(f"{TORCH}.StickBreakingTransform", "inv"),
            _member(f"{PADDLE}.StickBreakingTransform", "inverse"),
        ),
    ),
    _STICKS(
        "stick_breaking_log_det",
        stick_breaking_log_det,
        same_kernel_as="stick_breaking",
        recipes=_log_det("StickBreakingTransform", stick_breaking),
    ),
]
