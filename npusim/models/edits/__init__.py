"""Change a source model's graph, so that the change can be compiled and timed.

The results have the right shapes and types, but their values mean nothing.
"""
