"""From command words to generation-neutral operations."""
