"""Finds defects in deep-learning libraries. Workers import this file, so it imports nothing."""

__version__ = "0.1.0"
