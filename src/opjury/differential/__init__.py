"""Differential fuzzing: fixed sweeps, the variance-guided search, and the screening of both."""
