"""Runs a port and its original on the same inputs, and decides whether they differ by more than rounding.

No tolerance is asked for. A neighbour is the input, and the port's weights, moved by one rounding error. That changes
every later rounding too, so the outputs' change is the `noise` that the computation has in that precision.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Tensor
from opjury.errors import OpjuryError
from opjury.kernels.operands import KernelOperand
from opjury.kernels.references import in_double
from opjury.oracles import dtypes
from opjury.ports.sides import Failed, Side
from opjury.worker.user_code.arguments import leaves, map_nested

_NEIGHBOURS = 3
_NOISE_MARGIN = 16
# A root mean square is steadier than an element. A difference above this many times the noise's is worth tracing.
_FAINT_MARGIN, _FAINT_ULPS = 6, 4
_JUMP_NEIGHBOURS, _JUMP_ULPS = 8, 8
# Small values show an epsilon, and large ones an approximation or a clipped range.
_SCALES = {
    "values of both signs": 1,
    "values around 4": 4,
    "values around 30": 30,
    "values around 0.03": 0.03,
    "values around 0.001": 1e-3,
}

# The original's weights as they are, and changed: by a factor, and by noise relative to their size. A model whose input
# is tokens gets small values only in this way.
_OWN_WEIGHTS = (1.0, 0.0)
_OTHER_WEIGHTS = {
    "the example, with other weights": (1.0, 0.3),
    "the example, with a small first weight and small biases": (0.03, 0.0),
}


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2))) if values.size else 0


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in dtypes.FLOATS


def neighbour(values: Any, turn: int, ulps: int = 1) -> Any:
    """Move each floating tensor among nested values by about `ulps` rounding errors."""
    rng = np.random.default_rng(turn)

    def moved(value: Any, _: str) -> Any:
        if not _is_float(value):
            return value
        steps = ulps * dtypes.precision(value.dtype).eps * rng.choice([-1, 1], value.shape)
        return Tensor.of(np.asarray(in_double(value.array()) * (1 + steps)).astype(value.dtype))

    return map_nested(moved, values)


def inputs_like(example: Any, seed: int) -> Iterator[tuple[str, Any]]:
    """Yield the example and other values in its shapes, each with its description. Masks and indices stay."""
    yield "the example", example
    rng = np.random.default_rng(seed)
    operands = {
        id(each): KernelOperand.of("", (None, ""), each.array().astype(each.dtype), False)
        for each in leaves(example)
        if _is_float(each) and 0 not in each.shape
    }
    numbers = [key for key, each in operands.items() if each.role == "numbers"]

    def changed(chosen: Sequence[int], factor: float, scale: float | None) -> Any:
        """Scale the chosen tensors and add normal numbers, by default of each one's own size."""

        def change(value: Any, _: str) -> Any:
            if id(value) not in chosen:
                return value
            x = in_double(value.array())
            values = factor * x + (0.3 * (rms(x) or 1) if scale is None else scale) * rng.standard_normal(x.shape)
            return Tensor.of(operands[id(value)].valid(np.asarray(values), {}, value.dtype))

        return map_nested(change, example)

    # A tensor that is an argument by itself is likelier to be the data than one in a dictionary of weights.
    data = [id(each) for each in example if id(each) in numbers][:1] or numbers[:1]
    for description, scale in _SCALES.items() if data else ():
        yield description, changed(data, 0, scale)
    if len(numbers) > 1:  # a bias of zeros or a scale of ones hides that it is misused
        yield "other values in every tensor", changed(numbers, 1, None)
    if numbers:
        yield "the example times 0.03", changed(numbers, 0.03, 0)


class PortMismatch(NamedTuple):
    """`margin` is the difference in units of what is allowed. A faint one is within that, but above the noise."""

    description: str
    args: Any
    text: str
    margin: float
    is_faint: bool = False
    weights: tuple[float, float] = _OWN_WEIGHTS


