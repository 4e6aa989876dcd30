"""Checks that compiling an API leaves its results right."""
