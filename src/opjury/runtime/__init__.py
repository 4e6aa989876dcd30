"""Environments, and the client side of workers."""
