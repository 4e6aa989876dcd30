"""The validated settings."""

from opjury.config.loading import load_settings
from opjury.config.model import Crashes, LibrarySettings, Limits, Search, Settings, Sweeps, Tolerance

__all__ = ["Crashes", "LibrarySettings", "Limits", "Search", "Settings", "Sweeps", "Tolerance", "load_settings"]
