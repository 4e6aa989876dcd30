"""Reads a YAML file that a user keeps."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from opjury.errors import OpjuryError

MAX_FILE_BYTES = 4 << 20


class _AsTyped(SafeConstructor):
    """A number stays text if it would lose anything: the version 2.10, or an id such as 012345678901."""

    def whole(self, node: Any) -> int | str:
        number = self.construct_yaml_int(node)
        return number if str(number) == node.value else node.value


_AsTyped.add_constructor("tag:yaml.org,2002:int", _AsTyped.whole)
for _kind in ("float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.construct_scalar)


def parse(content: bytes | str, source: object) -> Any:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _AsTyped
    try:
        return reader.load(content)
    except YAMLError as error:
        # Its advice on allowing a duplicate key is for programmers.
        raise OpjuryError(f"{source} is not valid YAML: {str(error).partition('To suppress')[0].strip()}") from error


def read_keys(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise OpjuryError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OpjuryError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    content = parse(path.read_bytes(), path) or {}
    if not isinstance(content, dict):
        raise OpjuryError(f"{path} must hold keys and values.")
    return content
