"""What a campaign needs beyond opjury's requirements, which are loose so as to leave the user's NumPy alone."""

from collections.abc import Sequence
from importlib import metadata
from itertools import pairwise

import numpy as np

from opjury.config.loading import ROOT
from opjury.errors import OpjuryError


def require_numpy_2() -> None:
    if np.__version__.startswith("1."):
        raise OpjuryError(
            f"A campaign needs NumPy 2, and this environment has {np.__version__}. Install opjury in a virtual "
            "environment of its own and run it from there. The libraries under test may still use NumPy 1."
        )


def has_slurm_plugin() -> bool:
    """Say whether the plugin is installed, in the release that `campaign/slurm.py` wraps."""
    try:
        return metadata.version("snakemake-executor-plugin-slurm").startswith("2.8.")
    except metadata.PackageNotFoundError:
        return False


def require_executor(options: Sequence[str]) -> None:
    """Refuse Snakemake's options if they ask for SLURM without its plugin. Snakemake would not name the extra."""
    pairs = set(pairwise(part for word in options for part in (word.split("=", 1) if word[:2] == "--" else [word])))
    slurm = {("--profile", str(ROOT / "profiles" / "slurm")), ("--executor", "slurm"), ("-e", "slurm")}
    if pairs & slurm and not has_slurm_plugin():
        raise OpjuryError(
            "SLURM needs the extra opjury[slurm]. Install opjury again with it, as in `pip install '.[slurm]'`."
        )
