"""Puts together each target's share of the results from the files of its jobs."""
