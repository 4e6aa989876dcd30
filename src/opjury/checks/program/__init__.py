"""Checks compiled programs of several operations against eager execution and the composed references."""
