"""Lists what each call of an original becomes in another library, for `opjury port --to`.

A traced call is read as a case of its operation. The other library's APIs for that operation then run that case, and
the first that gives the original's result is the counterpart.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from opjury.calls import Ref
from opjury.campaign.gathering.porting import known_differences, printed_call
from opjury.catalog.cases import Case
from opjury.catalog.drawing import NO_SUCH_INPUT, Domain, Slot
from opjury.catalog.roles import ENCODINGS
from opjury.catalog.sampling import GivenStructure, sampled_arguments, slots_among, spelt_like, with_arguments
from opjury.catalog.values import canonical_cases
from opjury.matching.apis import unqualified
from opjury.matching.binding import Binding
from opjury.matching.defaults import ANOTHER_OPERATION, literal
from opjury.matching.parameters import optional_parameters
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.ports.known_apis import KnownApis, traced_arguments
from opjury.ports.trace import CallTrace, TracedCall
from opjury.store.findings import Finding
from opjury.worker.user_code.arguments import map_nested

_MAX_ERROR = 1e-3  # relative to the largest element; half precision gets a few of its roundings
_MAX_TRIED = 6
_MAX_DEFECTS = 3


def _logical_arguments(binding: Binding, call: TracedCall, apis: KnownApis, by_position: bool) -> dict[str, Any]:
    """Undo the binding: give each of the record's arguments its value in the call. Raise a KeyError if one has none."""
    named, samples = traced_arguments(binding.api, call), sampled_arguments(binding.operation)
    defaults = {each.key: literal(each.meaning) for each in apis.defaults(binding)}
    declared = optional_parameters(binding.api)
    # Where a recipe makes the call, the API mostly takes the arguments in the record's order.
    in_order = dict(zip(samples, (*call.args, *call.kwargs.values()), strict=False)) if by_position else {}
    found: dict[str, Any] = {}
    for name in (*samples, *binding.operation.options):
        parameter = binding.parameters.get(name)
        value = in_order.get(name, named.get(parameter.name) if parameter else None)
        is_default = parameter and parameter.name in declared and literal(declared[parameter.name].default) == value
        if name not in samples:
            found |= {name: value} if value is not None and not is_default else {}
        elif value is None or is_default:
            plainest = None if None in samples[name] else samples[name][0]
            value = defaults.get(name, binding.recipe.assume.get(name, binding.operation.neutral.get(name, plainest)))
            value = found.get(value, value) if isinstance(value, str) else value  # as a stride is the window
            if slots_among([value]):
                raise KeyError(name)
            found[name] = bool(value) if type(samples[name][0]) is bool else spelt_like(value, samples[name][0])
        elif parameter and (encoding := ENCODINGS.get(name, {}).get(parameter.name.lower())):
            found[name] = next(each for each in samples[name] if encoding.encode(each) == value)
        else:
            found[name] = spelt_like(value, samples[name][0])
    return found


def _case_of(binding: Binding, given: dict[str, Any], call: TracedCall, trace: CallTrace) -> Case:
    samples = sampled_arguments(binding.operation)
    floats = [trace.tensors[each].dtype for each in call.inputs if trace.tensors[each].dtype in dtypes.INEXACT]
    dtype, arrays = floats[0] if floats else trace.tensors[(call.inputs or call.outputs)[0]].dtype, []

    def slot(value: Any, _: str) -> Any:
        if isinstance(value, Ref):
            value = trace.tensors[value.statement].array().astype(trace.tensors[value.statement].dtype)
        if not isinstance(value, np.ndarray):
            return value
        arrays.append(value)
        return Slot(value.shape, Domain(dtype=None if value.dtype == dtype else value.dtype.name))

    for name, value in given.items():
        is_scalar_operand = isinstance(value, int | float) and slots_among(samples.get(name, ()))
        given[name] = map_nested(slot, np.asarray(value, dtype) if is_scalar_operand else value)
    options = tuple((name, 0) for name in given if name not in samples)
    return Case(GivenStructure(binding.operation, dtype, (), options=options, given=given), tuple(arrays))


def _error(actual: Sequence[np.ndarray] | None, expected: np.ndarray, dtype: str) -> float:
    """Measure how far a first output is from the expected one, in units of what is allowed."""
    if not actual or actual[0].shape != expected.shape:
        return np.inf
    is_same = (actual[0] == expected) | (np.isnan(actual[0]) & np.isnan(expected))
    error = np.abs(np.where(is_same, 0, actual[0].astype("complex128") - expected)).max(initial=0)
    allowed = max(_MAX_ERROR, 8 * dtypes.precision(dtype).eps if dtype in dtypes.INEXACT else 0)
    return float(
        np.nan_to_num(error / (allowed * np.abs(expected).max(initial=1e-30, where=np.isfinite(expected))), nan=np.inf)
    )


def _preference(binding: Binding, like: Binding) -> tuple[Any, ...]:
    """Order APIs as a porter would pick them: functions first, then those of the same name, and of fewer changes."""
    api, recipe = binding.api, binding.recipe
    is_low_level = any(part in ("lax", "raw_ops", "experimental", "compat") for part in binding.name.split("."))
    is_namesake = bool(set(api.normalised) & {*like.api.normalised, binding.operation.name})
    return api.is_derived, is_low_level, not is_namesake, bool(recipe.call or recipe.convert or recipe.outputs)


