"""The records of what has state or draws at random. Each module lists its own in `RECORDS`."""
