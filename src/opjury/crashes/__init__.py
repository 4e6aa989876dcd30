"""Orion: seeds, the fourteen rules, and the crash oracle."""
