"""Makes the compiled form of a program, and judges its result wherever the eager one is right."""

from opjury.calls import Call, Mode, Outcome, Program
from opjury.calls.printing import named_tensors
from opjury.catalog.cases import Case
from opjury.matching.binding import Binding
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Failure
from opjury.oracles.judge import judge, right_elements
from opjury.oracles.tolerance import identical


def compiled_form(code: Program | Call, mode: str = "compiled") -> Program | None:
    """Make a program a compiled function of all its tensors.

    Return None if it has none, or is a layer that is given its weights first, which would be compiled for every case.
    """
    program, tensors = Program.of(code), named_tensors(code)[0]
    if not tensors or any(isinstance(each, Call) and len(each.then) > 1 for each in program.body):
        return None
    return program._replace(mode=Mode(mode, tuple(range(len(tensors)))))


def is_right(binding: Binding, case: Case, expectation: Expectation, eager: Outcome) -> bool:
    """Whether there is anything to hold a compiled run to."""
    return expectation.values is not None and bool(right_elements(expectation, binding.answer(eager, case), 0).any())


def judge_compiled(
    binding: Binding, case: Case, expectation: Expectation, eager: Outcome, compiled: Outcome
) -> list[Failure]:
    if expectation.values is None or compiled.values == eager.values:
        return []
    before, after = binding.answer(eager, case), binding.answer(compiled, case)
    right = [right_elements(expectation, before, output) for output in range(len(expectation.values))]
    if not all(each.any() or not each.size for each in right):
        return []
    for output, (old, new) in enumerate(zip(before.arrays, after.arrays[: len(right)], strict=False)):
        if old.shape == new.shape == right[output].shape:
            right[output] = right[output] & ~identical(old, new)
    names, spec = binding.api.known_as, expectation.spec
    already = {each.symptom for each in judge(expectation, before, names) if each.symptom in ("shape", "dtype")}
    # A compiler may reorder a formula's arithmetic, which costs digits where they cancel.
    verdicts = ("wrong", "inaccurate") if spec.elementwise or spec.robust else ("wrong",)
    found = judge(expectation, after, names, right)
    return [each for each in found if each.verdict in verdicts and each.symptom not in already]
