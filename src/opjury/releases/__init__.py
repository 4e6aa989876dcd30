"""Holds a build to what an earlier one did."""
