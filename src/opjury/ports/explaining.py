"""Says where and why a port departs from its original."""

from itertools import islice, product
from typing import NamedTuple

import numpy as np

from opjury.campaign.gathering.porting import known_differences
from opjury.ports.aligning import Alignment, CallPair, Flow
from opjury.ports.comparing import PortComparison, PortMismatch, neighbour
from opjury.ports.trace import TracedCall

_USUAL_NAMES = {"jax.numpy.": "jnp.", "tensorflow.": "tf."}
_MAX_PAIRS = 8
_MAX_BESIDE = 6


class Divergence(NamedTuple):
    lines: list[str]
    has_cause: bool = False


def _short(api: str) -> str:
    return next((short + api.removeprefix(name) for name, short in _USUAL_NAMES.items() if api.startswith(name)), api)


def _causes(alignment: Alignment, pair: CallPair) -> list[str]:
    """Name the parameters in which two calls of one operation differ."""
    flows = alignment.original, alignment.port
    ours, theirs = (flow.apis.bindings(call.api) for flow, call in zip(flows, pair, strict=True))
    # A port may use a relative, as `standardize` is of `layer_norm`.
    related = [each for each in product(ours, theirs) if each[0].operation.family == each[1].operation.family]
    if not related and not alignment.are_counterparts(pair):
        return []
    likely = flows[0].apis.likeliest(pair[0])
    related.sort(key=lambda each: (each[0] not in likely, each[0].operation is not each[1].operation))
    shared = related[0] if related else (None, None)
    first, second = (
        flow.apis.settings(call, binding, len(flow.trace.tensors[call.inputs[0]].shape))
        for flow, call, binding in zip(flows, pair, shared, strict=True)
    )
    found = []
    for key in (key for key in first if key in second and first[key].meaning != second[key].meaning):
        if not flows[1].apis.has_effect(pair[1], flows[1].trace, second[key], first[key]):
            continue
        sides = zip(pair, (first[key], second[key]), strict=True)
        found.append(
            "; ".join(f"`{_short(call.api)}` has `{each.parameter}={each.text}`" for call, each in sides) + "."
        )
    return found


def _shown(flow: Flow, call: TracedCall) -> list[str]:
    layer = flow.trace.layer_of(call)
    within = f", in {layer.api}" if layer else ""
    source = call.source or f"call {flow.trace.calls.index(call) + 1} of the model"
    return [f"  {call.place}: {source}", f"      {flow.trace.printed(call)}{within}"]


def _without_cause(alignment: Alignment, pair: CallPair) -> list[str]:
    flows = alignment.original, alignment.port
    if all(flow.only_rearranges(call) for flow, call in zip(flows, pair, strict=True)):
        return ["From these calls on, the two sides have the same values in different orders."]
    lines = []
    if alignment.are_counterparts(pair):
        lines.append("The catalog knows no cause. Compare their arguments, their weights and a layer's mode.")
        for flow, call in zip(flows, pair, strict=True):
            functions = [each for each in flow.apis.bindings(call.api) if not each.recipe.then]
            lines += [f"`{_short(call.api)}`: {note}" for each in functions[:1] for note in known_differences(each)]
        return lines
    # One side has written out what the other has in one call, so the mistake may be in any of the following ones.
    is_layer = [
        any(each.operation.category == "nn" for each in flow.apis.bindings(call.api))
        for flow, call in zip(flows, pair, strict=True)
    ]
    for side, name in enumerate(("original", "port")):
        flow, leaves = flows[side], flows[side].trace.leaves
        is_written_out = not is_layer[side] or is_layer[1 - side]
        later = leaves[leaves.index(pair[side]) + 1 :] if is_written_out and pair[side] in leaves else []
        if beside := [each for each in later if not all(map(flow.is_settled, each.outputs))][:_MAX_BESIDE]:
            lines += [f"The {name} goes on with:", *(f"  {x.place}: {flow.trace.printed(x)}" for x in beside)]
    return lines


@np.errstate(all="ignore")
def divergence(comparison: PortComparison, mismatch: PortMismatch) -> Divergence:
    """Trace both sides on the input of a mismatch."""
    comparison.use_weights(mismatch.weights)
    sides, nearby = (comparison.original, comparison.port), neighbour(mismatch.args, 0)
    traces = [side.trace(mismatch.args) for side in sides]
    with comparison.nearby_weights(0):
        moved = [side.trace(nearby) for side in sides]
    alignment = Alignment(*(Flow(traces[at], moved[at], side.apis) for at, side in enumerate(sides)))
    pairs = list(islice(alignment.divergences(), _MAX_PAIRS))
    if not pairs:
        lines = [
            "No pair of calls diverges on equal input. The weights or the order of axes may differ, or a call is\n"
            "missing or cannot be traced."
        ]
        for name, flow in (("original", alignment.original), ("port", alignment.port)):
            for call in flow.departures()[:1]:
                lines += [f"The first result of the {name} that the other side lacks comes from:", *_shown(flow, call)]
        return Divergence(lines)
    # A layer and the calls within it diverge together. Of those, the pair whose parameters differ says most.
    together = [each for each in pairs if each[0].place == pairs[0][0].place]
    pair, causes = next(((each, found) for each in together if (found := _causes(alignment, each))), (pairs[0], []))
    lines = [
        "The first calls that diverge on equal input:",
        *_shown(alignment.original, pair[0]),
        *_shown(alignment.port, pair[1]),
    ]
    return Divergence([*lines, *(causes or _without_cause(alignment, pair))], bool(causes))
