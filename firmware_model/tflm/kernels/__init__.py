"""The operators that run on the host CPU."""
