"""Recurrent cells and layers, with their weights aligned.

The logical layout is PyTorch's. `weights` has four tensors for each layer and direction: the matrices of the input
and of the state, and a bias for each. Their rows are grouped by gate. `states` is the output, then an LSTM's memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import DType, Step
from opjury.catalog.drawing import Domain, Draw, Slot, between
from opjury.catalog.layers import sigmoid
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS

Arrays = Sequence[np.ndarray]

WEIGHTS = Domain(-1, 1, bounds=(-2, 2))
LEARNED = Family(
    "recurrent",
    category="nn",
    dtypes=WIDE_FLOATS,
    domain=Domain(-2, 2, bounds=(-16, 16)),
    domains={"weights": WEIGHTS},
    floor=1,
)
_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_REASON = "Its weights are set one by one, in its own layout."


_ACTIVATIONS: dict[str, Callable[[np.ndarray], Any]] = {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
}
_WITHOUT_BIAS = {"without_bias": (True,)}
_GATED = {**_WITHOUT_BIAS, "activation": ("softsign",), "recurrent_activation": ("hard_sigmoid",)}


def _lstm(
    fed: np.ndarray,
    carried: np.ndarray,
    states: Arrays,
    activation: str = "tanh",
    recurrent_activation: str = "sigmoid",
) -> list[np.ndarray]:
    squash, gate = _ACTIVATIONS[activation], _ACTIVATIONS[recurrent_activation]
    admit, forget, update, emit = np.split(fed + carried, 4, -1)
    memory = gate(forget) * states[1] + gate(admit) * squash(update)
    return [gate(emit) * squash(memory), memory]


def _gru(
    fed: np.ndarray,
    carried: np.ndarray,
    states: Arrays,
    activation: str = "tanh",
    recurrent_activation: str = "sigmoid",
) -> list[np.ndarray]:
    reset, keep, _ = np.split(_ACTIVATIONS[recurrent_activation](fed + carried), 3, -1)
    size = keep.shape[-1]
    return [keep * states[0] + (1 - keep) * _ACTIVATIONS[activation](fed[:, -size:] + reset * carried[:, -size:])]


class Kind(NamedTuple):
    name: str
    advance: Callable[..., list[np.ndarray]]
    """From the projections of the input and of the state, and the states, to the next states."""
    gates: int
    title: str
    """Its class in PyTorch and MindSpore."""
    activation: str = ""

    @property
    def state_count(self) -> int:
        return 2 if self.title == "LSTM" else 1

    @property
    def long_title(self) -> str:
        """Its class in Keras and Paddle."""
        return "SimpleRNN" if self.activation else self.title

    @property
    def options(self) -> dict[str, Any]:
        return _WITHOUT_BIAS if self.activation else _GATED

    def activated(self, parameter: str) -> dict[str, str]:
        return {parameter: self.activation} if self.activation else {}


_KINDS = (
    Kind("rnn_tanh", lambda fed, carried, _: [np.tanh(fed + carried)], 1, "RNN", "tanh"),
    Kind("rnn_relu", lambda fed, carried, _: [np.maximum(fed + carried, 0)], 1, "RNN", "relu"),
    Kind("lstm", _lstm, 4, "LSTM"),
    Kind("gru", _gru, 3, "GRU"),
)


def _draw_weights(d: Draw, gates: int, inputs: int, size: int) -> list[Slot]:
    if not inputs:
        raise ValueError("a cell needs an input feature")
    return [d.tensor((gates * size, *columns)) for columns in ((inputs,), (size,), (), ())]


def draw_cell(kind: Kind, d: Draw) -> dict[str, Any]:
    rows, inputs, size = d.size(1, 4), d.size(), d.choice(2, 3, 1, 8, 17)
    return {
        "x": d.tensor((rows, inputs)),
        "states": [d.tensor((rows, size))] * kind.state_count,
        "weights": _draw_weights(d, kind.gates, inputs, size),
    }


def draw_layer(kind: Kind, d: Draw) -> dict[str, Any]:
    steps, rows, inputs, size = d.size(1, 4), d.size(1, 4), d.size(1, 4), d.choice(3, 2, 1, 8)
    layers, directions, ragged = d.choice(1, 2), d.choice(1, 2), d.choice(False, False, True)
    widths = [inputs] * directions + [size * directions] * (layers - 1) * directions
    return {
        "x": d.tensor((steps, rows, inputs)),
        "states": [d.tensor((len(widths), rows, size))] * kind.state_count,
        "weights": [slot for width in widths for slot in _draw_weights(d, kind.gates, width, size)],
        "lengths": d.tensor((rows,), between(1, steps, dtype="int32")) if ragged else None,
        "num_layers": layers,
        "bidirectional": directions == 2,
    }


def cell(
    kind: Kind, x: np.ndarray, states: Arrays, weights: Arrays, without_bias: bool = False, **activations: str
) -> list[np.ndarray]:
    biases = (0, 0) if without_bias else weights[2:]
    return kind.advance(x @ weights[0].T + biases[0], states[0] @ weights[1].T + biases[1], states, **activations)


def _running(steps: int, rows: int, lengths: Any) -> np.ndarray:
    return np.asarray(np.arange(steps)[:, None] < (np.full(rows, steps) if lengths is None else lengths))


def layer(
    kind: Kind,
    x: np.ndarray,
    states: Arrays,
    weights: Arrays,
    lengths: Any,
    num_layers: int,
    bidirectional: bool,
    go_backwards: bool = False,
    **options: Any,
) -> list[np.ndarray]:
    """The outputs, which are zero past a row's length, and then the last states. With `go_backwards` the steps are
    taken from the last to the first, and the outputs come in that order."""
    if not len(x):
        raise ValueError("a sequence needs a step")
    running, directions = _running(len(x), x.shape[1], lengths)[..., None], 1 + bidirectional
    if go_backwards:
        x, running = x[::-1], running[::-1]
    last = []
    for depth in range(num_layers):
        outputs = np.zeros((directions, len(x), *states[0].shape[1:]), x.dtype)
        for direction in range(directions):
            unit = depth * directions + direction
            current = [state[unit] for state in states]
            for time in range(len(x))[:: -1 if direction else 1]:
                following = cell(kind, x[time], current, weights[4 * unit : 4 * unit + 4], **options)
                current = [np.where(running[time], new, old) for new, old in zip(following, current, strict=True)]
                outputs[direction, time] = following[0] * running[time]
            last.append(current)
        x = np.concatenate(list(outputs), -1)
    return [x, *np.swapaxes(last, 0, 1)]


def _state(states: Arrays) -> Any:
    return tuple(states) if len(states) > 1 else states[0]


def dtype_of(x: np.ndarray) -> DType:
    return DType(x.dtype.name)


def _assigned(setter: str, weights: Arrays, bidirectional: bool | None = None) -> list[Step]:
    """Three libraries name their weights alike. `bidirectional` is None for a cell."""
    suffixes = [f"_l{depth}{way}" for depth in (0, 1) for way in ("", "_reverse")[: 1 + bool(bidirectional)]]
    names = _NAMES if bidirectional is None else [name + suffix for suffix in suffixes for name in _NAMES]
    return [step(f"{name}.{setter}", weight) for name, weight in zip(names, weights, strict=False)]


def _sizes(x: np.ndarray, states: Arrays, **_: Any) -> tuple[int, int]:
    return x.shape[-1], states[0].shape[-1]


def _regrouped(weight: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    gates = np.split(weight, len(order))
    return np.concatenate([gates[gate] for gate in order])


def _keras_steps(kind: Kind, x: np.ndarray, weights: Arrays) -> list[Step]:
    """Its GRU has the first two gates exchanged, and only that keeps the two biases apart."""
    if kind.title == "GRU":
        weights = [_regrouped(weight, (1, 0, 2)) for weight in weights]
    bias = np.stack(weights[2:]) if kind.title == "GRU" else weights[2] + weights[3]
    return [step("build", x.shape), step("set_weights", [weights[0].T, weights[1].T, bias])]


def _also_without_bias(recipe: Recipe) -> Recipe:
    """Give the recipe of a class in PyTorch or Keras the option `without_bias`. Other recipes stay as they are."""
    keyword = {"torch": "bias", "keras": "use_bias"}.get(recipe.apis.partition(".")[0])
    make, use = recipe.call, recipe.then
    if not (keyword and make and use):
        return recipe

    def call(without_bias: bool = False, **args: Any) -> Any:
        positional, keywords = make(**args)
        return positional, keywords | ({keyword: False} if without_bias else {})

    def then(without_bias: bool = False, **args: Any) -> Sequence[Step]:
        steps = use(**args)
        if not without_bias:
            return steps
        kept = (each for each in steps if not each.member.startswith("bias_"))
        return [
            step(each.member, each.args[0][:2]) if each.member == "set_weights" and each.args else each for each in kept
        ]

    return replace(recipe, call=call, then=then)


def _cell_record(kind: Kind) -> Operation:
    def recipe(api: str, call: Callable[..., Any], prepare: Callable[..., list[Step]], **more: Any) -> Recipe:
        def then(x: np.ndarray, states: Arrays, weights: Arrays) -> list[Step]:
            return [*prepare(x, weights), step("", x, list(states) if api.startswith("keras") else _state(states))]

        return Recipe(api, _REASON, call=call, then=then, **more)

    def like_torch(**a: Any) -> Any:
        return arguments(*_sizes(**a), **kind.activated("nonlinearity"), dtype=dtype_of(a["x"]))

    recipes = (
        Recipe(
            f"torch.{kind.name}_cell",
            "It takes each weight as an argument.",
            call=lambda x, states, weights: arguments(x, _state(states), *weights),
        ),
        recipe(f"torch.nn.{kind.title}Cell", like_torch, lambda _, weights: _assigned("data.copy_", weights)),
        recipe(f"mindspore.nn.{kind.title}Cell", like_torch, lambda _, weights: _assigned("set_data", weights)),
        recipe(
            f"paddle.nn.{kind.long_title}Cell",
            lambda **a: arguments(*_sizes(**a), **kind.activated("activation")),
            lambda x, weights: [step("to", dtype=dtype_of(x)), *_assigned("set_value", weights)],
            outputs="out[1:]",
        ),
        recipe(
            f"keras.layers.{kind.long_title}Cell",
            lambda **a: arguments(_sizes(**a)[1], **kind.activated("activation"), dtype=dtype_of(a["x"])),
            partial(_keras_steps, kind),
            outputs="out[1:]",
        ),
    )
    return LEARNED(
        f"{kind.name}_cell",
        partial(cell, kind),
        draw=partial(draw_cell, kind),
        options=kind.options,
        recipes=tuple(map(_also_without_bias, recipes)),
    )


def _chainer_layer(kind: Kind, bidirectional: bool) -> Recipe:
    def call(x: np.ndarray, states: Arrays, weights: Arrays, num_layers: int, **_: Any) -> Any:
        def by_gate(first: int) -> list[list[np.ndarray]]:
            pairs = (weights[start : start + 2] for start in range(first, len(weights), 4))
            return [[gate for weight in pair for gate in np.split(weight, kind.gates)] for pair in pairs]

        return arguments(num_layers, 0.0, *states, by_gate(0), by_gate(2), list(x), **kind.activated("activation"))

    return Recipe(
        f"chainer.functions.n_step_{'bi' * bidirectional}{kind.title.lower()}",
        "It takes a list of time steps and a matrix for each gate, and gives the states first.",
        assume={"lengths": None, "bidirectional": bidirectional},
        call=call,
        outputs=f"[np.stack(out[{kind.state_count}:]), *out[:{kind.state_count}]]",
    )


def _keras_layer(kind: Kind) -> Recipe:
    def then(x: np.ndarray, states: Arrays, weights: Arrays, lengths: Any, **_: Any) -> list[Step]:
        masks = {} if lengths is None else {"mask": _running(len(x), x.shape[1], lengths).T}
        x = x.swapaxes(0, 1)
        return [*_keras_steps(kind, x, weights), step("", x, initial_state=[state[0] for state in states], **masks)]

    settings = {"return_sequences": True, "return_state": True, "zero_output_for_mask": True}
    return Recipe(
        f"keras.layers.{kind.long_title}",
        "It is one layer in one direction, with the batch axis first and a mask in place of lengths.",
        assume={"num_layers": 1, "bidirectional": False},
        call=lambda **a: arguments(_sizes(**a)[1], **kind.activated("activation"), **settings, dtype=dtype_of(a["x"])),
        then=then,
        outputs="[out[0].swapaxes(0, 1), *(state[None] for state in out[1:])]",
    )


def _layer_record(kind: Kind) -> Operation:
    def like_torch(num_layers: int, bidirectional: bool, **a: Any) -> Any:
        settings = {"num_layers": num_layers, "bidirectional": bidirectional, **kind.activated("nonlinearity")}
        return arguments(*_sizes(**a), **settings, dtype=dtype_of(a["x"]))

    def like_paddle(num_layers: int, bidirectional: bool, **a: Any) -> Any:
        direction = "bidirectional" if bidirectional else "forward"
        return arguments(*_sizes(**a), num_layers, direction, time_major=True, **kind.activated("activation"))

    def run(setter: str, x: np.ndarray, states: Arrays, weights: Arrays, lengths: Any, **a: Any) -> list[Step]:
        ragged = [] if lengths is None else [lengths]
        return [*_assigned(setter, weights, a["bidirectional"]), step("", x, _state(states), *ragged)]

    recipes = (
        Recipe(
            f"torch.{kind.name}",
            "It takes the weights as a list, and every setting by position.",
            assume={"lengths": None},
            call=lambda x, states, weights, num_layers, bidirectional, **_: arguments(
                x, _state(states), weights, True, num_layers, 0.0, False, bidirectional, False
            ),
        ),
        Recipe(
            f"torch.nn.{kind.title}",
            _REASON,
            assume={"lengths": None},
            call=like_torch,
            then=partial(run, "data.copy_"),
        ),
        Recipe(f"mindspore.nn.{kind.title}", _REASON, call=like_torch, then=partial(run, "set_data")),
        Recipe(
            f"paddle.nn.{kind.long_title}",
            "Its weights are set one by one. They have the default dtype, and converting the layer raises.",
            dtypes=("float32",),
            call=like_paddle,
            then=partial(run, "set_value"),
        ),
        _keras_layer(kind),
        *(_chainer_layer(kind, bidirectional) for bidirectional in (False, True)),
    )
    return LEARNED(
        f"{kind.name}_layer",
        partial(layer, kind),
        draw=partial(draw_layer, kind),
        same_kernel_as=f"{kind.name}_cell",
        options={**kind.options, "go_backwards": (True,)},
        recipes=tuple(map(_also_without_bias, recipes)),
    )


def early_reset_gru(x: np.ndarray, states: Arrays, weights: Arrays) -> Any:
    """The first GRU, whose reset gate acts before the state's matrix."""
    fed = np.split(x @ weights[0].T + weights[2] + weights[3], 3, -1)
    matrices = np.split(weights[1], 3)
    reset, keep = (sigmoid(fed[gate] + states[0] @ matrices[gate].T) for gate in (0, 1))
    return keep * states[0] + (1 - keep) * np.tanh(fed[2] + (reset * states[0]) @ matrices[2].T)


