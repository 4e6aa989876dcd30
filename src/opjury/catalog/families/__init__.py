"""The records, a module per family."""
