"""Evaluates an operation in mpmath, to confirm the quicker reference in NumPy or SciPy before a finding is made."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mpmath
import numpy as np

from opjury.oracles.accuracy import AccuracySpec, Inputs, apply

# Enough for the sum of float64's largest and smallest numbers to keep both.
BITS = 2200
# Series in special functions are far slower at that precision, and mpmath guards their digits itself.
ELEMENTWISE_BITS = 256
MAX_CPU_SECONDS = 2
SECONDS_PER_ELEMENT = 0.1  # a series that converges takes milliseconds
MAX_ELEMENTS = 2048


class TooSlow(BaseException):
    """mpmath has run out of time. This is no `Exception`, so that nothing inside mpmath swallows it."""


_GIVES_UP = (TooSlow, ArithmeticError, ValueError, TypeError, MemoryError, RecursionError, mpmath.libmp.NoConvergence)


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise TooSlow

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _to_mpmath(array: np.ndarray) -> np.ndarray:
    plain = array.astype("float64") if array.dtype.kind in "fV" else array
    return np.array([mpmath.mpmathify(value) for value in plain.ravel().tolist()], object).reshape(array.shape)


def _to_long_double(value: Any) -> Any:
    value = mpmath.mpmathify(value)
    if isinstance(value, mpmath.mpc):
        number = np.zeros((), "clongdouble")
        number.real, number.imag = _to_long_double(value.real), _to_long_double(value.imag)
        return number[()]
    if not mpmath.isfinite(value) or abs(mpmath.mag(value)) > 16000:  # near the end of long double's exponents
        return np.longdouble(float(value))
    return np.longdouble(mpmath.nstr(value, 25))


def _from_mpmath(values: Any, real: bool) -> np.ndarray:
    boxed = np.asarray(values, object)
    array = np.array([_to_long_double(value) for value in boxed.ravel()]).reshape(boxed.shape)
    # Outside a real domain, mpmath goes complex.
    return np.where(array.imag == 0, array.real, np.nan) if real and array.dtype.kind == "c" else array


def _each_element(spec: AccuracySpec, args: dict[str, Any]) -> np.ndarray:
    assert spec.exact is not None
    names = [name for name, value in args.items() if isinstance(value, np.ndarray)]
    arrays = np.broadcast_arrays(*(args[name] for name in names))
    result = np.empty(arrays[0].shape, object)
    for index in np.ndindex(result.shape):
        scalars = {name: array[index] for name, array in zip(names, arrays, strict=True)}
        finite = all(mpmath.isfinite(value) for value in scalars.values() if hasattr(value, "ae"))
        try:
            result[index] = apply(spec.exact, args | scalars) if finite else mpmath.nan
        except (ValueError, ZeroDivisionError):  # a pole
            result[index] = mpmath.nan
    return result


def exact_slopes(
    spec: AccuracySpec, args: Callable[[list[Any]], dict[str, Any]], point: list[Any], direction: list[Any], order: int
) -> tuple[Any, Any] | None:
    """Return an elementwise operation's derivatives along `direction` from the left and the right, or None if mpmath
    gave up. `point` and `direction` hold Python's numbers, and `args` makes arguments of a point."""

    def along(step: Any) -> Any:
        assert spec.exact is not None
        return apply(spec.exact, args([x + step * d for x, d in zip(start, direction, strict=True)]))

    def difference(step: Any) -> Any:
        rise = along(step) - along(0) if order == 1 else along(2 * step) - 2 * along(step) + along(0)
        return _to_long_double(rise / step**order)

    sizes = [abs(x) for x, d in zip(point, direction, strict=True) if x and d]
    step = mpmath.mpf(min([1, *sizes])) / 2**64
    bits = ELEMENTWISE_BITS + order * (mpmath.mag(max([1, *sizes])) - mpmath.mag(min([1, *sizes])))
    try:
        with _cpu_limit(MAX_CPU_SECONDS), mpmath.workprec(bits):
            start = [mpmath.mpmathify(x) for x in point]
            return difference(-step), difference(step)
    except _GIVES_UP:
        return None


def evaluate_exactly(spec: AccuracySpec, inputs: Inputs, real: list[bool]) -> list[np.ndarray] | None:
    """Return the outputs, NaN where mpmath has no value, or None if it gave up. `real` marks the real outputs."""
    assert spec.exact is not None
    size = sum(array.size for array in inputs.arrays())
    if size > MAX_ELEMENTS:
        return None
    seconds = min(MAX_CPU_SECONDS, SECONDS_PER_ELEMENT * (size + 2)) if spec.elementwise else MAX_CPU_SECONDS
    try:
        with _cpu_limit(seconds), mpmath.workprec(ELEMENTWISE_BITS if spec.elementwise else BITS):
            args = inputs.mapped(_to_mpmath)
            result = _each_element(spec, args) if spec.elementwise else apply(spec.exact, args)
            outputs = result if isinstance(result, list) else [result]
            return [_from_mpmath(values, is_real) for values, is_real in zip(outputs, real, strict=True)]
    except _GIVES_UP:
        return None
