"""What a run has reached of a campaign: the lines of reached.jsonl, and for a timed run, `reach` in summary.json."""

from pydantic import BaseModel

EVERYTHING = "*"
# What one unit of each target is, in the plural.
_UNITS = {
    "differential": "operations",
    "stateful": "stateful or random records",
    "programs": "batches of programs",
    "crashes": "batches of mutants",
}


class Reached(BaseModel):
    """One unit of work, or with the name `EVERYTHING`, all of a target's."""

    target: str
    library: str  # empty for an operation, which is tested in all libraries at once
    name: str
    is_tested: bool = True  # on the builds that the results are of
    times: int = 1  # how often a timed run has begun it, on any build
    is_changed: bool = False  # since the baseline
    failing: list[str] = []  # the programs or callables that failed before triage
    findings: list[str] = []

    @property
    def place(self) -> tuple[str, str, str]:
        return self.target, self.library, self.name


class Share(BaseModel):
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.done:,} of {self.total:,}"


class TimedReach(BaseModel):
    """How far the timed runs on the present builds have come together."""

    minutes: float
    units: dict[str, Share]  # by target
    changed: Share
    changed_files: dict[str, list[str]]  # by library; one that the baseline has no digests of is absent
    baseline_calls: Share
    unexplained: list[str]  # the operations whose calls of the baseline fail, and that there was no time to test
    stored_findings: Share
    no_longer_showing: list[str]  # the ids of stored findings whose scripts pass, or fail in another way

    def sentences(self) -> list[str]:
        shares = ", ".join(f"{share} {_UNITS[target]}" for target, share in self.units.items() if share.total)
        is_whole = all(each.done == each.total for each in self.units.values())
        told = [f"Reached with minutes={self.minutes:g}: {shares}.{'' if is_whole else ' The next run goes on.'}"]
        if files := sum(map(len, self.changed_files.values())):
            told.append(
                f"Python files changed since the baseline: {files:,}. Reached of what they concern: {self.changed}."
            )
        elif self.changed_files:
            told.append("No Python file has changed since the baseline.")
        else:
            told.append("No baseline says which files have changed.")
        replayed = {"calls of the baseline": self.baseline_calls, "stored findings": self.stored_findings}
        if parts := [f"{share} {what}" for what, share in replayed.items() if share.total]:
            gone = f" No longer showing: {len(self.no_longer_showing):,}." if self.no_longer_showing else ""
            told.append(f"Replayed: {' and '.join(parts)}.{gone}")
        return told
