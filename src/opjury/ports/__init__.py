"""`opjury port`: compares a port with its original, or lists what the original's calls become in another library."""
