"""The progress display, on records like Snakemake's and with a clock of the test's own."""

import io
import logging

import pytest
from rich.console import Console
from samples import finding

from opjury.campaign import progress
from opjury.campaign.progress import Forecast
from opjury.releases.known import Entry
from opjury.report.display import Display
from opjury.triage.publish import CONFIRMED


class Run:
    def __init__(self, monkeypatch, terminal=False):
        self.now, self.stream = 0, io.StringIO()
        monkeypatch.setattr(progress, "monotonic", lambda: self.now)
        console = Console(file=self.stream, force_terminal=terminal, force_interactive=terminal, width=200)
        self.display = Display(logging.LogRecord.getMessage, console)

    def log(self, text="", level=logging.INFO, **fields):
        self.display.take(logging.makeLogRecord({"msg": text, "levelno": level, **fields}))

    def start(self, number, seconds, log="nowhere"):
        message = f"Job number {number}, part 1 of 1 (about {seconds} s)"
        self.log(event="job_info", jobid=number, rule_msg=message, resources={"seconds": seconds}, log=[log])

    def at(self, now):
        self.now = now
        self.display.tick()
        return self.stream.getvalue().splitlines()


@pytest.fixture
def run(monkeypatch):
    yield (made := Run(monkeypatch))
    made.display.close()


def test_the_share_goes_by_the_work_and_the_pace_and_comes_once_a_minute(run):
    run.log("Testing.", forecast=Forecast(1200, 1), known=[])
    for number in range(50):  # many short jobs, which a count of steps would take for nearly all
        run.start(number, 0)
        run.log("Finished", event="job_finished", job_id=number)
    run.start(50, 600)
    assert run.at(59) == ["Testing."]
    assert run.at(60) == run.at(119) == ["Testing.", "5% after 1 min, about 19 min left, 0 defects. Job number 50"]
    run.now = 1320
    run.log(event="job_finished", job_id=50)
    assert run.at(1320)[-1] == "52% after 22 min, about 20 min left, 0 defects."


def test_each_new_defect_is_shown_once_as_text_when_its_line_is_whole(run, tmp_path):
    new, known = finding(id="a" * 12, title="[red]f\x1b is wrong"), finding(id="b" * 12)
    run.log("Testing.", forecast=Forecast(100, 1), known=[Entry(id=known.id, reason="filed")])
    run.start(1, 100, tmp_path / "log")
    text = "".join(f"12:00 defect{CONFIRMED}{each.model_dump_json()}\nother words\n" for each in (new, known, new))
    (tmp_path / "log").write_text(text[:100])
    assert run.at(1) == ["Testing."]
    (tmp_path / "log").write_text(text)
    assert run.at(2)[1:] == [f"{new.id}  wrong       [red]f\\x1b is wrong"]
    assert "2 defects (1 known)" in run.at(60)[-1]


def test_errors_are_shown_and_a_call_without_jobs_shows_snakemakes_lines(run, monkeypatch):
    run.log("Building DAG of jobs...")
    run.log("Nothing to be done.")
    run.display.close()
    assert run.at(0) == ["Nothing to be done."]
    failing = Run(monkeypatch, terminal=True)
    failing.log("Testing.", forecast=Forecast(100, 1, minutes=5), known=[])
    failing.log("Select jobs")
    failing.log("Error in rule sweep", logging.ERROR)
    printed = "".join(failing.at(60))
    failing.display.close()
    assert "20% after 1 min, about 4 min left" in printed
    assert "Error in rule sweep" in printed
    assert "Select jobs" not in printed
