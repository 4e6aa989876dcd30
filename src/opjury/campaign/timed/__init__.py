"""Timed runs: a campaign cut into small units, of which as many are done as `minutes` allows."""
