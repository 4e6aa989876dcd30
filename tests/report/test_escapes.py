"""A library's control characters stay visible text, wherever its words go."""

import json
import re
import shutil

import pytest
from planted import campaign_config, plant, snakemake

from opjury.calls.text import printable
from opjury.cli.app import app
from opjury.releases.baseline import Baseline
from opjury.releases.gate import judge_run
from opjury.report.drafts import draft
from opjury.report.gate import write_junit, write_markdown
from opjury.store.findings import DEFECTS
from opjury.store.folder import Results

NOISE = "<\x1b[2J\x07\x7f\x9b\u202e>"
SPELT_OUT = r"<\x1b[2J\x07\x7f\x9b\u202e>"
# As it is, or as JSON has it.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]|\\u00(1b|07|7f|9b)")
NOISY = f"""
def exp(x):
    raise ValueError({NOISE!r})

def cumsum(x, axis):
    if type(axis) is int and axis > 99:
        raise RuntimeError("INTERNAL ASSERT FAILED " + {NOISE!r})
    return _real(np.cumsum, x, axis=axis)
"""


def test_only_control_characters_are_spelt_out():
    assert printable(f"{NOISE} é\t∞\u00a0\r\n\udc80") == f"{SPELT_OUT} é ∞ \\r\n\\udc80"


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("escapes")
    settings = {"only_operations": ["exp", "cumsum"], "crashes": {"sources": ["catalog"], "cases_per_api": 100}}
    done = snakemake(folder, config=campaign_config({"noisy": plant(folder, "noisy", NOISY)}, **settings))
    assert done.returncode == 0, done.stdout
    return Results(folder / "results"), done.stdout


def test_no_published_file_has_them(campaign):
    results, output = campaign
    files = [path for path in results.folder.rglob("*.*") if "work" not in path.parts and path.suffix != ".h5"]
    texts = {str(path.relative_to(results.folder)): path.read_text() for path in files} | {"output": output}
    assert [name for name, text in texts.items() if CONTROL.search(text)] == []
    (crash,) = results.defects
    assert all(
        r"\x1b" in texts[name] for name in (crash.repro, crash.draft, "untested.jsonl", "logs/confirm/noisy-1-of-1.log")
    )


def test_nor_does_what_is_made_of_stored_results_that_have_them(campaign, tmp_path, capsys):
    folder = shutil.copytree(campaign[0].folder, tmp_path / "old", ignore=shutil.ignore_patterns("work"))
    (crash,) = campaign[0].defects
    stored = crash.model_dump() | dict.fromkeys(("title", "why", "actual"), NOISE)
    (folder / "findings.jsonl").write_text(json.dumps(stored))
    (folder / crash.repro).write_text(f"raise ValueError({NOISE!r})  # {NOISE}")
    ruling, summary = judge_run(folder, [], Baseline(), DEFECTS, True), campaign[0].summary
    write_junit(ruling, tmp_path / "gate.xml")
    write_markdown(ruling, tmp_path / "gate.md")
    texts = [(tmp_path / name).read_text() for name in ("gate.xml", "gate.md")]
    texts.append(draft(crash, NOISE, [], summary))
    for command in ("show", "replay"):
        app([command, crash.id, "--results", str(folder)], standalone_mode=False)
        texts.append(capsys.readouterr().out)
    assert [(r"\x1b" in text, CONTROL.search(text)) for text in texts] == [(True, None)] * 5
