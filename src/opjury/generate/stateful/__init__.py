"""The inputs of the `stateful` target: sequences of steps, and samplings."""
