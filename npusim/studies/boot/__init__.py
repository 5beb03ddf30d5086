"""Boot real firmware, and say how it ended and what its NPU did."""
