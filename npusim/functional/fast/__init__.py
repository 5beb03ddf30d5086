"""Compiled kernels for the common operations. They give the same bytes as the numpy recipes."""
