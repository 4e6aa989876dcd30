"""Finds the APIs that implement an operation, and shows by execution that they do."""
