"""What the user's process sends to a worker, so that a kernel runs there as it would at home."""

from __future__ import annotations

import importlib
import importlib.util
import os
import pickle
import sys
from typing import Any, NamedTuple


class _ByFile:
    """Finds the modules that the user's process found by other means than its path, as pytest may."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: Any) -> Any:
        if name in self._files:
            return importlib.util.spec_from_file_location(name, self._files[name])
        is_parent = any(each.startswith(f"{name}.") for each in self._files)
        return importlib.machinery.ModuleSpec(name, None, is_package=True) if is_parent else None


class Parcel(NamedTuple):
    library: str
    folder: str  # the working directory, which the worker can only read
    files: dict[str, str]  # of the user's own modules, by name
    constants: dict[str, dict[str, Any]]  # their plain variables, which a test may have changed since the import
    imports: list[str]  # modules to import first, for what they register
    code: bytes  # a pickle of the library's registrations and settings, the function, the reference and the arguments

    def unpack(self) -> Any:
        os.chdir(self.folder)
        sys.meta_path.append(_ByFile(self.files))
        for name in self.imports:
            importlib.import_module(name)
        contents = pickle.loads(self.code)
        for name in self.constants.keys() & sys.modules.keys():
            vars(sys.modules[name]).update(self.constants[name])
        return contents
