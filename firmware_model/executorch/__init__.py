"""A runtime that behaves as ExecuTorch does, and the reader of its `.pte` files."""
