"""Makes inputs and runs them in bulk: fixed sweeps, the guided search, and Orion's seeds and mutants."""