class CounterpartListing:
    def __init__(self, trace: CallTrace, source: KnownApis, target: KnownApis, findings: Sequence[Finding]) -> None:
        self._trace, self._source, self._target, self._findings = trace, source, target, findings

    def _read(self, call: TracedCall) -> tuple[Binding, Case] | None:
        """Find the operation, and the case of it, whose reference comes nearest to what the call gave."""
        found = []
        for binding, by_position in product(self._source.bindings(call.api), (False, True)):
            try:
                case = _case_of(
                    binding, _logical_arguments(binding, call, self._source, by_position), call, self._trace
                )
                values = Expectation(binding.operation, case.inputs).values
            except (*NO_SUCH_INPUT, AttributeError):  # the call has what the record cannot express
                continue
            error = _error(values, self._trace.arrays[call.outputs[0]], self._trace.tensors[call.outputs[0]].dtype)
            found.append((error, binding, case))
        best = min(found, key=lambda each: each[0], default=None)
        return best[1:] if best and best[0] <= 1 else self._as_reshape(call)

    def _as_reshape(self, call: TracedCall) -> tuple[Binding, Case] | None:
        """Read a call that only gives a tensor another shape, as `view` does, as a reshape."""
        if len(call.inputs) != 1 or not (bindings := self._source.implementing("reshape")):
            return None
        x, result = self._trace.tensors[call.inputs[0]], self._trace.tensors[call.outputs[0]]
        if x.shape == result.shape or x._replace(shape=result.shape) != result:
            return None
        return bindings[0], _case_of(bindings[0], {"x": Ref(call.inputs[0]), "shape": result.shape}, call, self._trace)

    def _gives(self, binding: Binding, case: Case, expected: Sequence[np.ndarray], call: TracedCall) -> bool:
        try:
            task = binding.call(case) if binding.accepts(case) else None
        except (*NO_SUCH_INPUT, AttributeError):
            return False
        outcomes = self._target.worker.run([task]) if task else []
        answers = (binding.answer(each, case).arrays for each in outcomes if each.status == "ok")
        return any(
            _error(each, expected[0], self._trace.tensors[call.outputs[0]].dtype) <= 1 for each in answers if expected
        )

    def _candidates(self, own: Binding) -> list[Binding]:
        found = self._target.implementing(own.operation.name)
        return sorted(found, key=lambda each: _preference(each, own))[:_MAX_TRIED]

    def _notes(self, own: Binding, other: Binding) -> Iterator[str]:
        ours = {each.key: each for each in self._source.defaults(own)}
        for theirs in self._target.defaults(other):
            if (default := ours.get(theirs.key)) and default.meaning != theirs.meaning:
                sides = ((own, default), (other, theirs))
                yield "default: " + "; ".join(f"`{api.name}` has `{x.parameter}={x.text}`" for api, x in sides)
            elif theirs.meaning == ANOTHER_OPERATION:
                yield f"default: `{other.name}` has {theirs}"
        yield from (f"note: {each}" for each in known_differences(other))
        if other.recipe.outputs:
            yield f"note: Its outputs `out` become the original's by {other.recipe.outputs}"
        names = set(other.api.known_as)
        defects = [
            each
            for each in self._findings
            if each.library == other.api.library and names & set(map(unqualified, each.apis))
        ]
        yield from (f"defect {each.id}: {each.title}" for each in defects[:_MAX_DEFECTS])
        if len(defects) > _MAX_DEFECTS:
            yield f"and {len(defects) - _MAX_DEFECTS} more defects"

    def _lines(self, call: TracedCall) -> list[str]:
        library = self._target.worker.environment.name
        if read := self._read(call):
            (own, case), traced = read, [self._trace.arrays[call.outputs[0]]]
            if other := next((each for each in self._candidates(own) if self._gives(each, case, traced, call)), None):
                return [f"-> {printed_call(other, case)}", *self._notes(own, other)]
            if isinstance(case.args.get("bias"), np.ndarray):
                plain_call = with_arguments(case, bias=None)
                expected = Expectation(own.operation, plain_call.inputs).values or []
                for other in (each for each in self._candidates(own) if self._gives(each, plain_call, expected, call)):
                    return [f"-> {printed_call(other, plain_call)}, and then add the bias", *self._notes(own, other)]
        # Without the call's own arguments, show both APIs on one plain input.
        for own in [read[0]] if read else self._source.likeliest(call):
            for other in self._candidates(own):
                shared = (each for each in canonical_cases(own.operation) if own.accepts(each) and other.accepts(each))
                if plain := next(shared, None):
                    example = f"{printed_call(own, plain)} is {printed_call(other, plain)}"
                    return [
                        f"-> {other.name}, not confirmed on these arguments. For example, {example}",
                        *self._notes(own, other),
                    ]
            settings = (
                ", ".join(f"{key}={each!r}" for key, each in read[1].structure.parameters.items()) if read else ""
            )
            return [f"-> {library} has no API for the catalog's {own.operation.name}{settings and f' with {settings}'}"]
        return ["-> the catalog has no record of this call"]

    def listing(self) -> Iterator[str]:
        """Yield the lines for each distinct call, in the order of their first use. Indexing is left out."""
        calls = (each for each in self._trace.leaves if not each.api.endswith("__getitem__"))
        places: dict[str, list[TracedCall]] = {}
        for call in calls:
            places.setdefault(self._trace.printed(call), []).append(call)
        for printed, (call, *others) in places.items():
            layer = self._trace.layer_of(call)
            where = ", ".join(dict.fromkeys(each.place for each in (call, *others)))
            yield f"{where}: {printed}" + (f", in {layer.api}" if layer else "")
            yield from (f"    {each}" for each in self._lines(call))
