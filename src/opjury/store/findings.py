"""A finding, as a line of findings.jsonl."""

from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel):
    id: str
    title: str
    verdict: Literal["crash", "hang", "wrong", "inaccurate", "disagreement", "convention"]
    kind: Literal["value", "crash"]
    library: str | None
    operation: str
    operations: list[str]
    apis: list[str]
    dtypes: list[str]
    repro: str | None = None
    draft: str | None = None
    rank: int = 0
    failure_class: str
    symptom: str
    trigger: str
    call: str
    expected: str
    actual: str
    why: str
    flaky: bool
    occurrences: int
    underlying_api: str | None = None
    same_as: str | None = None

    @property
    def is_defect(self) -> bool:
        return self.verdict not in ("disagreement", "convention")
