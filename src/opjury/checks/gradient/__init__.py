"""Checks an API's derivatives against those of the reference."""
