"""The HDF5 file of one job: named documents, each a JSON text and the tensor bytes that it points into."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.errors import OpjuryError

FORMAT = 1
PARTIAL = ".partial"  # the suffix of a file that is still being written
_KEYS = "#keys"  # the name of the document that holds `Archive.keys`
# After a failure, a disk with less free space than this counts as full. It is not 0, because the failed job's files
# have been deleted by the time of the check, which frees some space.
FULL_DISK_BYTES = 16 << 20


class Damaged(OpjuryError):
    """A file that HDF5 cannot open, such as one that was cut short."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` on success, so that no reader ever sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")  # two runs may share a cache
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def digest_of(*parts: object) -> str:
    """Hash bytes as they are, and anything else by its `repr`, which must be the same in every process."""
    digest = hashlib.sha1(usedforsecurity=False)  # the quickest
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        digest.update(b"%d:" % len(content))
        digest.update(content)
    return digest.hexdigest()[:20]


class Archive:
    """Named documents in an HDF5 file. A document is JSON data that may hold bytes; equal bytes are stored once."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._file if name != _KEYS)

    def __len__(self) -> int:
        return len(self._file) - (_KEYS in self._file)

    def __contains__(self, name: str) -> bool:
        return name in self._file

    def __setitem__(self, name: str, document: Any) -> None:
        blob = bytearray()
        offsets: dict[bytes, int] = {}

        def reference(data: bytes) -> dict[str, list[int]]:  # in the JSON, bytes become {"@": [offset, length]}
            if data not in offsets:
                offsets[data] = len(blob)
                blob.extend(data)
            return {"@": [offsets[data], len(data)]}

        text = json.dumps(document, default=reference, separators=(",", ":")).encode()
        for part, content in (("json", text), ("bytes", blob)):
            self._file.create_dataset(f"{name}/{part}", data=np.frombuffer(content, "uint8"), compression="lzf")
        self._file[name].attrs["digest"] = digest_of(text, bytes(blob))

    def digest(self, name: str) -> str:
        """Return a hash of a document's content, without reading it."""
        return str(self._file[name].attrs["digest"])

    @property
    def keys(self) -> dict[str, str]:
        """The names of the reusable documents, each under a hash of all that it was made from."""
        return dict(self[_KEYS]) if _KEYS in self else {}

    @keys.setter
    def keys(self, names: Mapping[str, str]) -> None:
        self[_KEYS] = names

    @property
    def seconds(self) -> float:
        """The CPU time that it took to make the documents, or 0 if that is not known."""
        return float(self._file.attrs.get("seconds", 0))

    @seconds.setter
    def seconds(self, spent: float) -> None:
        self._file.attrs["seconds"] = spent

    def copy(self, source: "Archive", name: str, new_name: str) -> None:
        self._file.copy(source._file[name], new_name)

    def __getitem__(self, name: str) -> Any:
        blob = self._file[name]["bytes"][()].tobytes()

        def resolve(entry: dict[str, Any]) -> Any:
            return blob[entry["@"][0] : sum(entry["@"])] if "@" in entry else entry

        return json.loads(self._file[name]["json"][()].tobytes(), object_hook=resolve)


@contextmanager
def writing(path: Path) -> Iterator[Archive]:
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        file.attrs["format"] = FORMAT
        yield Archive(file)


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    try:
        file = h5py.File(path, locking=False)
    except OSError as error:
        if error.errno:  # the system's refusal says nothing of the content
            raise OpjuryError(f"Cannot read {path}: {os.strerror(error.errno)}.") from error
        raise Damaged(f"Cannot read {path}: {error}. The next run makes it again.") from error
    with file:
        if file.attrs.get("format") != FORMAT:
            raise OpjuryError(f"{path} has format {file.attrs.get('format')}, and this release reads {FORMAT}.")
        yield Archive(file)


def read_documents(paths: Iterable[Path]) -> Iterator[tuple[str, Any]]:
    """Read every document of several archives, each with its name."""
    for path in paths:
        with reading(path) as archive:
            yield from ((name, archive[name]) for name in archive)


def load_tensor(row: list[Any]) -> Tensor:
    dtype, shape, data, layout = row
    return Tensor(dtype, tuple(shape), data, layout)


def load_outcomes(rows: Mapping[str, list[Any]]) -> dict[int, Outcome]:
    """Load outcomes that were stored by the indices of their cases."""
    return {
        int(index): Outcome(status, tuple(map(load_tensor, values)), detail, log)
        for index, (status, values, detail, log, *_) in rows.items()
    }
