"""From users' files to a model and inputs that the firmware can run."""
