"""Generates programs of several operations, by trying each statement eagerly and holding it to its reference."""
