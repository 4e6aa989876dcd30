"""Holds a calling form (`generate/forms/`) to the reference, wherever the plain call is right.
`checks/protocol.py` and `checks/cases/check.py` define the hooks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from opjury.calls import Call, Outcome, Program
from opjury.catalog.cases import Case
from opjury.checks.cases.check import CaseCheck
from opjury.checks.cases.observation import CaseObservation, Promise, known_expectation
from opjury.checks.cases.tally import Tally, death, expectation_of
from opjury.checks.cases.variants import judge_variant
from opjury.checks.protocol import Budget, Conditions, Context, Explanation, Identity
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.checks.value.check import ValueCheck
from opjury.generate.forms.cases import FormCases
from opjury.generate.forms.table import FORMS
from opjury.generate.forms.variant import Plain, Variant
from opjury.matching.binding import Binding, without_mirrors
from opjury.matching.discovery import Discovery
from opjury.matching.parameters import non_default
from opjury.oracles import exceptions
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Bucket, Failure
from opjury.runtime.client import Worker

_MAX_VARIED = 7  # cases for one API and form
_SECONDS = 2


def _failures(plain: Plain, variant: Variant, outcome: Outcome, expectation: Expectation) -> list[Failure]:
    """List how a variant's result is grossly wrong. Lost digits do not count, since a form may take another kernel."""
    given = outcome.values[0].dtype if outcome.values else variant.dtype
    if variant.dtype == "float64" and given == "float32":
        return [Failure("wrong", "dtype", expectation.trigger, 0, 0, variant.dtype, given)]
    found = judge_variant(plain.binding, plain.case, expectation, plain.outcome, outcome, variant.rewrite)
    return [each for each in found if each.verdict == "wrong"]


class _Screening:
    """Takes one API through the forms."""

    def __init__(self, binding: Binding, library: Discovery, worker: Worker, tally: Tally) -> None:
        self._binding, self._library, self._worker, self._tally = binding, library, worker, tally
        self._plain: dict[Case, Plain | None] = {}

    def _plain_of(self, case: Case) -> Plain | None:
        if case not in self._plain:
            self._plain[case] = None
            if self._binding.accepts(case):
                call = self._binding.call(case)
                if (outcome := self._worker.run([call], seconds=_SECONDS)[0]).status == "ok":
                    self._plain[case] = Plain(self._binding, self._library.dialect, case, call, outcome, self._worker)
        return self._plain[case]

    def _judge(self, name: str, plain: Plain, variant: Variant, outcome: Outcome) -> None:
        binding, tally, call = self._binding, self._tally, variant.program.body[-1]
        if outcome.status != "ok":
            tally.flag_refusal(
                binding, plain.case, outcome, _may_be_promised(variant, outcome, self._library), mode=name
            )
            return
        tally.judged[binding.api.name][FORMS[name].kind] += 1
        if variant.documented or variant.dtype:
            assert isinstance(call, Call)
            tally.varied[binding.api.name] |= non_default(binding.api, call)
        if outcome.values != plain.outcome.values or variant.dtype or variant.rewrite:
            for failure in _failures(plain, variant, outcome, expectation_of(plain.case)):
                tally.flag(binding, plain.case, failure, mode=name)

    def run(self, name: str, cases: FormCases) -> None:
        """Try one form, until the API has refused it twice running in the dtype that every library has."""
        form, refusals = FORMS[name], 0
        if form.cases == "long" and "threads" not in self._library.dialect.modes:
            return
        plains = filter(None, map(self._plain_of, cases[form.cases]))
        variants = ((plain, variant) for plain in plains if (variant := form.variant(plain)))
        for plain, variant in islice(variants, _MAX_VARIED if form.cases == "varied" else None):
            (outcome,) = self._worker.run([variant.program], seconds=_SECONDS)
            self._judge(name, plain, variant, outcome)
            refusals = 0 if outcome.status == "ok" else refusals + 1
            if outcome.status not in ("ok", "error") or (
                refusals > 1 and not self._tally.judged[self._binding.api.name][form.kind]
            ):
                return


def _forms_for(binding: Binding, is_mirror: bool, compiles: bool) -> list[str]:
    """Name the forms that an API gets. A library that `compiles` each signature gets none for what only repeats other
    APIs, and no batches of elementwise operations, which all share one rule."""
    operation = binding.operation
    if binding.is_slow or (compiles and (is_mirror or operation.category == "distribution")):
        return []
    forms = {name: form for name, form in FORMS.items() if form.for_mirrors or not is_mirror}
    return [name for name, form in forms.items() if not (compiles and operation.elementwise and form.kind == "vmap")]


