"""Runs a kernel on one input and judges all that it does. A defect is raised as a `Fault`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from opjury.kernels import excuses
from opjury.kernels.contract import Contract
from opjury.kernels.example import KernelExample
from opjury.kernels.exploring import Result
from opjury.kernels.faults import AnswerPair, Fault
from opjury.kernels.gradients import GradientJudge
from opjury.kernels.inputs import KernelInput
from opjury.kernels.references import KernelReference, NoAnswer
from opjury.kernels.remote import Died, RemoteKernel, Reply
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import INTERNAL_ASSERTIONS
from opjury.oracles.judge import judge

_NAMES = ("kernel",)  # no convention of a particular library applies
_SYMPTOMS = {
    "nan": "gives NaN where the answer is a number",
    "infinite": "gives an infinity where the answer is finite",
    "finite": "gives a finite number where the answer is none",
    "value": "gives a wrong value",
    "digits": "loses more digits than rounding explains",
}


class KernelJudge:
    """`refusals` counts the kernel's exceptions by their text, and `excused` the inputs by convention."""

    def __init__(
        self, remote: RemoteKernel, reference: KernelReference, example: KernelExample, contract: Contract
    ) -> None:
        self.remote, self.reference, self.example, self.contract = remote, reference, example, contract
        self.gradients = GradientJudge(remote, reference, example, contract)
        self.refusals: Counter[str] = Counter()
        self.excused: Counter[str] = Counter()

    def is_valid(self, input: KernelInput) -> bool:
        try:
            return all(each.size for each in self.reference.wide(input, input.arrays))
        except NoAnswer:
            return False

    def _held_to(self, input: KernelInput) -> str:
        """Name the dtype whose precision counts: the coarsest of the tensors'. A kernel may compute float64 in float32,
        unless float64 is what it was written for."""
        names = [
            each.dtype.name for each, own in zip(input.arrays, self.example.operands, strict=True) if own.role != "mask"
        ]
        if input.dtype == "float64" and input.dtype not in self.contract.promised:
            names.append("float32")
        inexact = [name for name in names if name in dtypes.INEXACT]
        return max(inexact, key=lambda name: dtypes.precision(name).eps, default=input.dtype)

    def examine(self, input: KernelInput) -> Result:
        spec, inputs = self.reference.problem(input, self._held_to(input))
        narrow = cache(partial(self.reference.narrow, input))
        rules = [
            *spec.rules,
            *[excuses.CANCELLING_TERMS, excuses.SHORT_CONSTANTS] * (not self.reference.is_accurate_near_zero),
        ]
        rules += [excuses.TIED_ZEROS, excuses.NEAR_JUMP]
        if input.dtype not in self.contract.promised:
            rules.append(excuses.HALF_OVERFLOW)
        if self.reference.knows_dtypes or input.dtype not in self.contract.promised:
            rules.append(excuses.as_bad_as_reference(narrow))
        expectation = Expectation(replace(spec, rules=tuple(rules)), inputs)
        # The kernel never gets an input that the reference refuses, such as an index past the end.
        if expectation.values is None or not all(each.size for each in expectation.values):
            return "invalid"
        if all(np.all(expectation.undecided(output)) for output in range(len(expectation.values))):
            return "undecided"
        reply: Reply = {}
        try:
            reply = self.remote.kernel(input)
            if "refusal" in reply:
                return self._refused(input, reply)
            answer = Answer.of(reply["outputs"])
            self._judge_effects(input, reply)
            self._judge_values(input, expectation, answer)
            if (dtype := self._wrong_dtype(input, answer, narrow)) is not None:
                raise dtype
            if reply.get("again", reply["outputs"]) != reply["outputs"]:
                self._judge_second_call(input, expectation, Answer.of(reply["again"]))
            if input.cotangent_layout and expectation.decides_everything:
                self.gradients.examine(input, answer, inputs.dtype)
        except Died as death:
            return self._died(input, death)
        except Fault as fault:
            raise replace(fault, paths=tuple(reply.get("paths", ()))) from None
        return "right"

    def _refused(self, input: KernelInput, reply: Reply) -> Result:
        if any(each in reply["refusal"] for each in INTERNAL_ASSERTIONS):
            raise Fault(input, "crash", f"fails inside its library, with {reply['refusal']}", log=reply["traceback"])
        self.refusals[reply["refusal"]] += 1
        return "refused"

    def _died(self, input: KernelInput, death: Died) -> Result:
        outcome = death.outcome
        if outcome.status == "crash":
            raise Fault(input, "crash", f"kills its process with {outcome.detail}", log=outcome.log) from None
        # A long input may only be slow, or need much memory.
        if outcome.status == "hang" and input.size <= max(self.example.input.size, 4096):
            limit = f"does not return within {self.remote.seconds:g} seconds (`seconds=` gives it more)"
            raise Fault(input, "hang", limit, log=outcome.log) from None
        self.refusals["it runs out of time or memory on a long input"] += 1
        return "refused"

    def _judge_effects(self, input: KernelInput, reply: Reply) -> None:
        for stray in reply["strays"]:
            raise Fault(input, "memory", f"is missing a mask: {stray}")
        for at in sorted(set(reply["written"]) - set(self.contract.writable)):
            operand = self.example.operands[at]
            what = f"writes to its input `{operand.name}` (if it is meant to, say `writes=[{operand.argument[1]!r}]`)"
            raise Fault(input, "write", what, AnswerPair(at, input.arrays[at], input.arrays[at], 0, 0))
        if reply.get("overwrites_result"):
            raise Fault(input, "repeat", "overwrites the result of its previous call")

    def _judge_values(self, input: KernelInput, expectation: Expectation, answer: Answer) -> None:
        assert expectation.values is not None
        answer = self.reference.comparable(answer, expectation.inputs)
        # A record may have outputs that a kernel need not give, such as the indices of a sort.
        count = len(expectation.values) if self.reference.knows_dtypes else max(1, len(answer.arrays))
        if len(answer.arrays) < min(count, len(expectation.values)):
            raise Fault(input, "shape", f"returns {len(answer.arrays)} tensors, and the reference {count}")
        missing = expectation.values[len(answer.arrays) :]
        answer = Answer((*answer.arrays, *missing), (*answer.dtypes, *["float64"] * len(missing)))
        failures = judge(expectation, answer, _NAMES)
        if any(each.verdict != "convention" for each in failures):  # look harder before blaming
            expectation = Expectation(expectation.spec, expectation.inputs, confirm=True)
            failures = judge(expectation, answer, _NAMES)
        self.excused.update({each.symptom for each in failures if each.verdict == "convention"})
        blamed = [each for each in failures if each.verdict != "convention"]
        if (failure := min(blamed, key=lambda each: each.symptom == "digits", default=None)) is None:
            return
        if failure.symptom == "shape":
            assertion = f"assert tuple({{}}.shape) == {failure.expected}"
            difference = AnswerPair(failure.output, np.empty(0), np.empty(0), 0, 0)
            what = f"returns the shape {failure.actual}, and {self.reference.description} has {failure.expected}"
            raise Fault(input, "shape", what, difference, assertion=assertion)
        assert expectation.values is not None
        expected = expectation.values[failure.output]
        actual = answer.arrays[failure.output].reshape(expected.shape)
        difference = AnswerPair(failure.output, actual, expected, failure.element, failure.allowed)
        raise Fault(input, "value", _SYMPTOMS[failure.symptom], difference)

    def _judge_second_call(self, input: KernelInput, expectation: Expectation, answer: Answer) -> None:
        """Atomic sums may round otherwise each time, so the second answer only has to be right as well."""
        try:
            self._judge_values(input, expectation, answer)
        except Fault as fault:
            raise replace(fault, kind="repeat", what=f"is right once, and on a second call {fault.what}") from None

    def _wrong_dtype(self, input: KernelInput, answer: Answer, narrow: Callable[[], Answer | None]) -> Fault | None:
        """The input's dtype is always right for a result, and so are the reference's and that of a layer's weights."""
        for output, (array, dtype) in enumerate(zip(answer.arrays, answer.dtypes, strict=True)):
            if dtype == input.dtype or (self.example.weight_shapes and dtype == self.example.dtype):
                continue
            if self.reference.knows_dtypes:
                known = narrow()
                expected = known.dtypes[output] if known and output < len(known.dtypes) else dtype
            else:  # a reduction may return its accumulator, and an index or a truth value has a dtype of its own
                is_kept = dtypes.kind(dtype) == dtypes.kind(input.dtype) == "real" and output == 0
                is_accumulator = array.size < input.size and dtypes.is_narrower(input.dtype, dtype)
                is_promoted = any(each.dtype == dtype for each in input.arrays)
                is_example = input.dtype == self.example.dtype and dtypes.is_narrower(input.dtype, dtype)
                expected = input.dtype if is_kept and not (is_accumulator or is_promoted or is_example) else dtype
            if dtypes.kind(dtype) == dtypes.kind(expected) == "integer":
                continue
            # NumPy widens a result wherever a formula has one of its own scalars, such as np.sqrt(2).
            if self.example.support.name == "numpy" and dtypes.is_narrower(expected, dtype):
                continue
            if dtype != expected:
                what = f"returns {dtype} for {input.dtype} input, and the right dtype is {expected}"
                difference = AnswerPair(output, np.empty(0), np.empty(0), 0, 0)
                return Fault(input, "dtype", what, difference, assertion=f"assert {expected!r} in str({{}}.dtype)")
        return None
