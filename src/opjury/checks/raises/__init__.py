"""Exceptions on input that is valid for the API."""
