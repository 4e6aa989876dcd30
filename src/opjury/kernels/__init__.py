"""`opjury.check`: tests a user's own kernel, from the user's own process. `checking.py` is the place to start."""
