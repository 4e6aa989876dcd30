"""Judges a variant of a call, such as a compiled one or another calling form, beside the plain call."""

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.matching.binding import Binding
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Failure
from opjury.oracles.judge import judge, right_elements
from opjury.oracles.tolerance import identical


def judge_variant(
    binding: Binding, case: Case, expectation: Expectation, plain: Outcome, variant: Outcome, rewrite: str = ""
) -> list[Failure]:
    """List the failures of a variant's result, in the elements that the plain call has right and that have changed.
    `rewrite` is an expression that turns the variant's outputs into the plain call's."""
    if expectation.values is None or (variant.values == plain.values and not rewrite):
        return []
    before, after = binding.answer(plain, case), binding.rewriting(rewrite).answer(variant, case)
    right = [right_elements(expectation, before, output) for output in range(len(expectation.values))]
    if not all(each.any() or not each.size for each in right):
        return []
    for output, (old, new) in enumerate(zip(before.arrays, after.arrays[: len(right)], strict=False)):
        if old.shape == new.shape == right[output].shape:
            right[output] = right[output] & ~identical(old, new)
    names, spec = binding.api.known_as, expectation.spec
    wrong_already = {each.symptom for each in judge(expectation, before, names) if each.symptom in ("shape", "dtype")}
    # A compiler may reorder a formula's arithmetic, which costs digits where they cancel.
    verdicts = ("wrong", "inaccurate") if spec.elementwise or spec.robust else ("wrong",)
    found = judge(expectation, after, names, right)
    return [each for each in found if each.verdict in verdicts and each.symptom not in wrong_already]
