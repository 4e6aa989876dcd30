"""Lists the cases that differ from a failing one in one respect, and finds out which of those respects it needs."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from opjury.calls import Call, DType, Tensor
from opjury.calls.printing import print_literal
from opjury.catalog.cases import Case
from opjury.catalog.drawing import FORCED, NO_SUCH_INPUT
from opjury.catalog.values import carried_over, ordinary_case
from opjury.checks.cases.observation import CaseObservation, Contrast
from opjury.checks.protocol import Conditions
from opjury.generate.edges import is_answered, settled
from opjury.generate.patterns import with_extreme_indices
from opjury.matching.parameters import arguments_by_name

_MAX_NEIGHBOUR_ELEMENTS = 4096
_MAX_LISTED = 24
_MAX_RUN, _MAX_COMPILED = 10, 3
_MAX_VALUE_CHARACTERS = 30


def neighbours(case: Case) -> Iterator[Case]:
    """Yield the cases with other indices, with one option fewer, and with one decision changed, the edges last."""
    structure, choices = case.structure, case.structure.choices
    yield from with_extreme_indices(case)
    proposals = structure.with_one_option_fewer()
    for at in range(len(choices)):
        others = dict.fromkeys((1, 0, 2) if choices[at] >= FORCED else (0, 1, 2, choices[at] + 1))
        proposals += [structure.but(choices=(*choices[:at], each, *choices[at + 1 :])) for each in others]
    known = {structure.signature}
    drawn = filter(None, (settled(each, _MAX_NEIGHBOUR_ELEMENTS) for each in proposals))
    for proposal in sorted(drawn, key=lambda each: (any(0 in shape for shape in each.shapes), each.is_edge)):
        if proposal.signature not in known and is_answered(proposal):
            known.add(proposal.signature)
            with suppress(*NO_SUCH_INPUT):
                yield carried_over(case, proposal)


def _described(name: str, value: Any) -> str:
    if isinstance(value, Tensor):
        return f"`{name}` of shape {value.shape}"
    text = print_literal(value, lambda leaf: leaf.name if isinstance(leaf, DType) else "<>")
    return f"this `{name}`" if "<>" in text or len(text) > _MAX_VALUE_CHARACTERS else f"{name}={text}"


def described_arguments(seen: CaseObservation, call: Call) -> dict[str, str]:
    """Describe a call's arguments by the API's names for them, as in "axis=0" and "`x` of shape (2,)"."""
    return {name: _described(name, each) for name, each in arguments_by_name(seen.check.binding.api, call).items()}


def _is_free_of(seen: CaseObservation, case: Case) -> bool:
    """Tell whether a case returns, and fails in no way."""
    ran = seen.check.attempt(case, Conditions())
    return bool(ran and ran[1].status == "ok") and not list(seen.check.examine(case, Conditions(precise=False)))


def contrasts(seen: CaseObservation) -> list[Contrast]:
    """Find the arguments that a failure needs: it is gone when one of them changes. Shapes are tried only if the
    values do not matter, since a new shape needs new values."""
    binding, found = seen.check.binding, dict[str, Contrast]()
    own, proposals = described_arguments(seen, binding.call(seen.case)), []
    for case in filter(binding.accepts, islice(neighbours(seen.case), _MAX_LISTED)):
        other = described_arguments(seen, binding.call(case))
        changed = [name for name in own if own[name] != other.get(name)]
        settings = [name for name in changed if " of shape " not in own[name]]
        # A list of lengths, such as an output's size, may have to change along with the shapes.
        names = changed if len(changed) == 1 or (not settings and seen.is_typical) else []
        if names and (settings or seen.is_typical) and all(array.size for array in case.arrays):
            instead = " and ".join(other.get(name, f"the default `{name}`") for name in names)
            case = ordinary_case(case.structure, np.random.default_rng(0)) if seen.is_typical else case
            proposals.append(
                (case, Contrast(names[0], " and ".join(own[name] for name in names), instead, not settings))
            )
    tries = _MAX_COMPILED if seen.mode == "compiled" or seen.has_died else _MAX_RUN
    for case, contrast in sorted(proposals, key=lambda each: each[1].is_shape):
        if tries and contrast.parameter not in found:
            tries -= 1
            found |= {contrast.parameter: contrast} if _is_free_of(seen, case) else {}
    return list(found.values())
