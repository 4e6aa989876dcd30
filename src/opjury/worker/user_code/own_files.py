"""Tells the user's own files from those of Python, of installed packages and of opjury."""

from __future__ import annotations

import re
import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[2]}/"
_INSTALLED = re.compile(rf"/(site|dist)-packages/|^{re.escape(sysconfig.get_path('stdlib'))}/")


def is_opjury_file(path: str) -> bool:
    return path.startswith(_PACKAGE)


def is_own_file(path: str) -> bool:
    """Say whether a file is the user's. A name that is no absolute path, such as `<string>`, is not."""
    return path.startswith("/") and not (_INSTALLED.search(path) or is_opjury_file(path))


def printed_traceback(error: BaseException, frames: Sequence[traceback.FrameSummary]) -> str:
    """Print an exception with only some of its frames."""
    return "".join([*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)])
