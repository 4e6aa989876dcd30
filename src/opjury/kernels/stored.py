"""Keeps the inputs on which a kernel has failed, so that its next check tries them first."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from opjury.kernels.example import KernelExample
from opjury.kernels.inputs import KernelInput

FOLDER = Path(".opjury")
_MAX_KEPT = 8


def storable(array: np.ndarray) -> np.ndarray:
    """NumPy's files have no bfloat16, and float32 holds its values exactly."""
    return array.astype("float32") if array.dtype == "bfloat16" else array


class StoredInputs:
    """`identity` is all that makes an input valid for a check, so that narrowing the check leaves old inputs behind."""

    def __init__(self, example: KernelExample, identity: Any) -> None:
        self._example = example
        self._folder = FOLDER.absolute() / hashlib.sha256(repr(identity).encode()).hexdigest()[:12]

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*.npz"), key=lambda each: each.stat().st_mtime, reverse=True)

    def _read(self, path: Path) -> KernelInput:
        with np.load(path) as file:
            fields = json.loads(str(file["fields"]))
            names = fields.pop("dtypes")
            arrays, earlier = (
                tuple(file[key].astype(name) for at, name in enumerate(names) if (key := f"{part}{at}") in file)
                for part in ("tensor", "earlier")
            )
        fields |= {"lengths": dict(fields["lengths"]), "layouts": tuple(fields["layouts"])}
        input = KernelInput(arrays=arrays, earlier=earlier, **fields)
        if [each.shape for each in arrays] != self._example.shapes(input.lengths):
            raise ValueError("its shapes are not like the example's")
        return input

    def inputs(self) -> Iterator[KernelInput | None]:
        """Yield the stored inputs, the newest first, and None for each file that is damaged."""
        for path in self._files():
            try:
                yield self._read(path)
            except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
                yield None

    def add(self, input: KernelInput) -> Path:
        fields = {
            "lengths": list(input.lengths.items()),
            "dtype": input.dtype,
            "layouts": input.layouts,
            "cotangent_layout": input.cotangent_layout,
            "dtypes": [each.dtype.name for each in input.arrays],
        }
        parts = {"tensor": input.arrays, "earlier": input.earlier}
        arrays: Any = {f"{part}{at}": storable(x) for part, own in parts.items() for at, x in enumerate(own)}
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder.parent / ".gitignore").write_text("*\n")
        np.savez_compressed(path := self._folder / f"{input.fingerprint}.npz", fields=json.dumps(fields), **arrays)
        for old in self._files()[_MAX_KEPT:]:
            old.unlink(missing_ok=True)
        return path
