"""The files that jobs hand to each other, and those that users read."""
