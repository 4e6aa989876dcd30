"""Runs inside a library's own environment. Valid Python 3.9; needs only the standard library and NumPy."""
