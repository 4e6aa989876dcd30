"""Turns candidates into findings, for every check alike: shrinks, deduplicates, publishes and ranks them."""
