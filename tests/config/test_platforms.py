"""What is installed and tested on aarch64. The processor's name is faked, so nothing here runs on one."""

import json
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from planted import ROOT, build_wheel
from uv import find_uv_bin

from opjury.campaign.gathering.branch import Branch
from opjury.campaign.jobs.job import Job
from opjury.campaign.stages import job_for
from opjury.config import load_settings
from opjury.config.reading import read_keys
from opjury.errors import OpjuryError
from opjury.report.jobs import aggregate
from opjury.runtime.environments import environment_for
from opjury.store.folder import Results


@pytest.fixture(autouse=True)
def on_aarch64(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")


def settings_with(**keys):
    return load_settings(ROOT / "config", keys)


@pytest.mark.real
def test_the_pins_of_every_library_that_is_not_left_out_have_wheels():
    settings = settings_with()
    defaults = {name for name, library in settings.libraries.items() if not library.opt_in}
    assert defaults - settings.selected.keys() == settings.left_out.keys() == {"paddle"}
    options = ["--python-version=3.11", "--python-platform=aarch64-manylinux_2_36", "--only-binary=:all:"]
    command = [find_uv_bin(), "pip", "compile", "-", "--no-header", "--no-annotate", *options]

    def check(name):
        environment = environment_for(name, settings)
        lines = [line for line in environment.requirements if not line.startswith("chainer")]  # pure Python, as source
        done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        assert (done.returncode, environment.preferences) == (0, None), done.stderr
        assert set(done.stdout.split()) <= set(lines)

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, settings.selected))


def test_the_results_name_the_library_that_was_left_out(tmp_path):
    branch = tmp_path / "work" / "branches" / "differential.h5"
    Branch({}, {}, {}, []).save(branch, {})
    aggregate(
        Job(
            **json.loads(job_for("aggregate", settings_with(), known=None)),
            output=tmp_path / "summary.json",
            inputs=[branch],
        )
    )
    sentence = "paddle is left out, since paddlepaddle==3.3.1 has no build for aarch64."
    summary = Results(tmp_path).summary
    assert (summary["left_out"], summary["warnings"]) == ({"paddle": sentence}, [sentence])


def test_other_releases_of_tensorflow_are_renamed_too_and_nothing_on_x86(monkeypatch):
    keys = read_keys(ROOT / "config" / "newest.yaml")
    newest = settings_with(**keys)
    assert "tensorflow==2.22.0" in environment_for("keras", newest).requirements
    assert newest.libraries["tensorflow"].package == "tensorflow"
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    newest = settings_with(**keys)
    assert "tensorflow-cpu==2.22.0" in environment_for("keras", newest).requirements
    assert newest.left_out == {}


def test_a_library_without_a_build_is_refused_by_name_and_tested_from_another_source(tmp_path):
    with pytest.raises(OpjuryError, match=r"paddlepaddle==3\.3\.1 has no build for aarch64\. Give another `version`"):
        settings_with(only_libraries="jax,paddle")
    assert settings_with(only_libraries="jax").left_out == {}
    wheel = str(build_wheel(tmp_path, "3.3.1", ""))
    for own in ({"version": "3.2.2"}, {"wheel": wheel}, {"python": wheel}, {"index": tmp_path.as_uri()}):
        assert "paddle" in settings_with(libraries={"paddle": own}).selected
