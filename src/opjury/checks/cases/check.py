"""The base of every check whose input is a case: one input of a catalog operation.

A subclass needs only a `name`, `examine` and `explain`. Put in any module of `checks`, it is then screened on the fixed
cases of every operation that has a reference, and its failures are shrunk and published. Its `binding` turns a case
into a call of one API. `seen` is an observed failure, and a bucket is a class of failures (`oracles/failures.py`).
`checks/protocol.py` documents the methods that are overridden here without a docstring.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice, product
from typing import Any, ClassVar

import numpy as np

from opjury.calls import Attempt, Outcome, Program, Tensor
from opjury.calls.printing import print_program
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.catalog.values import carried_over
from opjury.checks.assertions import assert_survives, shown
from opjury.checks.cases.degeneracy import degeneracies, has_empty_range
from opjury.checks.cases.doubts import doubt
from opjury.checks.cases.examples import candidates_for_example, is_well_past_tolerance, refined, with_needs
from opjury.checks.cases.observation import CaseObservation, Promise, known_expectation
from opjury.checks.cases.scripts import value_assertions, whole_outputs
from opjury.checks.cases.shrinking import CaseShrinking, tamed
from opjury.checks.cases.tally import Tally, eager_blocks
from opjury.checks.cases.wording import parameters_at_issue
from opjury.checks.protocol import (
    NOT_AGAIN,
    Budget,
    Candidate,
    Check,
    Conditions,
    Context,
    Defect,
    Dropped,
    Exclusion,
    History,
    Identity,
    Shrinking,
)
from opjury.checks.traits import (
    DEGENERATE,
    IGNORED_OPTION,
    RARE_DTYPE,
    SEVERAL_CONDITIONS,
    TYPICAL,
    holding,
    of_error,
    of_tensors,
)
from opjury.generate.fixed_cases import SweepPlan
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery, api_named, library_of
from opjury.oracles import dtypes
from opjury.oracles.crash_signatures import CORRUPTION, signature_of
from opjury.oracles.failures import GROSS_SYMPTOMS, TRIGGERS, Bucket, Failure
from opjury.runtime.client import COMPILE_SECONDS
from opjury.store.findings import DEFECTS, VERDICTS, Extent, Kind

# Once this many candidates of a kind have shrunk to one defect, the rest are confirmed and not shrunk.
_ENOUGH_EXAMPLES = 2
_MAX_SHRINKING_COMPILES = 16
_MAX_SHRUNK_ELEMENTS = 1 << 20
_Defect = Defect[CaseObservation]


def _stored(values: Any) -> Tensor:
    """Narrow the reference to float64, since long double differs from machine to machine."""
    return Tensor.of(np.asarray(values).astype("complex128" if np.iscomplexobj(values) else "float64"))


@dataclass(frozen=True)
class CaseCheck(Check[CaseObservation]):
    binding: Binding

    name: ClassVar[str]
    kind: ClassVar[Kind] = "value"
    """The `kind` of its findings."""
    budget: ClassVar[str] = "sweeps"
    """The config key that says how many cases it is screened on."""
    takes_mirrors: ClassVar[bool] = False
    """Whether it is screened on a method, a layer or an in-place form that runs the kernel of a tested function."""

    @classmethod
    def config_mode(cls) -> str:
        """Name the entry of the config's `modes` that makes it run."""
        return cls.kind

    @classmethod
    def screen(cls, context: Context, library: Discovery, groups: Sequence[Sequence[Binding]]) -> list[Tally]:
        """Examine the fixed cases that each API returns on. A group is one library's APIs for one operation."""
        tallies, most = [Tally() for _ in groups], library.environment.settings.max_signatures
        for group, tally in zip(groups, tallies, strict=True):
            blocks = SweepPlan(group[0].operation, context.settings.seed, context.settings.sweeps).fixed
            for binding in group:
                check = cls(context, binding)
                for case, _ in chain.from_iterable(islice(eager_blocks(binding, blocks, check.worker), most)):
                    tally.judged[binding.api.name][cls.name] += 1
                    for seen in check.examine(case, Conditions(precise=False)):
                        tally.flag(binding, case, seen.failure)
        return tallies

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> "CaseCheck":
        """Make the check that looks for a bucket's failure again."""
        return cls(context, binding, symptom=bucket.symptom)

    @classmethod
    def candidate(cls, context: Context, binding: Binding, row: list[Any]) -> Candidate:
        """Make a candidate from a row that screening has stored."""
        fields, *stored, count, elements, worst_error = row
        bucket, (case, as_seen) = Bucket(*fields), (Case.load(binding.operation, each) for each in stored)
        check = cls.of_bucket(context, binding, bucket)
        where = {"apis": [check.binding.name], "dtypes": [bucket.dtype], "triggers": [bucket.trigger]}
        extent = (
            Extent(elements=elements, worst_error=float(f"{worst_error:.3g}"), **where)
            if elements and bucket.verdict != "raises"
            else None
        )
        return Candidate(check, bucket, [case] if as_seen.size == case.size else [case, as_seen], count, extent)

    def warm_up(self) -> None:
        """Do once, before triage, what every fresh process would otherwise do again."""

    @property
    def library(self) -> Discovery:
        return self.context.libraries[self.binding.api.library]

    @property
    def names(self) -> Sequence[str]:
        return self.binding.name, *self.binding.api.names

    @property
    def operation(self) -> str:
        return self.binding.operation.name

    @property
    def form_name(self) -> str:
        """The calling form that it tests, if any."""
        return ""

    @property
    def manner(self) -> str:
        """How it runs the API, in the words that follow the API's name in a title, such as `, compiled,`."""
        return ""

    def lower(self, input: Case) -> Program:
        return Program.of(self.binding.call(input))

    def run(self, case: Case, conditions: Conditions = Conditions()) -> Outcome:
        """Call the API on a case."""
        return self.worker.run([self.binding.call(case)], fresh=conditions.fresh, seconds=conditions.seconds)[0]

    def attempt(self, case: Case, conditions: Conditions) -> tuple[Program, Outcome] | None:
        """Run a case as this check does, such as compiled. Return None if the check does not apply to it."""
        return self.lower(case), self.run(case, conditions)

    def promise(self, case: Case, raised: Outcome) -> Promise | None:
        """Say why `attempt` must not raise this on a case, or return None if it may."""
        return None

    def failed(
        self, case: Case, failure: Failure, outcome: Outcome, conditions: Conditions, **more: Any
    ) -> CaseObservation:
        """Make the observation of a failure. `more` are its further fields, and may replace its `program`."""
        expectation = known_expectation(case, conditions.precise and outcome.status == "ok")
        program = more.pop("program", None) or self.lower(case)
        return CaseObservation(self, case, failure, program, outcome, expectation, form=self.form_name, **more)

    def observe(self, input: Case, **conditions: Any) -> CaseObservation | None:
        return super().observe(input, **conditions) if self.binding.accepts(input) else None

    def assertions(self, seen: CaseObservation) -> list[str]:
        if not seen.has_died:
            return value_assertions(seen, self.library.dialect)
        statements, call = print_program(seen.program, self.library.dialect)
        # A lazy library computes only when the result is read.
        return assert_survives(statements, f"print({call})", seen.failure.symptom, self.patience, seen.outcome.detail)

    def failure_class(self, seen: CaseObservation) -> str:
        """Name the class of a failure. Failures of one class and subject are one defect."""
        return f"{self.name}/{seen.failure.symptom}"

    def subject(self, seen: CaseObservation) -> str:
        """Name what the defect is filed under, such as an operation. It must be among the candidate's `links`."""
        return self.binding.operation.root

    def links(self, bucket: Bucket) -> list[str]:
        """List what a candidate may be filed under. Those with nothing in common can be triaged by different jobs."""
        return [self.binding.operation.root]

    def _is_right_on_cpu_alone(self, seen: CaseObservation) -> bool:
        """Tell whether the failure was on a GPU, and the same build is right without one."""
        if self.library.environment.device != "cuda" or seen.failure.verdict not in DEFECTS:
            return False
        on_cpu = replace(self, context=self.context._replace(pool=self.context.pool.on_cpu))
        (outcome,) = on_cpu.worker.run([seen.program], seconds=COMPILE_SECONDS)
        return outcome.status == "ok" and on_cpu.observe(seen.case) is None

    def identity(self, seen: CaseObservation) -> Identity:
        library, subject, failure_class = self.library.name, self.subject(seen), self.failure_class(seen)
        if seen.has_died:
            return Identity(library, subject, "crash", f"{failure_class}/{self.kind}" if seen.mode else failure_class)
        if self._is_right_on_cpu_alone(seen):
            suffix = "/compiled" if self.kind == "compiled" else ""
            return Identity(library, subject, "device", failure_class + suffix)
        return Identity(library, subject, self.kind, failure_class)

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        bucket = candidate.bucket
        return (
            self.operation,
            VERDICTS.index(bucket.verdict),
            (*TRIGGERS, "empty").index(bucket.trigger),
            dtypes.ALL.index(bucket.dtype),
            self.binding.api.is_derived,
            bucket.api.count("."),  # a plain function of the main namespace gives the example
            candidate.inputs[0].size,
            bucket,
        )

    def likeness(self, bucket: Bucket) -> tuple[str, ...]:
        """Return a key that candidates share if they are likely to be one defect."""
        return self.library.name, self.operation, bucket.verdict, bucket.symptom, bucket.trigger, bucket.mode

    def recognise(
        self, candidate: Candidate, seen: CaseObservation | None, history: History[CaseObservation]
    ) -> _Defect | Dropped | None:
        """Return the known defect that a candidate belongs to, or None. `seen` is None before it has been rerun."""
        bucket, likeness = candidate.bucket, self.likeness(candidate.bucket)
        alike = [
            (example, defect)
            for earlier, example, defect in history.shrunk
            if not example.is_flaky and example.check.likeness(earlier.bucket) == likeness
        ]
        if seen is None:
            if alike and bucket.verdict not in DEFECTS:
                _, first_defect = alike[0]
                return first_defect  # such a verdict accuses no library, so the candidate needs no rerun
            return next((defect for example, defect in alike if self._also_fails(example, bucket.dtype)), None)
        kind_of_number = dtypes.kind(bucket.dtype)
        defects = [defect for each, defect in alike if dtypes.kind(each.case.structure.dtype) == kind_of_number]
        is_settled = len(defects) >= _ENOUGH_EXAMPLES and defects[-1] is defects[-2] and not seen.is_flaky
        return defects[-1] if is_settled and self.observe(self.case_to_confirm(seen)) else None

    def _also_fails(self, example: CaseObservation, dtype: str) -> bool:
        """Tell whether this API fails on another candidate's smallest input, converted to `dtype`."""
        structure = example.case.structure
        if structure.operation is not self.binding.operation or dtype not in structure.operation.dtypes:
            return False
        case = carried_over(example.case, structure.but(dtype=dtype))
        return replace(self, symptom=example.failure.symptom).observe(case) is not None

    def case_to_confirm(self, seen: CaseObservation) -> Case:
        """Return the case on which the precise reference confirms a candidate that is not shrunk."""
        return seen.case

    def reproduce(self, candidate: Candidate) -> CaseObservation | Dropped:
        again = (self.observe(case, precise=False) for case in candidate.inputs)
        return next(filter(None, again), None) or self._last_try(candidate)

    def _last_try(self, candidate: Candidate) -> CaseObservation | Dropped:
        """Look for any gross failure in a fresh process. Uninitialised memory gives another answer each time."""
        symptoms = GROSS_SYMPTOMS if self.symptom in GROSS_SYMPTOMS and not candidate.bucket.mode else ()
        cases, structure = [candidate.inputs[0]], candidate.inputs[0].structure
        # Stale memory that is invisible in a narrow dtype may show in the operation's first dtype.
        if structure.dtype != (usual := structure.operation.dtypes[0]):
            cases.append(carried_over(cases[0], structure.but(dtype=usual)))
        for case, symptom in product(cases, symptoms):
            if (seen := replace(self, symptom=symptom).observe(case, fresh=True)) and is_well_past_tolerance(seen):
                return replace(seen, is_flaky=True)
        return NOT_AGAIN

    def max_compiles(self) -> int | None:
        """Say how many signatures (shapes, dtypes and parameters) shrinking may try, if each is compiled."""
        return _MAX_SHRINKING_COMPILES if self.library.environment.settings.max_signatures else None

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        return Budget()

    def shrinking(self, start: CaseObservation) -> Shrinking[CaseObservation]:
        # A shrunk input might not fail again, and each try on a huge one takes seconds.
        if start.is_flaky or start.case.size > _MAX_SHRUNK_ELEMENTS:
            return Shrinking(start, Budget(attempts=0))
        return CaseShrinking(tamed(start), self.shrinking_budget(start), self.max_compiles())

    def confirm(
        self, candidate: Candidate, start: CaseObservation, smallest: CaseObservation
    ) -> CaseObservation | Dropped:
        if start.is_flaky:
            return start
        if seen := self.observe(smallest.case) or self.observe(start.case):
            return seen if is_well_past_tolerance(seen) else Dropped("too near the tolerance to convince")
        if self.observe(start.case, precise=False):
            return Dropped("not confirmed by the precise reference")
        return self._last_try(candidate)

    def merit(self, seen: CaseObservation, identity: Identity) -> tuple[Any, ...]:
        return (
            seen.failure.trigger == "empty",  # it is the smallest, but makes a defect look narrower than it is
            VERDICTS.index(seen.failure.verdict),
            seen.mode == "forward",
            self.binding.api.is_derived,
            bool(self.binding.operation.same_kernel_as),
            dtypes.ALL.index(seen.case.structure.dtype),
            seen.case.size,
        )

    def revisit(self, seen: CaseObservation) -> CaseObservation | None:
        """Run an example once more before it is published, to see whether it is flaky."""
        # A compiler takes long to start in a fresh process, so there only the script gets one.
        again = self.observe(seen.case, fresh=seen.mode != "compiled", seconds=self.patience)
        if again is None and seen.failure.verdict == "hang":
            return None
        # An answer that changes from run to run comes from memory that was never written, and may be right by luck.
        is_flaky = again is None or again.outcome.values != seen.outcome.values or again.signature.check == CORRUPTION
        return replace(again or seen, is_flaky=is_flaky)

    def examples(self, defect: _Defect) -> Iterator[CaseObservation]:
        is_flaky = any(each.is_flaky for each in defect.examples)
        for seen in map(refined, candidates_for_example(defect)):
            if again := seen.check.revisit(seen):
                yield with_needs(replace(again, is_flaky=again.is_flaky or is_flaky, is_typical=seen.is_typical))

    def ruled_out_by(self, seen: CaseObservation) -> Exclusion | None:
        given = seen.arguments
        if self.binding.operation.category == "distribution" and "x" in seen.case.args:
            given["x"] = seen.case.wire_args["x"]  # a method takes the point, and the class's formula calls it that
        for name, value in given.items():
            is_real = isinstance(value, Tensor) and value.dtype in dtypes.FLOATS
            if is_real and (words := self.documentation.rules_out(name, value.array())):
                return Exclusion(f"This `{name}` is outside the range that the documentation allows.", f'"{words}"')
        return super().ruled_out_by(seen)

    def doubt(self, seen: CaseObservation) -> str:
        return doubt(seen)

    def parameters_at_issue(self, seen: CaseObservation) -> Sequence[str]:
        return parameters_at_issue(seen)

    def traits(self, seen: CaseObservation) -> set[str]:
        found = of_tensors(seen.case.tensors) | of_error(seen.failure.expected, seen.failure.actual)
        found -= {RARE_DTYPE} if seen.case.structure.dtype == self.binding.operation.dtypes[0] else set()
        found |= {TYPICAL} if seen.is_typical else degeneracies(seen.case)
        holds = {
            DEGENERATE: has_empty_range(seen.case),
            IGNORED_OPTION: seen.ignored,
            SEVERAL_CONDITIONS: len(seen.case.structure.options) > 1,
        }
        return found | holding(holds)

    def _underlying_api(self, case: Case) -> str | None:
        """Find an API of the library underneath that fails in the same way on the same input."""
        base = self.library.environment.settings.built_on
        names = self.context.tested.get(self.operation, ()) if base in self.context.libraries else ()
        for name in (each for each in names if library_of(each) == base):
            if replace(self, binding=binding_of(self.context, self.binding.operation, name)).observe(case):
                return name
        return None

    def fields(self, seen: CaseObservation, defect: _Defect) -> dict[str, Any]:
        fields: dict[str, Any] = {"dtypes": sorted(dtypes_of(defect), key=dtypes.ALL.index)}
        if seen.has_died:
            fields["actual"] = seen.outcome.detail
        elif not seen.promise:
            fields |= {key: shown(getattr(seen.failure, key), seen.result_dtype) for key in ("expected", "actual")}
            fields |= whole_outputs(seen) if seen.failure.verdict in DEFECTS else {}
        if seen.failure.verdict == "crash" and not seen.mode:  # crashes are merged by the native function, or place
            signature = signature_of(self.worker.run([Attempt(seen.program)], fresh=True)[0])
            fields["place"] = (signature and signature.place) or None
        if seen.failure.verdict in DEFECTS:
            fields["underlying_api"] = self._underlying_api(seen.case)
        return fields

    def tensors(self, seen: CaseObservation) -> dict[str, Tensor]:
        references = [seen.failure.expected] if seen.derivative else seen.expectation.values or ()
        folders = {"inputs": seen.case.tensors, "outputs": seen.outcome.values, "reference": map(_stored, references)}
        return {f"{name}/{position}": each for name, found in folders.items() for position, each in enumerate(found)}

    def notes(self, seen: CaseObservation, defect: _Defect) -> dict[str, Any]:
        """Note the example that the other libraries are asked about, and the buckets that became the finding."""
        example = [self.binding.api.name, seen.case.dump(), seen.failure.output, seen.failure.element]
        return {"example": example, "buckets": [(each.check.operation, each.bucket) for each in defect.members]}


def dtypes_of(defect: _Defect) -> set[str]:
    """Collect the dtypes in which a defect was seen."""
    shrunk = {each.case.structure.dtype for each in (*defect.examples, *defect.absorbed)}
    return shrunk | {each.bucket.dtype for each in defect.members}


def binding_of(context: Context, operation: Operation, api: str) -> Binding:
    return _binding(operation, api_named(context.libraries, api))


_binding = lru_cache(maxsize=256)(Binding)
