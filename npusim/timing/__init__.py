"""From operations to cycles. Knows nothing of values."""
