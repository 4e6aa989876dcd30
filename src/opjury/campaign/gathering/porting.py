"""What someone who ports a model needs to know of an API."""

from collections.abc import Sequence
from typing import Any

from opjury.calls import Call, DType, Tensor
from opjury.calls.printing import print_expressions
from opjury.catalog.cases import Case
from opjury.catalog.operation import Caveat
from opjury.matching.binding import Binding
from opjury.oracles.rules import Rule, matches


def printed_call(binding: Binding, case: Case) -> str:
    """Print a case's call. A tensor appears as its operand's name, or as its shape if a recipe has rearranged it."""
    names = dict(zip(case.tensors[::-1], case.structure.slot_names[::-1], strict=True))

    def leaf(value: Tensor | DType | Call) -> str:
        if isinstance(value, Tensor):
            return names.get(value, f"tensor{list(value.shape)}")
        return value.name if isinstance(value, DType) else print_expressions(value, leaf, "")[0]

    return "; ".join(print_expressions(binding.call(case), leaf, "layer"))


def known_differences(binding: Binding) -> list[str]:
    """Say in which ways the catalog knows an API to differ from the operation."""
    notes: list[Rule | Caveat] = [*binding.operation.rules, *binding.operation.caveats]
    particular = [each for each in notes if each.apis != "*" and matches(each.apis, binding.api.known_as)]
    reasons = [binding.recipe.reason, *(each.reason for each in particular)]
    return list(dict.fromkeys(filter(None, map(str.strip, reasons))))


def porting_notes(binding: Binding, examples: Sequence[Case]) -> dict[str, Any]:
    """Describe how to call an API and how it differs. Its example is the first of `examples` that it accepts, so that
    the calls of different APIs can be compared."""
    mapping = binding.mapping
    case = next(filter(binding.accepts, examples), None)
    return {
        "example": case and printed_call(binding, case),
        "parameters": {name: mapping[name] for name in examples[0].args if name in mapping},
        "differences": known_differences(binding),
    }
