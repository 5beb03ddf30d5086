"""Questions answered by simulating: one module or package for each command."""
