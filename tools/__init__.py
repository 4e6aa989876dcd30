"""Programs for opjury's developers. They are not in the wheel; `scripts/` starts them."""
