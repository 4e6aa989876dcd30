"""The checks of Orion's mutants: that they kill no process, and that CPU and GPU agree on them."""
