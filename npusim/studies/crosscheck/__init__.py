"""Hold a board's log against the simulation, and say why they differ. Start at `study.py`."""
