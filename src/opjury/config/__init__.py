"""The validated settings."""

from opjury.config.loading import load_settings
from opjury.config.model import (
    Compiled,
    Crashes,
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
    "Gradients",
    "LibrarySettings",
    "Limits",
    "Search",
    "Settings",
    "Sweeps",
    "Tolerance",
    "load_settings",
]
