"""What a run returns, and its JSON."""
