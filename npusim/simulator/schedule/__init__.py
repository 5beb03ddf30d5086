"""Several jobs on one chip, and their deadlines."""
