"""Records which calls an API returned on and which it refused, so that a later build can be held to that. Calls come in
blocks of inputs with one signature (the same shapes, dtypes and parameters), each named by a key."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opjury.calls import Call, DType, Outcome, Program, Tensor
from opjury.calls.printing import PLAIN_VALUE, Dialect, print_result
from opjury.catalog.cases import Case, Structure
from opjury.generate.arguments import map_values
from opjury.generate.depth import settings_of
from opjury.store.coverage import Refusal, Sample, Worked

# A crash or a hang is a finding of its own, and may not happen every time.
_REFUSED = ("error", "out_of_memory")
_MAX_PRINTED_ELEMENTS = 512
# An elementwise result's dtype does not turn on the values, and every API has many such scripts.
_MAX_SAMPLE_ELEMENTS = 4
_READ = "print(result)"  # a script must end by reading the result, since a lazy library computes only then


def key_of(cases: Iterable[Case], *more: object) -> str:
    """Name a block of inputs by its content, so that only the very same calls are compared between two runs."""
    return hashlib.sha256(b"".join(case.fingerprint for case in cases) + repr(more).encode()).hexdigest()[:8]


def _label(structure: Structure) -> str:
    """Name a structure's dtype, with any parameter that names one, since that decides the result's as much."""
    asked = [f"{name}={each.name}" for name, each in structure.parameters.items() if isinstance(each, DType)]
    return " with ".join([structure.dtype, *asked])


def _script(code: Program | Call, dialect: Dialect, last: str = _READ, most: int = _MAX_PRINTED_ELEMENTS) -> str:
    """Print a script that ends in `last`. A tensor of more than `most` elements is filled with its first value, which
    loses nothing: a refusal of certain values has a short example too."""

    def filled(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and math.prod(leaf.shape) > most:
            return Tensor.filled(leaf.shape, leaf.array().flat[0], leaf.dtype)._replace(layout=leaf.layout)
        return leaf

    return "\n".join([*print_result(map_values(filled, Program.of(code)), dialect), last])


def _dtypes_in(outcome: Outcome) -> str:
    """Print the statement that lists the dtypes of `result`'s parts. `detail` has their paths, such as `[0] [1]`."""
    paths = outcome.detail.split(" ")[: len(outcome.values)]
    parts = [f"np.asarray(result{path[:-1]})" if path.endswith(PLAIN_VALUE) else f"result{path}" for path in paths]
    return f"dtypes = [{', '.join(f'{part}.dtype' for part in parts)}]"


def _unwieldiness(case: Case) -> tuple[bool, int]:
    """Rank a case as an example. One that is not empty is best, and then a small one."""
    return any(array.size == 0 for array in case.arrays), case.size


class _Refused(NamedTuple):
    """A refused call, and the `keys` of the blocks that it stands for. `check` is its script's last line."""

    keys: list[str]
    case: Case
    call: Program | Call
    message: str
    is_ordinary: bool = False
    check: str = _READ


class CoverageRecorder:
    """Collects what one API returned on and refused, in one mode."""

    def __init__(self, mode: str) -> None:
        self._mode = mode
        # The keys of the blocks that returned, by the input's `_label` and the result's dtypes ("" for a property).
        self._keys: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._taken: set[tuple[str, str]] = set()  # the (parameter, value) pairs on which the API returned
        self._samples: dict[tuple[str, str], tuple[Case, Program | Call, Outcome]] = {}
        self._refused: list[_Refused] = []
        self._fullest: tuple[tuple[Any, ...], Program | Call] | None = None  # (rank, the call with most arguments)

    def add(self, key: str, runs: Sequence[tuple[Case, Outcome]], call_of: Callable[[Case], Program | Call]) -> None:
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
            is_plain = structure.layout == "contiguous" and not structure.is_edge
            is_ordinary = case is first and is_plain and all(array.size > 1 for array in case.arrays)
            message = outcome.gist or outcome.status.replace("_", " ")
            self._refused.append(_Refused(keys, case, call_of(case), message, is_ordinary))

    def add_property(self, key: str, case: Case) -> None:
        """Note something that holds besides returning, such as that an operand gets a gradient."""
        self._keys[_label(case.structure)][""].append(key)

    def add_lack(self, key: str, case: Case, call: Program, message: str, check: str = _READ) -> None:
        """Record as a refusal that property `key` does not hold. `check` is a statement that fails on `result`."""
        self._refused.append(_Refused([key], case, call, message, check=check))

    def _refusals(self, dialect: Dialect) -> list[Refusal]:
        """List one refusal for each block, but only one in all for a dtype that the API never returned on."""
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
        """Summarise the calls that returned, and the parameter values that were never refused."""
        # The refusal of an edge, such as an empty tensor, says nothing of its parameters.
        refused = (each.case.structure for each in self._refused)
        doubtful = [each for each in refused if _label(each) in self._keys and not each.is_edge]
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
