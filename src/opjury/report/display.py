"""Shows a run in the terminal: one progress line, and each defect as it is confirmed.

It takes Snakemake's log records. The workflow adds two of its own, with a `forecast` at its start and a `closing` text
at its end. A call that runs no job, such as a dry run, has neither, and shows Snakemake's lines.
"""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from threading import Event, RLock, Thread

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from opjury.calls.text import printable
from opjury.campaign.progress import Progress, RunningJob
from opjury.releases.known import Entry
from opjury.report.reasons import counted

_TICK_SECONDS = 1
LINE_SECONDS = 60  # between two lines of progress, where there is no terminal
_BAR_WIDTH = 20
_GREETINGS = ("Using ", "Assuming unrestricted", "Building DAG", "host: ")  # what Snakemake says at every start


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 55:
        return f"{max(round(seconds / 5), 1) * 5} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


class Display:
    """`as_text` words a record as Snakemake would."""

    def __init__(self, as_text: Callable[[logging.LogRecord], str], console: Console | None = None) -> None:
        self._as_text, self._console = as_text, console or Console(stderr=True)
        self._held: list[logging.LogRecord] = []  # until it is clear whether any job runs
        self._progress: Progress | None = None
        self._live: Live | None = None
        self._known: list[Entry] = []
        self._seen: dict[str, bool] = {}  # by id: whether the defect is known
        self._next_line = float(LINE_SECONDS)
        self._lock, self._stopped = RLock(), Event()

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def _status(self, progress: Progress) -> str:
        known = sum(self._seen.values())
        defects = counted(len(self._seen), "defect") + (f" ({known:,} known)" if known else "")
        spent, left = duration(progress.elapsed), duration(progress.seconds_left)
        return f"{progress.share:.0%} after {spent}, about {left} left, {defects}"

    def _announce(self, job: RunningJob) -> None:
        for finding in job.confirmed():
            if finding.id not in self._seen:
                self._seen[finding.id] = any(entry.names(finding) for entry in self._known)
                if not self._seen[finding.id]:
                    self._say(f"{finding.id}  {finding.verdict:10}  {finding.title}")

    def tick(self) -> None:
        with self._lock:
            if self._stopped.is_set() or (progress := self._progress) is None:
                return
            for job in progress.running.values():
                self._announce(job)
            doing = next((each.message for each in progress.running.values()), "")
            if self._live:
                line = Table.grid(padding=(0, 1))
                line.add_column(width=_BAR_WIDTH, min_width=_BAR_WIDTH)
                line.add_column(no_wrap=True, max_width=max(self._console.width - _BAR_WIDTH - 1, 1))
                text = Text.assemble(self._status(progress), (f"  {printable(doing)}", "dim"))
                line.add_row(ProgressBar(1, progress.share, _BAR_WIDTH), text)
                self._live.update(line, refresh=True)
            elif progress.elapsed >= self._next_line:
                self._next_line = progress.elapsed - progress.elapsed % LINE_SECONDS + LINE_SECONDS
                self._say(f"{self._status(progress)}. {doing}".rstrip())

    def _keep_ticking(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            self.tick()

    def _begin(self, record: logging.LogRecord) -> None:
        self._progress, self._known = Progress(vars(record)["forecast"]), vars(record)["known"]
        for each in (each for each in self._held if each.levelno >= logging.WARNING):
            self._say(self._as_text(each), "yellow")
        self._held.clear()
        self._say(record.getMessage())
        if self._console.is_interactive:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        Thread(target=self._keep_ticking, daemon=True).start()

    def _stop(self) -> None:
        self._stopped.set()
        if self._live:
            self._live.stop()

    def take(self, record: logging.LogRecord) -> None:
        fields, event = vars(record), str(vars(record).get("event"))
        with self._lock:
            if "forecast" in fields:
                self._begin(record)
            elif self._progress is None:
                if event != "workflow_started" and not record.getMessage().startswith(_GREETINGS):
                    self._held.append(record)
            elif "closing" in fields:
                self._stop()
                print(record.getMessage(), flush=True)
            elif event == "job_info":
                message = re.sub(r"(, part 1 of 1)?( \([^()]*\))?$", "", fields["rule_msg"] or "", count=1)
                seconds = fields["resources"].get("seconds", 0)
                self._progress.running[fields["jobid"]] = RunningJob(message, seconds, list(map(Path, fields["log"])))
            elif event == "job_finished" and fields["job_id"] in self._progress.running:
                self._announce(self._progress.running[fields["job_id"]])
                self._progress.finish(fields["job_id"])
            elif record.levelno >= logging.WARNING:
                self._say(self._as_text(record), "red" if record.levelno >= logging.ERROR else "yellow")

    def close(self) -> None:
        with self._lock:
            self._stop()
            for record in self._held:
                self._say(self._as_text(record))
            self._held.clear()
