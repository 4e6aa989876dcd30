"""The validated settings."""

from opjury.config.loading import load_settings
from opjury.config.model import (
    Compiled,
    Crashes,
    Evaluation,
    Gradients,
    LibrarySettings,
    Limits,
    Search,
    Settings,
    Sweeps,
    Tolerance,
)

__all__ = [
    "Compiled",
    "Crashes",
    "Evaluation",
    "Gradients",
    "LibrarySettings",
    "Limits",
    "Search",
    "Settings",
    "Sweeps",
    "Tolerance",
    "load_settings",
]
