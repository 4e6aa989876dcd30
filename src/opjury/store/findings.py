"""A finding, as a line of findings.jsonl."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, model_validator

from opjury.calls.text import map_text, printable

Verdict = Literal["wrong", "crash", "hang", "raises", "inaccurate", "disagreement", "convention"]
Kind = Literal["value", "gradient", "compiled", "device", "crash", "program", "state", "random"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
DEFECTS = VERDICTS[:5]  # the verdicts that blame a library: all but disagreement and convention


class LibraryAnswer(BaseModel):
    """What one API gives on a finding's input. `verdict` is one that a finding may have, or right, tolerated,
    undecided, refused, or for a derivative, differs."""

    library: str
    api: str
    answer: str
    verdict: str


class Quote(BaseModel):
    """Words from an API's documentation, in the tested release."""

    api: str
    text: str


class Known(BaseModel):
    reason: str
    upstream: str | None = None


class Extent(BaseModel):
    """How much of one operation's fixed cases a defect spoils. The search is left out, since its inputs depend on the
    library's answers, and so differ in the next build."""

    apis: list[str] = []
    dtypes: list[str] = []
    triggers: list[str] = []
    elements: int = 0
    # Relative, and at most the largest float, since JSON has no infinity.
    worst_error: Annotated[float, AfterValidator(partial(min, sys.float_info.max))] = 0

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(
            apis=sorted({*self.apis, *other.apis}),
            dtypes=sorted({*self.dtypes, *other.dtypes}),
            triggers=sorted({*self.triggers, *other.triggers}),
            elements=self.elements + other.elements,
            worst_error=max(self.worst_error, other.worst_error),
        )


class Unconfirmed(BaseModel):
    """A failure that was seen and could not be shown again, as a line of unconfirmed.jsonl."""

    library: str
    operation: str
    api: str
    mode: str | None = None
    dtype: str | None = None
    verdict: Verdict
    symptom: str
    trigger: str
    occurrences: int
    reason: str
    call: str | None  # None if it is too long to print

    @property
    def title(self) -> str:
        details = ", ".join(filter(None, [self.symptom, self.mode, self.dtype, f"{self.trigger} input"]))
        return f"{self.api}: {self.verdict} ({details})"


class Finding(BaseModel):
    id: str
    title: str
    verdict: Verdict
    kind: Kind
    library: str | None
    operation: str
    operations: list[str]
    apis: list[str]
    dtypes: list[str]
    repro: str | None = None
    draft: str | None = None
    rank: int = 0
    shortlisted: bool = False
    score: dict[str, int] = {}  # the points that decide its rank, each by its reason
    grouped_under: str | None = None  # the id of the finding whose entry and draft it shares
    cause: str | None = None  # what the findings of its group have in common
    failure_class: str
    symptom: str
    trigger: str
    call: str
    expected: str
    actual: str
    why: str
    expected_output: str | None = None  # the whole of a small output, of which `expected` is one element
    actual_output: str | None = None
    log: str | None = None  # what its script printed, and how it failed
    docs: list[Quote] = []
    traits: list[str] = []  # facts of the example that bear on its rank; `checks/traits.py` lists them
    flaky: bool
    occurrences: int
    underlying_api: str | None = None
    same_as: str | None = None
    scope: Literal["public", "developer"] = "public"
    mode: str | None = None  # reverse, forward, second, compiled, or a calling form
    answers: list[LibraryAnswer] = []
    known: Known | None = None
    extent: dict[str, Extent] = {}  # by operation
    place: str | None = None  # the native function of a crash
    merged_ids: list[str] = []  # the ids that it has in a run of the `crashes` or the `programs` target alone
    backends: dict[str, str] = {}  # for a program: whether each compiler "fails", "passes" or "refuses" it
    statements: int | None = None  # how many the minimal program has
    # These are set only by crash fuzzing.
    rule: int | None = None  # the number of the mutation rule that made the input, or 0 if no rule did
    replayed_from: str | None = None  # the id of another library's finding, whose input this is
    counterparts: dict[str, str] = {}  # what other libraries' APIs for the same operation do on this input

    @model_validator(mode="before")
    @classmethod
    def _without_control_characters(cls, fields: Any) -> Any:
        return map_text(printable, fields)

    @property
    def ids(self) -> list[str]:
        return [self.id, *self.merged_ids]

    @property
    def circumstance(self) -> str:
        """Name what the example needs that the `answers` lack, such as a compiler or a calling form."""
        if self.kind in ("compiled", "device"):
            return "compiled" if self.kind == "compiled" or self.mode == "compiled" else "on CUDA"
        return self.mode.replace("_", " ") if self.mode and self.mode not in ("reverse", "forward", "second") else ""

    @property
    def is_defect(self) -> bool:
        return self.verdict in DEFECTS


def read_findings(path: Path) -> list[Finding]:
    return [Finding.model_validate_json(line) for line in path.read_bytes().splitlines() if line.strip()]
