"""Makes inputs and runs them in bulk: fixed sweeps, the guided search, and the mutated calls of crash fuzzing."""
