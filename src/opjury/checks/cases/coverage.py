"""Records which calls an API returned on and which it refused, so that a later build can be held to that."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opjury.calls import Call, DType, Outcome, Program, Tensor
from opjury.calls.printing import PLAIN_VALUE, Dialect, print_program
from opjury.catalog.cases import Case, Structure
from opjury.generate.arguments import map_values
from opjury.generate.depth import settings_of
from opjury.store.coverage import Refusal, Sample, Worked

# A crash or a hang is a finding of its own, and may not happen every time.
_REFUSED = ("error", "out_of_memory")
_MAX_PRINTED_ELEMENTS = 512
# An elementwise result's dtype does not turn on the values, and every API has many such scripts.
_MAX_SAMPLE_ELEMENTS = 4

Runs = Sequence[tuple[Case, Outcome]]


def key_of(cases: Iterable[Case], *more: object) -> str:
    """Name a block of inputs by its content, so that only the very same calls are compared between two runs."""
    return hashlib.sha256(b"".join(case.fingerprint for case in cases) + repr(more).encode()).hexdigest()[:8]


def _label(structure: Structure) -> str:
    """A parameter that names a dtype decides the result's as much as the input does."""
    asked = [f"{name}={each.name}" for name, each in structure.parameters.items() if isinstance(each, DType)]
    return " with ".join([structure.dtype, *asked])


def _shortened(program: Program, most: int) -> Program:
    """Fill each long tensor with its first value. A refusal of certain values has a short example too."""

    def filled(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and (size := math.prod(leaf.shape)) > most:
            return leaf._replace(data=leaf.data[: len(leaf.data) // size])
        return leaf

    return map_values(filled, program)


def _script(
    call: Program | Call, dialect: Dialect, last: str = "print(result)", most: int = _MAX_PRINTED_ELEMENTS
) -> str:
    """A lazy library computes only when the result is read, so the last statement must read it."""
    statements, expression = print_program(_shortened(Program.of(call), most), dialect)
    if expression != "result":
        statements.append(f"result = {expression}")
    return "\n".join([*statements, last])


def _dtypes_in(outcome: Outcome) -> str:
    paths = outcome.detail.split(" ")[: len(outcome.values)]
    parts = [f"np.asarray(result{path[:-1]})" if path.endswith(PLAIN_VALUE) else f"result{path}" for path in paths]
    return f"dtypes = [{', '.join(f'{part}.dtype' for part in parts)}]"


def _unwieldiness(case: Case) -> tuple[bool, int]:
    return any(array.size == 0 for array in case.arrays), case.size


class _Refused(NamedTuple):
    keys: list[str]
    case: Case
    call: Program | Call
    message: str
    is_ordinary: bool = False
    check: str = "print(result)"


class CoverageRecorder:
    """Collects what one API returned on and refused, in one mode."""

    def __init__(self, mode: str) -> None:
        self._mode = mode
        self._keys: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._taken: set[tuple[str, str]] = set()
        self._samples: dict[tuple[str, str], tuple[Case, Program | Call, Outcome]] = {}
        self._refused: list[_Refused] = []
        self._fullest: tuple[tuple[Any, ...], Program | Call] | None = None

    def add(self, key: str, runs: Runs, call_of: Callable[[Case], Program | Call]) -> None:
        """Note one block of inputs with one signature, of which the first has ordinary values."""
        first, structure = runs[0][0], runs[0][0].structure
        returned = next((each for each in runs if each[1].status == "ok"), None)
        refused = next((each for each in runs if each[1].status in _REFUSED), None)
        if returned:
            case, outcome = returned
            call, result = call_of(case), " ".join(dict.fromkeys(value.dtype for value in outcome.values))
            keys = self._keys[_label(structure)][result]
            # Where some values are refused, as a zero divisor is, the first input stands for the signature.
            if all(each.status == "ok" for _, each in runs):
                keys.append(key)
            elif case is first:
                keys.append(key_of([first], key))
            self._taken.update(settings_of(structure).items())
            sample = self._samples.get((_label(structure), result))
            if sample is None or _unwieldiness(case) < _unwieldiness(sample[0]):
                self._samples[_label(structure), result] = case, call, outcome
            order = structure.operation.dtypes.index(structure.dtype)
            last = Program.of(call).body[-1]
            merit = (-len(last.args) - len(last.kwargs) if isinstance(last, Call) else 0, order, *_unwieldiness(case))
            if self._fullest is None or merit < self._fullest[0]:
                self._fullest = merit, call
        if refused:
            case, outcome = refused
            keys = [key, key_of([first], key)] if case is first else [key]
            is_ordinary = case is first and structure.layout == "contiguous" and all(a.size > 1 for a in case.arrays)
            message = outcome.gist or outcome.status.replace("_", " ")
            self._refused.append(_Refused(keys, case, call_of(case), message, is_ordinary))

    def add_property(self, key: str, case: Case) -> None:
        """Note something that holds besides returning, such as that an operand gets a gradient."""
        self._keys[_label(case.structure)][""].append(key)

    def add_lack(self, key: str, case: Case, call: Program, message: str, check: str = "print(result)") -> None:
        """Note that such a thing does not hold. `check` is a statement that fails on the call's `result`."""
        self._refused.append(_Refused([key], case, call, message, check=check))

    def _refusals(self, dialect: Dialect) -> list[Refusal]:
        """One for each block, but one in all for a dtype that the API never returned on."""
        grouped: dict[object, list[_Refused]] = defaultdict(list)
        for index, each in enumerate(sorted(self._refused, key=lambda each: _unwieldiness(each.case))):
            label = _label(each.case.structure)
            grouped[index if label in self._keys else label].append(each)
        refusals = []
        for alike in grouped.values():
            first = alike[0]
            settings = settings_of(first.case.structure) if first.is_ordinary else {}
            refusal = Refusal(
                mode=self._mode,
                keys=[key for each in alike for key in each.keys],
                dtype=_label(first.case.structure),
                settings=settings,
                never_taken=[name for name, value in settings.items() if (name, value) not in self._taken],
                message=first.message,
                script=_script(first.call, dialect, first.check),
            )
            refusals.append(refusal)
        return refusals

    def _worked(self) -> Worked:
        doubtful = [each.case.structure for each in self._refused if _label(each.case.structure) in self._keys]
        values = defaultdict(list)
        for name, value in sorted(self._taken.difference(*(settings_of(each).items() for each in doubtful))):
            values[name].append(value)
        calls = {
            dtype: {result: " ".join(sorted(set(keys))) for result, keys in sorted(by_result.items())}
            for dtype, by_result in sorted(self._keys.items())
        }
        # The other modes get too few signatures to say anything of a value in general.
        return Worked(calls=calls, values=values if self._mode == "value" else {})

    def dump(self, dialect: Dialect) -> dict[str, Any]:
        samples = []
        for (dtype, result), (case, call, outcome) in self._samples.items():
            most = _MAX_SAMPLE_ELEMENTS if case.structure.operation.elementwise else _MAX_PRINTED_ELEMENTS
            script = _script(call, dialect, _dtypes_in(outcome), most)
            samples.append(Sample(mode=self._mode, dtype=dtype, result=result, script=script))
        return {
            "worked": self._worked().model_dump(),
            "refusals": [each.model_dump() for each in self._refusals(dialect)],
            "samples": [each.model_dump() for each in samples],
            "example": _script(self._fullest[1], dialect) if self._fullest else "",
        }
