"""Notices a wheel that was built after the run that is meant to have tested it."""

from collections.abc import Mapping
from glob import glob
from pathlib import Path
from typing import Any

from opjury.runtime.fingerprints import wheel_fingerprint
from opjury.store.folder import Results


def untested_wheel(results: Results, keys: Mapping[str, Any]) -> Path | None:
    """Find a wheel that the config's `keys` name, that lies where the tested one did, and that has another content. A
    run whose command line named another source for the library is not compared with the config."""
    entries = keys.get("libraries")
    for name, entry in entries.items() if isinstance(entries, Mapping) else ():
        tested = results.summary["libraries"].get(name, {})
        if not (isinstance(entry, Mapping) and entry.get("wheel") and tested.get("wheel")):
            continue
        pattern = str(Path(str(entry["wheel"])).expanduser())
        if Path(tested["wheel"]).match(pattern):
            for wheel in map(Path, sorted(glob(pattern))):
                if wheel.is_file() and wheel_fingerprint(wheel) != tested["build"]:
                    return wheel
    return None
