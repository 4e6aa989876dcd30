"""Runs a campaign: the `Runner`, the table of stages and their jobs, how work is split, and what is kept of it."""
