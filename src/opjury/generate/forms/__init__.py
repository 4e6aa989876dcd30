"""Calling forms: other ways to write a call that must give the same result, such as with `out=` or under `vmap`."""
