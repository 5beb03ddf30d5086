"""Derive the host's table of instructions from counts of real firmware."""
