"""Decides how many signatures (dtype, shapes and parameters) of a sweep one API gets.

The numbers stop where a sweep stops finding anything new for its time. docs/figures.md has the measurements.
"""

import math
from typing import NamedTuple

from opjury.calls import Metered
from opjury.generate.fixed_cases import CANONICAL_STRUCTURES, SweepPlan
from opjury.matching.binding import Binding
from opjury.runtime.client import Worker

# A method or a layer runs the kernel of its function, which gets every case. This many reach each common dtype.
_MIRROR_SIGNATURES = 12
_SLOW_SIGNATURES = 5  # for an API that the catalog marks as slow
# A distribution's quantity is a formula in operations that have sweeps of their own. Half as many if it is compiled.
_FORMULA_SIGNATURES = 12
# Where each signature is compiled, an elementwise API needs one for each dtype. Any other gets this share of the limit.
_COMPILED_SHARE = 3 / 4
# An API that enters this many Python functions in a call is composed of many operations, which have sweeps of their
# own. The lower number is for a library that compiles each of those. Such an API is slow, and gets a
# share of its signatures.
_COMPOSED_FROM, _COMPILED_COMPOSED_FROM = 1800, 750
_COMPOSED_SHARE = 2 / 3
# An API gets one pair of parameters and one edge for this many signatures, but no fewer than two.
_SIGNATURES_PER_EXTRA, _FEWEST_EXTRAS = 4, 2
_ELEMENTWISE_EDGES = 4


class Effort(NamedTuple):
    """The most fixed `signatures` that an API gets, or None for all, and the most further ones of each kind."""

    signatures: int | None
    options: int
    pairs: int
    edges: int


def _usual_signatures(plan: SweepPlan, binding: Binding, compiled: int | None) -> int | None:
    """Return an API's signatures, or None for all. `compiled` is its library's limit, if it has one."""
    if binding.is_slow:
        return _SLOW_SIGNATURES
    if plan.operation.category == "distribution":
        return _FORMULA_SIGNATURES // (2 if compiled else 1)
    if not compiled:
        return _MIRROR_SIGNATURES if binding.api.mirrors else None
    if not plan.operation.elementwise:
        return math.ceil(compiled * _COMPILED_SHARE)
    # A long tensor of each dtype, and one other shape.
    return compiled if plan.varied else min(compiled, CANONICAL_STRUCTURES + len(plan.operation.dtypes) + 1)


def _is_composed(plan: SweepPlan, binding: Binding, worker: Worker) -> bool:
    case = next(filter(binding.accepts, (block[0] for block in plan.fixed[:CANONICAL_STRUCTURES])), None)
    if case is None or binding.is_slow or not plan.signatures:
        return False
    (outcome,) = worker.run([Metered(binding.call(case))])
    least = _COMPILED_COMPOSED_FROM if worker.environment.settings.max_signatures else _COMPOSED_FROM
    return any(count.array() >= least for count in outcome.values)


def effort_for(plan: SweepPlan, binding: Binding, worker: Worker, may_hang: bool) -> Effort:
    """Decide an API's effort. That takes two calls of it, which are left out if it `may_hang`."""
    compiled = worker.environment.settings.max_signatures
    most, further = _usual_signatures(plan, binding, compiled), 2 * plan.signatures
    # Each option is code of its own, so a composed API keeps them all.
    options = min(max(most or further, compiled or 0), further)
    if not may_hang and _is_composed(plan, binding, worker):
        most = math.ceil((most or _MIRROR_SIGNATURES) * _COMPOSED_SHARE)
    extras = max(min(most or further, further) // _SIGNATURES_PER_EXTRA, _FEWEST_EXTRAS)
    if plan.operation.elementwise:  # these all share their handling of shapes, and the fixed cases have some edges
        return Effort(most, options, extras, 0 if most else _ELEMENTWISE_EDGES)
    return Effort(most, options, extras, extras)
