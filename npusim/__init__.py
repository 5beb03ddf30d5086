"""Simulate a Cortex-M host and an Arm Ethos-U NPU."""

__version__ = "0.1.0"
