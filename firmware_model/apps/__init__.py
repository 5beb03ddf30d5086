"""The applications that run a model, each with its own log dialect."""
