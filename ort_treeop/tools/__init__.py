"""The work of `compare` and `inspect`."""
