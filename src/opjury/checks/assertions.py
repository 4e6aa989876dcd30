"""Prints the parts of a script that several checks need: a call that must not die, and a value that must be right."""

import math
import re
from itertools import takewhile
from typing import Any

import numpy as np

from opjury.calls.printing import indented, print_number
from opjury.oracles import dtypes
from opjury.oracles.failures import INTERNAL_ASSERTIONS, Failure

MAX_SHOWN_ELEMENTS = 32  # of an array that a script or a draft prints whole
QUIET_EXIT = "exit status 0"  # as when LAPACK rejects an argument
# Near a pole the tolerance is so wide that printing it would only distract from a NaN or an infinity.
_LOOSE = 0.01


def literal(value: Any, dtype: str = "float64") -> str:
    """Print a value that was widened for judging as a Python literal, with the digits that `dtype` has."""
    if not isinstance(value, np.generic):
        return repr(value)
    if dtype not in dtypes.INEXACT and np.isfinite(value) and value == np.floor(value.real):
        return str(bool(value)) if dtype == "bool" and value in (0, 1) else str(int(value.real))
    size = float(np.abs(value))
    in_range = not (1e38 < size < np.inf or 0 < size < 1e-38)
    narrow = dtype in dtypes.INEXACT and dtypes.real_of(dtype) != "float64" and in_range
    single, double = (np.complex64, np.complex128) if value.dtype.kind == "c" else (np.float32, np.float64)
    return print_number(single(value) if narrow else double(value)).replace("-np.nan", "np.nan")


def shown(value: Any, dtype: str) -> str:
    """Print a value as `literal` does, but for a sentence: without `np.`, and a complex one as in 1.0+2.0j."""
    text = literal(value, dtype).replace("np.", "")
    return re.sub(r"complex\((.*), (.*)\)", r"\1+\2j", text).replace("+-", "-")


def assert_survives(statements: list[str], call: str, symptom: str, seconds: float, detail: str) -> list[str]:
    """Wrap a call so that the script fails only as it did with `symptom`. `detail` has an assertion's words."""
    if symptom == QUIET_EXIT:
        body = indented(indented([*statements, call]))
        fork = "if os.fork() == 0:  # a child makes the call, since a status of 0 would look like success"
        check = 'assert os.waitstatus_to_exitcode(os.wait()[1]) == 42, "the call ended the process"'
        return ["import os", fork, "    try:", *body, "    finally:", "        os._exit(42)", check]
    # Not faulthandler's timer: it reads the frames of a running thread, and now and then dies of that itself.
    alarm = f"signal.alarm({math.ceil(seconds)})  # ends the process if the call has not returned by then"
    watchdog = ["import signal", alarm] if symptom == "hang" else []
    marker = next((each for each in INTERNAL_ASSERTIONS if each in detail), None)
    handling = f'assert "{marker}" not in str(error), error' if marker else "print(error)"
    catching = "except Exception as error:  # an ordinary exception is a fine answer"
    # A repair may be in a constructor, or in any step of a gradient.
    tensors = list(takewhile(lambda line: not line.startswith(("layer", "def ", "r")), statements))
    guarded = indented([*statements[len(tensors) :], call])
    return [*tensors, *watchdog, "try:", *guarded, catching, f"    {handling}"]


def print_element(array: str, shape: tuple[int, ...], flat: int) -> str:
    """Print the expression for one element as a Python number, which compares exactly whatever its dtype was."""
    index = f"[{', '.join(map(str, np.unravel_index(flat, shape)))}]" if math.prod(shape) > 1 else ""
    return f"{array}{index}.item()"


def comparison(actual: str, expected: str, failure: Failure) -> str:
    """Print the assertion that two Python numbers, given as expressions, agree as far as they must."""
    if failure.symptom in ("nan", "infinite") and failure.allowed > _LOOSE * abs(failure.expected) > 0:
        return f'assert np.isfinite({actual}), f"{{{actual}}}, expected {{{expected}}}"'
    if failure.allowed and np.isfinite(failure.expected):
        return f"np.testing.assert_allclose({actual}, {expected}, rtol=0, atol={failure.allowed:.2g})"
    if failure.symptom == "finite" and np.isinf(failure.expected):  # at a pole, NaN or the other sign may be right
        return f'assert not np.isfinite({actual}), f"{{{actual}}}, expected {{{expected}}}"'
    if np.isfinite(failure.expected):  # NumPy would compare a large integer with a float in float64
        return f'assert {actual} == {expected}, f"{{{actual}}}, expected {{{expected}}}"'
    return f"np.testing.assert_array_equal({actual}, {expected})"


def assert_close(derived: str, failure: Failure) -> str:
    """Print the assertion that a number which a script works out is the expected one, with most of the tolerance left
    for the library."""
    if failure.allowed and np.isfinite(failure.expected):
        return f"assert abs({derived} - {literal(failure.expected)}) <= {failure.allowed / 4:.3g}"
    # `literal` prints a whole number exactly for an integer dtype, and any other as float64.
    is_whole = np.imag(failure.expected) == 0 and abs(failure.expected) < 2.0**64
    return comparison(
        derived, literal(failure.expected, "int64" if is_whole else "float64"), failure._replace(symptom="")
    )
