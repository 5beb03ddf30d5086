"""What can be told of a design without running it."""
