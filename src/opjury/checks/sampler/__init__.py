"""The check of what draws at random."""
