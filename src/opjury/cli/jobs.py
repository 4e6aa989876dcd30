"""What a rule tells its job. Each job gets only the settings that it uses, so that no other makes it rerun."""

import hashlib
from functools import cache
from typing import Any

from pydantic import BaseModel

from opjury.config import Compiled, Crashes, Evaluation, Gradients, Limits, Search, Settings, Sweeps, Tolerance
from opjury.config.loading import PACKAGE

# Stands where a library would, for the triage job of what blames no library.
NOBODY = "disagreements"

# The code that decides each stage's results, beyond that of the stages before it.
_PLUMBING = ("calls", "worker", "runtime", "store", "cli/stages.py", "cli/commands.py")
_DISCOVERY = (*_PLUMBING, "matching/apis.py", "matching/discovery.py", "catalog/roles.py")
_MATCHING = ("catalog", "matching", "oracles")
_FUZZING = (*_MATCHING, "differential")
_MODES = (*_FUZZING, "modes", "cli/mode_stages.py")
_HARVEST = (*_MATCHING, *_PLUMBING, "crashes", "cli/crash_stages.py")
_EXPERIMENTS = (*_FUZZING, "triage", "evaluation", "cli/evaluation_stages.py")
_SOURCES = (".py", ".html", ".md", ".js", ".css")
_BUDGETS = ("sweeps", "search", "gradients", "compiled")
_STAGES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "discover": (_DISCOVERY, ()),
    "record": (_MATCHING, ("limits", "only_operations")),
    "validate": (_MATCHING, ("only_operations", "tolerance")),
    "groups": (_MATCHING, ("only_operations",)),
    "sweep": (_FUZZING, ("limits", "seed", "sweeps")),
    "compare": (_FUZZING, ("seed", "sweeps", "tolerance")),
    "search": (_FUZZING, ("limits", "seed", "search", "sweeps", "tolerance")),
    "gradient": (_MODES, ("limits", "seed", "tolerance", "gradients")),
    "compiled": (_MODES, ("limits", "seed", "tolerance", "compiled")),
    "triage": (("triage",), ("limits", "tolerance")),
    "answer": (("triage", "cli/result_stages.py"), ("limits",)),
    "harvest": (_HARVEST, ("limits", "only_operations", "crashes")),
    "mutate": ((), ("limits", "seed", "crashes")),
    "confirm": (("triage",), ("limits", "crashes")),
    "devices": (("triage",), ("limits",)),
    "gather_crashes": (("report",), ("preset", "seed", "only_operations", "limits", "crashes")),
    "experiment": (_EXPERIMENTS, ("limits", "seed", "only_operations", "search", "evaluation")),
    "lines": ((), ("limits",)),
    "gather_experiments": (("report",), ("preset", "seed", "only_operations", "evaluation")),
    "aggregate": (("report", "triage", "cli/result_stages.py"), ()),
    "gather": (("report",), ("preset", "seed", "only_operations", "limits", "tolerance", "modes", *_BUDGETS)),
    "report": (("report",), ()),
    "verify": ((), ("limits",)),
}
_CRASH_KEYS = {
    "harvest": {"sources", "scripts", "script_seconds", "apis"},
    "mutate": {"cases", "cases_per_api", "seconds", "parts"},
    "confirm": {"seconds"},
}


class Job(BaseModel):
    code: str
    preset: str = ""
    seed: int = 0
    only_operations: list[str] = []
    limits: Limits = Limits()
    tolerance: Tolerance = Tolerance()
    sweeps: Sweeps = Sweeps()
    search: Search = Search()
    modes: list[str] = []
    gradients: Gradients = Gradients()
    compiled: Compiled = Compiled()
    crashes: Crashes = Crashes()
    evaluation: Evaluation = Evaluation()

    @property
    def settings(self) -> dict[str, Any]:
        """Those that the rule gave."""
        return self.model_dump(mode="json", include=self.model_fields_set - {"code"})


@cache
def _digest(parts: tuple[str, ...]) -> str:
    roots = [PACKAGE / part for part in parts]
    files = sorted(path for root in roots for path in (root, *root.rglob("*")) if path.suffix in _SOURCES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


def job_for(stage: str, settings: Settings, library: str = "") -> str:
    """As JSON, for a rule's `params`."""
    code, keys = _STAGES[stage]
    fields: dict[str, Any] = {key: getattr(settings, key) for key in keys}
    if stage in ("gradient", "compiled"):
        fields[keys[-1]] = settings.budget_of(library, stage)
    elif library:
        fields["crashes"] = Crashes(**settings.crashes_of(library).model_dump(include=_CRASH_KEYS[stage]))
    return Job(code=_digest(code), **fields).model_dump_json(include={"code", *keys})
