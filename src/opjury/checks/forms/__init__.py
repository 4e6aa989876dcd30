"""Calling forms, each held to the plain call."""
