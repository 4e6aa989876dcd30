"""Measures `opjury.check` on the kernels of `tests/kernels/zoo`, beside the usual tests: its verdicts and its time."""

import json
import os
import subprocess
import sys
import tempfile
from typing import Annotated, Any

import pandas as pd
import typer

from opjury.config import load_settings
from opjury.config.loading import ROOT
from opjury.runtime.building import ensure_built
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved

ZOO = ROOT / "tests" / "kernels" / "zoo"
# The library whose environment each file needs.
FILES = {"torch": "torch", "triton": "torch", "jax": "jax", "tensorflow": "tensorflow", "numpy": ""}
_TESTS = ["blamed", "assert_close", "gradcheck", "opcheck"]


def variables_with(library: str) -> dict[str, str]:
    """Return the variables under which this interpreter also finds a library, as a user's environment has both."""
    paths = [each for each in sys.path if each]
    if library:
        environment = resolved(environment_for(library, load_settings(ROOT / "config", {})))
        ensure_built(environment)
        paths += map(str, environment.folder.glob("lib/python*/site-packages"))
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TRITON_INTERPRET": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}


def verdicts(file: str, *names: str, of_peers: bool = False) -> list[dict[str, Any]]:
    """Check the kernels of one file in a new process, with no stored input and no compiled code."""
    command = [sys.executable, str(ZOO / "run.py"), *["--peers"] * of_peers, str(ZOO / f"{file}_kernels.py"), *names]
    variables = variables_with(FILES[file])
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.check_output(command, cwd=folder, env=variables | {"XDG_CACHE_HOME": folder}, text=True)
    return [{"file": file, **json.loads(line)} for line in lines.splitlines()]


def main(
    files: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(FILES)}; none means all.")] = None,
) -> None:
    """Print each kernel's verdicts, and the sums. The first check of a file also pays for the worker's import."""
    own, peers = (
        pd.DataFrame([row for file in files or FILES for row in verdicts(file, of_peers=each)])
        for each in (False, True)
    )
    table = own.drop(columns="text").merge(peers)
    print(table.round(1).to_string(index=False))
    print("\nKernels that each test blames, and that it applies to:")
    print(table.astype(dict.fromkeys(_TESTS, "Float64")).groupby("wrong")[_TESTS].agg(["sum", "count"]).to_string())
    print("\nCPU seconds of a check:")
    print(table.groupby(["wrong", "file"]).seconds.agg(["median", "max"]).round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
