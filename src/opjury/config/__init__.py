"""The validated settings."""

from opjury.config.budgets import Compiled, Crashes, Evaluation, Gradients, Search, Sweeps
from opjury.config.loading import load_settings
from opjury.config.model import LibrarySettings, Limits, Settings, StageSettings, Tolerance

__all__ = [
    "Compiled",
    "Crashes",
    "Evaluation",
    "Gradients",
    "LibrarySettings",
    "Limits",
    "Search",
    "Settings",
    "StageSettings",
    "Sweeps",
    "Tolerance",
    "load_settings",
]
