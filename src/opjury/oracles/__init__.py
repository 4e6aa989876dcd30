"""Decides whether an answer is right: references, tolerance, conventions and verdicts."""
