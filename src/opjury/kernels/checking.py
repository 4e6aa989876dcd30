"""One check of a kernel from start to end: the stored inputs, the example, new inputs, and then the verdict."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from opjury.calls.text import printable
from opjury.errors import OpjuryError
from opjury.kernels.contract import Contract
from opjury.kernels.example import KernelExample
from opjury.kernels.exploring import Exploration, Result
from opjury.kernels.faults import Fault
from opjury.kernels.inputs import KernelInput
from opjury.kernels.introspection import expression_for, name_of
from opjury.kernels.judging import KernelJudge
from opjury.kernels.message import described
from opjury.kernels.references import KernelReference, UserReference
from opjury.kernels.remote import Died, RemoteKernel
from opjury.kernels.sending import parcels
from opjury.kernels.stored import StoredInputs
from opjury.kernels.summary import CheckSummary
from opjury.kernels.values import SIGNED, TINY, scaled
from opjury.kernels.workers import worker_for
from opjury.oracles.accuracy import Answer

_LEAST_SHARE = 0.1  # of the inputs that must be judged for a pass
_REASONS: dict[Result, str] = {"invalid": "the reference raises", "undecided": "the reference gives only NaN"}


class _KernelCheck:
    def __init__(self, judge: KernelJudge, seed: int) -> None:
        self.judge, self.example = judge, judge.example
        self.results: list[tuple[KernelInput, Result]] = []
        self.exploration = Exploration(
            judge.example,
            judge.contract,
            seed,
            self.attempt,
            judge.is_valid,
            lambda: judge.remote.spent + time.process_time(),
        )

    def attempt(self, input: KernelInput) -> Result:
        remote = self.judge.remote
        if input.earlier:  # the shape that gets the extreme values, on which a compiler's rewriting may hide a defect
            remote.eager.append((input.lengths, input.dtype))
        try:
            result = self.judge.examine(input)
        except Fault:
            if not remote.may_compile:
                raise
            result = self._as_written(input)
        self.results.append((input.but(arrays=(), earlier=()), result))
        return result

    def _as_written(self, input: KernelInput) -> Result:
        """Judge an input without compiling the kernel. A fault that only the compiled one has is the compiler's."""
        self.judge.remote.may_compile = False
        result = self.judge.examine(input)
        self.judge.remote.may_compile = True
        self.judge.excused["it is wrong only when it is compiled whole"] += 1
        return result

    def answers(self) -> list[tuple[KernelInput, Answer]]:
        """Run the kernel on the example, and on values that show what an epsilon or a slope is."""
        others = [self.exploration.everywhere(each) for each in (SIGNED, TINY, scaled(1e-6))]
        inputs = [self.example.input, *(self.exploration.drawn(self.example.lengths, each) for each in others)]
        last = self.example.operands[0].example.shape[-1:]
        if self.example.dtype in ("float16", "bfloat16") and set(last) <= set(self.example.varying_lengths):
            # Only a short axis shows `ddof` in so few digits.
            short = self.exploration.with_sizes(self.example.lengths, [(dict.fromkeys(last, 1), 4)] if last else [])
            inputs.append(self.exploration.drawn(short, others[0]))
        found = []
        for input in inputs:
            with suppress(Died):  # the check itself then finds that
                if outputs := self.judge.remote.kernel(input).get("outputs"):
                    found.append((input, Answer.of(outputs)))
        return found or [(self.example.input, Answer.of([]))]

    def summary(self) -> CheckSummary:
        judge, right = self.judge, [input for input, result in self.results if result == "right"]
        summary = CheckSummary(
            judge.reference.description,
            len(right),
            len({tuple(each.lengths.values()) for each in right}),
            max((length for each in right for length in each.lengths.values()), default=0),
            list(dict.fromkeys(each.dtype for each in right)),
            judge.gradients.judged,
            judge.refusals,
            judge.excused,
            self.exploration.skipped.copy(),
        )
        summary.skipped.update(_REASONS[result] for _, result in self.results if result in _REASONS)
        gradients = judge.gradients
        summary.skipped.update(f"the gradient in `{name}`" for name in sorted(gradients.unjudged))
        if gradients.absent:
            summary.skipped[f"gradients, since {gradients.absent}"] += 1
        elif gradients.refused:
            summary.refused["its backward pass raises"] += gradients.refused
        return summary

    def shortfall(self) -> str:
        """Say why too little was judged for a pass, or return "" if enough was."""
        right = [input for input, result in self.results if result == "right"]
        if len(right) < max(2, _LEAST_SHARE * len(self.results)):
            return f"Only {len(right)} of {len(self.results)} inputs could be judged."
        own = self.example.lengths
        refused = [input for input, result in self.results if result == "refused" and input.lengths != own]
        if refused and all(each.lengths == own for each in right):
            return "It refuses every shape but the example's."
        return ""

    def smallest(self, fault: Fault) -> tuple[Fault, bool]:
        """Shrink a fault, and say whether it shows in a process that has made no other call."""
        from opjury.kernels.shrinking import KernelShrinking  # these take a while to import, and most checks pass
        from opjury.triage.shrink import shrink

        if not self.exploration.variables and fault.kind != "hang":
            self.exploration.find_variables()
        shrinking = KernelShrinking(fault, self.judge, self.exploration)
        smallest = shrink(shrinking)
        for each in dict.fromkeys((smallest, fault)) if fault.kind != "hang" else ():
            self.judge.remote.restart()
            if again := shrinking.attempt(each.input, each):
                return again, True
        return fault, fault.kind == "hang"


