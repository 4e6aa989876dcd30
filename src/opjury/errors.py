"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class OpjuryError(Exception):
    """Bad input or a broken environment. Shown as a message, without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> OpjuryError:
    choices = sorted(known)
    near = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 20 and not near else ""
    return OpjuryError(f"Unknown {kind} {name!r}.{hint}{listing}")
