"""Runs a user's own kernels and ports in a worker. `support.py` says what each library has to provide for that."""
