"""The jobs that write the result files and the report."""

import json
from pathlib import Path

from opjury.campaign.jobs.job import Job
from opjury.releases.known import read_known
from opjury.report.pages import write_report
from opjury.report.results import write_results
from opjury.store.folder import Results


def aggregate(job: Job) -> None:
    """Merge the targets' results into the public files."""
    known = read_known(Path(job.options["known"])) if job.options["known"] else []
    branches = [each for each in job.inputs if each.suffix == ".h5"]
    definitions = [json.loads(each.read_bytes()) for each in job.files("definitions")]
    write_results(job.output.parent, branches, known, job.settings.left_out, definitions)


def report(job: Job) -> None:
    """Write the HTML report from the public files."""
    write_report(Results(job.inputs[0].parent), job.output)