def _chainer_gru(x: np.ndarray, states: Arrays, weights: Arrays) -> list[Step]:
    """Its second gate says how much to replace, not how much to keep, so the signs of those weights change."""
    steps = [
        step(f"{member.format(gate)}.__setattr__", "array", -part if gate == "_z" else part)
        for member, weight in zip(("W{}.W", "U{}.W", "W{}.b", "U{}.b"), weights, strict=True)
        for gate, part in zip(("_r", "_z", ""), np.split(weight, 3), strict=True)
    ]
    return [*steps, step("", states[0], x)]


def _keras_gru(x: np.ndarray, states: Arrays, weights: Arrays) -> list[Step]:
    fed, carried, *biases = (_regrouped(weight, (1, 0, 2)) for weight in weights)
    return [step("build", x.shape), step("set_weights", [fed.T, carried.T, sum(biases)]), step("", x, list(states))]


OPERATIONS = [
    *map(_cell_record, _KINDS),
    *map(_layer_record, _KINDS),
    LEARNED(
        "early_reset_gru_cell",
        early_reset_gru,
        draw=partial(draw_cell, _KINDS[-1]),
        recipes=(
            Recipe("chainer.links.StatelessGRU", _REASON, call=lambda **a: arguments(*_sizes(**a)), then=_chainer_gru),
            Recipe(
                "keras.layers.GRUCell",
                _REASON,
                call=lambda **a: arguments(_sizes(**a)[1], reset_after=False, dtype=dtype_of(a["x"])),
                then=_keras_gru,
            ),
        ),
    ),
]
