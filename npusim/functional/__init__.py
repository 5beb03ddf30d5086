"""Compute the bytes that operations produce. Nothing here knows about time."""
