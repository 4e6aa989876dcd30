"""Reduces one library's candidates to distinct defects."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opjury.catalog.values import carried_over
from opjury.differential.screening import Bucket, Candidate
from opjury.oracles import conventions, dtypes
from opjury.oracles.failures import TRIGGERS
from opjury.store.findings import VERDICTS
from opjury.triage.minimising import HANG_SECONDS, complexity, minimise
from opjury.triage.observing import Observation, Subject

# Slowness on more elements than this is not called a hang.
MAX_HANG_ELEMENTS = 64
_GENERAL_RULES = {rule.name for rule in conventions.GENERAL}


class Identity(NamedTuple):
    """What makes two failures one defect. It holds no input, seed or version, so it lasts from run to run."""

    library: str
    operation: str  # stands for all of the library's callables for that operation and its kin
    kind: str
    failure_class: str

    @property
    def id(self) -> str:
        return hashlib.sha256("\n".join(self).encode()).hexdigest()[:12]


def failure_class(seen: Observation) -> str:
    """As coarse as one cause usually is: lost digits and wrong values nearby are one, a NaN is another."""
    failure, numbers = seen.failure, dtypes.kind(seen.case.structure.dtype)
    trigger = "non-finite" if failure.trigger in ("nan", "infinity") else failure.trigger
    if failure.verdict == "convention" or failure.symptom == "dtype":
        return failure.symptom
    if failure.verdict == "disagreement":
        return f"differs/{'non-finite' if trigger == 'non-finite' else 'finite'}"
    if failure.verdict == "crash":
        return f"{failure.symptom}/{'empty' if trigger == 'empty' else numbers}"
    if failure.symptom in ("shape", "hang") or trigger == "empty":
        return f"{failure.symptom if failure.symptom in ('shape', 'hang') else 'value'}/{trigger}"
    distinct = {"non-finite": ("nan",), "small": ()}.get(trigger, ("nan", "infinite"))
    return f"{numbers}/{trigger}/{failure.symptom if failure.symptom in distinct else 'value'}"


def identity(subject: Subject, seen: Observation) -> Identity:
    library = "" if subject.other else subject.binding.api.library
    root = "" if seen.failure.symptom in _GENERAL_RULES else subject.binding.operation.root
    return Identity(
        library, root, "crash" if seen.failure.verdict in ("crash", "hang") else "value", failure_class(seen)
    )


@dataclass
class Defect:
    """`subject` and `seen` are its best example."""

    identity: Identity
    subject: Subject
    seen: Observation
    apis: dict[str, None] = field(default_factory=dict)
    operations: dict[str, None] = field(default_factory=dict)
    dtypes: set[str] = field(default_factory=set)
    occurrences: int = 0

    def add(self, subject: Subject, candidate: Candidate) -> None:
        self.apis |= dict.fromkeys(name for binding in subject.bindings for name in (binding.name, *binding.api.names))
        self.operations[subject.binding.operation.name] = None
        self.dtypes.add(candidate.bucket.dtype)
        self.occurrences += candidate.count

    def offer(self, subject: Subject, seen: Observation) -> None:
        def merit(each: Observation) -> tuple[int, int, int]:
            return (
                VERDICTS.index(each.failure.verdict),
                dtypes.ALL.index(each.case.structure.dtype),
                complexity(each.case)[0],
            )

        self.dtypes.add(seen.case.structure.dtype)
        if merit(seen) < merit(self.seen):
            self.subject, self.seen = subject, seen

    def absorb(self, other: "Defect") -> None:
        self.operations |= other.operations
        self.dtypes |= other.dtypes
        self.occurrences += other.occurrences


def _order(candidate: Candidate) -> tuple[object, ...]:
    bucket = candidate.bucket
    trigger = (*TRIGGERS, "empty").index(bucket.trigger)
    operation = candidate.case.structure.operation.name
    return (
        operation,
        VERDICTS.index(bucket.verdict),
        trigger,
        dtypes.ALL.index(bucket.dtype),
        candidate.case.size,
        bucket,
    )


class Reducer:
    """`dropped` counts the candidates that became no defect, by reason."""

    def __init__(self, subject_for: Callable[[Candidate], Subject], dropped: Counter[str]) -> None:
        self._subject_for = subject_for
        self._defects: dict[Identity, Defect] = {}
        self._examples: dict[tuple[str, ...], list[tuple[Defect, Observation]]] = {}
        self.dropped = dropped

    def _known(self, subject: Subject, bucket: Bucket, examples: list[tuple[Defect, Observation]]) -> Defect | None:
        """The defect whose minimal input fails here too, which saves minimising it again."""
        if examples and bucket.verdict in ("convention", "disagreement"):
            return examples[0][0]  # these blame nobody, so the screening's word is enough
        for defect, example in examples:
            if bucket.dtype in subject.binding.operation.dtypes:
                case = carried_over(example.case, example.case.structure.but(dtype=bucket.dtype))
                if subject.observe(case, seconds=HANG_SECONDS if bucket.verdict == "hang" else None):
                    return defect
        return None

    def _reduce(self, candidate: Candidate) -> None:
        bucket, subject = candidate.bucket, self._subject_for(candidate)
        operation = "" if bucket.symptom in _GENERAL_RULES else subject.binding.operation.name
        library = "" if subject.other else subject.binding.api.library
        examples = self._examples.setdefault((library, operation, bucket.verdict, bucket.symptom, bucket.trigger), [])
        if defect := self._known(subject, bucket, examples):
            defect.add(subject, candidate)
            return
        start = subject.observe(
            candidate.case, confirm=False, seconds=HANG_SECONDS if bucket.verdict == "hang" else None
        )
        seen = start and minimise(subject, start)
        if seen is None:
            self.dropped["not confirmed by the precise reference" if start else "did not happen again"] += 1
        elif seen.failure.verdict == "hang" and seen.case.size > MAX_HANG_ELEMENTS:
            self.dropped["slow only on a large input"] += 1
        else:
            found = identity(subject, seen)
            defect = self._defects.setdefault(found, Defect(found, subject, seen))
            defect.offer(subject, seen)
            defect.add(subject, candidate)
            examples.append((defect, seen))

    def _fold_into_ordinary(self) -> None:
        """A formula that is wrong on ordinary numbers is wrong on large and small ones too, by the same defect."""
        for key, defect in list(self._defects.items()):
            numbers, _, rest = key.failure_class.partition("/")
            if rest in ("small/value", "large/value"):
                ordinary = self._defects.get(key._replace(failure_class=f"{numbers}/ordinary/value"))
                as_severe = ordinary and VERDICTS.index(ordinary.seen.failure.verdict) <= VERDICTS.index(
                    defect.seen.failure.verdict
                )
                if ordinary and as_severe and defect.apis.keys() <= ordinary.apis.keys():
                    ordinary.absorb(self._defects.pop(key))

    @np.errstate(all="ignore")
    def reduce(self, candidates: Iterable[Candidate]) -> list[Defect]:
        for candidate in sorted(candidates, key=_order):
            self._reduce(candidate)
        self._fold_into_ordinary()
        return list(self._defects.values())
