"""A model of Arm's Ethos-U software stack, which reaches hardware only through `hal`."""
