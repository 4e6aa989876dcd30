"""A worker's entry point, run by path: `python -I boot.py`.

It mounts the opjury package alone. Putting its parent folder on the path could shadow the library's NumPy.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("opjury", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    sys.modules["opjury"] = importlib.util.module_from_spec(spec)

    from opjury.worker.server import main

    main()
