"""The Ethos-U core driver."""
