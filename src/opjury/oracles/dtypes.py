"""The dtypes under test, and what the oracles need to know of each."""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

# In each tuple, the more ordinary come first.
FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int32", "int64", "int8", "int16")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
BOOL = ("bool",)
ALL = (*FLOATS, *COMPLEX, *INTEGERS, *BOOL)

# These share their kernels' templates with the common integers, so they get fewer cases.
RARE = ("int16", "uint16", "uint32", "uint64")

# The sets that most operations use.
WIDE_FLOATS = ("float32", "float64")
COMMON_INTEGERS = ("int32", "int64", "uint8", "int8")
INEXACT = (*FLOATS, *COMPLEX)
REAL = (*FLOATS, *COMMON_INTEGERS)
NUMBERS = (*INEXACT, *COMMON_INTEGERS)
ANY = (*NUMBERS, *BOOL)


class Precision(NamedTuple):
    eps: float
    tiny: float  # the smallest normal number
    max: float
    ulps: int  # error that is put down to rounding

    @property
    def is_half(self) -> bool:
        return self.eps > 1e-4


# Far above the 1 to 4 ULP of a good kernel: a maintainer acts on lost digits, not on a few ULP.
# These are about 1, 1, 2.5 and 3.5 decimal digits.
_ULPS = {"bfloat16": 8, "float16": 16, "float32": 256, "float64": 4096}


def kind(dtype: str) -> str:
    return "real" if dtype in FLOATS else "complex" if dtype in COMPLEX else "bool" if dtype == "bool" else "integer"


def real_of(dtype: str) -> str:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


@cache
def precision(dtype: str) -> Precision:
    info = ml_dtypes.finfo(real_of(dtype))
    return Precision(float(info.eps), float(info.tiny), float(info.max), _ULPS[real_of(dtype)])


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


@cache
def wider(dtype: str) -> np.dtype:
    """Return a reference's dtype: float64 for narrow floats, else long double, which holds every 64-bit integer."""
    narrow = {"float32": "float64", "float16": "float64", "bfloat16": "float64", "complex64": "complex128"}
    return np.dtype(narrow.get(dtype, "clongdouble" if dtype == "complex128" else "longdouble"))


@cache
def working_precision(*names: str) -> Precision | None:
    """Return the coarsest precision and the narrowest range among the floating dtypes named, if there are any."""
    found = [precision(name) for name in names if name in INEXACT]
    if len(found) < 2 or found[0] is found[1]:
        return found[0] if found else None
    return max(found)._replace(tiny=max(each.tiny for each in found), max=min(each.max for each in found))


def is_narrower(first: str, second: str) -> bool:
    """Say whether both dtypes are floating, and the first has fewer digits."""
    return first in INEXACT and second in INEXACT and precision(first).eps > precision(second).eps
