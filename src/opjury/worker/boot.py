"""The entry point of what runs beside a library, by path: `python -I boot.py [MODULE ARGUMENT...]`.

A launcher passes no arguments, so the variable OPJURY_MAIN may name the module too.
It mounts the opjury package alone. Putting its parent folder on the path could shadow the library's NumPy.
"""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("opjury", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    sys.modules["opjury"] = importlib.util.module_from_spec(spec)
    module, *arguments = sys.argv[1:] or [os.environ.pop("OPJURY_MAIN", "server")]
    del sys.argv[1:]  # some libraries parse them
    importlib.import_module(f"opjury.worker.{module}").main(*arguments)
