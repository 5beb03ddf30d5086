"""Turn command words into operations that mean the same on every NPU generation."""
