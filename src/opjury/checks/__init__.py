"""The kinds of testing. Each is a `Check`, which runs an input, judges it, and names and explains the defect."""
