"""Repeats the XAMT paper's experiments on its own components."""
