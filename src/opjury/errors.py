"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

from opjury.calls.text import printable
from opjury.credentials import scrubbed


class OpjuryError(Exception):
    """Bad input or a broken environment. Shown as a message, without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(scrubbed(message)))  # it may quote a config, a tool or a library


def unknown(kind: str, name: str, known: Iterable[str]) -> OpjuryError:
    choices = sorted(known)
    near = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 20 and not near else ""
    return OpjuryError(f"Unknown {kind} {name!r}.{hint}{listing}")
