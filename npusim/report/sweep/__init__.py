"""The reports of a sweep, other than its page."""
