"""From operations to bytes. Knows nothing of time."""
