"""What the runtimes share: the description of a model, its memory, and the running of steps."""
