"""Finds defects in deep-learning libraries. Workers import this file, so it imports nothing until it is called."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # type checkers know the name, and take it for true
if TYPE_CHECKING:
    from os import PathLike

    from opjury.store.tables import Tables


def load(folder: "str | PathLike[str]" = "results") -> "Tables":
    """Read a results folder into pandas DataFrames. Raise an `OpjuryError` if it has no results, or damaged ones."""
    from opjury.store.tables import Tables

    return Tables(folder)
