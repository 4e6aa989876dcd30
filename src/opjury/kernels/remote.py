"""The user's kernel and reference as this process sees them: calls that a worker makes."""

import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.calls.model import Procedure
from opjury.errors import OpjuryError
from opjury.kernels.inputs import KernelInput
from opjury.runtime.client import COMPILE_SECONDS, Worker
from opjury.worker.user_code.parcel import Parcel

Reply = dict[str, Any]


class Died(Exception):
    """A call crashed, hung or ran out of memory."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"{outcome.status}: {outcome.detail}")
        self.outcome = outcome


class RemoteKernel:
    """`worker/user_code/kernels.py` describes the replies. `spent` sums their CPU seconds."""

    def __init__(self, worker: Worker, folder: Path, seconds: float) -> None:
        self.worker, self._path, self.seconds = worker, folder / "parcel", seconds
        self.spent = 0.0
        self.weights: list[str] = []  # the names of what the kernel trains, if it is a module
        self.varied: list[str] = []  # those of them that are made uneven
        # Where each operation compiles for each shape, it is quicker to compile the kernel and its gradient whole. With
        # `may_compile` that is done, but for plain calls on the lengths and dtypes in `eager`.
        self.may_compile = False
        self.eager: list[tuple[dict[int, int], str]] = []
        self._is_loaded = False

    def send(self, parcels: Iterable[Parcel | Exception], example: KernelInput, has_reference: bool) -> None:
        """Settle on the first parcel in which the example runs, or else on the first that can be unpacked."""
        usable, problem = [], ""
        for parcel in parcels:
            problem = self._put(parcel) if isinstance(parcel, Parcel) else repr(parcel)
            if isinstance(parcel, Parcel) and not problem:
                usable.append(parcel)
                if self._runs(example, has_reference):
                    return
        if not usable:
            raise OpjuryError(
                f"The function cannot be sent to the process that runs it: {problem}\n"
                "Define it, or what it holds, at the top level of a module that can be imported."
            )
        self._put(usable[0])

    def _runs(self, example: KernelInput, has_reference: bool) -> bool:
        try:
            replies = [self.kernel(example), *([self.reference(example)] if has_reference else [])]
        except Died:
            return True  # which the check then reports
        return not any("refusal" in each for each in replies)

    def _put(self, parcel: Parcel) -> str:
        self._path.write_bytes(pickle.dumps(parcel))
        return self._load()

    def _load(self) -> str:
        """Unpack the parcel in a new process. Return what went wrong, if anything did."""
        loading = Procedure("kernels.load", (str(self._path), self.varied))
        outcome, self.weights = self.worker.perform(loading, fresh=True, seconds=COMPILE_SECONDS)
        self._is_loaded = outcome.status == "ok"
        return "" if self._is_loaded else outcome.gist

    def vary_weights(self, example: KernelInput, known: Sequence[str] | None) -> None:
        """Vary those of a module's weights whose elements are all equal, if the reference uses them too. `known` names
        the weights that it uses. With None, it uses a weight if its answer to the example changes with that."""
        even = self._perform("even_weights", False).get("names", []) if self.weights else []
        for name in even if known is None else [each for each in even if each in known]:
            before = self.reference(example).get("outputs") if known is None else None
            self._perform("vary", False, name)
            if known is None and self.reference(example).get("outputs") == before:
                self.restart()
            else:
                self.varied.append(name)

    def restart(self) -> None:
        """Make the next call in a process that has made no other."""
        self._is_loaded = False

    def _perform(self, name: str, is_wide: bool, *arguments: Any) -> Reply:
        if not self._is_loaded and (problem := self._load()):
            raise OpjuryError(f"The function could not be loaded again: {problem}")
        procedure = Procedure(f"kernels.{name}", (str(self._path), is_wide, *arguments))
        outcome, reply = self.worker.perform(procedure, seconds=self.seconds)
        if outcome.status == "error":
            raise OpjuryError(f"opjury's own code failed in the worker:\n{outcome.log}")
        if outcome.status != "ok":
            self.restart()
            raise Died(outcome)
        self.spent += reply["seconds"]
        return dict(reply)

    def kernel(self, input: KernelInput) -> Reply:
        earlier = input.tensors_of(input.earlier) if input.earlier else []
        tensors, is_new = input.tensors_of(input.arrays), (input.lengths, input.dtype) not in self.eager
        return self._perform("kernel", False, input.lengths, tensors, earlier, self.may_compile and is_new)

    def kernel_gradient(self, input: KernelInput, output: int, positions: tuple[int, ...], w: Tensor) -> Reply:
        tensors = input.tensors_of(input.arrays)
        return self._perform("kernel_gradient", False, input.lengths, tensors, output, positions, w, self.may_compile)

    def reference(self, input: KernelInput, wide: Sequence[np.ndarray] = (), *gradient: Any) -> Reply:
        """Call the reference on contiguous tensors: the input's, or those in `wide`, in float64. With `gradient`, which
        is the further arguments of `kernel_gradient`, differentiate it. A death counts as a refusal."""
        tensors = [Tensor.of(each) for each in wide or input.arrays]
        name = "reference_gradient" if gradient else "reference"
        try:
            return self._perform(name, bool(wide), input.lengths, tensors, *gradient)
        except Died as death:
            return {"refusal": str(death), "traceback": death.outcome.log}
