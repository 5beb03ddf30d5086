"""Stand in for Arm's Fixed Virtual Platforms (FVPs), so that their callers can run npusim."""
