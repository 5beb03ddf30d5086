"""Run a data set through the bit-exact path, and score it against its labels."""
