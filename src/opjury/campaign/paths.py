"""Gives Snakemake paths in which it finds no wildcard."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_LINKS = Path(".snakemake") / "opjury" / "links"


def without_braces(folder: Path) -> Path:
    """Return the folder, or a link to it if its path has a brace. Snakemake formats a path several times over, so no
    escape would last."""
    if not {"{", "}"} & set(str(folder)):
        return folder
    target = folder.absolute()
    link = _LINKS / hashlib.sha256(os.fsencode(target)).hexdigest()[:12]
    for each in (_LINKS, target):
        each.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(target)
    return link