class PortComparison:
    """`compared` counts the inputs, and `skipped` describes those on which the original has no answer."""

    def __init__(self, original: Side, port: Side) -> None:
        self.original, self.port = original, port
        self.example = original.example()
        port.require("function", "which is what is compared")
        self.weights: Mapping[str, Tensor] = original.weights() if "load" in port.names else {}
        if "load" in port.names:
            if not self.weights:
                raise OpjuryError(
                    f"{port.file} defines `load`, but `function` in {original.file} is no model with weights. "
                    "Define `weights()` there, which returns a dictionary of tensors."
                )
            port.load_weights(self.weights)
        self.compared, self.largest = 0, 0.0
        self.skipped: list[str] = []

    def use_weights(self, change: tuple[float, float]) -> bool:
        """Give both sides the original's weights with a change. Return False if they cannot be changed."""
        if not (self.weights and self.original.change_weights(*change)):
            return False
        self.weights = self.original.weights()
        self.port.load_weights(self.weights)
        return True

    @contextmanager
    def nearby_weights(self, turn: int, ulps: int = 1) -> Iterator[None]:
        if self.weights:
            self.port.load_weights(neighbour(dict(self.weights), turn, ulps))
        yield
        if self.weights:
            self.port.load_weights(self.weights)

    def _noise(self, args: Any, answers: Sequence[list[Tensor]], turns: int, ulps: int) -> list[np.ndarray]:
        """Return the most that each output of either side changes at the neighbours."""
        noise = [np.zeros(each.shape) for each in answers[0]]
        for turn in range(turns):
            nearby = neighbour(args, turn, ulps)
            with self.nearby_weights(turn, ulps):
                moved = self.original.call(nearby), self.port.call(nearby)
            for before, after in zip(answers, moved, strict=True):
                for at, (one, other) in enumerate(zip(before, after, strict=False)):
                    if one.shape == other.shape:
                        change = np.abs(one.array().astype("complex128") - other.array())
                        noise[at] = np.maximum(noise[at], np.where(np.isfinite(change), change, 0))
        return noise

    def _require_repeatable(self, side: Side, args: Any, first: list[Tensor]) -> None:
        pairs = zip(first, side.call(args), strict=False)
        if not all(a.shape == b.shape and np.allclose(a.array(), b.array(), 1e-4, 1e-6, True) for a, b in pairs):
            raise OpjuryError(f"{side.file} gives two answers for the example. Put the model in evaluation mode.")

    def _compare(self, description: str, args: Any) -> PortMismatch | None:
        is_example = not self.compared
        try:
            expected = self.original.call(args)
        except Failed:
            if is_example:
                raise
            self.skipped.append(description)
            return None
        if not is_example and not all(np.isfinite(each.array()).all() for each in expected):
            self.skipped.append(description)
            return None
        actual = self.port.call(args)
        self.compared += 1
        if is_example:
            self._require_repeatable(self.original, args, expected)
            self._require_repeatable(self.port, args, actual)
        shapes = [[each.shape for each in side] for side in (expected, actual)]
        if shapes[0] != shapes[1]:
            return PortMismatch(
                description, args, f"The original returns the shapes {shapes[0]}, and the port {shapes[1]}.", np.inf
            )
        noise = self._noise(args, (expected, actual), _NEIGHBOURS, 1)
        found = self._worst(description, args, expected, actual, noise)
        if found and not found.is_faint:  # a tie or a step may lie within a few roundings
            jumps = self._noise(args, (expected, actual), _JUMP_NEIGHBOURS, _JUMP_ULPS)
            wider = [np.maximum(each, 2 * jump / _NOISE_MARGIN) for each, jump in zip(noise, jumps, strict=True)]
            if not (confirmed := self._worst(description, args, expected, actual, wider)) or confirmed.is_faint:
                return found._replace(is_faint=True)
        return found

    def _worst(
        self, description: str, args: Any, expected: list[Tensor], actual: list[Tensor], noises: list[np.ndarray]
    ) -> PortMismatch | None:
        found = []
        for at, (one, other, noise) in enumerate(zip(expected, actual, noises, strict=True)):
            x, y = (
                each.array().astype("complex128" if "complex" in each.dtype else "float64") for each in (one, other)
            )
            if not x.size:
                continue
            error = np.where(
                (x == y) | (np.isnan(x) & np.isnan(y)), 0, np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
            )
            size = np.where(np.isfinite(x), np.abs(x), 0)
            precision = dtypes.working_precision(
                one.dtype, other.dtype, *(t.dtype for t in leaves(args) if _is_float(t))
            )
            if precision is None or one.dtype not in dtypes.INEXACT:
                allowed, floor = noise * _NOISE_MARGIN, np.inf
            else:
                self.largest = self.largest or rms(size)
                typical = np.maximum(size, rms(size))
                allowed = _NOISE_MARGIN * np.maximum(noise, np.quantile(noise, 0.9))
                # Small results may be what is left of terms as large as the example's.
                allowed = allowed + precision.eps * (precision.ulps * typical + _FAINT_ULPS * min(self.largest, 1))
                floor = _FAINT_MARGIN * rms(noise) + _FAINT_ULPS * precision.eps * rms(size)
            margins = np.where(error > 0, error / allowed, 0)
            index = np.unravel_index(margins.argmax(), x.shape)
            where = f"output {at}" if len(expected) > 1 else "the output"
            where += f", at {list(map(int, index))}," if index else ""
            text = (
                f"In {where} the original gives {x[index]:.8g} and the port {y[index]:.8g}. "
                f"Rounding explains a difference of {np.asarray(allowed)[index]:.2g}."
            )
            if margins[index] > 1 or rms(error) > floor:
                found.append(PortMismatch(description, args, text, float(margins[index]), bool(margins[index] <= 1)))
        return max(found, key=lambda each: each.margin, default=None)

    @np.errstate(all="ignore")
    def mismatches(self, seed: int) -> list[PortMismatch]:
        """Compare the sides on all inputs. Raise `Failed` if the port does not return where the original does."""
        found = [each for input in inputs_like(self.example, seed) if (each := self._compare(*input))]
        for description, change in _OTHER_WEIGHTS.items():
            if self.use_weights(change) and (each := self._compare(description, self.example)):
                found.append(each._replace(weights=change))
        return found
