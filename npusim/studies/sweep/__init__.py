"""Time every combination of some settings, and find the designs worth having."""
