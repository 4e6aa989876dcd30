"""Crash fuzzing as in the Orion paper: seeds, which are calls that run, and the fourteen rules that mutate them."""