def _failure(check: _KernelCheck, fault: Fault, name: str, stored: StoredInputs) -> str:
    fault, stands_alone = check.smallest(fault)
    try:
        path = stored.add(fault.input)
        note = f"The input is stored in {path}, and is tried first next time."
    except OSError as error:
        path, note = None, f"The input could not be stored: {error.strerror}."
    if not stands_alone:
        note = (
            f"It showed only after other calls, so the function keeps state or reads memory that is not its own. {note}"
        )
    judge = check.judge
    return f"{described(fault, check.example, name, judge.reference.description, judge.remote.varied, path)}\n\n{note}"


def _run(check: _KernelCheck, name: str, stored: StoredInputs) -> CheckSummary | str:
    example, remote = check.example, check.judge.remote
    own = example.input.but(cotangent_layout="contiguous")
    remote.may_compile, remote.eager = example.support.compiles_each_shape, [(own.lengths, own.dtype)]
    try:
        for input in stored.inputs():
            if input is None:
                check.exploration.skipped["a stored input is damaged"] += 1
            else:
                check.attempt(input)
        if check.attempt(own) == "refused":
            return printable(f"The function refuses its own example:\n{remote.kernel(own).get('traceback', '')}")
        check.exploration.run()
    except Fault as fault:
        return _failure(check, fault, name, stored)
    except Died as death:
        return f"The function does not return on its own example: {death}"
    if shortfall := check.shortfall():
        advice = "If that is its contract, state it with `sizes=`, `dtypes=`, `values=` or `fixed=`."
        return f"Too little was tested for a pass. {shortfall} {advice}\n{check.summary()}"
    return check.summary()


@np.errstate(all="ignore")
def check_kernel(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    like: str | None,
    reference: Callable[..., Any] | None,
    parameters: Mapping[str, Any],
    keywords: dict[str, Any],
    seed: int,
    seconds: float,
    caller: FrameType,
) -> CheckSummary | str:
    """Return what was tested, or the message of the failure. `opjury.check` describes the arguments."""
    if (like is None) == (reference is None):
        raise OpjuryError("Give either `like`, an operation's name, or `reference`, a function.")
    if not callable(function) or not (isinstance(like, str) or callable(reference)):
        raise OpjuryError("The function and `reference` must be callable, and `like` must be a name.")
    if parameters and like is None:
        raise OpjuryError("`parameters` are for `like`. Give the function's own keywords in `kwargs`.")
    example = KernelExample(function, args if isinstance(args, tuple | list) else (args,), kwargs)
    worker = worker_for(example.support, example.device)  # it imports the library while this goes on
    contract = Contract.of(example, **keywords)
    held_to: KernelReference
    if like is not None:
        from opjury.kernels.catalog_reference import CatalogReference  # which imports SciPy and the whole catalog

        held_to = catalog = CatalogReference(like, example, function, parameters)
    described_operands = [
        (x.name, x.example.shape, x.example.dtype.name, x.role, x.domain.bounds) for x in example.operands
    ]
    place = Path(caller.f_code.co_filename).name, caller.f_code.co_name, os.environ.get("PYTEST_CURRENT_TEST")
    stored = StoredInputs(example, (place, name_of(function), like, described_operands, contract))
    with tempfile.TemporaryDirectory(prefix="opjury-") as folder:
        remote = RemoteKernel(worker, Path(folder), seconds)
        contents = function, reference, (example.args, example.kwargs)
        remote.send(parcels(contents, example.support, caller.f_globals.get("__name__", "")), example.input, not like)
        remote.vary_weights(example.input, None if like is None else catalog.weights)
        if like is None:
            held_to = UserReference(remote, example, name_of(reference) or "reference")
        check = _KernelCheck(KernelJudge(remote, held_to, example, contract), seed)
        if like is not None:
            catalog.fit(check.answers())
        return _run(check, expression_for(function, caller), stored)
