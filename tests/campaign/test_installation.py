"""Installing opjury leaves the user's NumPy alone, and a campaign says what else it needs."""

import tomllib
from importlib import metadata

import numpy as np
import pytest
from packaging.requirements import Requirement
from planted import ROOT

from opjury.campaign.installation import require_executor
from opjury.cli.project import workflow_command
from opjury.errors import OpjuryError

# The first release of each that refuses NumPy 1.26, by its metadata.
NEED_NUMPY_2 = {"ml-dtypes": "0.6.0", "pandas": "3.1.0", "scipy": "1.18.0", "snakemake-executor-plugin-slurm": "2.8.0"}


@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_no_requirement_makes_pip_upgrade_numpy(python):
    listed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    wanted = [each for each in listed if not each.marker or each.marker.evaluate({"python_version": python})]

    def admits(name, version):
        bounds = [each.specifier for each in wanted if each.name == name]
        return bool(bounds) and all(version in each for each in bounds)

    assert admits("numpy", "1.26.4") and admits("numpy", np.__version__)
    assert [name for name, version in NEED_NUMPY_2.items() if admits(name, version)] == []
    # This notices a new requirement, or a newer pin, that has a floor of its own.
    for name in {each.name for each in wanted if admits(each.name, metadata.version(each.name))}:
        for need in map(Requirement, metadata.requires(name) or ()):
            if need.name == "numpy" and (not need.marker or need.marker.evaluate({"python_version": python})):
                assert "1.26.4" in need.specifier, name


def test_a_campaign_refuses_numpy_1(monkeypatch, tmp_path):
    monkeypatch.setattr(np, "__version__", "1.26.4")
    with pytest.raises(OpjuryError, match=r"needs NumPy 2, and this environment has 1\.26\.4"):
        workflow_command({"results": str(tmp_path)}, [])


@pytest.mark.parametrize("options", [["--profile", str(ROOT / "profiles" / "slurm")], ["--executor=slurm"]])
def test_slurm_without_its_plugin_names_the_extra(options, monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    require_executor(options)
    monkeypatch.setattr(metadata, "version", missing)
    require_executor(["--cores", "2"])
    with pytest.raises(OpjuryError, match=r"opjury\[slurm\]"):
        require_executor(options)