def _may_be_promised(variant: Variant, raised: Outcome, library: Discovery) -> bool:
    """Tell whether a form's exception is no refusal: its documentation allows the form, and no check objects to it."""
    is_check = exceptions.says_unsupported(raised) or exceptions.states_a_demand(raised)
    return bool(variant.documented) and (exceptions.is_internal(raised, library.internal_errors) or not is_check)


@dataclass(frozen=True)
class FormCheck(ValueCheck):
    """`form` is a key of `FORMS`."""

    form: str = ""

    name = "forms"
    takes_mirrors = True

    @classmethod
    def config_mode(cls) -> str:
        return cls.name

    @classmethod
    def screen(cls, context: Context, library: Discovery, groups: Sequence[Sequence[Binding]]) -> list[Tally]:
        tallies, compiles = [Tally() for _ in groups], bool(library.environment.settings.max_signatures)
        for group, tally in zip(groups, tallies, strict=True):
            cases = FormCases(group[0].operation, context.settings.seed, compiles)
            originals = without_mirrors(group)
            for binding in group:
                forms = _forms_for(binding, binding not in originals or binding.api.is_in_place, compiles)
                tally.reasons[binding.api.name] = "it takes none of the forms" if forms else "it would cost too much"
                screening = _Screening(binding, library, context.pool[library.name], tally)
                for name in forms:
                    screening.run(name, cases)
        return tallies

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> CaseCheck:
        return cls(context, binding, bucket.mode, symptom=bucket.symptom)

    @property
    def form_name(self) -> str:
        return self.form

    @property
    def manner(self) -> str:
        return f", {FORMS[self.form].manner},"

    def _variant(self, case: Case) -> tuple[Plain, Variant] | None:
        if (outcome := self.run(case)).status != "ok":
            return None
        plain = Plain(self.binding, self.library.dialect, case, self.binding.call(case), outcome, self.worker)
        variant = FORMS[self.form].variant(plain)
        return (plain, variant) if variant else None

    def _run(self, variant: Variant, conditions: Conditions) -> Outcome:
        return self.worker.run([variant.program], fresh=conditions.fresh, seconds=conditions.seconds)[0]

    def attempt(self, case: Case, conditions: Conditions) -> tuple[Program, Outcome] | None:
        made = self._variant(case)
        return made and (made[1].program, self._run(made[1], conditions))

    def promise(self, case: Case, raised: Outcome) -> Promise | None:
        made = self._variant(case)
        if made is None or not _may_be_promised(made[1], raised, self.library):
            return None
        reason = f"Its documentation allows this `{made[1].documented}`, and the plain call returns on the same values."
        return Promise(self.lower(case), f"{FORMS[self.form].kind}/{made[1].documented}", reason)

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        if (made := self._variant(input)) is None:
            return
        (plain, variant), outcome = made, self._run(made[1], conditions)
        failed = partial(self.failed, input, outcome=outcome, conditions=conditions, program=variant.program)
        if outcome.status == "ok":
            for failure in _failures(plain, variant, outcome, known_expectation(input, conditions.precise)):
                yield failed(failure, rewrite=variant.rewrite)
        elif failure_to_return := death(outcome, input):
            yield failed(failure_to_return)

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        found = super().explain(seen, identity)
        if seen.failure.symptom == "dtype":
            return found._replace(why=f"The call asks for {seen.failure.expected}.")
        usual = "it returns" if seen.has_died else "it returns the right answer"
        return found.adding(f"Called in the usual way on the same values, {usual}.", SELF_CONTRADICTION)

    def failure_class(self, seen: CaseObservation) -> str:
        """Name the form's kind. Its kernel is mostly the same for every kind of number and value."""
        return f"{FORMS[self.form].kind}/{'crash' if seen.has_died else 'value'}"

    @property
    def _filed_under(self) -> str:
        """Name the operation, or nothing for the whole library, whose in-place calls share their way to write back."""
        return "" if self.binding.api.is_in_place and self.form == "in_place" else self.binding.operation.root

    def subject(self, seen: CaseObservation) -> str:
        return self._filed_under

    def links(self, bucket: Bucket) -> list[str]:
        return [self._filed_under]

    def likely_causes(self, seen: CaseObservation) -> list[str]:
        return []

    def max_compiles(self) -> int | None:
        return super().max_compiles() and 4

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        return Budget(attempts=80, crashes=5)
