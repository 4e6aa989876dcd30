"""Orion: seeds, and the fourteen rules that mutate them."""
