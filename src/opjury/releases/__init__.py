"""Compares a library's builds: known findings, the baseline, the gate, replay, diff and bisection."""
