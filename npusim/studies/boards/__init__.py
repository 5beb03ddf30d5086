"""One model on every preset: whether it fits, and how fast it is there."""
