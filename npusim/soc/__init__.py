"""The chip: its clock, bus, memories and NPUs. It knows nothing of the firmware that drives it."""
