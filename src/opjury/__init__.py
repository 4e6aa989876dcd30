"""Finds defects in deep-learning libraries. Workers import this file, so it imports nothing."""
