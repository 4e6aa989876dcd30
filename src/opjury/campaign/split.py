"""Decides how many jobs share each stage, from the cores and the estimated work."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from opjury.campaign.costs import StageKey, Work
from opjury.store.archive import write_text

# Stages wait for each other, so cores stay busy only if each gets several jobs.
_JOBS_PER_CORE = 8
# Jobs are kept short, since an interrupted one is lost and the last ones hold up the run. On a machine of half the
# speed, this is still under five minutes.
_LONGEST_SECONDS = 120
# A job is not made shorter than this, nor than this many times what it takes to start.
_SHORTEST_SECONDS = 10
_SHORTEST_STARTS = 3
# Seconds to start. Local jobs share their imports. On a cluster, each imports Snakemake and its libraries anew.
_LOCAL_START, _CLUSTER_START, _IMPORT = 1, 5, 4
# Each job of a timed run holds workers of all the libraries.
_MOST_TIMED_JOBS = 64
# These stages run only on request, so they must not make the jobs of a usual run longer.
_OPTIONAL = ("experiments", "lines", "verification", "recheck", "devices", "spend")
_SUFFIXES = {"validation": ".json", "verification": ".jsonl", "recheck": ".jsonl", "spend": ".done"}
_COUNTS = TypeAdapter(dict[str, int])


def _stem(folder: Path, key: StageKey) -> Path:
    return (folder / "libraries" / key.library if key.library else folder) / key.stage


def part_file(folder: Path, key: StageKey, part: object = "{part}", parts: object = "{parts}") -> Path:
    """Name the output of one of a stage's jobs. By default, it is a pattern with Snakemake's wildcards."""
    return Path(f"{_stem(folder, key)}-{part}-of-{parts}{_SUFFIXES.get(key.stage, '.h5')}")


class Split:
    """How many jobs each `StageKey` has. One that has begun keeps its number, so a change of cores reruns nothing."""

    def __init__(
        self, folder: Path, work: Mapping[StageKey, Work], cores: int, on_cluster: bool = False, is_job: bool = False
    ) -> None:
        """With `is_job`, take the numbers that the run saved, since a cluster's job does not know the run's cores."""
        self.work, self._folder, self._cores, self._on_cluster = work, folder, cores, on_cluster
        self._file = folder / "split.json"
        self._saved = _COUNTS.validate_json(self._file.read_bytes()) if self._file.exists() else {}
        self._usual = {key: each for key, each in work.items() if key.stage not in _OPTIONAL}
        self._usual_seconds = sum(each.seconds for each in self._usual.values())
        self.counts = {key: self._count(key, is_job) for key in work}

    def _entry(self, key: StageKey) -> str:
        """Name an entry of split.json. It includes the estimate, so that other settings get a split of their own."""
        return f"{key.stage} {key.library} {self.work[key].seconds:.0f}"

    def _has_begun(self, key: StageKey, parts: int) -> bool:
        if key.stage == "shards":
            return (self._folder / "matching.json").exists()
        return not self.work[key].is_timed and any(path.exists() for path in self.files(key, parts))

    def _count(self, key: StageKey, is_job: bool) -> int:
        saved = self._saved.get(self._entry(key))
        if saved and (is_job or self._has_begun(key, saved)) and not self.work[key].parts:
            return saved
        return self.count_for(self.work[key])

    def _start_seconds(self, work: Work) -> float:
        return _CLUSTER_START + _IMPORT * work.workers if self._on_cluster else _LOCAL_START

    def count_for(self, work: Work) -> int:
        if work.is_timed:
            return min(self._cores, _MOST_TIMED_JOBS)
        even = max(self._usual_seconds, work.seconds) / (self._cores * _JOBS_PER_CORE)
        seconds = min(max(even, _SHORTEST_SECONDS, _SHORTEST_STARTS * self._start_seconds(work)), _LONGEST_SECONDS)
        return work.parts or max(1, min(math.ceil(work.seconds / seconds), work.pieces))

    def job_seconds(self, work: Work, parts: int) -> int:
        """Estimate one of the jobs that share some work."""
        return math.ceil(self._start_seconds(work) + work.seconds / min(parts, work.pieces))

    @property
    def longest_seconds(self) -> int:
        """The estimate of the longest job of a usual run."""
        return max(self.job_seconds(each, self.counts[key]) for key, each in self._usual.items())

    def files(self, key: StageKey, parts: int | None = None) -> list[Path]:
        count = parts or self.counts[key]
        return [part_file(self._folder, key, part, count) for part in range(1, count + 1)]

    def save(self) -> None:
        counts = self._saved | {self._entry(key): count for key, count in self.counts.items()}
        write_text(self._file, _COUNTS.dump_json(counts, indent=0).decode())

    def remove_outdated(self, made: Collection[Path]) -> None:
        """Remove the files of other splits, for each stage whose files are among those that a run has `made`."""
        for key in self.counts:
            current, stem = self.files(key), _stem(self._folder, key)
            if all(path in made and path.exists() for path in current):
                for path in set(stem.parent.glob(f"{stem.name}[-.]*")).difference(current):
                    path.unlink()
