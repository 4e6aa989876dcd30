"""What a kernel is held to. Judging needs a `KernelReference`, such as one that calls the user's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opjury.calls import Tensor
from opjury.errors import OpjuryError
from opjury.kernels.example import KernelExample
from opjury.kernels.faults import Backward
from opjury.kernels.inputs import KernelInput
from opjury.kernels.remote import RemoteKernel
from opjury.oracles.accuracy import AccuracySpec, Answer, Inputs, no_hidden_terms

# These exist only to be accurate near zero, where the plain formula loses its digits beside 1.
ACCURATE_NEAR_ZERO = {"log1p": np.log1p, "expm1": np.expm1}


class NoAnswer(ValueError):
    """The reference raised, so the input is not valid. `Expectation` takes a ValueError for that."""


def in_double(array: np.ndarray) -> np.ndarray:
    is_inexact = array.dtype.kind in "fc" or array.dtype == "bfloat16"
    return array.astype("complex128" if array.dtype.kind == "c" else "float64") if is_inexact else array


class KernelReference(ABC):
    description: str
    is_accurate_near_zero: bool
    has_double = True
    knows_dtypes = False
    """Whether the dtypes of `narrow` are those that the kernel must return."""

    @abstractmethod
    def problem(self, input: KernelInput, dtype: str) -> tuple[AccuracySpec, Inputs]:
        """State an input as the oracles take it. `dtype` gives the precision that the answer is held to."""

    @abstractmethod
    def wide(self, input: KernelInput, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Compute the outputs in float64 for other values of the input's tensors, or raise `NoAnswer`."""

    @abstractmethod
    def narrow(self, input: KernelInput) -> Answer | None:
        """Compute the outputs in the input's own dtypes, if that is possible."""

    def comparable(self, answer: Answer, inputs: Inputs) -> Answer:
        """Put the kernel's outputs in the form of those that `problem` is about."""
        return answer

    def gradients(
        self, input: KernelInput, wide: Sequence[np.ndarray], backward: Backward
    ) -> list[np.ndarray | None] | None:
        """Differentiate the reference by its own rules: at `wide`, or if that is empty, at the input as it is. Return
        None if it has no rules."""
        return None


class UserReference(KernelReference):
    knows_dtypes = True

    def __init__(self, remote: RemoteKernel, example: KernelExample, name: str) -> None:
        self._remote, self._example = remote, example
        widened = list(map(in_double, example.input.arrays))
        first, second = remote.reference(example.input), remote.reference(example.input)
        if "refusal" in first and "outputs" in (wide := remote.reference(example.input, widened)):
            first = second = wide  # it need not take the kernel's own dtype
        if "refusal" in first:
            raise OpjuryError(f"The reference raises on the example:\n{first['traceback']}")
        if not first["outputs"]:
            raise OpjuryError("The reference returns no tensor.")
        if not _are_close(first["outputs"], second.get("outputs", ())):
            raise OpjuryError("The reference gives two answers for the example, so it cannot say what is right.")
        # It may need its own dtype, as when it multiplies by weights that it holds, or reads the bits of a number.
        doubles = remote.reference(example.input, widened).get("outputs", ())
        is_narrowed = any(each.dtype in ("float32", "complex64") for each in doubles)
        self._takes_double = _are_close(first["outputs"], doubles)
        self.has_double = self._takes_double and not is_narrowed
        self.description = f"`{name}`" + (", run in float64" if self.has_double else ", which does not run in float64")
        x, result = in_double(example.input.arrays[0]), first["outputs"][0].array()
        self.is_accurate_near_zero = x.shape == result.shape and any(
            np.allclose(each(x), result, 0.01, 0) for each in ACCURATE_NEAR_ZERO.values()
        )

    def wide(self, input: KernelInput, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self._takes_double:
            reply = self._remote.reference(input, list(map(in_double, arrays)))
        else:
            reply = self._remote.reference(_with_values(input, arrays))
        if "refusal" in reply:
            raise NoAnswer(reply["refusal"])
        return [in_double(each.array()) for each in reply["outputs"]]

    def narrow(self, input: KernelInput) -> Answer | None:
        reply = self._remote.reference(input)
        return None if "refusal" in reply else Answer.of(reply["outputs"])

    def _evaluate(self, input: KernelInput, **arrays: np.ndarray) -> list[np.ndarray]:
        if any(each.dtype.char in "gG" for each in arrays.values()):
            raise TypeError("no library has long double")  # so `Expectation` notes that it has no digits to spare
        return self.wide(input, list(arrays.values()))

    def problem(self, input: KernelInput, dtype: str) -> tuple[AccuracySpec, Inputs]:
        args = {f"tensor{at}": each for at, each in enumerate(input.arrays)}
        pairs = zip(args, self._example.operands, strict=True)
        operands = tuple(name for name, each in pairs if each.role != "indices" and each.role != "mask")
        return replace(_SPEC, reference=partial(self._evaluate, input)), Inputs(args, dtype, operands)

    def gradients(
        self, input: KernelInput, wide: Sequence[np.ndarray], backward: Backward
    ) -> list[np.ndarray | None] | None:
        if wide and not self._takes_double:
            input, wide = _with_values(input, wide), ()
        w = backward.cotangent
        cotangent = Tensor.of(in_double(w.array())) if wide else w._replace(layout="contiguous")
        reply = self._remote.reference(input, wide, backward.output, backward.positions, cotangent)
        if "refusal" in reply:
            return None
        return [None if each is None else in_double(each.array()) for each in reply["gradients"]]


# Nothing is known of the formula, so the terms that may cancel in it are left to `excuses.py`.
_SPEC = AccuracySpec(name="kernel", reference=None, terms=no_hidden_terms, widen=False, keeps_precision=False)


def _with_values(input: KernelInput, arrays: Sequence[np.ndarray]) -> KernelInput:
    """Give an input other values, rounded to its own dtypes."""
    pairs = zip(arrays, input.arrays, strict=True)
    return input.but(arrays=tuple(np.asarray(each).astype(like.dtype) for each, like in pairs))


def _are_close(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    """Say whether two results are of one function: most elements agree in their leading digits."""
    if [each.shape for each in first] != [each.shape for each in second]:
        return False
    for one, other in zip(first, second, strict=True):
        x, y = (each.array().astype("complex128") for each in (one, other))
        scale = np.abs(y).max(initial=0, where=np.isfinite(y))
        if x.size and np.isclose(x, y, 0.05, 0.05 * scale, equal_nan=True).mean() < 0.9:
            return False
    return True
