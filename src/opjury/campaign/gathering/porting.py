"""What someone who ports a model needs to know of an API."""

from collections.abc import Sequence
from typing import Any

from opjury.calls import Call, DType, Tensor
from opjury.calls.printing import print_expressions
from opjury.catalog.cases import Case
from opjury.catalog.operation import Caveat
from opjury.matching.binding import Binding
from opjury.oracles.rules import Rule, matches


def _example(binding: Binding, case: Case) -> str:
    """Print a case's call. A tensor appears as its operand's name, or as its shape if a recipe has rearranged it."""
    names = dict(zip(case.tensors[::-1], case.structure.slot_names[::-1], strict=True))

    def leaf(value: Tensor | DType | Call) -> str:
        if isinstance(value, Tensor):
            return names.get(value, f"tensor{list(value.shape)}")
        return value.name if isinstance(value, DType) else print_expressions(value, leaf, "")[0]

    return "; ".join(print_expressions(binding.call(case), leaf, "layer"))


def porting_notes(binding: Binding, examples: Sequence[Case]) -> dict[str, Any]:
    """Describe how to call an API and how it differs. Its example is the first of `examples` that it accepts, so that
    the calls of different APIs can be compared."""
    operation, names = binding.operation, binding.api.known_as
    mapping = binding.mapping
    case = next(filter(binding.accepts, examples), None)
    notes: list[Rule | Caveat] = [*operation.rules, *operation.caveats]
    particular = [each for each in notes if each.apis != "*"]
    differences = [binding.recipe.reason, *(each.reason for each in particular if matches(each.apis, names))]
    return {
        "example": case and _example(binding, case),
        "parameters": {name: mapping[name] for name in examples[0].args if name in mapping},
        "differences": list(dict.fromkeys(filter(None, map(str.strip, differences)))),
    }
