"""Runs a campaign, and says where its CPU time went and how much memory it took: `scripts/profile ARGUMENT...`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from opjury.config.loading import ROOT
from opjury.runtime import cpu_profile

_SAMPLE_SECONDS = 5
_OWN_SHARE = 0.02  # of a core, for reading every process's memory
_SMALLEST_SHARE = 0.005


def _of_run(folder: str) -> list[psutil.Process]:
    """List the run's processes. Shared servers outlive the job that starts them, so find those by their folders."""
    found = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(folder):
                found.add(process)
    return list(found)


def _megabytes(processes: list[psutil.Process]) -> float:
    """Sum the processes' memory. Pages that they share count once."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


def _print_shares(title: str, seconds: dict[str, float], total: float) -> None:
    print(f"\n{title:40}{'CPU s':>8}")
    for name, each in sorted(seconds.items(), key=lambda pair: -pair[1]):
        if each >= _SMALLEST_SHARE * total:
            print(f"{name:40}{each:8.0f}{each / total:6.0%}")


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="opjury-") as folder:
        accounts = Path(folder) / "accounts"
        accounts.mkdir()
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "--logger",
            "opjury",
            "--snakefile",
            str(ROOT / "Snakefile"),
            *arguments,
        ]
        start, peak, own = time.monotonic(), 0.0, 0.0
        with psutil.Popen(command, env=os.environ | {cpu_profile.FOLDER: str(accounts), "TMPDIR": folder}) as snakemake:
            while snakemake.poll() is None:
                before = time.process_time()
                peak = max(peak, _megabytes(_of_run(folder)))
                own = sum(snakemake.cpu_times()[:4])  # with its shells, and the launcher of each job
                with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                    snakemake.wait(max(_SAMPLE_SECONDS, (time.process_time() - before) / _OWN_SHARE))
        wall = time.monotonic() - start
        jobs = [json.loads(path.read_text()) for path in accounts.iterdir()]
    tables: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float, Snakemake=own))
    for stage, spent in jobs:
        for key, seconds in spent.items():
            part, _, library = key.partition("/")
            tables["By part"][part] += seconds
            tables["By stage"][stage] += seconds
            tables["By process"][library or "jobs"] += seconds
            tables["By all three"][f"{stage}: {library or 'jobs'}, {part}"] += seconds
    total = sum(tables["By part"].values())
    print(f"\n{wall:.0f} s of wall time, {total:.0f} CPU s in {len(jobs)} jobs, and at most {peak:.0f} MB of memory.")
    for title, seconds_by_name in tables.items():
        _print_shares(title, seconds_by_name, total)
    return snakemake.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
