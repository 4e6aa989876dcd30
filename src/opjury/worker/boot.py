"""Runs `main` of a worker module in a library's interpreter: `python -I boot.py [MODULE ARGUMENT...]`.

`launcher.py` passes no arguments, so the variable OPJURY_MAIN may name the module too. Only the opjury package is made
importable, because putting its parent folder on the path could shadow the library's NumPy. A worker for a user's own
process gets that process's whole path, in OPJURY_PATH.
"""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    if "OPJURY_PATH" in os.environ:
        sys.path[:] = os.environ["OPJURY_PATH"].split(os.pathsep)
    spec = importlib.util.spec_from_file_location("opjury", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    sys.modules["opjury"] = importlib.util.module_from_spec(spec)
    module, *arguments = sys.argv[1:] or [os.environ.pop("OPJURY_MAIN", "server")]
    del sys.argv[1:]  # some libraries parse them
    importlib.import_module(f"opjury.worker.{module}").main(*arguments)
